"""What the agent knows of its env: the memory, what each action did in each state, and the values that follow."""

import numpy as np

from sb3_subgoals._support.checks import check_indices
from sb3_subgoals.agent.discovery_rates import DiscoveryRates
from sb3_subgoals.graph.hierarchy import Hierarchy
from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.saving import Arrays
from sb3_subgoals.values.expected import ExpectedValues
from sb3_subgoals.values.subgoal import trajectory_values

MAX_PAIRS = 32_000_000  # of a state and an action; their counts then take about 300 MB
MAX_SWEEPS = 3000  # at the default discount, what lies further off is worth under a millionth
MAX_BACKUPS = 30_000_000  # so that a large graph does not hold up ``predict`` for long
FLUSH_STEPS = 4096  # steps are handed to the expected values in batches, since each call has a fixed cost
PRIOR_PAIRS = 20  # counted as having one outcome, so that an early surprise does not look like heavy aliasing

LAST_OUTCOME = np.dtype([("reward", "f8"), ("ended", "?")], align=True)


class WorldModel:
    """States and actions are indices here. A state of -1 is one that the memory does not hold.

    By state and action, ``tries`` counts all attempts and ``failures`` those that ended an episode or cost a life.
    ``masked`` flags the actions that the env's mask forbade on the last visit.
    By state, ``entries`` is the action that first led there, ``phases`` is as in ``DiscoveryRates``, and
    ``obs_keys`` is what ``predict`` would see there (see ``Observer``).
    """

    def __init__(self, n_actions: int, gamma: float, max_states: int) -> None:
        self.n_actions, self.gamma = n_actions, gamma
        self.memory = NeighbourMemory(max_states=min(max_states, MAX_PAIRS // n_actions))
        self.expected = ExpectedValues(self.memory, gamma)
        self.rates = DiscoveryRates(n_actions)
        self.goals: dict[int, float] = {}  # the states that have paid, and how much at first
        self.n_states = self.n_edges = 0
        self.retried_pairs = self.extra_outcomes = 0  # of a state and an action, beyond the first
        self.has_rewards = self.rewards_vary = False
        counts = ("u4", (n_actions,))
        row = [("tries", *counts), ("failures", *counts), ("entry", "i4"), ("phase", "i4"), ("obs_key", "i8")]
        self._rows = np.zeros(0, row)
        self._masks = np.zeros(0, [("masked", "?", (n_actions,))])
        self._last = np.zeros(0, LAST_OUTCOME)
        self._presumed: dict[int, tuple[float, float, float]] = {}  # by edge: the reward presumed, the sums replaced
        self._pending: list[tuple[int, float, bool]] = []
        self._solved = False
        self._hierarchy: Hierarchy | None = None
        self._n_goals = 0  # in the hierarchy
        self._graph = self.memory.states, self.memory.edges
        self._make_room()

    @property
    def is_deterministic(self) -> bool:
        """Whether a state and an action have always had one outcome."""
        return not (self.extra_outcomes or self.rewards_vary)

    @property
    def aliasing_rate(self) -> float:
        """Roughly, the share of the pairs tried again that had another outcome, by chance or by what the keys hide."""
        return min(self.extra_outcomes / (self.retried_pairs + PRIOR_PAIRS), 1.0)

    def graph(self) -> tuple[np.ndarray, np.ndarray]:
        """``memory.states`` and ``memory.edges``, which are too slow to make anew at every step."""
        if len(self._graph[1]) != self.n_edges:
            self._graph = self.memory.states, self.memory.edges
        return self._graph

    def locate(self, key: int) -> int:
        return int(self.memory.index([key])[0])

    def record(self, key: int, state: int, action: int, next_key: int, reward: float, terminated: bool) -> int:
        """Learn from one step out of ``state``, whose key is ``key``. Returns the state reached."""
        edge, target, count = self.memory.add_one(key, action, next_key)
        if edge < 0:
            return target
        is_new = target >= self.n_states
        if count == 1:
            self.n_states, self.n_edges = len(self.memory), edge + 1
            if self.n_states >= len(self._rows) or self.n_edges >= len(self._last):
                self._make_room()
        if state < 0:
            state = self.locate(key)
        self._count_try(state, action, target, is_new and target != state, is_new_outcome=count == 1)
        if terminated:
            self.failures[state, action] += 1
        if reward or count > 1:
            self._compare_reward(edge, target, reward, terminated, seen_before=count > 1)
        self._last_reward[edge], self.ended[edge] = reward, terminated
        self._pending.append((edge, reward, terminated))
        self._solved = False
        if len(self._pending) >= FLUSH_STEPS:
            self.flush()
        return target

    def last_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's reward and whether it ended the episode, as last seen or as presumed since."""
        rewards, ended = self._last_reward[: self.n_edges].copy(), self.ended[: self.n_edges].copy()
        for edge, (reward, *_) in self._presumed.items():
            rewards[edge], ended[edge] = reward, self.expected.outcomes["ends"][edge] > 0
        return rewards, ended

    def hierarchy(self) -> Hierarchy:
        """The hierarchy over all that is known, with the rewarded states at its top. It is rebuilt when stale."""
        if self._hierarchy is None or (self._hierarchy.n_edges, self._n_goals) != (self.n_edges, len(self.goals)):
            self._n_goals = len(self.goals)
            self._hierarchy = Hierarchy(self.memory, goals=list(self.goals), blocked=self.ended[: self.n_edges])
        return self._hierarchy

    def back_up(self, states: np.ndarray, rewards: np.ndarray) -> None:
        """Section 3.4.1: lift the values along a rewarded walk in one update, then from its goal down the levels.

        ``states`` are those that the steps led to. This only gives ``solve`` a head start.
        """
        self.flush()
        values, known = self.expected.values, states[:-1] >= 0
        np.maximum.at(values, states[:-1][known], trajectory_values(rewards[1:], self.gamma)[known])
        if self._hierarchy is not None and self._hierarchy.n_edges == self.n_edges and states[-1] >= 0:
            steps = self._hierarchy.distances_to(int(states[-1]))
            lifted = rewards[-1] * self.gamma ** np.maximum(steps - 1, 0)
            np.maximum(values[: len(steps)], lifted, out=values[: len(steps)], where=(steps > 0) & (steps < np.inf))

    def solve(self, backups: int = MAX_BACKUPS) -> None:
        """Sweep the expected values until they settle, or about that many states have been backed up."""
        if self._solved or not self.n_states:
            return
        self.flush()
        # Where steps cost, a state never left must not look like a free place to rest.
        worst = min(self._last_reward[: self.n_edges].min(), 0.0)
        bonus = np.where(self.memory.states["visits"] == 0, worst, 0.0)
        values = self.expected.values[: self.n_states]
        for _ in range(min(backups // self.n_states + 1, MAX_SWEEPS)):
            before = values.copy()
            self.expected.sweep(bonus, self.n_states)
            if (np.abs(values - before) <= 1e-6 * np.abs(values)).all():
                self._solved = True
                break
        self._solved |= backups >= MAX_BACKUPS

    def best_action(self, state: int) -> int:
        """The best action as of the last ``solve``, or -1 if none is known."""
        if 0 <= state < len(self.expected.best) and self.tries[state, action := self.expected.best.item(state)]:
            return action
        return -1

    def flush(self) -> None:
        """Hand the latest steps to the expected values."""
        edges, rewards, terminated = np.array(self._pending, float).reshape(-1, 3).T
        self.expected.observe(edges.astype(np.int64), rewards, terminated.astype(bool))
        self._pending.clear()

    def to_arrays(self) -> dict[str, np.ndarray]:
        self.flush()
        rows, outcomes = self._rows[: self.n_states], self.expected.outcomes[: self.n_edges]
        tallies = self.retried_pairs, self.extra_outcomes, self.has_rewards, self.rewards_vary, self.memory.dropped
        return self.memory.to_arrays() | {
            "losses": rows["failures"],
            "masked": self.masked[: self.n_states],
            "entries": rows["entry"],
            "sights": rows["obs_key"],
            "phases": rows["phase"],
            "odds_by_entry": self.rates.by_entry,
            "odds_by_phase": self.rates.by_phase[: self.rates.n_phases],
            "last_rewards": self._last_reward[: self.n_edges],
            "ended": self.ended[: self.n_edges],
            "reward_sums": outcomes["reward"],
            "end_sums": outcomes["ends"],
            "values": self.expected.values[: self.n_states],
            "goals": np.array(list(self.goals.items())).reshape(-1, 2),
            "presumed": np.array([(edge, *rest) for edge, rest in self._presumed.items()]).reshape(-1, 4),
            "tallies": np.array(tallies),
        }

    def restore(self, arrays: Arrays) -> None:
        """Fill an empty model with what ``to_arrays`` gave."""
        self.memory.add_arrays(arrays)
        edges = self.memory.edges
        n_states, n_edges = self.n_states, self.n_edges = len(self.memory), len(edges)
        self._make_room()
        check_indices("actions", edges["action"], self.n_actions)
        np.add.at(self.tries, (edges["source"], edges["action"]), edges["count"])
        self.failures[:n_states], self.obs_keys[:n_states] = arrays["losses"], arrays["sights"]
        self.masked[:n_states] = arrays.get("masked", False)  # older files have none
        if self.masked.all(axis=1).any():
            raise ValueError("its masks leave a state no action")
        self.entries[:n_states] = check_indices("entries", arrays["entries"], self.n_actions)
        rates = self.rates
        rates.n_phases = len(arrays["odds_by_phase"])
        rates.by_entry[:] = check_indices("counts", arrays["odds_by_entry"], 2**62)
        rates.by_phase[: rates.n_phases] = check_indices("counts", arrays["odds_by_phase"], 2**62)
        self.phases[:n_states] = check_indices("phases", arrays["phases"], min(rates.n_phases, len(rates.by_phase)))
        self._last_reward[:n_edges], self.ended[:n_edges] = arrays["last_rewards"], arrays["ended"]
        self.flush()
        outcomes = self.expected.outcomes[:n_edges]
        outcomes["count"], outcomes["tries"] = edges["count"], np.bincount(outcomes["choice"], edges["count"], n_edges)
        outcomes["reward"], outcomes["ends"] = arrays["reward_sums"], arrays["end_sums"]
        self.expected.values[:n_states] = arrays["values"]
        check_indices("goals", arrays["goals"][:, 0], n_states)
        check_indices("presumed edges", arrays["presumed"][:, 0], n_edges)
        self.goals = {int(state): reward for state, reward in arrays["goals"].tolist()}
        self._presumed = {int(edge): (paid, total, ends) for edge, paid, total, ends in arrays["presumed"].tolist()}
        self.retried_pairs, self.extra_outcomes, *flags, self.memory.dropped = arrays["tallies"].tolist()
        self.has_rewards, self.rewards_vary = map(bool, flags)

    def _count_try(self, state: int, action: int, target: int, found: bool, is_new_outcome: bool) -> None:
        tries = self.tries.item(state, action)
        self.tries[state, action] = min(tries + 1, 2**32 - 1)
        phase = self.phases.item(state)
        if tries:
            self.rates.delay += 1
            self.retried_pairs += tries == 1
            self.extra_outcomes += is_new_outcome
        else:
            phase = self.rates.count(phase, self.entries.item(state), action, found)
            if not found and self.phases.item(target) < phase:
                self.rates.penalise_setback()
        if found:
            self.entries[target], self.phases[target] = action, phase

    def _compare_reward(self, edge: int, target: int, reward: float, terminated: bool, seen_before: bool) -> None:
        """Note a new goal, a presumption that was wrong, or a reward that differs from the edge's last."""
        self.has_rewards |= reward != 0
        if edge in self._presumed:
            presumed, *sums = self._presumed.pop(edge)
            if reward == presumed:
                return
            outcomes = self.expected.outcomes
            outcomes["reward"][edge], outcomes["ends"][edge] = sums
        if reward > 0 and target not in self.goals:
            self.goals[target] = reward
            if seen_before or terminated:
                self._presume(target, reward, terminated)
                return
        self.rewards_vary |= seen_before and reward != self._last_reward.item(edge)

    def _presume(self, goal: int, reward: float, terminated: bool) -> None:
        """A known state has begun to pay. Until each way in is taken again, presume that it pays the same."""
        self.flush()
        edges, outcomes = self.memory.edges, self.expected.outcomes
        ways_in = (edges["target"] == goal) & (edges["source"] != goal) & (outcomes["count"][: len(edges)] > 0)
        for edge in np.flatnonzero(ways_in).tolist():
            outcome = outcomes[edge]
            self._presumed[edge] = reward, float(outcome["reward"]), float(outcome["ends"])
            outcome["reward"], outcome["ends"] = reward * outcome["count"], terminated * outcome["count"]

    def _make_room(self) -> None:
        self._rows = grown(self._rows, self.n_states + 1, 2**31)
        self._masks = grown(self._masks, len(self._rows), 2**31)
        self.masked = self._masks["masked"]
        self._last = grown(self._last, self.n_edges + 1, 2**31)
        self.tries, self.failures = self._rows["tries"], self._rows["failures"]
        self.entries, self.phases, self.obs_keys = self._rows["entry"], self._rows["phase"], self._rows["obs_key"]
        self._last_reward, self.ended = self._last["reward"], self._last["ended"]
