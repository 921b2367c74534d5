"""Look-alike places and subgoal events, on episodes small enough to follow by hand."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.learning.nuisances import NUISANCES
from sb3_subgoals import SubgoalCallback, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_learner, make_minigrid
from sb3_subgoals.guidance.action_effects import repeats
from sb3_subgoals.guidance.aliasing import Aliasing
from sb3_subgoals.guidance.episode_graphs import EpisodeGraphs
from sb3_subgoals.guidance.events import NO_EVENT, SubgoalEvents
from sb3_subgoals.guidance.evidence import pooled_means
from sb3_subgoals.guidance.experience import STEP
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.guidance.reversals import Effects, needless_reversals, setbacks
from sb3_subgoals.guidance.task_graph import TaskGraph
from sb3_subgoals.guidance.trials import Trials


def graphs_of(keys, actions):
    """One episode through those keys, which ends on a reward."""
    steps, task, starts = np.zeros(len(actions), STEP), TaskGraph(100), np.zeros(1, int)
    steps["source"], steps["action"], steps["target"] = keys[:-1], actions, keys[1:]
    steps["reward"][-1], steps["terminated"][-1] = 1, True
    steps["edge"] = task.add(steps)
    places = Aliasing(task.memory).places(steps, starts, np.zeros(len(steps), int))
    return EpisodeGraphs(steps, starts, places, task, Objective(0.99, 0, 1))


def test_a_view_seen_at_two_places_is_no_short_cut():
    """Action 0 walks a corridor, whose second and fifth cells both look like 7. Action 1 bumps a wall."""
    routes = graphs_of([1, 7, 7, 2, 3, 7, 7, 4], [0, 1, 0, 0, 0, 1, 0]).routes_to_rewards()
    assert routes.on_route.tolist() == [True, False, True, True, True, False, True]


def test_a_true_loop_is_still_cut_out():
    routes = graphs_of([1, 7, 2, 3, 7, 4], [0, 0, 0, 0, 1]).routes_to_rewards()
    assert routes.on_route.tolist() == [True, False, False, False, True]


def test_routes_lead_through_an_event_that_the_reward_did_not_need():
    graphs = graphs_of([1, 2, 1, 2, 3, 2, 4], [0, 1, 0, 2, 1, 0])
    routes, stages = graphs.routes_to_events(np.arange(6) == 3)
    assert stages.tolist() == [0, 0, 0, 0, 1, 1] and routes.on_route.tolist() == [False, False, True, True, True, True]


@pytest.mark.parametrize("deadly", [False, True])
def test_circling_is_met_with_random_actions_unless_they_can_end_an_episode(deadly):
    """Every action turns a dial, whose four faces are new in each episode. If deadly, a late action ends it."""

    class Dial(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.faces, self.time = self.np_random.permutation(12)[:4], 0
            return self.faces[0], {}

        def step(self, action):
            self.time += 1
            return self.faces[self.time % 4], 0.0, bool(deadly and action and self.time > 150), self.time == 200, {}

    env = VecSubgoalReward(make_vec_env(Dial, 4))
    PPO("MlpPolicy", env, n_steps=256, batch_size=1024, n_epochs=1, seed=0).learn(4096, SubgoalCallback())
    routes = env.attachment.teacher.routes
    assert routes.circling.value(prior=0, weight=1) > 0.5
    assert ("circles" in routes.sources(Objective(0.99, 0, 1), 1)) != deadly


@pytest.mark.parametrize(
    ("keys", "travels"),
    [
        ([1, 2, 3, 1, 9], True),  # two steps forward, and later back
        ([1, 2, 1, 1, 9], False),  # a door opened and shut
        ([1, 2, 2, 1, 9], False),  # a key taken, and taken in vain
        ([1, 2, 3, 4, 9], False),  # wood chopped twice
    ],
)
def test_only_a_move_travels_on_when_it_is_repeated(keys, travels):
    steps = np.zeros(4, STEP)
    steps["source"], steps["action"], steps["target"] = keys[:-1], [5, 5, 0, 1], keys[1:]
    repeated, travelled = repeats(steps, np.zeros(4, int))
    assert repeated.tolist() == [False, True, False, False] and travelled.tolist() == [False, travels, False, False]


def test_walking_in_a_cramped_room_is_no_event_and_a_long_episode_counts_each_event_once():
    model, callback = make_learner("MiniGrid-DoorKey-5x5-v0", 0), SubgoalCallback()
    model.learn(4096, callback)
    assert (
        2 not in callback.guide.teacher.routes.events.actions.on_objects and "event: action 2" not in model.env.report()
    )

    experience = callback.guide.experience
    experience.read_episodes(ongoing=True)
    again = experience.read_episodes(ongoing=True)
    assert len(again.slots) and not again.fresh.any()


def test_a_key_put_down_and_taken_again_is_a_setback():
    # Take, drop, take, open and drop. Then in the next episode: drop, take.
    kinds, episode = np.array([0, 1, 0, 2, 1, 1, 0]), np.array([0, 0, 0, 0, 0, 1, 1])
    restores = np.array([True, True, False, False, False, True])
    assert np.flatnonzero(setbacks(kinds, episode, restores)).tolist() == [1]


# Each is a kind, with what is carried and the state of the door in front, before and after.
TAKE_KEY, DROP_KEY, TAKE_BALL = (0, (0, 0), (5, 0)), (1, (5, 0), (0, 0)), (2, (0, 0), (6, 0))
OPEN, UNLOCK = (3, (5, 1), (5, 0)), (4, (5, 2), (5, 0))


@pytest.mark.parametrize(
    ("steps", "needless"),
    [
        ([TAKE_KEY, DROP_KEY], [1]),
        ([TAKE_KEY, OPEN, DROP_KEY], [2]),  # that door would have opened without the key
        ([TAKE_KEY, UNLOCK, DROP_KEY], []),
        ([TAKE_KEY, DROP_KEY, TAKE_BALL], []),
    ],
)
def test_putting_a_key_down_counts_once_it_has_been_used_or_to_take_another_thing(steps, needless):
    kinds, before, after = map(np.array, zip(*steps, strict=True))
    events = Effects(kinds, np.zeros(len(kinds), int), before, after, before != after)
    required = np.ones((5, 2), bool)
    required[OPEN[0], 0] = False
    assert np.flatnonzero(needless_reversals(events, 0 * before, required, np.zeros(2))).tolist() == needless


def test_an_action_is_asked_for_in_a_situation_until_it_has_been_tried_there_twice():
    trials, situations = Trials(), np.array([[1, 0], [1, 0], [2, 5], [2, 5], [2, 5]])

    def wanted(taken):
        return np.transpose(trials.wanted(situations, np.array(taken), [3, 4])).tolist()

    assert wanted([3, 3, 0, 3, 0]) == [[2, 3], [2, 4], [0, 4]]  # the commoner situation comes first
    assert wanted([4, 4, 3, 0, 4]) == [[2, 4]]


def test_ways_into_one_lottery_share_its_mean_and_sure_rewards_keep_their_own():
    # Group 0 pays 10 or nothing: 3 wins in 18 draws one way, and 1 in 2 the other. Group 1 pays 1 or 3, by the way.
    counts, sums, squares = np.array([[18.0, 2, 5, 5], [30, 10, 5, 15], [300, 100, 5, 45]])
    means, spread, draws = pooled_means(counts, sums, squares, np.array([0, 0, 1, 1]))
    assert means == pytest.approx([2, 2, 1, 3]) and draws.tolist() == [20, 20, 5, 5] and not spread[2:].any()


@pytest.mark.parametrize("wrap", [lambda env: env, NUISANCES["all"]], ids=["clean", "with nuisances"])
def test_taking_a_key_is_one_kind_of_event_in_every_layout(wrap, tmp_path):
    def make():
        return make_vec_env(lambda: wrap(make_minigrid("MiniGrid-DoorKey-6x6-v0")), 8)

    env, callback = VecSubgoalReward(make()), SubgoalCallback()
    PPO("MlpPolicy", env, n_steps=128, batch_size=512, n_epochs=1, seed=0).learn(8192, callback)
    kinds = callback.guide.teacher.routes.events.kinds
    # MiniGrid's action 3 picks up, and its code 5 is a key. Column 81 is what the agent carries.
    pickups = kinds.actions == 3
    assert kinds.counts[pickups].max() > max(10, 0.7 * kinds.counts[pickups].sum())
    assert (kinds.after[pickups, 81].round() == 5).all() and not kinds.counts[kinds.actions < 2].any()
    assert "Subgoal event: action 3 changes column 78 from" in env.report()

    env.rebuild()
    env.save(tmp_path / "run")
    loaded, again = VecSubgoalReward.load(tmp_path / "run", make()), SubgoalCallback()
    loaded.rebuild()
    assert np.array_equal(loaded.subgoals, env.subgoals)
    PPO("MlpPolicy", loaded).learn(0, again)
    for group in "events", "eventful", "guide":
        saved, restored = callback.guide.to_groups()[group], again.guide.to_groups()[group]
        assert all(np.array_equal(saved[name], restored[name]) for name in saved)


def test_an_action_keeps_its_events_after_the_policy_stops_trying_it_in_vain():
    """Action 0 walks, and action 1 opens a door, which sets column 1. At first it is tried in four other places too."""

    def events_in(actions, keys):
        experience.steps["source"][: len(actions)], experience.steps["target"][: len(actions)] = keys[:-1], keys[1:]
        experience.steps["action"][: len(actions)] = actions
        experience.columns["observation"][: len(keys)] = [divmod(key, 10)[::-1] for key in keys]
        nothing = np.zeros(len(actions), int)
        return np.flatnonzero(
            events.find(np.arange(len(actions)), nothing, nothing > 0, nothing == 0) != NO_EVENT
        ).tolist()

    columns = {"observation": np.zeros((16, 2)), "action": np.zeros(16, int)}
    experience = SimpleNamespace(row_size=3, columns=columns, steps=np.zeros(16, STEP))
    events = SubgoalEvents(experience)
    for _ in range(20):
        assert events_in([1, 0] * 5, [0, 0, 1, 1, 2, 2, 3, 3, 4, 14, 15]) == [8]
    for _ in range(300):
        assert events_in([0, 0, 0, 0, 1, 0], [0, 1, 2, 3, 4, 14, 15]) == [4]
    assert sorted(events.states()) == [4, 14]
