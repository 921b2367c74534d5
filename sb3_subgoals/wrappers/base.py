"""What the two wrappers have in common: access to the shaper's results, and its save file."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.checks import check_choice, check_flag, check_size
from sb3_subgoals._support.internals import collecting_learner
from sb3_subgoals.encoders import Encoder
from sb3_subgoals.encoders.batches import describe
from sb3_subgoals.encoders.choice import ENCODERS
from sb3_subgoals.encoders.ignoring import plain_ignore
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.saving import Attachment, FilePath, SavedGroups, SaveFileError, blame_file, read_file, write_file
from sb3_subgoals.shaping.discovery import Discovery
from sb3_subgoals.shaping.options import Options
from sb3_subgoals.shaping.progress import Progress
from sb3_subgoals.shaping.rewards import TaskRewards
from sb3_subgoals.shaping.shaper import Shaper
from sb3_subgoals.wrappers.migration import upgrade_format_1
from sb3_subgoals.wrappers.report import describe_run

FILE_KIND, FORMAT_VERSION = "subgoal wrapper", 3
FUNCTION_OPTIONS = "encoder", "success"
# How a wrapper is being used is checked at steps that are powers of 2, and then this often.
CHECK_FREQ = 4096


class ShaperAccess:
    """The methods of both wrappers. ``attachment`` is the callback's guide, which is saved along."""

    shaper: Shaper
    action_space: Any
    attachment: Attachment = SavedGroups({})
    _calls = 0

    @property
    def memory(self) -> NeighbourMemory:
        """Every transition so far."""
        return self.shaper.discovery.memory

    @property
    def subgoals(self) -> np.ndarray:
        """The keys of the subgoals as of the last rebuild, best first."""
        return self.shaper.discovery.subgoals

    @property
    def frames(self) -> dict[int, np.ndarray]:
        """For an image env: a frame of each of the 24 best subgoals that has been visited since it was found."""
        return self.shaper.discovery.frames

    @property
    def encoder(self) -> Encoder:
        """``encoder.key(observation)`` is an observation's key in ``memory``."""
        return self.shaper.encoder

    def is_subgoal(self, observation: Any, info: dict[str, Any] | None = None) -> bool:
        """Whether one observation is that of a subgoal. It can serve as S-MCTS's ``predicate``."""
        if info is None and self.shaper.options.encoder == "info":
            raise ValueError("These keys come from inside the env, so is_subgoal needs the step's info as well.")
        return self.encoder.key(observation, info) in self.shaper.discovery.subgoal_set

    def report(self) -> str:
        """A short account of the run: its states and rewards, what is being taught, and what stops the plugin."""
        return describe_run(self.shaper)

    def rebuild(self) -> None:
        """Bring the subgoals up to date now, without waiting for the schedule."""
        self.shaper.rebuild()

    def merge(self, *others: ShaperAccess) -> None:
        """Add the memories of other runs' wrappers to this one, and rebuild the subgoals."""
        if not all(isinstance(other, ShaperAccess) for other in others):
            raise TypeError("This takes subgoal wrappers, with nothing around them. For a file, use load first.")
        if any(other.action_space != self.action_space for other in others):
            raise ValueError("These wrappers' envs have different action spaces.")
        if not all(self.encoder.agrees_with(other.encoder) for other in others):
            raise ValueError(
                "These wrappers give different keys to one observation: their spaces or encoders differ, or each has "
                "fitted its own grid. For runs that are to be merged, pass a function as encoder."
            )
        self.encoder.settle()  # new keys would empty the memory
        self.memory.merge(*(other.memory for other in others))
        self.rebuild()

    def set_evaluation(self, evaluation: bool = True) -> None:
        """In evaluation mode there is no bonus, and the memory is left alone."""
        self.shaper.options.evaluation = bool(evaluation)
        self.shaper.lose_track()

    def save(self, path: FilePath) -> None:
        """Write the options, encoder, memory, subgoals and unpaid bonuses to one file, atomically."""
        shaper = self.shaper
        options = {field.name: getattr(shaper.options, field.name) for field in dataclasses.fields(Options)}
        functions = [name for name in FUNCTION_OPTIONS if callable(options[name])]
        options |= dict.fromkeys(functions)
        del options["evaluation"]
        header = {
            "space": describe(self.encoder.space),
            "options": {name: np.asarray(value).tolist() for name, value in options.items()},
            "success_is_function": "success" in functions,
            "rewards": dataclasses.asdict(shaper.rewards),
            "progress": dataclasses.asdict(shaper.progress),
            "steps_since_rebuild": shaper.steps_since_rebuild,
        }
        groups = {"discovery": shaper.discovery.to_arrays(), "encoder": self.encoder.to_arrays()}
        write_file(path, FILE_KIND, header, {**self.attachment.to_groups(), **groups}, FORMAT_VERSION)

    def save_subgoals(self, path: FilePath) -> None:
        """``save``, under a name that ``VecNormalize`` does not hide when it lies outside."""
        self.save(path)

    @classmethod
    def load(cls, path: FilePath, env: Any, **options: Any) -> Self:
        """A new wrapper around ``env`` that carries on from a saved one. Either wrapper can load the other's file.

        :param options: Replace saved options. Functions are not saved, so give ``encoder`` or ``success`` again.
        """
        header, groups = read_file(path, FILE_KIND, FORMAT_VERSION)
        with blame_file(path):
            if header["version"] == 1:
                upgrade_format_1(header, groups)
            saved = header["options"]
            n_states = len(np.union1d(groups["discovery"]["keys"], groups["discovery"]["next_keys"]))
            Discovery(Options(**saved))
            check_choice("encoder", "auto" if saved["encoder"] is None else saved["encoder"], ENCODERS)
            rewards, progress = TaskRewards(**header["rewards"]), Progress(**header["progress"])
            _check_totals(rewards, progress)
        if header.get("success_is_function") and "success" not in options:
            raise SaveFileError(f"{path} was saved with a function as success. Pass it to load as success=.")
        if saved["encoder"] is None and not callable(options.get("encoder")):
            raise SaveFileError(f"{path} was saved with a function as its encoder. Pass it to load as encoder=.")
        if saved["encoder"] is not None and options.get("encoder", saved["encoder"]) != saved["encoder"]:
            raise SaveFileError(f"{path} holds keys from the {saved['encoder']!r} encoder, which cannot be replaced.")

        if plain_ignore(options.get("ignore", saved.get("ignore"))) != saved.get("ignore"):
            raise SaveFileError(f"{path} holds keys made with ignore={saved.get('ignore')}, which cannot be replaced.")

        if saved.get("ignore") and hasattr(env, "observation_space"):  # ignore would be refused, and hide the cause
            _check_space(path, header["space"], env.observation_space)
        wrapper = cls(env, **saved | options)  # type: ignore[call-arg]
        shaper = wrapper.shaper
        if shaper.options.encoder != saved["encoder"] and saved["encoder"] is not None:
            raise SaveFileError(f"{path} holds keys from observations, but this env has a StateKey wrapper.")
        if wrapper.memory.max_states < n_states:
            raise SaveFileError(f"{path} holds {n_states:,} states, more than max_states allows.")
        with blame_file(path):
            _check_space(path, header["space"], shaper.encoder.space)
            shaper.encoder.restore(groups.pop("encoder", {}))
            shaper.discovery.restore(groups.pop("discovery"))
            shaper.rewards, shaper.progress = rewards, progress
            shaper.steps_since_rebuild = int(header["steps_since_rebuild"])
        wrapper.attachment = SavedGroups(groups)
        return wrapper

    def _check_use(self) -> None:
        """Call at every step. It says when a learner is training in a way that loses the gain."""
        self._calls += 1
        if self._calls & (self._calls - 1) and self._calls % CHECK_FREQ:
            return
        shaper = self.shaper
        if collecting_learner() is None:
            return
        shaper.diagnostics.note(
            "evaluation",
            shaper.options.evaluation,
            "A learner is training on a wrapper in evaluation mode, which pays no bonus and gives no guidance. "
            "Leave evaluation=True out of the training env, or call set_evaluation(False).",
        )
        idle = shaper.options.evaluation or shaper.options.scheme == "paper"
        shaper.diagnostics.note(
            "no callback",
            not (shaper.diagnostics.has_callback or idle),
            "A learner is training without the callback, so it gets no guidance, which is most of the gain. "
            "Pass callback=SubgoalCallback() to learn().",
        )


def _check_totals(rewards: TaskRewards, progress: Progress) -> None:
    for name, total in (vars(rewards) | vars(progress)).items():
        if name in ("dense", "success_is_given"):
            check_flag(name, total)
        else:
            check_size(name, abs(total) if name.endswith("_return") else total)
    if not progress.counted_at <= progress.steps < 2**63 or not math.isfinite(rewards.scale) or rewards.scale <= 0:
        raise ValueError("the totals of steps and rewards do not agree")


def _check_space(path: FilePath, saved: list[str], space: spaces.Space) -> None:
    if saved != describe(space):
        then, now = ", ".join(saved), ", ".join(describe(space))
        raise SaveFileError(f"{path} was saved for the observation space {then}, but this env has {now}.")
