"""An agent's subgoals as extra actions, so that any learner can be the top level."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals._support.checks import check_count
from sb3_subgoals.agent.adapters import list_actions
from sb3_subgoals.agent.subgoal_agent import SubgoalAgent
from sb3_subgoals.encoders.actions import ActionList, mask_method
from sb3_subgoals.encoders.batches import batch_of
from sb3_subgoals.saving import FilePath

MAX_OPTIONS = 32  # by default; each is one more action for the learner to try


class SubgoalOptions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """The env's own actions come first, numbered from 0, and then one "go to subgoal" action for each of ``subgoals``.

    An option walks the shortest known route until it arrives, the episode ends, or it has no route or no time left.
    Its reward is the sum of those on the way, and ``info["env_steps"]`` is their number. An option that cannot start
    takes the env's first allowed action once, so that time always passes.

    >>> agent = SubgoalAgent("sb3_subgoals/FourRooms-v0", seed=0).learn(2_000)
    >>> env = SubgoalOptions(gym.make("sb3_subgoals/FourRooms-v0"), agent)
    >>> env.action_space  # four moves, four doors and the goal
    Discrete(9)

    :param agent: One that has explored this env, or the path of its save file. What it learns later is not used.
    :param subgoals: Keys of states. By default, those of the lowest level that has at most 32.
    :param max_steps: The longest that an option may run.
    """

    def __init__(
        self,
        env: gym.Env,
        agent: SubgoalAgent | FilePath,
        *,
        subgoals: Sequence[int] | None = None,
        max_steps: int = 500,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, agent=agent, subgoals=subgoals, max_steps=max_steps, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        agent = SubgoalAgent.load(agent) if isinstance(agent, str | os.PathLike) else agent
        agent.check_spaces(env.observation_space, env.action_space)
        self._observer, self._memory, self._hierarchy = agent.observer, agent.memory, agent.hierarchy
        self._actions, self.max_steps = list_actions(env.action_space), check_count("max_steps", max_steps)
        self._goals = self._default_goals() if subgoals is None else self._memory.index(subgoals)
        if not len(self._goals):
            raise ValueError("The agent has no subgoals. Let it learn for longer, or pass subgoals=.")
        if self._goals.min() < 0:
            raise ValueError(f"The agent has never seen the state {np.asarray(subgoals)[self._goals.argmin()]}.")
        self.subgoals = self._memory.keys[self._goals]
        self.action_space = gym.spaces.Discrete(len(self._actions) + len(self._goals))
        self._state, self._masks, self._list = -1, mask_method(env), ActionList(env.action_space)
        self._allowed = np.ones(len(self._actions), dtype=bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._locate(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        choice = check_count("action", int(action), low=0, high=len(self._actions) + len(self._goals) - 1)
        goal = self._goals[choice - len(self._actions)] if choice >= len(self._actions) else -1
        move, total, steps = choice if goal < 0 else self._move_to(goal), 0.0, 0
        if move < 0:
            move = int(self._allowed.argmax())
        while True:
            observation, reward, terminated, truncated, info = self.env.step(self._actions[move])
            self._locate(observation, info, over=terminated or truncated)
            total, steps = total + float(reward), steps + 1
            if terminated or truncated or steps == self.max_steps or (move := self._move_to(goal)) < 0:
                return observation, total, terminated, truncated, info | {"env_steps": steps}

    def action_masks(self) -> np.ndarray:
        """Which actions can start here, for sb3-contrib's ``MaskablePPO``."""
        return np.array([*self._allowed, *(self._move_to(goal) >= 0 for goal in self._goals)])

    def _default_goals(self) -> np.ndarray:
        for level in range(1, max(self._hierarchy.depth, 1) + 1):
            if len(goals := self._hierarchy.subgoals(level)) <= MAX_OPTIONS:
                return goals
        return goals[np.linspace(0, len(goals) - 1, MAX_OPTIONS).astype(int)]

    def _move_to(self, goal: int) -> int:
        move = self._hierarchy.first_action(self._state, int(goal))
        return move if move >= 0 and self._allowed[move] else -1

    def _locate(self, observation: Any, info: dict[str, Any], over: bool = False) -> None:
        keys = self._observer.encoder.encode(batch_of(self._observer.space, observation), [info])
        self._state = int(self._memory.index(keys)[0])
        if self._masks and not over:
            self._allowed = self._list.allowed(self._masks())
