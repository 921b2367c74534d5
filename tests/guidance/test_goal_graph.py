"""The parts of goal guidance, on steps whose routes can be worked out by hand."""

from itertools import pairwise

import numpy as np
import pytest
from gymnasium import spaces

from sb3_subgoals.guidance.goals.cells import CellGraph
from sb3_subgoals.guidance.goals.grid import Grid, fit_grid
from sb3_subgoals.guidance.goals.handover import Handover
from sb3_subgoals.guidance.goals.inverse import InverseModel
from sb3_subgoals.guidance.goals.outcomes import Outcomes
from sb3_subgoals.guidance.goals.steps import GoalSteps, has_goals
from sb3_subgoals.guidance.transitions import Transitions
from tests.goal_envs import goal_space

SPACE = goal_space(spaces.Box(-np.inf, np.inf, (2,)))
BEND = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2)]


def episode(path, goal=(50, 50), rewards=0.0, terminated=False, action=0):
    places, count = np.float32(path), len(path) - 1
    before, after = (
        {"observation": part, "achieved_goal": part, "desired_goal": np.tile(goal, (count, 1))}
        for part in (places[:-1], places[1:])
    )
    done = np.arange(count) == count - 1
    return Transitions(before, np.full(count, action), np.zeros(count) + rewards, after, done & terminated, done)


def stored(*episodes, max_bytes=1 << 24):
    steps = GoalSteps(SPACE, spaces.Discrete(4), max_bytes)
    for each in episodes:
        steps.add(each, stride=1)
    return steps


def graph_of(*episodes, discrete=False):
    steps = stored(*episodes)
    return CellGraph(steps, Grid(1, 1), Outcomes(steps, 0.99), discrete=discrete)


def cell_at(graph, place):
    return np.flatnonzero((graph.positions == place).all(axis=1))


def route(graph, start, goal):
    routes, cells = graph.routes(np.array(goal)), list(cell_at(graph, start))
    while routes.links[cells[-1]] >= 0:
        cells.append(graph.targets[routes.links[cells[-1]]])
    return [tuple(place) for place in graph.positions[cells].tolist()]


def test_a_route_joins_two_episodes_and_leaves_out_their_loops():
    graph = graph_of(episode([(0, 0), (1, 0), (0, 0), (1, 0), (2, 0), (2, 1)]), episode(BEND[3:]))
    assert route(graph, (0, 0), (0, 2)) == BEND
    subgoal = graph.subgoals(graph.routes(np.array((0, 2))), cell_at(graph, (0, 0)), np.array((0, 2)))
    assert subgoal.tolist() == [[1, 0]]  # round the bend, and not straight at the goal


def test_no_link_crosses_a_reset():
    graph = graph_of(episode([(0, 0), (1, 0)]), episode([(5, 5), (6, 5)]))
    assert graph.positions[graph.routes(np.array((6, 5))).cells].tolist() == [[6, 5], [5, 5]]


@pytest.mark.parametrize("loss", [{"terminated": True}, {"rewards": [0, -1]}], ids=["ending", "penalty"])
def test_a_route_goes_round_a_place_that_has_led_to_a_loss(loss):
    short, long = episode([(0, 0), (0, 1), (0, 2)]), episode(BEND)
    assert route(graph_of(short, long), (0, 0), (0, 2)) == [(0, 0), (0, 1), (0, 2)]
    assert route(graph_of(short, long, episode([(0, 0), (0, 1), (-1, 1)], **loss)), (0, 0), (0, 2)) == BEND


def test_the_way_to_an_unreached_goal_leaves_a_well_searched_dead_end_for_the_frontier():
    dead_end = episode([(0, 0), (0, 1)] * 100)
    graph = graph_of(dead_end, episode([(0, 0), (0, -1), (0, -2), (0, -3)]))
    assert not graph.routes(np.array((0, 5))).arrives.any()
    assert route(graph, (0, 1), (0, 5)) == [(0, 1), (0, 0), (0, -1), (0, -2)]


def test_an_exact_graph_takes_the_most_reliable_action():
    there, stuck = [(0, 0), (1, 0)], [(0, 0), (0, 0)]
    graph = graph_of(*[episode(there, action=1), episode(stuck, action=1), episode(there, action=2)] * 2, discrete=True)
    links = graph.routes(np.array((1, 0))).links[cell_at(graph, (0, 0))]
    assert graph.exact and graph.recorded_actions(links).tolist() == [2]
    assert graph.staying_actions(cell_at(graph, (0, 0)))[0].tolist() == [1]


@pytest.mark.parametrize(("usual", "last"), [(0, 1), (-1, 0), (-1, -1)])
def test_the_goal_and_its_tolerance_are_read_from_the_rewards(usual, last):
    steps = stored(episode([(9, 0), (8, 0), (7, 0), (6, 0), (0.4, 0)], (0, 0), [usual] * 3 + [last], terminated=True))
    outcomes = Outcomes(steps, 0.99)
    assert outcomes.reached(steps.table).tolist() == [False, False, False, True]
    assert outcomes.tolerance == pytest.approx(0.4) and not outcomes.delays.any()


def test_cells_scale_with_the_env_and_shrink_as_steps_gather():
    walk = np.abs(np.random.default_rng(0).normal(size=(40_001, 2)).cumsum(axis=0) % 80 - 40)
    few, many, scaled = (fit_grid(path[:-1], path[1:]) for path in (walk[:10_000], walk, walk / 1024))
    assert many.width < few.width and scaled == pytest.approx((many.step / 1024, many.width / 1024))


def test_memory_is_linear_in_the_cells():
    def bytes_per_cell(side):
        sweep = [(x, y if x % 2 else side - 1 - y) for x in range(side) for y in range(side)]
        graph = graph_of(episode(sweep))
        assert len(graph.routes(np.array(sweep[-1])).cells) == len(graph) == side**2
        return graph.nbytes / len(graph)

    assert bytes_per_cell(100) < 1.2 * bytes_per_cell(32) < 400


def test_a_full_store_keeps_the_latest_steps_and_their_order():
    steps = stored(*(episode([(x, 0), (x, 1), (x, 2)]) for x in range(100)), max_bytes=2000)
    assert steps.nbytes <= 2000 and steps.table["arrival"][-2:].tolist() == [[99, 1], [99, 2]]
    last = len(steps) - 1
    assert steps.later(np.array([last - 2, last - 1, last]), 1).tolist() == [-1, last, -1]


def test_the_inverse_model_finds_the_action_and_knows_when_there_is_none():
    rng, space = np.random.default_rng(0), spaces.Box(0, 4, (1,))
    states, actions = rng.normal(size=(2000, 1)), rng.uniform(0, 4, (2000, 1))
    steered, adrift = InverseModel(2, space, 0), InverseModel(2, space, 0)
    for model, changes in (steered, 0.01 * (actions + states)), (adrift, rng.normal(size=(2000, 1))):
        model.fit(states[:1000], changes[:1000], actions[:1000], 400, rng)
        model.test(states[1000:], changes[1000:], actions[1000:], rng)
    assert steered.predict(np.ones((2, 1)), np.array([[0.04], [0.5]])).ravel() == pytest.approx([3, 4], abs=0.2)
    assert steered.skill > 0.8 and adrift.skill < 0.08


def test_guidance_leaves_when_success_stalls_and_returns_when_it_falls():
    handover, alone = Handover(), []
    for success in [True] * 400 + [False] * 5:
        handover.finish_episode(success)
        handover.advance(50, finding=False)
        alone.append(handover.alone)
    assert [after for before, after in pairwise(alone) if before != after] == [True, False] and alone[399]


def test_only_matching_goals_that_are_not_pictures_count():
    picture = spaces.Box(0, 255, (1, 36, 36), np.uint8)
    assert has_goals(SPACE) and has_goals(goal_space(spaces.Discrete(4), camera=picture))
    assert not has_goals(goal_space(picture)) and not has_goals(spaces.Dict(desired_goal=spaces.Discrete(4)))


def test_a_wall_thinner_than_a_cell_is_not_walked_through():
    left, right = ([(x, y) for y in (0, 1, 2, 3, 2, 1)] * 10 for x in (-0.25, 0.25))
    graph = graph_of(episode(left), episode(right), episode([(-0.25, 3), (-0.25, 4), (0.25, 4), (0.25, 3)]))
    assert max(y for _, y in route(graph, (-0.25, 0), (0.25, 0))) == 4


def test_a_way_that_is_open_in_one_setting_is_not_taken_in_another():
    space = goal_space(SPACE["achieved_goal"], door=spaces.Discrete(2))
    steps = GoalSteps(space, spaces.Discrete(4), 1 << 20)
    for door, path in (0, BEND), (1, [(0, 0), (0, 1), (0, 2)]):
        each = episode(path)
        for observations in each.before, each.after:
            observations["door"] = np.full(len(each.done), door)
        steps.add(each, stride=1)
    graph = CellGraph(steps, Grid(1, 1), Outcomes(steps, 0.99), discrete=False)
    links = graph.routes(np.array((0, 2))).links[cell_at(graph, (0, 0))]
    assert graph.positions[graph.targets[links]].tolist() == [[1, 0], [0, 1]]
