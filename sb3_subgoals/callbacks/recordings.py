"""Giving recorded episodes to the wrapper's memory, to guidance and to a replay buffer."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import StackedObservations, VecFrameStack, VecNormalize, VecTransposeImage

from sb3_subgoals._support.layers import layers
from sb3_subgoals.callbacks.goals import GoalsFirst, outermost_normaliser
from sb3_subgoals.encoders.batches import rows_of
from sb3_subgoals.guidance.guide import Guide
from sb3_subgoals.guidance.recordings import Recording, read_recordings
from sb3_subgoals.guidance.transitions import Transitions, each_part, transition_keys
from sb3_subgoals.shaping.running_cost import effort
from sb3_subgoals.shaping.shaper import Step
from sb3_subgoals.wrappers.base import ShaperAccess

# Gradient steps before the learner's first, if any recording pays. Many more would only learn a few episodes by heart.
# A Q-learner's batches are a quarter of the size, so it needs more of them.
FIRST_UPDATES, Q_FIRST_UPDATES = 50, 150


class Recordings:
    """Episodes of the env that the subgoal wrapper wraps. All are checked at once, before any is used."""

    def __init__(self, episodes: Iterable[Any], model: BaseAlgorithm, wrapper: ShaperAccess) -> None:
        self._episodes, self._model, self._wrapper, self._shaper = episodes, model, wrapper, wrapper.shaper
        self._outer_layers = list(takewhile(lambda layer: layer is not wrapper, layers(model.env)))[::-1]
        if self._shaper.options.encoder == "info":
            raise ValueError(
                "These keys come from inside the env, so recordings have none. Use keys from observations."
            )
        if any(isinstance(layer, gym.ActionWrapper) for layer in self._outer_layers):
            raise ValueError("For demonstrations, action wrappers must lie inside the subgoal wrapper.")
        if not sum(len(self._as_learner_sees(recording).done) for recording in self):
            raise ValueError("demonstrations holds no steps.")
        # The shaper's discovery as of when each was given the recordings. New keys bring a new one.
        self._in_memory: object = None
        self._in_guide: object = None

    def __iter__(self) -> Iterator[Recording]:
        return read_recordings(self._episodes, self._shaper.encoder.space, self._wrapper.action_space)

    def are_for(self, model: BaseAlgorithm, wrapper: ShaperAccess) -> bool:
        return model is self._model and wrapper is self._wrapper

    def teach(self, guide: Guide | None) -> None:
        """Add them to the graphs, and train the policy on the routes that they give.

        Later calls do so again only if the encoder has changed its keys and so emptied the graphs, or if goal guidance
        has given way to the usual kind.
        """
        discovery, goals = self._shaper.discovery, guide.goals if isinstance(guide, GoalsFirst) else None
        if self._in_memory is None:
            self._judge_rewards()
            self._fill_buffer()
            if goals and goals.is_in_charge:  # its cells do not depend on the encoder
                goals.learn_from(map(self._as_learner_sees, self))
        if self._in_memory is not discovery:
            self._in_memory = discovery
            for recording in self:
                keys = self._keys(recording)
                discovery.memory.add(keys[:-1], self._shaper.code_actions(recording.actions), keys[1:])
        if guide and self._in_guide is not discovery and not (goals and goals.is_in_charge):
            first_updates = Q_FIRST_UPDATES if guide.teaches_q_values else FIRST_UPDATES
            updates = first_updates if self._in_guide is None and self._any_pays() else 0
            self._in_guide = discovery
            with guide.demonstration(updates):
                self._play(guide, from_reset=not any(episode.running for episode in self._shaper.episodes))
            guide.start()

    def _fill_buffer(self) -> None:
        """Store them in the learner's replay buffer, if it has one that needs nothing more than they hold."""
        model = self._model
        buffer = getattr(model, "replay_buffer", None)
        if buffer is None or buffer.optimize_memory_usage or getattr(buffer, "copy_info_dict", False):
            return
        # The buffer takes a step of every env at a time, so the steps are cut into that many equal runs.
        steps = Transitions.joined([self._as_learner_sees(recording) for recording in self])
        length = len(steps.done) // model.n_envs
        for time in range(length):
            step = steps.rows(np.arange(model.n_envs) * length + time)
            done = step.done | (time == length - 1)
            infos = [{"TimeLimit.truncated": cut} for cut in (done & ~step.terminated).tolist()]
            actions = model.policy.scale_action(step.actions) if model.policy.squash_output else step.actions
            buffer.add(step.before, step.after, actions, step.rewards, done, infos)

    def _any_pays(self) -> bool:
        """Whether a recording has a gain, or ends a running cost."""
        charged = self._shaper.rewards.step_cost > 0
        return any((recording.rewards > 0).any() or (charged and recording.terminated) for recording in self)

    def _keys(self, recording: Recording) -> np.ndarray:
        return self._shaper.encoder.encode(recording.observations)

    def _efforts(self, recording: Recording) -> np.ndarray:
        continuous = isinstance(self._wrapper.action_space, gym.spaces.Box)
        return effort(recording.actions) if continuous else np.zeros(len(recording.actions))

    def _judge_rewards(self) -> None:
        """Note what pays and what a step costs, which the learner's own steps have not shown yet."""
        rewards, ordinary = self._shaper.rewards, []
        for recording in self:
            rewards.observe(recording.rewards.tolist())
            keys = self._keys(recording)
            ordinary.append(
                (recording.rewards[:-1], self._efforts(recording)[:-1], transition_keys(keys[:-2], keys[1:-1]))
            )
        columns = [np.concatenate(column) for column in zip(*ordinary, strict=True)]
        if len(columns[0]):
            rewards.judge(*columns)

    def _play(self, guide: Guide, from_reset: bool) -> None:
        """Guidance takes a step of every env at a time, so episodes go side by side. A key of None fills the gaps."""
        n_envs, recordings = self._model.n_envs, iter(self)
        while group := list(islice(recordings, n_envs)):
            steps = Transitions.joined([self._as_learner_sees(recording) for recording in group])
            keys = [self._keys(recording) for recording in group]
            sources, targets = np.concatenate([k[:-1] for k in keys]), np.concatenate([k[1:] for k in keys])
            efforts = np.concatenate([self._efforts(recording) for recording in group])
            lengths = np.array([len(recording.rewards) for recording in group] + [0] * (n_envs - len(group)))
            # A gap before and after parts these episodes from whatever comes next in the same env.
            for time in range(-1, lengths.max() + 1):
                playing = (time >= 0) & (time < lengths)
                rows = np.where(playing, np.cumsum(lengths) - lengths + time, 0)
                step = steps.rows(rows)
                source, target = (np.ma.array(ends[rows], mask=~playing).tolist() for ends in (sources, targets))
                rewards, terminated = (step.rewards * playing).tolist(), (step.terminated & playing).tolist()
                dones = np.where(playing, step.done, time < 0 or from_reset).tolist()
                guide.experience.show(step.before)
                known = Step(source, target, rewards, terminated, efforts[rows].tolist(), rewards, [0.0] * n_envs)
                guide.record(step.actions, known, dones, step.after)

    def _as_learner_sees(self, recording: Recording) -> Transitions:
        """Its steps after the wrappers outside ours, but for a ``VecNormalize`` that guidance applies later."""
        observations, model, count = recording.observations, self._model, len(recording.rewards)
        for layer in self._outer_layers:
            if isinstance(layer, VecTransposeImage):
                observations = layer.transpose_observations(observations)
            elif isinstance(layer, VecFrameStack):
                observations = _stacked(layer.stacked_obs, observations)
            elif isinstance(layer, VecNormalize) and layer is not outermost_normaliser(model):
                observations = layer.normalize_obs(observations)
            elif isinstance(layer, gym.ObservationWrapper):
                rows = [layer.observation(row) for row in rows_of(layer.env.observation_space, observations)]
                observations = each_part(lambda *parts: np.stack(parts), *rows)
        space = model.observation_space
        wanted = (
            {name: part.shape for name, part in space.items()} if isinstance(space, gym.spaces.Dict) else space.shape
        )
        if each_part(lambda part: part.shape[1:], observations) != wanted:
            raise ValueError(
                "A wrapper outside the subgoal wrapper changes observations in a way that recordings cannot follow. "
                "Put it inside, and record with it."
            )
        done = np.arange(count) == count - 1
        before, after = each_part(lambda part: part[:-1], observations), each_part(lambda part: part[1:], observations)
        return Transitions(before, recording.actions, recording.rewards, after, done & recording.terminated, done)


def _stacked(stack: StackedObservations, observations: Any) -> Any:
    """One episode's observations as ``stack`` would give them: each after those before it, or after zeros."""
    if isinstance(observations, dict):
        return {name: _stacked(stack.sub_stacked_observations[name], part) for name, part in observations.items()}
    padded = np.concatenate([np.zeros_like(observations[:1])] * (stack.n_stack - 1) + [observations])
    return np.concatenate(
        [padded[age : age + len(observations)] for age in range(stack.n_stack)], stack.stack_dimension
    )
