"""``SubgoalAgent``: the paper's agent behind SB3's interface."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback, ProgressBarCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import configure_logger
from stable_baselines3.common.vec_env import VecEnv

from sb3_subgoals._support.checks import check_count, check_flag
from sb3_subgoals._support.interrupts import HeldInterrupt
from sb3_subgoals.agent.adapters import Adapter, EnvStep, Observer, list_actions, make_adapter
from sb3_subgoals.agent.bisection import BisectingEncoder, has_few_reals
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.policy import Decision, Policy
from sb3_subgoals.agent.rollout import Rollout
from sb3_subgoals.agent.settings import AgentSettings
from sb3_subgoals.agent.spaces import space_from_data, space_to_data
from sb3_subgoals.agent.trainer import Trainer
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.actions import ActionList
from sb3_subgoals.encoders.batches import describe
from sb3_subgoals.graph.hierarchy import Hierarchy
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.planning.live_envs import refuse_whole_result
from sb3_subgoals.saving import FilePath, SaveFileError, blame_file, read_file, write_file
from sb3_subgoals.wrappers.stack import encoder_for, stacks_frames

FILE_KIND = "SubgoalAgent"


class SubgoalAgent:
    """Maps an env with discrete actions by walking it, with or without rewards, and acts on that map.

    >>> agent = SubgoalAgent("sb3_subgoals/FourRooms-v0", seed=0).learn(2_000)
    >>> len(agent.memory), len(agent.route(17, 238))
    (173, 26)

    :param env: A Gymnasium env, its id, or an SB3 ``VecEnv``.
    :param seed: Seeds the agent and the env's first reset.
    :param options: ``encoder`` and ``ignore`` (as for the wrappers), ``gamma``, ``exploration`` (``"frontier"``, or
        the paper's ``"heterogeneity"``), ``early_resets`` (reset an episode with nothing left to teach),
        ``max_states``, and SB3's ``verbose`` and ``tensorboard_log``.
    """

    trainer: Trainer
    _actions: list[Any]
    _custom_logger: bool
    _decisions: list[Decision]
    _policy: Policy

    def __init__(self, env: GymEnv | str, seed: int | None = None, **options: Any) -> None:
        adapter, settings = make_adapter(env), AgentSettings(**options)
        settings.encoder = encoder_for(adapter.env, settings.encoder)
        self._set_up(adapter.observation_space, adapter.action_space, settings, stacks_frames(adapter.env), seed)
        self._attach(adapter, self.seed)

    @property
    def memory(self) -> NeighbourMemory:
        """Every transition seen. Its actions are numbered from 0."""
        return self.trainer.model.memory

    @property
    def hierarchy(self) -> Hierarchy:
        """The levels of subgoals over ``memory``."""
        return self.trainer.model.hierarchy()

    @property
    def subgoals(self) -> np.ndarray:
        """The keys of the first level's subgoals."""
        return self.memory.keys[self.hierarchy.subgoals(1)]

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 10,
        tb_log_name: str = "SubgoalAgent",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take ``total_timesteps`` env steps, replays included. The arguments are SB3's; what is known is kept."""
        rollout, total_timesteps = self._require_env(), check_count("total_timesteps", total_timesteps, low=0)
        if reset_num_timesteps:
            self.num_timesteps = 0
            rollout.recent.clear()
            if rollout.adapter.may_reset or rollout.adapter.n_envs > 1:
                rollout.running = []
        total_timesteps += self.num_timesteps
        if not self._custom_logger:
            settings = self.settings
            self.logger = configure_logger(settings.verbose, settings.tensorboard_log, tb_log_name, reset_num_timesteps)
        self._started, logged = (time.perf_counter(), self.num_timesteps), self.trainer.episodes
        hook = self._init_callback(callback, progress_bar)
        hook.on_training_start(locals(), globals())
        hook.on_rollout_start()
        with HeldInterrupt() as interrupt:
            while self.num_timesteps < total_timesteps and not interrupt.asked:
                actions, step, keys_changed = rollout.step(self.trainer, self.settings.early_resets)
                self.num_timesteps += len(actions)
                if keys_changed:
                    self._start_trainer()
                    rollout.running, logged = [], 0
                if callback is not None or progress_bar:
                    hook.update_locals(_callback_locals(actions, step))
                    if not hook.on_step():
                        break
                if log_interval and self.trainer.episodes >= logged + log_interval:
                    logged = self.trainer.episodes
                    hook.on_rollout_end()
                    self.dump_logs()
                    hook.on_rollout_start()
            self._file_episodes()
        hook.on_rollout_end()
        hook.on_training_end()
        return self

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        *,
        goal: int | None = None,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The best action for an observation or a batch, and the ``state`` to pass to the next call.

        :param deterministic: Has no effect: an action is random only where none is known.
        :param goal: The key of a state to head for, in place of the rewards.
        :param action_masks: As for ``MaskablePPO``. Default: those that the env last gave in each state.
        """
        refuse_whole_result(observation, self.observation_space)
        batch, is_batch = self.observer.as_batch(observation)
        obs_keys = self.observer.obs_keys(batch)
        count = len(obs_keys)
        if state is not None:
            previous = [Decision(*row) for row in np.reshape(state[0], (count, 3)).tolist()]
        elif episode_start is None and len(self._decisions) == count:
            previous = self._decisions  # callers that drop the state get it back
        else:
            previous = [Decision()] * count
        starts = [None] * count if episode_start is None else np.ravel(episode_start).astype(bool).tolist()
        target = -1 if goal is None else self._state_of(goal)
        allowed: list[Any] = [None] * count
        if action_masks is not None:
            allowed = list(map(ActionList(self.action_space).allowed, np.reshape(action_masks, (count, -1))))
        decisions = [self._policy.act(*row, target) for row in zip(obs_keys, previous, starts, allowed, strict=True)]
        for row, decision in enumerate(decisions):
            if decision.state < 0:  # a known state is one that the env did show, whatever its space says
                self.observer.check_in_space(batch, row)
        self._decisions = decisions
        actions = np.array([self._actions[decision.action] for decision in decisions])
        return actions if is_batch else actions[0, ...], (np.array(decisions),)

    def route(self, start: int, goal: int) -> list[Any] | None:
        """The actions of the shortest known route between two keys, planned on the hierarchy; None if there is none."""
        route = self.hierarchy.route(self._state_of(start), self._state_of(goal))
        return None if route is None else [self._actions[action] for action in route.tolist()]

    def save(self, path: FilePath) -> None:
        """Write all that was learned. As in SB3, a path without a suffix gets ``.zip``."""
        self._file_episodes()
        trainer, settings = self.trainer, self.settings
        header = {
            "settings": asdict(replace(settings, encoder="function") if callable(settings.encoder) else settings),
            "observation_space": space_to_data(self.observation_space),
            "action_space": space_to_data(self.action_space),
            "stacked": self._stacked,
            "seed": self.seed,
            "num_timesteps": self.num_timesteps,
            "rng": self._rng.bit_generator.state,
        }
        parts: dict[str, Any] = {"model": trainer.model, "archive": trainer.archive, "learner": trainer}
        groups = {name: part.to_arrays() for name, part in (parts | {"encoder": self.observer.encoder}).items()}
        write_file(path if Path(path).suffix else f"{path}.zip", FILE_KIND, header, groups)

    @classmethod
    def load(cls, path: FilePath, env: GymEnv | str | None = None, device: Any = None, **options: Any) -> Self:
        """Read a saved agent. It needs an ``env`` only to learn more.

        :param device: Accepted as in SB3, and unused.
        :param options: Replace the saved ones. An ``encoder`` function is not saved, and must be given again.
        """
        path = path if Path(path).is_file() or not Path(f"{path}.zip").is_file() else f"{path}.zip"
        header, groups = read_file(path, FILE_KIND)
        with blame_file(path):
            saved = AgentSettings(**header["settings"])
        settings = replace(saved, **options)
        if ("function" if callable(settings.encoder) else settings.encoder) != saved.encoder:
            raise SaveFileError(f"{path} holds keys from the encoder {saved.encoder!r}. Pass that as encoder=.")
        if settings.ignore != saved.ignore:
            raise SaveFileError(f"{path} holds keys made with ignore={saved.ignore!r}, which cannot be changed.")
        if settings.encoder == "function":
            raise SaveFileError(f"{path} holds keys from an encoder function. Pass that function as encoder=.")
        agent = cls.__new__(cls)
        with blame_file(path):
            observations, actions = (space_from_data(header[name]) for name in ("observation_space", "action_space"))
            agent._set_up(observations, actions, settings, check_flag("stacked", header["stacked"]), header["seed"])
            agent.num_timesteps, agent._rng.bit_generator.state = int(header["num_timesteps"]), header["rng"]
            trainer = agent.trainer
            agent.observer.encoder.restore(groups.get("encoder", {}))
            trainer.model.restore(groups["model"])
            trainer.archive.restore(groups["archive"], trainer.model.n_states, trainer.model.n_actions)
            trainer.restore(groups["learner"])
        if env is not None:
            agent._attach(make_adapter(env), agent._next_seed())
        return agent

    def set_env(self, env: GymEnv | str, force_reset: bool = True) -> None:
        """Go on in an env with the same states and moves. Its rewards, starts and time limit may differ."""
        self._attach(make_adapter(env), self._next_seed())
        self.trainer.change_env()

    def check_spaces(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        """Refuse spaces other than the agent's."""
        for ours, theirs in ((self.observation_space, observation_space), (self.action_space, action_space)):
            if describe(space_from_data(space_to_data(ours))) != describe(space_from_data(space_to_data(theirs))):
                raise ValueError(f"The agent learned with the space {ours}, but this env has {theirs}.")

    def get_env(self) -> VecEnv | None:
        return None if self._rollout is None else self._rollout.adapter.venv

    def get_vec_normalize_env(self) -> None:
        """SB3's callbacks ask; the agent never has one."""

    def set_logger(self, logger: Logger) -> None:
        self.logger, self._custom_logger = logger, True

    def dump_logs(self) -> None:
        """Write the current figures to the logger."""
        model, recent, (since, steps) = self.trainer.model, self._require_env().recent, self._started
        if recent:
            self.logger.record("rollout/ep_rew_mean", sum(score for score, _ in recent) / len(recent))
            self.logger.record("rollout/ep_len_mean", sum(length for _, length in recent) / len(recent))
        self.logger.record("agent/states", model.n_states)
        self.logger.record("agent/goals", len(model.goals))
        self.logger.record("agent/blur", model.aliasing_rate)
        self.logger.record("agent/dropped", model.memory.dropped)
        self.logger.record("time/episodes", self.trainer.episodes, exclude="tensorboard")
        self.logger.record("time/fps", int((self.num_timesteps - steps) / max(time.perf_counter() - since, 1e-9)))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def _set_up(
        self, observations: gym.Space, actions: gym.Space, settings: AgentSettings, stacked: bool, seed: int | None
    ) -> None:
        self.observation_space, self.action_space, self.settings = observations, actions, settings
        self.seed = None if seed is None else check_count("seed", seed, low=0)
        encoder = make_encoder(observations, settings.encoder, stacked=stacked, ignore=settings.ignore)
        bisects = settings.encoder == "auto" and has_few_reals(observations) and not (stacked or settings.ignore)
        self.observer = Observer(BisectingEncoder(encoder) if bisects else encoder)
        self.num_timesteps, self._started = 0, (time.perf_counter(), 0)
        self.logger, self._custom_logger = Logger(None, []), False
        self._actions, self._stacked, self._rng = list_actions(actions), stacked, np.random.default_rng(self.seed)
        self._rollout: Rollout | None = None
        self._start_trainer()

    def _start_trainer(self) -> None:
        model = WorldModel(len(self._actions), self.settings.gamma, self.settings.max_states)
        self.trainer = Trainer(model, self._rng, self.settings.exploration)
        self._policy = Policy(self.trainer, self.observer.privileged)
        self._decisions = []

    def _attach(self, adapter: Adapter, seed: int | None) -> None:
        self.check_spaces(adapter.observation_space, adapter.action_space)
        self.n_envs, self._rollout = adapter.n_envs, Rollout(adapter, self.observer, self._actions, seed)

    def _next_seed(self) -> int | None:
        return None if self.seed is None else int(self._rng.integers(2**31))

    def _require_env(self) -> Rollout:
        if self._rollout is None:
            raise ValueError("The agent has no env. Pass one to load, or call set_env.")
        return self._rollout

    def _file_episodes(self) -> None:
        for episode in self._rollout.running if self._rollout else ():
            self.trainer.keep_if_best(episode)

    def _state_of(self, key: int) -> int:
        if (state := self.trainer.model.locate(key)) < 0:
            raise KeyError(f"state {key} is not in memory")
        return state

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool) -> BaseCallback:
        hook = CallbackList(callback) if isinstance(callback, list) else callback
        hook = hook if isinstance(hook, BaseCallback) else ConvertCallback(hook)
        hook = CallbackList([hook, ProgressBarCallback()]) if progress_bar else hook
        hook.init_callback(self)  # type: ignore[arg-type]
        return hook


def _callback_locals(actions: list[Any], step: EnvStep) -> dict[str, Any]:
    dones, rewards = np.logical_or(step.terminated, step.truncated), np.array(step.rewards)
    return {"actions": actions, "new_obs": step.batch, "rewards": rewards, "dones": dones, "infos": step.infos}
