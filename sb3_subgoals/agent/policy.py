"""What ``predict`` does: follow the best trajectory, a route through the hierarchy, or the expected values."""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.agent.trainer import Trainer
from sb3_subgoals.values.inverse import edges_out


class Decision(NamedTuple):
    """An action and its grounds, which is all that a policy remembers of one env. Each is -1 if unknown."""

    step: int = -1  # of the best trajectory, if that is being followed
    state: int = -1
    action: int = -1


class Policy:
    """Chooses actions from observation keys, and changes nothing that the trainer knows.

    :param privileged: Whether states' keys come from inside the env, and so differ from observation keys.
    """

    def __init__(self, trainer: Trainer, privileged: bool) -> None:
        self.trainer, self.model, self.privileged = trainer, trainer.model, privileged
        self._rng = np.random.default_rng(0)

    def act(
        self, obs_key: int, last: Decision, starts: bool | None, allowed: np.ndarray | None, goal: int = -1
    ) -> Decision:
        """The decision that follows the ``last``.

        :param starts: Whether this begins an episode; None if the caller did not say.
        :param allowed: A flag for each action; None if the caller gave no mask.
        """
        step, state, action = decision = self._decide(obs_key, Decision() if starts else last, starts, goal)
        if allowed is None and step < 0 and state >= 0 and not self.model.tries[state, action]:
            allowed = ~self.model.masked[state]
        if allowed is None or allowed[action]:
            return decision
        return Decision(-1, state, int(self._rng.choice(np.flatnonzero(allowed))))

    def _decide(self, obs_key: int, last: Decision, starts: bool | None, goal: int) -> Decision:
        best = self.trainer.archive.best
        step = _next_step(best, last.step, obs_key, starts) if self.trainer.trusts_replay and goal < 0 else -1
        if step >= 0 and best[step]["obs_key"] == obs_key:
            return Decision(step, best[step]["state"], best[step + 1]["action"])
        state = self._locate(obs_key, last)
        if step >= 0 and state in (-1, best[step]["state"]):  # the graph knows no better
            return Decision(step, state, best[step + 1]["action"])
        return Decision(-1, state, self._action_on_graph(state, goal))

    def _action_on_graph(self, state: int, goal: int) -> int:
        model, action = self.model, -1
        if goal >= 0:
            action = model.hierarchy().first_action(state, goal)
        elif model.has_rewards:
            if model.is_deterministic:
                action = self.trainer.subgoal_policy().action(state)
            if action < 0:
                model.solve()
                action = model.best_action(state)
        return action if action >= 0 else int(self._rng.integers(model.n_actions))

    def _locate(self, obs_key: int, last: Decision) -> int:
        """With keys from inside the env, many states may look alike, so the last move counts as evidence."""
        model = self.model
        if not self.privileged:
            return model.locate(obs_key)
        edges = edges_out(model.memory, last.state if last.state < model.n_states else -1)
        taken = edges[edges["action"] == last.action][["target", "count"]].tolist()
        outcomes = [(model.obs_keys[target] == obs_key, count, target) for target, count in taken]
        matches, _, likeliest = max(outcomes, default=(False, 0, -1))
        if matches:
            return likeliest
        alike = np.flatnonzero(model.obs_keys[: model.n_states] == obs_key)
        return int(alike[0]) if len(alike) == 1 or (len(alike) and likeliest < 0) else likeliest


def _next_step(trajectory: np.ndarray, last_step: int, obs_key: int, starts: bool | None) -> int:
    """Where on the trajectory the env should be now, or -1. If nobody says, what looks like a start is one."""
    step = last_step + 1 if 0 <= last_step < len(trajectory) - 2 else -1
    if starts is False or (step >= 0 and trajectory[step]["obs_key"] == obs_key):
        return step
    return 0 if starts or trajectory[0]["obs_key"] == obs_key else step
