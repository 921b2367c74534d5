"""Acting through the hierarchy (section 3.4): the top level chooses a goal, and the levels below find the way to it."""

import numpy as np

from sb3_subgoals.agent.model import MAX_SWEEPS, WorldModel
from sb3_subgoals.values.subgoal import subgoal_value

MAX_GOALS = 64  # each takes a search and a column of distances; with more, value iteration is cheaper


class SubgoalPolicy:
    """A snapshot of a model in which each action has one outcome.

    Its goals are the transitions that pay more than the usual step, or end the episode. A goal's pseudo-reward is its
    own reward and the value of the best goal after it. The agent heads for the highest U(g, s), on distances that are
    spread down the levels, and no value is ever backed up state by state.

    That is optimal if all other moves cost the same. Where they do not, or the goals are too many, it has none.
    """

    def __init__(self, model: WorldModel) -> None:
        self._gamma, edges = model.gamma, model.memory.edges
        rewards, ended = model.last_outcomes()
        moves = ~ended & (edges["source"] != edges["target"])
        usual = float(rewards[moves].min(initial=0.0))
        chosen = np.flatnonzero(ended | (rewards > usual))
        self._step_cost, self.goals = -usual, edges[chosen] if len(chosen) <= MAX_GOALS else edges[:0]
        if len(self.goals):
            self._hierarchy = model.hierarchy()
            self._steps = np.column_stack([self._hierarchy.distances_to(state) for state in self.goals["source"]])
            self._solve_top_level(rewards[chosen], ended[chosen])

    def goal(self, state: int) -> int:
        """The index in ``goals`` of the best one; -1 if none is better than walking on for ever."""
        if not len(self.goals) or not 0 <= state < len(self._steps):
            return -1
        values = self._values(self._steps[state])
        best = int(values.argmax())
        return best if values[best] > self._values(np.inf)[best] else -1

    def action(self, state: int) -> int:
        """The first action towards the best goal, or -1."""
        if (goal := self.goal(state)) < 0:
            return -1
        source, action = self.goals[["source", "action"]][goal].item()
        return action if state == source else self._hierarchy.first_action(state, source)

    def _solve_top_level(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        self._pseudo_rewards, between = rewards, self._steps[self.goals["target"]]
        for _ in range(MAX_SWEEPS):
            before, onward = self._pseudo_rewards, np.maximum(self._values(between), self._values(np.inf)).max(axis=1)
            self._pseudo_rewards = rewards + self._gamma * ~ended * onward
            if np.allclose(before, self._pseudo_rewards, rtol=1e-9, atol=0):
                break

    def _values(self, steps: np.ndarray | float) -> np.ndarray:
        return subgoal_value(steps, gamma=self._gamma, pseudo_reward=self._pseudo_rewards, step_cost=self._step_cost)  # type: ignore[arg-type]
