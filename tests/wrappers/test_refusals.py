import ale_py
import gymnasium as gym
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecFrameStack, VecMonitor, VecNormalize

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from tests.support import Track

gym.register_envs(ale_py)

WRONG_ORDERS = {
    "VecNormalize lies inside": lambda: VecSubgoalReward(VecCheckNan(VecNormalize(make_vec_env(Track)))),
    "VecFrameStack lies inside": lambda: VecSubgoalReward(VecFrameStack(make_vec_env(Track), 2)),
    "NormalizeObservation lies inside": lambda: SubgoalReward(gym.wrappers.NormalizeObservation(Track())),
    "VecSubgoalReward already": lambda: VecSubgoalReward(VecSubgoalReward(make_vec_env(Track))),
    "a SubgoalReward already": lambda: VecSubgoalReward(make_vec_env(Track, wrapper_class=SubgoalReward)),
    "Autoreset lies inside": lambda: SubgoalReward(gym.wrappers.Autoreset(Track())),
    "TransformReward lies outside": lambda: gym.wrappers.TransformReward(SubgoalReward(Track()), abs).reset(),
    "VecMonitor lies outside VecNormalize": lambda: VecMonitor(
        VecNormalize(VecSubgoalReward(DummyVecEnv([Track])))
    ).reset(),
    "ClipRewardEnv lies outside": lambda: AtariWrapper(SubgoalReward(gym.make("PongNoFrameskip-v4"))).reset(),
}


@pytest.mark.parametrize("cause", WRONG_ORDERS)
def test_a_wrong_order_raises_and_shows_the_right_one(cause):
    with pytest.raises(ValueError, match=rf"{cause}.*VecFrameStack\(VecNormalize\(VecSubgoalReward"):
        WRONG_ORDERS[cause]()


@pytest.mark.parametrize("wrapper", [SubgoalReward, VecSubgoalReward])
def test_gymnasium_vector_envs_are_refused(wrapper):
    with pytest.raises(TypeError, match="false transition"):
        wrapper(gym.make_vec("CartPole-v1", 2))


def test_each_wrapper_names_the_other():
    with pytest.raises(TypeError, match="use VecSubgoalReward"):
        SubgoalReward(make_vec_env(Track))
    with pytest.raises(TypeError, match="use SubgoalReward"):
        VecSubgoalReward(Track())


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": "best"},
        {"visit_bonus": -1},
        {"subgoal_bonus": "1e-3"},
        {"max_states": 0},
        {"rebuild_freq": 0.5},
        {"score": "h"},
        {"k": -1},
        {"bonus": 1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        SubgoalReward(Track(), **options)


def test_a_users_own_reset_method_is_not_taken_for_a_wrapper():
    class Runner:
        def reset(self):
            self.envs = VecSubgoalReward(make_vec_env(Track, 2))
            return self.envs.reset()

    assert Runner().reset().tolist() == [[0], [0]]


def test_our_names_pass_through_vecnormalize(tmp_path):
    env = VecNormalize(VecSubgoalReward(make_vec_env(Track)))
    env.set_evaluation(True)
    assert env.training and env.venv.shaper.options.evaluation and len(env.subgoals) == 0
    env.save_subgoals(tmp_path / "ours")
    assert len(VecSubgoalReward.load(tmp_path / "ours", make_vec_env(Track)).memory) == 0
    env.save(tmp_path / "theirs")
    with pytest.raises(ValueError, match="save_subgoals"):
        VecSubgoalReward.load(tmp_path / "theirs", make_vec_env(Track))
