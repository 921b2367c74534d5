import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.agent.tasks import Tally
from sb3_subgoals import SubgoalAgent, SubgoalOptions
from sb3_subgoals.agent.plots import plot_coverage, plot_hierarchy, plot_subgoal_values
from sb3_subgoals.encoders import MiniGridPose
from tests.agent.support import rooms
from tests.support import DOORS, FOUR_ROOMS, Track, arcs_of


@pytest.fixture(scope="module")
def agent():
    return SubgoalAgent(rooms(), 0).learn(2000)


def test_sb3s_callbacks_logger_and_progress_bar_work(tmp_path):
    agent = SubgoalAgent(rooms(), 0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    evaluation = EvalCallback(Monitor(rooms()), eval_freq=1000, best_model_save_path=tmp_path, verbose=0)
    agent.learn(3000, [evaluation, CheckpointCallback(1500, tmp_path)], progress_bar=True)
    assert evaluation.best_mean_reward == 1
    assert "rollout/ep_rew_mean" in (tmp_path / "progress.csv").read_text()
    for name in ("best_model", "rl_model_3000_steps.zip"):
        results = evaluate_policy(
            SubgoalAgent.load(tmp_path / name), make_vec_env(FOUR_ROOMS, 2), 2, True, False, None, None, True
        )
        assert results == ([1, 1], [26, 26])


def test_a_callback_can_stop_it():
    assert SubgoalAgent(Track(), 0, early_resets=False).learn(100, StopTrainingOnMaxEpisodes(3)).num_timesteps == 15


@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_vec_env_records_no_edge_across_a_reset(n_envs):
    agent = SubgoalAgent(make_vec_env(Track, n_envs), 0, encoder=lambda x: int(x[0])).learn(60)
    assert arcs_of(agent.memory) == {(time, time + 1) for time in range(5)}


def test_several_envs_share_one_map():
    agent = SubgoalAgent(make_vec_env(FOUR_ROOMS, 4), 0).learn(4000)
    assert len(agent.memory) == 173 and evaluate_policy(agent, Monitor(rooms()), 1)[0] == 1


def test_a_strict_monitor_is_never_reset_early():
    env = Monitor(rooms(), allow_early_resets=False)
    SubgoalAgent(env, 0).learn(1000).learn(1000)
    assert sum(env.get_episode_lengths()) > 1900


@pytest.mark.parametrize(
    "space, count",
    [
        (gym.spaces.Discrete(3, start=5), 3),
        (gym.spaces.MultiDiscrete([2, 3], start=[1, 1]), 6),
        (gym.spaces.MultiBinary(2), 4),
    ],
)
def test_every_discrete_action_is_tried_as_the_space_names_it(space, count):
    env = Track(actions=space)
    env.action_masks = None
    action, _ = SubgoalAgent(env, 0).learn(60).predict(env.reset()[0])
    assert all(map(space.contains, [action, *env.received])) and len(set(map(str, env.received))) == count


def test_raw_minigrid_with_its_mission_text_works(tmp_path):
    env = MiniGridPose(gym.make("minigrid:MiniGrid-Empty-5x5-v0"))
    SubgoalAgent(env, 0).learn(400, progress_bar=True).save(tmp_path / "agent")
    agent, (observation, _) = SubgoalAgent.load(tmp_path / "agent"), env.reset()
    for _ in range(5):
        observation, reward, *_ = env.step(agent.predict(observation)[0])
    assert reward > 0.9


def test_it_starts_afresh_when_the_encoder_changes_its_keys():
    env = Tally(gym.make("MountainCar-v0"))
    agent = SubgoalAgent(env, 0, encoder="projection")
    first = agent.trainer
    agent.observer.encoder.adapt = lambda *_: env.steps == 50
    agent.learn(80)
    assert agent.trainer is not first and agent.memory.states["visits"].sum() <= 30 and env.steps == 80


def test_a_seed_fixes_the_run():
    runs = [SubgoalAgent(rooms(slip=0.3), seed).learn(500).memory.edges.tolist() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: SubgoalAgent("Pendulum-v1"), "needs Discrete"),
        (lambda: SubgoalAgent(Track(actions=gym.spaces.MultiBinary(20))), "at most 1,024"),
        (lambda: SubgoalAgent(VecNormalize(make_vec_env(Track))), "VecNormalize"),
        (lambda: SubgoalAgent(rooms(), gamma=1), "gamma"),
        (lambda: SubgoalAgent(rooms()).set_env(Track()), "learned with the space"),
        (lambda: SubgoalAgent(Track()).predict(np.zeros((2, 2))), "shape"),
        (lambda: SubgoalAgent(Track(reward=np.nan)).learn(10), "not finite"),
        (lambda: SubgoalOptions(rooms(), SubgoalAgent(rooms())), "no subgoals"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_option_walks_to_its_subgoal(agent):
    env = SubgoalOptions(rooms(), agent)
    assert set(env.subgoals.tolist()) == DOORS | {238}
    env.reset()
    door = 4 + env.subgoals.tolist().index(4 * 16 + 8)
    cell, *_, info = env.step(door)
    assert (cell, info["env_steps"]) == (4 * 16 + 8, 3 + 7) and not env.action_masks()[door]
    _, reward, terminated, _, info = env.step(4 + env.subgoals.tolist().index(238))
    assert (reward, terminated, info["env_steps"]) == (1, True, 10 + 6)


@pytest.mark.parametrize("algorithm, settings", [(PPO, {"n_steps": 64}), (DQN, {"learning_starts": 50})])
def test_stock_learners_reach_the_goal_through_options(agent, algorithm, settings):
    env = Monitor(SubgoalOptions(rooms(), agent))
    algorithm("MlpPolicy", env, seed=0, learning_rate=3e-3, **settings).learn(128)
    assert sum(env.get_episode_rewards()) >= 5  # random moves alone almost never get there in 100 steps


def test_the_plots_show_the_agents_subgoals(agent):
    cells = rooms().unwrapped.cells
    shown = plot_subgoal_values(agent, cells).axes[0].images[1].get_array()
    assert shown.argmax() == agent.subgoals[0] and shown.max() == 1
    columns, rows = plot_hierarchy(agent, cells).axes[0].collections[0].get_offsets().T
    assert set(rows * 16 + columns) == DOORS | {238}
    assert plot_coverage({"a": np.array([[1, 2], [3, 6]])}).axes[0].lines[0].get_ydata().tolist() == [2, 4]


def test_evaluating_on_the_training_env_adds_no_false_edge():
    env = Monitor(gym.make(FOUR_ROOMS))
    agent = SubgoalAgent(env, seed=0)
    for _ in range(4):
        agent.learn(450, reset_num_timesteps=False, callback=EvalCallback(env, eval_freq=200, n_eval_episodes=1))
        evaluate_policy(agent, env, 1)
    assert {abs(one - other) for one, other in arcs_of(agent.memory)} == {0, 1, 16}


class Lock(gym.Env):
    """Opens for one code. The observation hides half of the progress, so only a replay gets there."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, code=(0, 1, 1, 0, 1, 0)):
        self.code = code

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = (self.place + 1) * int(action == self.code[self.place]), self.time + 1
        return self.place // 2, float(self.place == 6), self.place == 6, self.time >= 12, {}


def test_set_env_keeps_a_replayed_policy_until_it_fails():
    agent = SubgoalAgent(Lock(), seed=0).learn(3000)
    agent.set_env(Lock())
    assert evaluate_policy(agent, Monitor(Lock()), 1)[0] == 1
    other = (1, 0, 0, 1, 0, 1)
    agent.set_env(Lock(other))
    assert evaluate_policy(agent.learn(3000), Monitor(Lock(other)), 1)[0] == 1


def test_a_known_state_that_starts_to_pay_becomes_a_subgoal():
    agent = SubgoalAgent(gym.make(FOUR_ROOMS, goal_reward=0), seed=0).learn(2000)
    assert 238 not in agent.subgoals
    agent.set_env(gym.make(FOUR_ROOMS))
    assert 238 in agent.learn(3000).subgoals


@pytest.mark.parametrize("vectorise", [lambda make: make(), make_vec_env], ids=["env", "VecEnv"])
@pytest.mark.parametrize(("flatten", "states"), [(False, 4), (True, 12)])
def test_a_frame_stack_loses_no_states(vectorise, flatten, states):
    def make():
        space = gym.spaces.Box(0, 1, (2,))
        env = gym.wrappers.TransformObservation(rooms("S.\n.."), lambda cell: np.float32(divmod(cell, 2)), space)
        env = gym.wrappers.FrameStackObservation(env, 2)
        return gym.wrappers.FlattenObservation(env) if flatten else env

    assert len(SubgoalAgent(vectorise(make), 0).learn(200).memory) == states


def test_predict_names_what_is_not_an_observation(agent):
    with pytest.raises(ValueError, match="Pass only the observation"):
        agent.predict(rooms().reset())
    for observation in 999, -1, np.array([17, 999]):
        with pytest.raises(ValueError, match=r"not in its space, Discrete\(256\)"):
            agent.predict(observation)
    assert agent.predict(0)[0] in range(4)  # a wall: never seen, but in the space
