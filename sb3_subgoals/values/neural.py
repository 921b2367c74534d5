"""U(g, s) and T(s, s') as torch networks, which extend to goals and pairs of states that they were not trained on.

Both take ``features``: one row of numbers for each state in ``memory.keys``, such as its observation or coordinates.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from sb3_subgoals._support.checks import check_count
from sb3_subgoals.graph.hierarchy import Hierarchy
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.routes import expected_tries
from sb3_subgoals.values.subgoal import subgoal_value

BATCH_SIZE = 256


def landmark_features(hierarchy: Hierarchy, landmarks: Sequence[int] | np.ndarray) -> np.ndarray:
    """Features for states that have none: each state's steps to each of a few landmark states."""
    steps = np.stack([hierarchy.distances_to(int(landmark)) for landmark in landmarks], axis=1)
    return np.minimum(steps, steps[np.isfinite(steps)].max() + 1)


class _StateNetwork(nn.Module):
    features: torch.Tensor

    def __init__(self, features: ArrayLike, inputs: int, width: int, outputs: int, seed: int) -> None:
        super().__init__()
        table = np.array(features, np.float32)
        if table.ndim < 2 or not table.size or not np.isfinite(table).all():
            raise ValueError(f"features must be finite, with one row for each state; got shape {table.shape}")
        table = table.reshape(len(table), -1)
        self.register_buffer("features", torch.as_tensor((table - table.mean(0)) / np.maximum(table.std(0), 1e-6)))
        self._rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is left alone
            torch.default_generator.manual_seed(seed)
            first, second = nn.Linear(inputs * table.shape[1], width), nn.Linear(width, width)
            self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(width, outputs))

    def _tensor(self, values: ArrayLike, dtype: type = np.int64) -> torch.Tensor:
        return torch.as_tensor(np.array(values, dtype), device=self.features.device)

    def _check_covers(self, n_states: int) -> None:
        if len(self.features) != n_states:
            raise ValueError(f"there are {n_states:,} states, but features for {len(self.features):,}")

    def _train(self, loss_of: Callable[[torch.Tensor], torch.Tensor], n_examples: int, steps: int) -> None:
        if not n_examples:
            raise ValueError("there is nothing to train on")
        optimiser = torch.optim.Adam(self.parameters())
        for step in range(check_count("steps", steps)):
            optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
            optimiser.zero_grad()
            loss_of(self._tensor(self._rng.integers(n_examples, size=BATCH_SIZE))).backward()
            optimiser.step()


class SubgoalNetwork(_StateNetwork):
    """The goal-conditioned U(g, s) of section 3.3.

    One network embeds both g and s, and the steps between them are how far the embedding has to rise. So a new goal
    is a state that it has already placed, and its value is highest at the goal itself.
    """

    def __init__(self, features: ArrayLike, *, width: int = 64, seed: int = 0) -> None:
        super().__init__(features, 1, width, 32, seed)

    def forward(self, goals: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """The estimated steps from each state to its goal."""
        return (self.layers(self.features[goals]) - self.layers(self.features[states])).relu().sum(-1)

    def fit(self, hierarchy: Hierarchy, goals: Sequence[int] | np.ndarray, *, steps: int = 1500) -> Self:
        """Learn from the tabular values of ``goals``."""
        self._check_covers(hierarchy.n_states)
        table = np.array([hierarchy.distances_to(int(goal)) for goal in goals]).reshape(-1, hierarchy.n_states)
        rows, columns = np.nonzero(np.isfinite(table))
        ends, starts = self._tensor(np.asarray(goals)[rows]), self._tensor(columns)
        targets = self._tensor(table[rows, columns], np.float32)
        self._train(
            lambda batch: nn.functional.mse_loss(self(ends[batch], starts[batch]), targets[batch]), len(rows), steps
        )
        return self

    @torch.no_grad()
    def values(self, goal: int) -> np.ndarray:
        """U(goal, s) for every state."""
        return subgoal_value(self(self._tensor([goal]), self._tensor(np.arange(len(self.features)))).cpu().numpy())


class InverseNetwork(_StateNetwork):
    """T(s, s') as the classifier of section 3.4.2. It sees s, and the change from s to s'."""

    change_scale: torch.Tensor

    def __init__(self, features: ArrayLike, n_actions: int, *, width: int = 64, seed: int = 0) -> None:
        super().__init__(features, 2, width, check_count("n_actions", n_actions), seed)
        self.n_actions = n_actions
        self.register_buffer("change_scale", torch.ones(self.features.shape[1]))

    def forward(self, states: torch.Tensor, successors: torch.Tensor) -> torch.Tensor:
        """The logits of the actions."""
        here = self.features[states]
        return self.layers(torch.cat([here, (self.features[successors] - here) / self.change_scale], -1))

    def fit(self, memory: NeighbourMemory, *, steps: int = 300) -> Self:
        """Learn from the recorded moves, each weighted by how reliably its action made it."""
        self._check_covers(len(memory))
        edges, reliabilities = memory.edges, 1 / expected_tries(memory, np.arange(len(memory.edges)))
        moves = edges["source"] != edges["target"]
        if moves.any() and not 0 <= edges["action"].min() <= edges["action"].max() < self.n_actions:
            raise ValueError(f"the memory's actions must be numbered from 0 to {self.n_actions - 1}")
        states, successors, actions = (self._tensor(edges[name][moves]) for name in ("source", "target", "action"))
        weights = self._tensor(reliabilities[moves], np.float32)
        if moves.any():
            change = (self.features[successors] - self.features[states]).square().mean(0).sqrt()
            self.change_scale = torch.where(change > 0, change, 1.0)

        def loss_of(batch: torch.Tensor) -> torch.Tensor:
            errors = nn.functional.cross_entropy(
                self(states[batch], successors[batch]), actions[batch], reduction="none"
            )
            return (weights[batch] * errors).mean()

        self._train(loss_of, len(states), steps)
        return self

    @torch.no_grad()
    def actions(self, states: ArrayLike, successors: ArrayLike) -> np.ndarray:
        """The likeliest action for each pair."""
        return self(self._tensor(states), self._tensor(successors)).argmax(-1).cpu().numpy()
