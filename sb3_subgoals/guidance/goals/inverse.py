"""The inverse model T(s, s') of section 3.4.2, for pairs that have not been seen: which action heads that way?"""

import numpy as np
import torch
from gymnasium import spaces
from scipy.spatial.distance import cdist

from sb3_subgoals.guidance.evidence import FadingRatio

HIDDEN, BATCH_ROWS, LEARNING_RATE = 64, 256, 3e-3
KEPT_CHANGES = 256


class Network(torch.nn.Module):
    """An MLP beside a linear map, which carries on sensibly to changes larger than any seen."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(inputs, outputs)
        self.mlp = torch.nn.Sequential(
            torch.nn.Linear(inputs, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, outputs)
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.linear(inputs) + self.mlp(inputs)


class InverseModel:
    """Predicts a step's action from its state, and from the change in the achieved goal over the next few steps."""

    def __init__(self, n_inputs: int, action_space: spaces.Space, seed: int) -> None:
        self._space = space = action_space
        self._sizes: list[int] = []
        if isinstance(space, spaces.Box):
            self._low, self._high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self._sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        else:
            self._sizes = [2] * spaces.flatdim(space)
        with torch.random.fork_rng(devices=[]):  # the learner's random numbers stay as they would be
            torch.default_generator.manual_seed(seed)
            self._network = Network(n_inputs, sum(self._sizes) or spaces.flatdim(space))
        self._optimiser = torch.optim.Adam(self._network.parameters(), LEARNING_RATE, fused=True)
        self._mean, self._spread = np.zeros(n_inputs), np.ones(n_inputs)
        self._seen_changes = np.zeros((0, 0))
        self._wins = FadingRatio(span=2048)

    @property
    def is_fitted(self) -> bool:
        return len(self._seen_changes) > 0

    @property
    def skill(self) -> float:
        """From 0 to 1, how much more often a new step's own change predicts its action than another step's does."""
        return self._wins.value(prior=0, weight=32) * self.is_fitted

    def test(self, states: np.ndarray, changes: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> None:
        """Update ``skill`` with steps that ``fit`` has not seen."""
        with torch.no_grad():
            own, other = (
                self._losses(self._inputs(states, given), self._targets(actions))
                for given in (changes, rng.permutation(changes))
            )
        self._wins.add(float(torch.sign(other - own).sum()), len(states))

    def fit(
        self, states: np.ndarray, changes: np.ndarray, actions: np.ndarray, updates: int, rng: np.random.Generator
    ) -> None:
        columns = np.hstack([states, changes])
        self._mean, self._spread = columns.mean(axis=0), columns.std(axis=0)
        # The axes of a change share one scale, so that one which barely moves stays small.
        self._spread[states.shape[1] :] = np.sqrt(np.mean(changes**2))
        self._spread[self._spread < 1e-9] = 1
        self._seen_changes = changes[:KEPT_CHANGES]
        inputs, targets = self._inputs(states, changes), self._targets(actions)
        for rows in torch.as_tensor(rng.integers(len(inputs), size=(updates, BATCH_ROWS))):
            self._optimiser.zero_grad()
            self._losses(inputs[rows], targets[rows]).mean().backward()
            self._optimiser.step()

    def predict(self, states: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """The likeliest actions, as they would be sent to the env."""
        if self._sizes:  # a classifier does not extrapolate, so it is asked for the nearest change that has happened
            changes = self._seen_changes[cdist(changes, self._seen_changes, "sqeuclidean").argmin(axis=1)]
        with torch.no_grad():
            outputs = self._network(self._inputs(states, changes))
        if self._sizes:
            actions = torch.stack([logits.argmax(dim=1) for logits in outputs.split(self._sizes, dim=1)], 1).numpy()
        else:
            shares = (outputs.numpy() + 1) / 2
            actions = np.clip(self._low + shares * (self._high - self._low), self._low, self._high)
        return actions.astype(self._space.dtype).reshape(len(actions), *(self._space.shape or ()))

    def _inputs(self, states: np.ndarray, changes: np.ndarray) -> torch.Tensor:
        return torch.as_tensor((np.hstack([states, changes]) - self._mean) / self._spread, dtype=torch.float32)

    def _targets(self, actions: np.ndarray) -> torch.Tensor:
        actions = actions.reshape(len(actions), -1)
        if self._sizes:
            return torch.as_tensor(np.clip(actions, 0, np.subtract(self._sizes, 1)), dtype=torch.int64)
        shares = (actions - self._low) / np.maximum(self._high - self._low, 1e-12)
        return torch.as_tensor(2 * shares - 1, dtype=torch.float32)

    def _losses(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        outputs = self._network(inputs)
        if not self._sizes:
            return (outputs - targets).square().mean(dim=1)
        parts = zip(outputs.split(self._sizes, dim=1), targets.unbind(1), strict=True)
        return torch.stack([torch.nn.functional.cross_entropy(*part, reduction="none") for part in parts]).sum(dim=0)
