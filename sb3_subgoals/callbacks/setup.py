"""Finding the wrapper in a learner's env, and refusing learners that would drop its bonus."""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_subgoals._support.layers import layers
from sb3_subgoals.wrappers.base import ShaperAccess
from sb3_subgoals.wrappers.stack import has_attribute


def find_wrapper(env: VecEnv) -> ShaperAccess:
    """The one subgoal wrapper of ``env``."""
    for layer in layers(env):
        if isinstance(layer, ShaperAccess):
            return layer
    if has_attribute(env, "shaper"):
        raise ValueError(
            "Each sub-env has a SubgoalReward of its own, with a private memory that the callback cannot use. "
            "Wrap the whole VecEnv once instead: VecSubgoalReward(make_vec_env(...))."
        )
    raise ValueError(
        "SubgoalCallback found no subgoal wrapper. Train on VecSubgoalReward(make_vec_env(...)), "
        "or on SubgoalReward(env) for a single env."
    )


def check_learner(model: BaseAlgorithm) -> None:
    """Refuse a learner that never sees the bonus."""
    if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm):
        raise ValueError(
            f"{type(model).__name__} does not learn from the reward of each step (ARS reads returns from Monitor), "
            "so it would never see the bonus. Use an on-policy or off-policy learner, such as PPO or DQN."
        )
