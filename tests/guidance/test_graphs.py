"""The two models of the env, on steps written out by hand."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_subgoals.guidance.depths import Depths
from sb3_subgoals.guidance.episode_graphs import EpisodeGraphs
from sb3_subgoals.guidance.experience import STEP
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.guidance.task_graph import TaskGraph

PLAIN = Objective(discount=0.9, step_cost=0, prize=0, retries_bets=False)
END = 99


def steps_of(*transitions):
    """Each is (state, action, next state, reward). Reaching END, or beyond, terminates."""
    steps = np.zeros(len(transitions), STEP)
    steps["source"], steps["action"], steps["target"], steps["reward"] = zip(*transitions, strict=True)
    steps["terminated"] = steps["target"] >= END
    return steps


def advice(transitions, objective=PLAIN):
    """By (state, action): the state's best action, the confidence that it beats this one, and the state's evidence."""
    graph = TaskGraph(max_states=1000)
    edges = graph.add(steps_of(*transitions))
    graph.solve(objective, fully=True)
    return {step[:2]: row for step, *row in zip(transitions, *graph.advice(edges), strict=True)}


def test_a_rare_large_loss_outweighs_a_usual_win():
    gamble = [(0, 0, END, 1)] * 190 + [(0, 0, END, -50)] * 10
    best, confidence, _ = advice(gamble + [(0, 1, END, 0.5)] * 200)[0, 0]
    assert best == 1 and confidence > 0.95


def test_an_action_that_usually_pays_nothing_can_be_best():
    lottery = [(0, 0, END, 10)] * 40 + [(0, 0, END, 0)] * 160
    best, confidence, _ = advice(lottery + [(0, 1, END, 1)] * 200)[0, 1]
    assert best == 0 and confidence > 0.95


def test_a_bet_that_starts_badly_is_tried_again_but_not_kept():
    # Its mean is 0.8 with a standard error of about 0.5, beside a sure 1.
    transitions = [(0, 0, END, 10)] * 2 + [(0, 0, END, 0)] * 23 + [(0, 1, END + 1, 1)] * 200
    assert [advice(transitions, PLAIN._replace(retries_bets=retry))[0, 0][0] for retry in (True, False)] == [0, 1]


def test_confidence_grows_with_the_evidence():
    def confidence(tries):
        return advice([(0, action, END + action, action / 4 + luck) for action in (0, 1) for luck in (-1, 1)] * tries)[
            0, 0
        ][1]

    # With 400 tries each, the gap is 0.25 / sqrt(2 / 400) = 3.5 standard errors.
    assert confidence(1) < 0.25 and confidence(200) == pytest.approx(0.9996, abs=2e-4)


def test_a_habit_is_no_evidence():
    assert advice([(0, 2, 1, 0), (1, 2, END, 1)] * 50)[0, 2][2] == 0


@pytest.mark.parametrize(("discount", "best"), [(0.9, 1), (0.7, 0)])
def test_the_learners_discount_decides_between_near_and_far(discount, best):
    far = [(0, 1, 1, 0), (1, 0, 2, 0), (2, 0, END, 2)]  # 2 * 0.81 and 2 * 0.49, against 1
    assert advice([(0, 0, END, 1), *far], PLAIN._replace(discount=discount))[0, 0][0] == best


def test_an_ending_saves_the_running_cost():
    transitions = [(0, 0, 0, -1), (0, 1, END, -5), (1, 0, 1, -1), (1, 1, END, -11)]  # staying costs 1 / (1 - 0.9)
    result = advice(transitions, PLAIN._replace(step_cost=1))
    assert (result[0, 0][0], result[1, 0][0]) == (1, 0)


@pytest.mark.parametrize(("loss", "best"), [(0, 1), (-2, 0)])
def test_a_new_state_is_worth_the_prize_but_no_greater_loss(loss, best):
    assert advice([(0, 0, 0, 0)] * 100 + [(0, 1, 1, loss)], PLAIN._replace(prize=1))[0, 0][0] == best


@pytest.mark.parametrize(("signal", "low", "high"), [(3, 0.9, 1), (0, 0, 0.2)])
def test_a_graph_is_reliable_only_if_its_claims_come_true(signal, low, high):
    rng, graph = np.random.default_rng(0), TaskGraph(max_states=1000)
    for _ in range(12):
        states, actions = rng.integers(50, size=1000), rng.integers(3, size=1000)
        rewards = signal * (actions == states % 3) + rng.normal(size=1000)
        graph.add(steps_of(*zip(states, actions, END + 3 * states + actions, rewards, strict=True)))
        graph.solve(PLAIN)
    assert low <= graph.reliability <= high


def graphs_of(*episodes, earlier=(), objective=PLAIN, max_states=1000):
    graph, steps = TaskGraph(max_states), steps_of(*(step for episode in episodes for step in episode))
    if earlier:
        graph.add(steps_of(*earlier))
    steps["edge"] = graph.add(steps)
    starts = np.cumsum([0, *map(len, episodes[:-1])])
    depths = Depths(graph.memory).update(steps, starts, np.ones(len(starts), bool))[1]
    return EpisodeGraphs(steps, starts, (steps["source"], steps["target"]), graph, objective), depths


def walk(*states, reward=0):
    """The action is the state that it leads to."""
    return [(a, b, b, reward * (b == END)) for a, b in pairwise(states)]


@pytest.mark.parametrize("max_states", [1000, 2])
def test_a_rewarded_episode_is_shortened_and_its_detours_lead_back(max_states):
    graphs, _ = graphs_of(walk(0, 0, 1, 5, 1, 2, END, reward=1), max_states=max_states)
    routes = graphs.routes_to_rewards()
    assert np.flatnonzero(routes.best).tolist() == [1, 3, 4, 5] and np.flatnonzero(routes.on_route).tolist() == [
        1,
        4,
        5,
    ]
    assert routes.values == pytest.approx([0.81]) and graphs.returns == pytest.approx([0.9**5])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60))
def test_without_chance_routes_are_shortest_and_depths_are_distances(states):
    graphs, depths = graphs_of(walk(*states, END, reward=1))
    distances = nx.shortest_path_length(nx.DiGraph(pairwise([*states, END])), states[0])
    assert graphs.routes_to_rewards().on_route.sum() == distances[END]
    assert depths.tolist() == [1 + distances[state] for state in [*states[1:], END]]


def test_episodes_do_not_lend_each_other_short_cuts():
    graphs, _ = graphs_of(walk(0, 1, 2, END, reward=1), walk(0, 2, END, reward=1))
    assert graphs.routes_to_rewards().values == pytest.approx([0.81, 0.9])


def test_a_lucky_episode_is_valued_by_all_tries():
    graphs, _ = graphs_of(walk(0, 1, END, reward=1), earlier=[(1, END, END, -3)])
    assert not graphs.routes_to_rewards().best.any()


def test_a_reward_that_came_once_is_not_circled_for_ever():
    graphs, _ = graphs_of([(0, 1, 1, 1), (1, 0, 0, 0), (0, 1, 1, 0), (1, 2, END, 2)])
    routes = graphs.routes_to_rewards()
    assert np.flatnonzero(routes.on_route).tolist() == [0, 3] and routes.values == pytest.approx([0.5 + 0.9 * 2])


def test_exploration_aims_at_the_state_that_is_deepest_over_all_episodes():
    graphs, depths = graphs_of(walk(0, 1, 2, 3, 4), walk(0, 4), objective=PLAIN._replace(prize=1))
    assert np.flatnonzero(graphs.routes_to_frontier(depths).on_route).tolist() == [0, 1, 2, 4]


def test_exploration_takes_no_loss_greater_than_its_prize():
    graphs, depths = graphs_of([(0, 1, 1, -2), (1, 1, 2, 0)], objective=PLAIN._replace(prize=1))
    assert graphs.routes_to_frontier(depths).values[0] < 0


def test_layouts_are_told_from_chance():
    there, back = [(0, 0, 1, 0), (1, 0, 0, 0)], [(0, 0, 2, 0), (2, 0, 0, 0)]
    for order, expected in (there * 2 + back * 2, (0, 4, 4)), ((there + back) * 2, (4, 2, 4)):
        graph, steps = TaskGraph(10), steps_of(*order)
        steps["edge"] = graph.add(steps)
        assert graph.surprises(steps, np.arange(8) // 4) == expected
