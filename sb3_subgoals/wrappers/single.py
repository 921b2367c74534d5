"""The Gymnasium wrapper."""

from typing import Any

import gymnasium as gym

from sb3_subgoals._support.internals import hide_bonus, is_zoo_evaluation
from sb3_subgoals.encoders.batches import batch_of
from sb3_subgoals.shaping.options import Options
from sb3_subgoals.shaping.shaper import Shaper, report_no_bonus
from sb3_subgoals.wrappers import stack
from sb3_subgoals.wrappers.base import ShaperAccess


class SubgoalReward(ShaperAccess, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Finds subgoals in one env's transitions, and adds bonuses to its reward. It needs no SB3 learner.

    >>> env = SubgoalReward(gym.make("sb3_subgoals/FourRooms-v0"))
    >>> _ = env.reset(seed=0)
    >>> _, reward, _, _, info = env.step(1)
    >>> info["task_reward"], reward > 0, env.memory.keys.tolist()
    (0.0, True, [17, 18])

    :param options: See ``Options``.
    """

    def __init__(self, env: gym.Env, **options: Any) -> None:
        stack.refuse_vector_env(env)
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"SubgoalReward wraps a gymnasium.Env; got {type(env).__name__}. For a VecEnv, use VecSubgoalReward."
            )
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **options)
        gym.Wrapper.__init__(self, env)
        stack.check_inner_layers(env, SubgoalReward)
        settings = Options(**options)
        settings.evaluation |= is_zoo_evaluation()
        settings.encoder = stack.encoder_for(env, settings.encoder)
        self.shaper = Shaper(env.observation_space, env.action_space, 1, settings, stacked=stack.stacks_frames(env))
        self._lives = stack.Lives(1) if env.has_wrapper_attr("was_real_done") else None
        self._same_game = False
        self._last_info: dict[str, Any] = {}
        self._outer_monitors: list[Any] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._outer_monitors = stack.outer_monitors(self) or self._outer_monitors
        if self.shaper.episodes[0].running and not self._same_game:  # a wrapper outside, such as a time limit, ended it
            self.shaper.finish(0, self._last_info)
        self.shaper.lose_track()
        observation, info = self.env.reset(seed=seed, options=options)
        if not self.shaper.options.evaluation:
            (key,) = self.shaper.encode(batch_of(self.observation_space, observation), [info])
            self.shaper.begin(0, key, same_game=self._same_game)
        self._same_game = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._check_use()
        shaper = self.shaper
        observation, raw_reward, terminated, truncated, info = self.env.step(action)
        task_reward, info = float(raw_reward), dict(info)
        if shaper.options.evaluation:
            report_no_bonus([task_reward], [info])
            return observation, task_reward, terminated, truncated, info

        try:
            codes = [shaper.code_actions.of_one(action)]
            keys = shaper.encode(batch_of(shaper.encoder.space, observation), [info], codes, False, task_reward)
            (reward,) = shaper.step([action], codes, keys, [task_reward], [terminated], [info])
        except BaseException:
            shaper.lose_track()
            raise
        self._last_info = info
        self._same_game = self._lives is not None and self._lives.game_goes_on(0, terminated, info)
        if (terminated or truncated) and not self._same_game:
            shaper.finish(0, info)
        for monitor in self._outer_monitors:
            hide_bonus(monitor, 0, reward - task_reward)
        return observation, reward, terminated, truncated, info
