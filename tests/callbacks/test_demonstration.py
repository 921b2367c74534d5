"""The bridge between the planners and the plugin."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_subgoals import Planner, SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.planning import SMCTS
from tests.support import DOORS, FOUR_ROOMS, Track, roaming, wander


def route_length(policy, env):
    (observation, _), steps, terminated, truncated = env.reset(seed=0), 0, False, False
    while not (terminated or truncated):
        observation, _, terminated, truncated, _ = env.step(int(policy.predict(observation, deterministic=True)[0]))
        steps += 1
    return steps


@pytest.mark.parametrize("learner", [PPO, DQN])
@pytest.mark.parametrize("wrap", [lambda: VecSubgoalReward(make_vec_env(FOUR_ROOMS, 2)), None], ids=["vec", "single"])
def test_a_planners_episodes_teach_the_shortest_route(learner, wrap):
    model = learner("MlpPolicy", wrap() if wrap else SubgoalReward(gym.make(FOUR_ROOMS)), seed=0)
    planner = Planner(model.get_env(), budget=1000, seed=0)
    model.learn(60, callback=(callback := SubgoalCallback(demonstrator=planner)))
    assert model.num_timesteps == callback.wrapper.memory.edges["count"].sum() == 60
    assert route_length(model, gym.make(FOUR_ROOMS)) == 26
    assert callback.wrapper.shaper.progress.goals == 0  # the learner has had none


def test_ends_that_a_planner_reaches_at_once_still_count_as_the_goal():
    env = VecSubgoalReward(make_vec_env("MountainCar-v0", 4, seed=0))
    callback = SubgoalCallback(demonstrator=Planner(env, budget=300, seed=0), demonstration_steps=720)
    PPO("MlpPolicy", env, seed=0).learn(720, callback=callback)
    assert callback.guide.teacher.routes.to_rewards.count >= 3 and callback.guide.updates > 0


def test_demonstrations_enter_the_replay_buffer_as_the_learners_own_steps_would():
    class Constant:
        def predict(self, observations, state, starts, deterministic):
            return np.full((len(observations), 1), 3.0, np.float32), state

    venv = make_vec_env(lambda: Track(actions=gym.spaces.Box(0, 4, (1,))), 1)
    model = SAC("MlpPolicy", VecNormalize(VecSubgoalReward(venv)), buffer_size=100, seed=0)
    callback = SubgoalCallback(guidance=False, demonstrator=Constant(), demonstration_steps=7)
    model.learn(9, callback=callback).learn(2, callback=callback, reset_num_timesteps=False)
    buffer = model.replay_buffer
    assert buffer.observations[:11].ravel().tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0]
    assert buffer.next_observations[:11].ravel().tolist() == [1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1]
    assert (buffer.actions[:11].ravel() == 0.5).tolist() == [True] * 7 + [False] * 4


def test_a_planner_on_another_env_is_refused():
    callback = SubgoalCallback(demonstrator=Planner(roaming(2)))
    with pytest.raises(ValueError, match="another env"):
        PPO("MlpPolicy", VecSubgoalReward(roaming(2))).learn(10, callback=callback)


def test_discovered_subgoals_are_the_nodes_of_s_mcts():
    explorer = VecSubgoalReward(roaming(8, goal_reward=0))
    wander(explorer, 1500)
    explorer.rebuild()
    assert {cell for cell in range(256) if explorer.is_subgoal(cell)} == DOORS

    env = gym.make(FOUR_ROOMS, max_episode_steps=1000)
    search = SMCTS(macro_length=60, depth=200, samples=100, horizon_states=False)
    planner = Planner(env, search, 30_000, seed=0, predicate=explorer.is_subgoal, behaviour=lambda cell: [cell])
    planner.predict(env.reset(seed=0)[0])
    assert {4 * 16 + 8, 8 * 16 + 4} <= set(planner.tree().behaviours.ravel()) <= DOORS | {14 * 16 + 14}
