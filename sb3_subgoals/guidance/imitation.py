"""Gradient steps that make an SB3 policy of any kind more likely to take given actions."""

import math
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_subgoals.guidance.optimiser import CentredAdam

# A recurrent policy sees runs of this many consecutive steps.
RUN_LENGTH = 16


class Imitator:
    """The loss and the optimiser that suit a learner's policy."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._model = model
        self._policy: Any = model.policy
        self.recurrent = hasattr(self._policy, "lstm_actor")
        self._values = getattr(self._policy, "q_net", None) or getattr(self._policy, "quantile_net", None)
        self.is_greedy = self._values is not None
        network: Any = self._policy if isinstance(model, OnPolicyAlgorithm) else self._values or self._policy.actor
        self.optimiser = CentredAdam(network)

    def loss(
        self,
        observations: Any,
        actions: torch.Tensor,
        smoothing: torch.Tensor,
        focus: torch.Tensor,
        temperature: float,
    ) -> torch.Tensor:
        """How far the policy is from ``actions``, which are as the env received them.

        ``smoothing`` and ``focus`` are as in ``focal_cross_entropy``; continuous actions use neither.
        ``temperature`` is the gap between Q-values that counts as one nat.
        """
        space = self._model.action_space
        if isinstance(space, spaces.Box):
            targets = actions.flatten(1).float()
            if self._policy.squash_output:
                low, high = (torch.as_tensor(bound.ravel(), device=actions.device) for bound in (space.low, space.high))
                targets = (2 * (targets - low) / (high - low) - 1).float()
            return torch.nn.functional.mse_loss(self._mean_action(observations), targets)
        choices = actions.reshape(len(actions), -1).long().unbind(1)
        parts = zip(self._log_probabilities(observations, temperature), choices, strict=True)
        first, *others = (focal_cross_entropy(log_p, choice, smoothing, focus) for log_p, choice in parts)
        return sum(others, first)

    def _mean_action(self, observations: Any) -> torch.Tensor:
        if isinstance(self._model, OnPolicyAlgorithm):
            return self._distribution(observations).mode()
        return self._policy._predict(observations, deterministic=True)

    def _log_probabilities(self, observations: Any, temperature: float) -> list[torch.Tensor]:
        """One (rows, choices) tensor for each part of the action."""
        if self._values is not None:
            values = self._values(observations)
            values = values.mean(dim=1) if values.ndim == 3 else values  # quantiles
            return [torch.log_softmax(values / temperature, dim=1)]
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


def q_temperature(reward_scale: float, step_cost: float, gamma: float) -> float:
    """The gap between Q-values that imitation asks for: small beside a reward, yet above the noise of summed costs."""
    return 0.002 * reward_scale + 0.02 * abs(step_cost) / max(1 - gamma, 0.005)


def focal_cross_entropy(
    log_p: torch.Tensor, choices: torch.Tensor, smoothing: torch.Tensor, focus: torch.Tensor
) -> torch.Tensor:
    """Cross-entropy with a ``smoothing`` share of each target spread evenly, and rows weighted by p(choice) ** -focus.

    ``smoothing`` and ``focus`` have shape (rows, 1).
    """
    with torch.no_grad():
        chosen = choices[:, None]
        weights = torch.softmax(-focus * log_p.gather(1, chosen).clamp_min(math.log(0.02)), dim=0)
        spread = weights * smoothing
        targets = (spread / log_p.shape[1]).expand_as(log_p).scatter_add(1, chosen, weights - spread).neg_()
    return (targets * log_p).sum()
