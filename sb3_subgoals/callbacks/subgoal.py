"""The one callback that users pass to ``learn``."""

import pickle
from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import PolicyPredictor

from sb3_subgoals._support.checks import check_count, check_flag
from sb3_subgoals.callbacks.demonstration import check_demonstrator, demonstrate
from sb3_subgoals.callbacks.goals import GoalsFirst
from sb3_subgoals.callbacks.recordings import Recordings
from sb3_subgoals.callbacks.replay import BonusLedger
from sb3_subgoals.callbacks.report import record_figure, record_numbers
from sb3_subgoals.callbacks.setup import check_learner, find_wrapper
from sb3_subgoals.callbacks.steps import StepReader
from sb3_subgoals.guidance.goals.steps import has_goals
from sb3_subgoals.guidance.guide import Guide
from sb3_subgoals.guidance.imitation import trainable_network
from sb3_subgoals.guidance.recordings import as_episodes
from sb3_subgoals.saving import FilePath, blame_file, replacing


class SubgoalCallback(BaseCallback):
    """Ties a subgoal wrapper to a learner. It finds the wrapper by itself. Frequencies are in timesteps over all envs.

    :param guidance: Teach the policy actions that the graph shows to be better than its own. The wrapper's
        ``"paper"`` scheme has none. Where observations have ``achieved_goal`` and ``desired_goal``, it teaches the
        route to every goal.
    :param route_memory_mb: The cap on the observations that guidance stores.
    :param demonstrations: Recorded episodes to start from: a Minari data set or its id, or any iterable of mappings or
        objects with ``observations`` (one more than the steps), ``actions``, ``rewards``, ``terminations`` and
        ``truncations``. They may be clumsy or fail, and count as no timesteps.
    :param demonstrator: A ``Planner`` on the learner's env, or anything else with SB3's ``predict``, to take the first
        steps. They fill the memory, the routes and any replay buffer, and count towards ``total_timesteps``.
    :param demonstration_steps: How many it takes.
    :param rebuild_freq: How often to rebuild the subgoals; by default, the wrapper's own setting.
    :param save_freq: How often to write a checkpoint; by default, never. It needs ``save_path``.
    :param save_path: The folder for ``model_<steps>.zip``, ``vecnormalize_<steps>.pkl`` and ``subgoals_<steps>.npz``.
    """

    def __init__(
        self,
        *,
        guidance: bool = True,
        route_memory_mb: int = 256,
        demonstrations: Iterable[Any] | str | None = None,
        demonstrator: PolicyPredictor | None = None,
        demonstration_steps: int = 1024,
        rebuild_freq: int | None = None,
        save_freq: int | None = None,
        save_path: FilePath | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        if (save_freq is None) != (save_path is None):
            raise ValueError("Checkpoints need both save_freq and save_path.")
        self.guidance = check_flag("guidance", guidance)
        self.route_memory_mb = check_count("route_memory_mb", route_memory_mb)
        if demonstrator is not None and (isinstance(demonstrator, type) or not hasattr(demonstrator, "predict")):
            raise TypeError(f"demonstrator must be an agent, such as Planner(env); got {demonstrator!r}")
        self._demonstrator = demonstrator
        self._episodes = None if demonstrations is None else as_episodes(demonstrations)
        self._recordings: Recordings | None = None
        self.demonstration_steps = check_count("demonstration_steps", demonstration_steps)
        self.guide: Guide | None = None
        self.rebuild_freq = None if rebuild_freq is None else check_count("rebuild_freq", rebuild_freq)
        self.save_freq = None if save_freq is None else check_count("save_freq", save_freq)
        self.save_path = Path(save_path or "")

    def _init_callback(self) -> None:
        check_learner(self.model)
        self.wrapper = find_wrapper(self.training_env)
        shaper = self.wrapper.shaper
        if self._episodes is not None and not (self._recordings and self._recordings.are_for(self.model, self.wrapper)):
            self._recordings = Recordings(self._episodes, self.model, self.wrapper)
        if self.rebuild_freq:
            shaper.options.rebuild_freq = self.rebuild_freq
        if self.save_freq:
            self.save_path.mkdir(parents=True, exist_ok=True)
        self._off_policy = isinstance(self.model, OffPolicyAlgorithm)
        buffer = getattr(self.model, "replay_buffer", None)
        shaper.pays_bonuses = not isinstance(buffer, HerReplayBuffer)  # HER recomputes most rewards, without them
        repriced = shaper.options.scheme != "paper" and shaper.pays_bonuses
        self._ledger = BonusLedger(buffer, shaper) if buffer is not None and repriced else None
        self._rebuilds = shaper.rebuilds
        self._next_figure = 0
        self._reader = StepReader(shaper)
        shaper.diagnostics.has_callback = True
        self._prepare_guide()

    def _prepare_guide(self) -> None:
        """The wrapper keeps the guide, so that it lasts across ``learn`` calls and is saved with the memory."""
        shaper, earlier, max_bytes = self.wrapper.shaper, self.wrapper.attachment, self.route_memory_mb << 20
        self.guide = shaper.diagnostics.guidance = None
        shaper.diagnostics.goals, shaper.diagnostics.goal_guided = "", False
        wanted = self.guidance and shaper.options.scheme != "paper"
        untrainable = wanted and trainable_network(self.model) is None
        shaper.diagnostics.note(
            "untrainable",
            untrainable,
            f"Guidance trains SB3's torch policies, and {type(self.model).__module__}'s is not one of them, so this "
            "learner gets the bonuses only. Use an SB3 or sb3-contrib learner, or pass guidance=False.",
        )
        if untrainable or not wanted:
            return
        if isinstance(earlier, Guide) and earlier.model is self.model and earlier.max_bytes == max_bytes:
            guide = earlier
        else:
            guide = (GoalsFirst if has_goals(self.model.observation_space) else Guide)(self.model, shaper, max_bytes)
            if groups := earlier.to_groups():
                with blame_file("The file that the subgoal wrapper was loaded from"):
                    guide.restore(groups)
        guide.start()
        self.guide = self.wrapper.attachment = guide

    def _on_training_start(self) -> None:
        self._take_in_recordings()
        if self._demonstrator is None or self.wrapper.shaper.options.evaluation:
            return
        check_demonstrator(self._demonstrator, self.model)
        timesteps = min(self.demonstration_steps, self.model._total_timesteps - self.model.num_timesteps)
        shaper = self.wrapper.shaper
        progress = copy(shaper.progress)  # another agent's episodes say what pays, but not how the learner is doing
        try:
            with self.guide.demonstration() if self.guide else nullcontext():
                for step in demonstrate(self._demonstrator, self.model, timesteps):
                    self._take_in(*step)
        finally:
            shaper.progress = progress
        self._demonstrator = None

    def _take_in_recordings(self) -> None:
        if self._recordings and not self.wrapper.shaper.options.evaluation:
            self._recordings.teach(self.guide)

    def _on_rollout_start(self) -> None:
        self._take_in_recordings()
        if self.guide:
            self.guide.train()

    def _on_step(self) -> bool:
        if self.wrapper.shaper.options.evaluation:
            return True
        step = self.locals
        # On-policy learners clip continuous actions before the env sees them.
        self._take_in(step.get("clipped_actions", step["actions"]), step["dones"], step["new_obs"], step["infos"])
        if self._off_policy and step["dones"].any():  # such learners write their log at the end of an episode
            record_numbers(self.logger, self.wrapper)
        if self.save_freq and self.num_timesteps % self.save_freq < self.model.n_envs:
            self._checkpoint()
        return True

    def _take_in(self, actions: np.ndarray, dones: np.ndarray, observations: Any, infos: Any) -> None:
        if self.wrapper.shaper.rebuilds != self._rebuilds:
            self._rebuilds = self.wrapper.shaper.rebuilds
            self._after_rebuild()
        ended = dones.tolist()
        step = self._reader.read(ended, infos)
        if self._ledger:
            self._ledger.note(step)
        if isinstance(self.guide, GoalsFirst):
            self.guide.follow(actions, step, ended, observations, infos)
        elif self.guide:
            self.guide.record(actions, step, ended, observations)

    def _on_rollout_end(self) -> None:
        if not self._off_policy:
            record_numbers(self.logger, self.wrapper)

    def _on_training_end(self) -> None:
        shaper = self.wrapper.shaper
        shaper.diagnostics.has_callback = False
        if not shaper.options.evaluation:
            if self.guide:
                self.guide.finish()
            if shaper.steps_since_rebuild:
                shaper.rebuild()

    def _after_rebuild(self) -> None:
        if self._ledger:
            self._ledger.reprice()
        if self.num_timesteps >= self._next_figure:
            record_figure(self.logger, self.wrapper)
            self._next_figure = 2 * self.num_timesteps  # a figure costs as much as hundreds of steps

    def _checkpoint(self) -> None:
        steps = self.num_timesteps
        with replacing(self.save_path / f"model_{steps}.zip") as file:
            self.model.save(file)  # type: ignore[arg-type]
        if normaliser := self.model.get_vec_normalize_env():
            with replacing(self.save_path / f"vecnormalize_{steps}.pkl") as file:
                pickle.dump(normaliser, file)
        # Written last, so a checkpoint that has this file is complete.
        self.wrapper.save(self.save_path / f"subgoals_{steps}.npz")
        if self.verbose:
            print(f"Saved a checkpoint at {steps} steps to {self.save_path}")
