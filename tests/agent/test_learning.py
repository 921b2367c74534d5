import gymnasium as gym
import numpy as np
import pytest

from benchmarks.agent.classic import expected_return
from benchmarks.agent.grids import stretches
from benchmarks.agent.tasks import Tally, fixed_minigrid, montezuma, play
from sb3_subgoals import SubgoalAgent
from tests.agent.support import NO_GOAL, Coins, rooms
from tests.support import DOORS


@pytest.mark.parametrize("seed", range(3))
def test_it_sees_all_of_four_rooms_in_1000_steps(seed):
    env = Tally(rooms(NO_GOAL))
    agent = SubgoalAgent(env, seed).learn(1000)
    assert len(agent.memory) == 173 and env.steps == agent.num_timesteps == 1000
    assert set(agent.learn(500).subgoals.tolist()) == DOORS


def test_the_papers_explorer_tries_every_action_where_it_has_been():
    memory = SubgoalAgent(rooms(NO_GOAL), 0, exploration="heterogeneity").learn(1500).memory
    actions_tried = np.bincount(memory.edges["source"], minlength=len(memory))
    assert len(memory) > 60 and (actions_tried == np.minimum(memory.states["visits"], 4)).all()


@pytest.mark.parametrize("goal_was_there", [False, True])
def test_one_reward_gives_the_shortest_route_from_everywhere(goal_was_there):
    env = rooms()
    agent = SubgoalAgent(rooms(goal_reward=0) if goal_was_there else rooms(NO_GOAL), 0).learn(3000)
    agent.set_env(env)
    agent.learn(10_000, lambda variables, _: not variables["rewards"][0])
    assert stretches(agent.predict(np.arange(256))[0], env, 238).max() == 1


@pytest.mark.parametrize("env_id, steps, best", [("Taxi-v4", 15_000, 7.93), ("FrozenLake-v1", 10_000, 0.744)])
def test_it_comes_near_the_optimal_return(env_id, steps, best):
    env = gym.make(env_id)
    policy, _ = SubgoalAgent(env_id, 0).learn(steps).predict(np.arange(env.observation_space.n))
    assert expected_return(env) == pytest.approx(best, abs=0.001)
    assert expected_return(env, policy) >= 0.9 * best


def test_step_costs_alone_lead_it_along_the_cliff():
    agent = SubgoalAgent("CliffWalking-v1", 0).learn(1500)
    assert play(agent, gym.make("CliffWalking-v1", max_episode_steps=50)) == (-13, 13)


def test_it_finds_the_goal_when_moves_slip():
    agent = SubgoalAgent(rooms(slip=0.2), 0).learn(6000)
    assert not agent.trainer.trusts_replay
    assert np.mean([play(agent, rooms(slip=0.2), seed)[0] for seed in range(10)]) == 1


@pytest.mark.parametrize("coarseness, cost", [(1, 0), (3, 0), (3, 0.01)])
def test_it_collects_several_rewards_that_its_keys_cannot_tell_apart(coarseness, cost):
    agent = SubgoalAgent(Coins(coarseness, cost), 0).learn(4000)
    score, steps = play(agent, Coins(coarseness, cost))
    assert score == pytest.approx(2 - cost * steps) and steps <= (22 if cost else 40)


def test_predict_keeps_its_place_for_callers_that_drop_the_state():
    agent, env = SubgoalAgent(Coins(3), 0).learn(4000), Coins(3)
    for _ in range(2):
        (observation, _), terminated, truncated = env.reset(), False, False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(agent.predict(observation)[0])
        assert terminated


def test_it_heads_for_any_goal_it_is_given():
    agent, env = SubgoalAgent(rooms(), 0).learn(1500), rooms()
    cell, _ = env.reset()
    for _ in range(13):  # straight down is barred: 3 right, 13 down and 3 left
        cell = env.step(int(agent.predict(cell, goal=14 * 16 + 1)[0]))[0]
    assert len(agent.route(cell, 14 * 16 + 1)) == 19 - 13
    with pytest.raises(KeyError, match="not in memory"):
        agent.route(17, 0)


@pytest.mark.parametrize("keys", ["ahead", "view"])
def test_it_solves_a_minigrid_layout(keys):
    agent = SubgoalAgent(fixed_minigrid("MiniGrid-DoorKey-6x6-v0", 3, keys), 0).learn(2500)
    assert play(agent, fixed_minigrid("MiniGrid-DoorKey-6x6-v0", 3, keys))[0] > 0.8


@pytest.mark.parametrize("sticky", [False, True])
def test_it_replays_atari_only_if_that_is_deterministic(sticky):
    agent = SubgoalAgent(montezuma(sticky=sticky), 0).learn(1500)
    assert agent.trainer.archive.usable != sticky
    assert sticky or agent.trainer.archive.replays > 0


def test_a_full_memory_stays_full():
    agent = SubgoalAgent(rooms(), 0, max_states=20).learn(1500)
    assert len(agent.memory) == 20 and agent.memory.dropped > 0
