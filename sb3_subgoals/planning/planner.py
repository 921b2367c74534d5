"""The planners as an agent with SB3's ``predict``."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_subgoals._support.checks import check_count, check_size
from sb3_subgoals.encoders.actions import mask_method
from sb3_subgoals.planning.compiling import announcing_compilation
from sb3_subgoals.planning.controller import Controller
from sb3_subgoals.planning.live_envs import (
    FOREIGN_OBSERVATION,
    check_env,
    current_observation,
    is_batch,
    live_envs,
    refuse_whole_result,
    same_observation,
    split,
    unwrapped_observations,
)
from sb3_subgoals.planning.settings import QDSMCTS, SMCTS, Settings, resolve
from sb3_subgoals.planning.simulators.actions import allowed_number
from sb3_subgoals.planning.simulators.env_simulator import Hooks, policy_of, value_of
from sb3_subgoals.planning.tree import Tree

_UNLIMITED = 1 << 60


class Planner:
    """An agent that chooses each action by searching a simulation of its env. It needs no training.

    :param env: The env or VecEnv to act in. The planner reads it and never steps it.
    :param search: "archive", "mcts", "s-mcts", "ms-mcts", "qd-s-mcts", "mcts-tuned", "qd-s-mcts-tuned", or a settings
        object from :mod:`sb3_subgoals.planning`
    :param budget: Simulated env steps for each real one. Default: 50,000 on a compiled model, and otherwise 4,000, or
        fewer if those take over a second. With ``milliseconds``, no limit.
    :param seed: Makes the actions repeatable, unless there is a time limit
    :param milliseconds: A time limit for each ``predict``
    :param behaviour: Maps an observation to a vector that tells states apart. Default: the forward model's, or one
        derived from the observation.
    :param distance: Between two behaviour vectors, for QD-S-MCTS. Default: Euclidean.
    :param predicate: Says whether an observation is a subgoal, for S-MCTS. Default: the paper's grid.
    :param rollout_policy: A trained SB3 model, or a function from observation to action
    :param leaf_value: A trained SB3 model, or a heuristic: a function from observation to the return still to come

    >>> from stable_baselines3.common.evaluation import evaluate_policy
    >>> env = gym.make("FrozenLake-v1", is_slippery=False)
    >>> float(evaluate_policy(Planner(env, budget=500, seed=0), env, n_eval_episodes=1, warn=False)[0])
    1.0
    """

    def __init__(
        self,
        env: gym.Env | VecEnv,
        search: str | Settings = "archive",
        budget: int | None = None,
        seed: int | None = None,
        *,
        milliseconds: float | None = None,
        behaviour: Callable[[Any], Any] | None = None,
        distance: Callable[[np.ndarray, np.ndarray], float] | None = None,
        predicate: Callable[[Any], bool] | None = None,
        rollout_policy: BaseAlgorithm | Callable[[Any], Any] | None = None,
        leaf_value: BaseAlgorithm | Callable[[Any], float] | None = None,
    ):
        check_env(env)
        budget = None if budget is None else check_count("budget", budget, high=_UNLIMITED)
        if milliseconds is not None and not check_size("milliseconds", milliseconds):
            raise ValueError("milliseconds must be above 0.")
        self.env = env
        self.settings = resolve(search)
        self.budget = budget
        self.milliseconds = milliseconds
        policy = policy_of(rollout_policy, env.action_space)
        hooks = Hooks(behaviour, distance, predicate, policy, value_of(leaf_value))
        for name, hook in vars(hooks).items():
            if hook is not None and not callable(hook):
                raise TypeError(f"{name} must be a function, not {hook!r}.")
        for name, kind, preset in (("predicate", SMCTS, "s-mcts"), ("distance", QDSMCTS, "qd-s-mcts")):
            if getattr(hooks, name) is not None and not isinstance(self.settings, kind):
                raise ValueError(f'This search has no use for a {name}. Choose search="{preset}".')
        envs = live_envs(env)
        # Spawned streams differ from that of an env reset with the same seed.
        streams = np.random.default_rng(seed).spawn(len(envs))
        self._controllers = [
            Controller(live, self.settings, hooks, rng) for live, rng in zip(envs, streams, strict=True)
        ]

    @property
    def model_calls(self) -> int:
        """Every env step simulated so far, checks included."""
        return sum(controller.calls for controller in self._controllers)

    @property
    def stochastic(self) -> bool:
        """Whether the planner has seen chance play a part in the env."""
        return any(controller.sync.stochastic or controller.sync.noisy for controller in self._controllers)

    def tree(self, index: int = 0) -> Tree:
        """A copy of the search tree for one env, as it stands after the last ``predict``."""
        if not hasattr(self._controllers[index], "search"):
            raise RuntimeError("There is no tree before the first predict.")
        tree = self._controllers[index].search.tree
        return Tree(*(table[: tree.size[0]].copy() for table in tree))

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Search from the env's present state, and return the action and ``state``, as SB3's models do.

        :param observation: The env's latest observation, or a batch with one row for each env
        :param episode_start: Which envs have just been reset. The planner also notices by itself.
        :param deterministic: Ignored: the action is always the best that was found.
        """
        started = time.perf_counter()
        refuse_whole_result(observation, self.env.observation_space)
        batched = is_batch(observation, self.env.observation_space)
        observations = split(observation) if batched else [observation]
        count = len(self._controllers)
        if len(observations) != count:
            raise ValueError(f"Got {len(observations)} observations for {count} envs. {FOREIGN_OBSERVATION}")
        wrapped = isinstance(self.env, VecEnv) and self.env is not self.env.unwrapped
        own = unwrapped_observations(self.env)
        if own is not None and not wrapped and not all(map(same_observation, own, observations, strict=False)):
            raise ValueError(FOREIGN_OBSERVATION)
        starts = np.broadcast_to(False if episode_start is None else episode_start, count)

        actions = []
        for index, (controller, live) in enumerate(zip(self._controllers, live_envs(self.env), strict=True)):
            deadline = self.milliseconds and started + self.milliseconds / 1000 * (index + 1) / count
            shown = (own or observations)[index]
            if wrapped and own is None and (raw := current_observation(live)) is not None:
                shown = raw
            budget = self.budget or (_UNLIMITED if deadline else None)
            with announcing_compilation():
                number = controller.act(live, shown, bool(starts[index]), budget, deadline)
            if budget is None:
                self.budget = controller.budget
            numbered = controller.sync.actions
            if masks := mask_method(live):
                number = allowed_number(number, numbered.allowed(masks()))
            actions.append(numbered[number])
        return np.array(actions if batched else actions[0]), state
