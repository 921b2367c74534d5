"""Goal guidance with real learners."""

import copy
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import TQC, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_subgoals import SubgoalCallback, SubgoalReward, SubgoalWarning, VecSubgoalReward, plots
from sb3_subgoals.saving import SaveFileError, read_file, write_file
from tests.goal_envs import GoalGrid, success_rate
from tests.support import Spy

pytestmark = pytest.mark.filterwarnings("error::sb3_subgoals.SubgoalWarning")

SMALL = {"buffer_size": 10_000, "learning_starts": 1000, "train_freq": 4}
HER = SMALL | {"replay_buffer_class": HerReplayBuffer}
QUICK = {"n_steps": 128, "batch_size": 256, "n_epochs": 2}
continuous = partial(GoalGrid, continuous=True)


def learn(make_env, steps, learner=PPO, settings=QUICK, outside=lambda env: env, **options):
    env = VecSubgoalReward(make_vec_env(make_env, 4))
    model = learner("MultiInputPolicy", outside(env), seed=0, policy_kwargs={"net_arch": [64, 64]}, **settings)
    return model.learn(steps, SubgoalCallback(**options)), env


@pytest.mark.parametrize(
    ("learner", "settings", "make_env"),
    [
        (PPO, QUICK, GoalGrid),
        (PPO, QUICK, partial(GoalGrid, continuing=True, cost=1.0)),
        (PPO, QUICK, partial(continuous, scale=0.01)),
        (DQN, HER, GoalGrid),
        (SAC, HER, continuous),
        (TD3, SMALL, continuous),
        (TQC, SMALL, partial(continuous, continuing=True)),
    ],
    ids=["ppo", "staying", "tiny", "dqn-her", "sac-her", "td3", "tqc-staying"],
)
def test_the_saved_policy_reaches_goals_round_a_wall(learner, settings, make_env, tmp_path):
    model, env = learn(make_env, 3072, learner, settings)
    model.save(tmp_path / "model")
    assert success_rate(learner.load(tmp_path / "model", make_vec_env(make_env)), make_env()) >= 0.8
    assert "Teaching routes to every goal" in env.report() and env.attachment.updates > 0


def test_a_learner_alone_does_not_in_as_many_steps():
    assert success_rate(learn(GoalGrid, 3072, guidance=False)[0], GoalGrid()) < 0.4


def test_a_goal_that_has_never_been_reached_is_explored_for():
    snake = (".......", "######.", ".......", ".######", ".......", "######.", ".......")
    make_env = partial(continuous, snake, start=(0, 0), goal=(6, 0))
    assert success_rate(learn(make_env, 10_240)[0], make_env(), episodes=1) == 1


def test_observations_are_stored_as_they_were_before_normalising():
    model, env = learn(GoalGrid, 3072, outside=VecNormalize)
    assert len(env.attachment.goals.teacher.graph) == 34  # the free cells, with no copies of terminal ones
    assert success_rate(model, GoalGrid(), normaliser=model.get_env()) >= 0.8


def test_a_real_point_maze_is_learned():
    def make_env():
        return gym.make("gymnasium_robotics:PointMaze_UMaze-v3", continuing_task=False)

    assert success_rate(learn(make_env, 6144)[0], make_env(), episodes=20) >= 0.8


@pytest.mark.parametrize(
    ("make_env", "more"),
    [
        (partial(BitFlippingEnv, 4, discrete_obs_space=True), {}),
        (partial(BitFlippingEnv, 4, continuous=True), {}),
        (continuous, {"outside": partial(VecFrameStack, n_stack=2)}),
        (GoalGrid, {"learner": lambda _, *env, **more: RecurrentPPO("MultiInputLstmPolicy", *env, **more)}),
    ],
    ids=["numbered", "continuous-bits", "stacked", "recurrent"],
)
def test_other_spaces_and_policies_are_taught(make_env, more):
    model, env = learn(make_env, 256, settings={"n_steps": 64, "n_epochs": 1}, **more)
    assert env.attachment.updates > 0 and all(torch.isfinite(weights).all() for weights in model.policy.parameters())


def test_her_is_paid_no_bonus_and_the_report_says_so():
    env, spy = SubgoalReward(GoalGrid()), Spy()
    model = DQN("MultiInputPolicy", env, seed=0, **HER).learn(300, [SubgoalCallback(), spy])
    assert np.array_equal(model.replay_buffer.rewards[:300], spy.column("task_reward"))
    assert not spy.column("visit_bonus").any() and "Bonuses: none" in env.report()


class Dense(GoalGrid):
    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired, axis=-1)


class Adrift(GoalGrid):
    def step(self, action):
        return super().step(self.np_random.uniform(-1, 1, 2))


@pytest.mark.parametrize(
    ("kind", "reason"), [(Dense, "the rewards are dense"), (Adrift, "single actions say too little")]
)
def test_where_routes_cannot_help_none_are_taught(kind, reason):
    with warnings.catch_warnings(action="ignore", category=SubgoalWarning):
        _, env = learn(partial(kind, continuous=True), 5120)
    assert f"No routes to goals are taught, because {reason}" in env.report()
    assert not env.shaper.diagnostics.goal_guided and env.attachment.updates < 64


def test_a_saved_wrapper_teaches_a_new_policy_from_the_old_steps(tmp_path):
    _, env = learn(GoalGrid, 2048)
    env.save(path := tmp_path / "subgoals.npz")
    loaded = VecSubgoalReward.load(path, make_vec_env(GoalGrid, 4))
    model = PPO("MultiInputPolicy", loaded, seed=1, **QUICK).learn(0, SubgoalCallback())
    before, after = env.attachment.goals, loaded.attachment.goals
    assert np.array_equal(before.steps.table, after.steps.table) and before.handover == after.handover
    assert success_rate(model, GoalGrid()) >= 0.8
    assert len(copy.deepcopy(env.attachment).to_groups()["goals"]["table"]) == 2048

    header, groups = read_file(path, "subgoal wrapper", version=99)
    header = {name: value for name, value in header.items() if name != "arrays"}
    damaged = groups.pop("goals")
    write_file(path, "subgoal wrapper", header, groups)  # as from before there was goal guidance
    loaded = VecSubgoalReward.load(path, make_vec_env(GoalGrid, 4))
    PPO("MultiInputPolicy", loaded, **QUICK).learn(512, SubgoalCallback())
    assert len(loaded.attachment.goals.steps) == 512
    write_file(path, "subgoal wrapper", header, groups | {"goals": damaged | {"table": damaged["table"][:5]}})
    with pytest.raises(SaveFileError, match="whole and finite"):
        PPO("MultiInputPolicy", VecSubgoalReward.load(path, make_vec_env(GoalGrid))).learn(1, SubgoalCallback())


def test_the_picture_shows_the_route_round_the_wall():
    env = VecSubgoalReward(make_vec_env(GoalGrid))
    with pytest.raises(ValueError, match="no routes yet"):
        plots.plot_goal_routes(env, (3, 0))
    (line,) = plots.plot_goal_routes(learn(GoalGrid, 2048)[1], goal=(3, 0), start=(1, 0)).axes[0].lines
    assert len(line.get_xydata()) == 15 and [2, 6] in line.get_xydata().tolist()
