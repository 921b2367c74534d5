"""Gradient steps that make an SB3 policy of any kind more likely to take given actions."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BaseModel,
    MultiInputActorCriticPolicy,
)

from sb3_subgoals.guidance.optimiser import CentredAdam

# A recurrent policy sees runs of this many consecutive steps.
RUN_LENGTH = 16


class Manner(NamedTuple):
    """How each row of a batch is taught. All have shape (rows, 1).

    ``smoothing`` and ``focus`` are as in ``focal_cross_entropy``; continuous actions use neither. ``temperature`` is
    the gap between Q-values that counts as one nat. ``shares``, one for each Discrete action, replace even smoothing.
    """

    smoothing: torch.Tensor
    focus: torch.Tensor
    temperature: torch.Tensor
    shares: torch.Tensor | None = None

    @classmethod
    def of_rows(cls, manners: list[tuple[float, float, float]], counts: list[int], device: torch.device) -> Self:
        return cls(
            *torch.as_tensor(np.repeat(np.array(manners, np.float32), counts, axis=0), device=device).T[..., None]
        )


def trainable_network(model: BaseAlgorithm) -> torch.nn.Module | None:
    """The torch network that chooses the learner's actions, if there is one of a kind that guidance knows."""
    policy = model.policy
    network = policy if isinstance(model, OnPolicyAlgorithm) else _q_network(policy) or getattr(policy, "actor", None)
    known = isinstance(network, torch.nn.Module) and (network is not policy or hasattr(policy, "get_distribution"))
    return network if known and network is not None and any(True for _ in network.parameters()) else None


def _q_network(policy: Any) -> Any:
    return getattr(policy, "q_net", None) or getattr(policy, "quantile_net", None)


class Imitator:
    """The loss and the optimiser that suit a learner's policy."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._model = model
        self._policy: Any = model.policy
        self.recurrent = hasattr(self._policy, "lstm_actor")
        self._values = _q_network(self._policy)
        self.is_greedy = self._values is not None
        stock = ActorCriticPolicy, ActorCriticCnnPolicy, MultiInputActorCriticPolicy
        self._is_plain_categorical = type(self._policy) in stock and isinstance(model.action_space, spaces.Discrete)
        network = trainable_network(model)
        assert network is not None
        self._optimiser = CentredAdam(network)

    def train(self, batches: Iterable[tuple[Any, np.ndarray]], manner: Manner, rates: np.ndarray) -> bool:
        """A gradient step on each batch of observations and actions, at its rate. False if the policy is frozen."""
        # Batch norm's statistics are the learner's own, but cuDNN differentiates an LSTM only in training mode.
        self._policy.set_training_mode(False)
        if self.recurrent:
            self._policy.lstm_actor.train()
        trained = all(
            self._optimiser.step(partial(self.loss, *batch, manner), measure=number == 0, rate=float(rates[number]))
            for number, batch in enumerate(batches)
        )
        self._policy.set_training_mode(False)
        return trained

    def loss(self, observations: Any, sent: np.ndarray, manner: Manner) -> torch.Tensor:
        """How far the policy is from the actions, which are as they were ``sent`` to the env."""
        space, actions = self._model.action_space, torch.as_tensor(sent, device=self._model.device)
        if isinstance(space, spaces.Box):
            targets, means = actions.flatten(1).float(), self._mean_action(observations)
            low, high = (
                torch.as_tensor(edge.ravel(), device=actions.device).float() for edge in (space.low, space.high)
            )
            if self._policy.squash_output:
                return torch.nn.functional.mse_loss(means, 2 * (targets - low) / (high - low) - 1)
            # An action at a bound was clipped to it, so a mean beyond that bound is no error.
            beyond = ((targets <= low) & (means < low)) | ((targets >= high) & (means > high))
            return ((means - targets) * ~beyond).square().mean()
        choices = actions.reshape(len(actions), -1).long().unbind(1)
        parts = zip(self._log_probabilities(observations, manner.temperature), choices, strict=True)
        first, *others = (
            focal_cross_entropy(log_p, choice, manner.smoothing, manner.focus, manner.shares) for log_p, choice in parts
        )
        return sum(others, first)

    def _mean_action(self, observations: Any) -> torch.Tensor:
        if isinstance(self._model, OnPolicyAlgorithm):
            return self._distribution(observations).mode()
        return self._policy._predict(observations, deterministic=True)

    def _log_probabilities(self, observations: Any, temperature: torch.Tensor) -> list[torch.Tensor]:
        """One (rows, choices) tensor for each part of the action."""
        if self._values is not None:
            values = self._values(observations)
            values = values.mean(dim=1) if values.ndim == 3 else values  # quantiles
            return [torch.log_softmax(values / temperature, dim=1)]
        if self._is_plain_categorical:  # building the distribution object would add a tenth to each update
            policy = self._policy
            features = BaseModel.extract_features(policy, observations, policy.pi_features_extractor)
            return [torch.log_softmax(policy.action_net(policy.mlp_extractor.forward_actor(features)), dim=1)]
        wrapped = self._distribution(observations)
        parts = getattr(wrapped, "distributions", None) or wrapped.distribution
        if isinstance(parts, torch.distributions.Bernoulli):
            return list(torch.nn.functional.logsigmoid(torch.stack([-parts.logits, parts.logits], dim=2)).unbind(1))
        return [part.logits for part in (parts if isinstance(parts, list) else [parts])]

    def _distribution(self, observations: Any) -> Any:
        if not self.recurrent:
            return self._policy.get_distribution(observations)
        rows = len(next(iter(observations.values())) if isinstance(observations, dict) else observations)
        lstm, device = self._policy.lstm_actor, self._policy.device
        blank = torch.zeros(lstm.num_layers, rows // RUN_LENGTH, lstm.hidden_size, device=device)
        return self._policy.get_distribution(observations, (blank, blank), torch.zeros(rows, device=device))[0]


def q_temperature(reward_scale: float, end_value: float, exact: float) -> float:
    """The gap between Q-values that imitation asks for: above their noise, and wider where labels do not conflict."""
    return (0.002 + 0.03 * exact) * reward_scale + 0.02 * end_value


def focal_cross_entropy(
    log_p: torch.Tensor,
    choices: torch.Tensor,
    smoothing: torch.Tensor,
    focus: torch.Tensor,
    shares: torch.Tensor | None = None,
) -> torch.Tensor:
    """Cross-entropy with a ``smoothing`` share of each target spread evenly, and rows weighted by p(choice) ** -focus.

    ``smoothing`` and ``focus`` have shape (rows, 1). ``shares``, which add up to 1, spread it unevenly.
    """
    with torch.no_grad():
        chosen = choices[:, None]
        weights = torch.softmax(-focus * log_p.gather(1, chosen).clamp_min(math.log(0.02)), dim=0)
        spread = weights * smoothing
        targets = (
            (spread * (1 / log_p.shape[1] if shares is None else shares))
            .expand_as(log_p)
            .scatter_add(1, chosen, weights - spread)
            .neg_()
        )
    return (targets * log_p).sum()
