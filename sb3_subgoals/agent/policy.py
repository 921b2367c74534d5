"""What ``predict`` does: follow the best trail, a route through the hierarchy, or the expected values."""

import numpy as np

from sb3_subgoals.agent.learner import Learner
from sb3_subgoals.values.inverse import edges_out

# What a policy remembers of one env: its place on the best trail, its state, and its last action; each may be -1.
LOST = (-1, -1, -1)


class Policy:
    """Chooses actions from sights, and changes nothing that the learner knows."""

    def __init__(self, learner: Learner, privileged: bool) -> None:
        self.learner, self.model, self.privileged = learner, learner.model, privileged
        self._rng = np.random.default_rng(0)

    def act(
        self, sight: int, memory: tuple[int, int, int], starts: bool | None, allowed: np.ndarray | None, goal: int = -1
    ) -> tuple[int, int, int]:
        """The new memory, whose last entry is the action.

        :param starts: Whether this begins an episode; None if the caller did not say.
        :param allowed: A flag for each action; None if the caller gave no mask.
        """
        place, state, action = self._choose(sight, memory, starts, goal)
        if allowed is None and place < 0 and state >= 0 and not self.model.tries[state, action]:
            allowed = ~self.model.masked[state]
        if allowed is None or allowed[action]:
            return place, state, action
        return -1, state, int(self._rng.choice(np.flatnonzero(allowed)))

    def _choose(self, sight: int, memory: tuple[int, int, int], starts: bool | None, goal: int) -> tuple[int, int, int]:
        place, before, action = LOST if starts else memory
        best = self.learner.archive.best
        trail = best if self.learner.trusts_replay and goal < 0 else best[:0]
        place = place + 1 if 0 <= place < len(trail) - 2 else -1
        if starts is not False and len(trail) and (place < 0 or trail[place]["sight"] != sight):
            place = 0 if starts or trail[0]["sight"] == sight else place
        if place >= 0 and trail[place]["sight"] == sight:
            return place, trail[place]["state"], trail[place + 1]["action"]
        state = self._locate(sight, before, action)
        if place >= 0 and state in (-1, trail[place]["state"]):  # the graph knows no better
            return place, state, trail[place + 1]["action"]
        return -1, state, self._on_graph(state, goal)

    def _on_graph(self, state: int, goal: int) -> int:
        model, action = self.model, -1
        if goal >= 0:
            action = model.hierarchy().first_action(state, goal)
        elif model.has_rewards and (not model.is_exact or (action := self.learner.subgoal_policy().action(state)) < 0):
            model.solve()
            action = model.best_action(state)
        return action if action >= 0 else int(self._rng.integers(model.n_actions))

    def _locate(self, sight: int, before: int, action: int) -> int:
        """With keys from inside the env, many states may look alike, so the last move counts as evidence."""
        model = self.model
        if not self.privileged:
            return model.locate(sight)
        edges = edges_out(model.memory, before if before < model.n_states else -1)
        taken = edges[edges["action"] == action][["target", "count"]].tolist()
        outcomes = [(model.sights[target] == sight, count, target) for target, count in taken]
        matches, _, likeliest = max(outcomes, default=(False, 0, -1))
        if matches:
            return likeliest
        alike = np.flatnonzero(model.sights[: model.n_states] == sight)
        return int(alike[0]) if len(alike) == 1 or (len(alike) and likeliest < 0) else likeliest
