"""The SB3 VecEnv wrapper."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from sb3_subgoals._support.internals import hide_bonus, is_zoo_evaluation, protect_terminal_observations
from sb3_subgoals._support.interrupts import HeldInterrupt
from sb3_subgoals._support.layers import layers
from sb3_subgoals.shaping.options import Options
from sb3_subgoals.shaping.shaper import Shaper, report_no_bonus
from sb3_subgoals.wrappers import stack
from sb3_subgoals.wrappers.base import ShaperAccess
from sb3_subgoals.wrappers.single import SubgoalReward


class VecSubgoalReward(ShaperAccess, VecEnvWrapper):
    """Finds subgoals in the transitions of all sub-envs, with one memory, and adds bonuses to their rewards.

    Put it directly around ``make_vec_env(...)``, and so inside ``VecNormalize`` and ``VecFrameStack``.

    :param options: See ``Options``.
    """

    def __init__(self, venv: VecEnv, **options: Any) -> None:
        _check_inner_layers(venv)
        VecEnvWrapper.__init__(self, venv)
        settings = Options(**options)
        settings.evaluation |= is_zoo_evaluation()
        settings.encoder = stack.encoder_for(venv, settings.encoder)
        space, stacked = deepcopy(venv.observation_space), stack.stacks_frames(venv)
        self.shaper = Shaper(space, venv.action_space, venv.num_envs, settings, stacked=stacked)
        self._lives = stack.Lives(venv.num_envs) if stack.has_attribute(venv, "was_real_done") else None
        self._outer_monitors: list[Any] = []
        self._sent_actions: Any = None
        # A wrapper's reset_infos stay empty. SuperSuit's innermost VecEnv wraps something that is not one.
        self._innermost = [layer for layer in layers(venv) if isinstance(layer, VecEnv)][-1]
        # Only a DummyVecEnv can be stopped from overwriting a terminal observation.
        self._terminals_are_safe = settings.encoder == "info" or isinstance(venv.observation_space, gym.spaces.Discrete)
        if isinstance(self._innermost, DummyVecEnv):
            protect_terminal_observations(self._innermost)
            self._terminals_are_safe = True

    def reset(self) -> VecEnvObs:
        self._outer_monitors = stack.outer_monitors(self) or self._outer_monitors
        self.shaper.lose_track()
        observations = self.venv.reset()
        if not self.shaper.options.evaluation:
            for row, key in enumerate(self.shaper.encode(observations, self._innermost.reset_infos)):
                self.shaper.begin(row, key)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._check_use()
        self._sent_actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        try:
            with HeldInterrupt():  # an env that has ended and not been reset could not go on
                observations, raw_rewards, dones, infos = self.venv.step_wait()
            task_rewards = rewards = list(map(float, raw_rewards.tolist()))
            if self.shaper.options.evaluation:
                report_no_bonus(task_rewards, infos)
            else:
                rewards = self._shape(observations, task_rewards, dones.astype(bool).tolist(), infos)
        except BaseException:
            self.shaper.lose_track()
            raise
        for monitor in self._outer_monitors:
            for row, (reward, task_reward) in enumerate(zip(rewards, task_rewards, strict=True)):
                hide_bonus(monitor, row, reward - task_reward)
        return observations, np.array(rewards, np.float32), dones, infos

    def _shape(self, observations: Any, rewards: list[float], dones: list[bool], infos: Any) -> list[float]:
        shaper, actions = self.shaper, self._sent_actions
        codes = shaper.code_actions(actions)
        if self._lives is None and not any(dones):
            keys = shaper.encode(observations, infos, codes, False, rewards)
            return shaper.step(actions, codes, keys, rewards, dones, infos)

        # A finished env's row holds the first observation of its next episode.
        current = [self._innermost.reset_infos[row] if done else infos[row] for row, done in enumerate(dones)]
        keys = shaper.encode(observations, current, codes, dones, rewards)
        arrivals = [
            self._terminal_key(info, key) if done else key for key, done, info in zip(keys, dones, infos, strict=True)
        ]
        terminated = [done and not info.get("TimeLimit.truncated") for done, info in zip(dones, infos, strict=True)]
        shaped = shaper.step(actions, codes, arrivals, rewards, terminated, infos)
        for row, done in enumerate(dones):
            same_game = self._lives is not None and self._lives.game_goes_on(row, terminated[row], infos[row])
            if done:
                if not same_game:
                    shaper.finish(row, infos[row])
                shaper.begin(row, keys[row], same_game=same_game)
        return shaped

    def _terminal_key(self, info: dict[str, Any], next_start: int) -> int | None:
        if "terminal_observation" not in info:
            return None
        key = self.encoder.key(info["terminal_observation"], info)
        # An env that reuses its buffer reports the next start as its terminal state. One edge is then left out.
        return key if self._terminals_are_safe or key != next_start else None


def _check_inner_layers(venv: Any) -> None:
    stack.refuse_vector_env(venv)
    if not isinstance(venv, VecEnv):
        raise TypeError(
            f"VecSubgoalReward wraps an SB3 VecEnv, such as make_vec_env returns; got {type(venv).__name__}. "
            "For a single Gymnasium env, use SubgoalReward."
        )
    faults = {
        VecNormalize: "VecNormalize lies inside VecSubgoalReward: keys would drift, and replay would miss the bonus.",
        VecFrameStack: "VecFrameStack lies inside VecSubgoalReward: a state's key would depend on its history.",
        VecSubgoalReward: "The env has a VecSubgoalReward already. Use one subgoal wrapper, not two.",
    }
    for layer in layers(venv):
        for kind, fault in faults.items():
            if isinstance(layer, kind):
                raise stack.WrapperOrderError(fault)
    stack.check_inner_layers(venv, SubgoalReward)
