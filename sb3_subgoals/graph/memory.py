"""The base memory M_B (section 3.1): every distinct transition seen, with its count."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sb3_subgoals._support.checks import check_count
from sb3_subgoals._support.jit import kernel

MAX_STATES = 1_000_000
EDGES_PER_STATE = 16

STATE = np.dtype(
    [
        ("key", "i8"),
        ("visits", "u4"),  # transitions recorded out of this state
        ("degree", "i4"),  # other states joined to it, in either direction
        ("first_out", "i4"),  # heads of its linked lists of edges; -1 ends a list
        ("first_in", "i4"),
    ]
)
EDGE = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("action", "i4"),
        ("count", "u4"),
        ("next_out", "i4"),
        ("next_in", "i4"),
        ("opens_arc", "?"),  # the first edge from source to target, by any action
        ("opens_link", "?"),  # the first edge between two different states, in either direction
    ]
)


class NeighbourMemory:
    """A directed graph of the transitions seen. Self-loops are kept.

    States and edges are only ever appended, so a state's index in ``keys`` never changes.

    >>> memory = NeighbourMemory()
    >>> memory.add([7, 7, -3], [0, 1, 0], [-3, 7, 9])
    >>> memory.keys.tolist()
    [7, -3, 9]

    :param max_states: The cap. Past it, transitions that touch a new state are counted in ``dropped`` and not stored.
        Distinct transitions are capped likewise, at 16 times this.
    """

    def __init__(self, *, max_states: int = MAX_STATES) -> None:
        self.max_states = check_count("max_states", max_states, high=100_000_000)
        self.dropped = 0
        self._sizes = np.zeros(2, np.int64)
        self._states = np.empty(0, STATE)
        self._edges = np.empty(0, EDGE)
        self._state_table = _empty_table(0)
        self._edge_table = _empty_table(0)

    def __len__(self) -> int:
        return int(self._sizes[0])

    @property
    def states(self) -> np.ndarray:
        """A read-only view of one ``STATE`` record per state, in order of first sight."""
        return _read_only(self._states[: self._sizes[0]])

    @property
    def edges(self) -> np.ndarray:
        """A read-only view of one ``EDGE`` record per distinct transition. Its ends are indices into ``keys``."""
        return _read_only(self._edges[: self._sizes[1]])

    @property
    def keys(self) -> np.ndarray:
        """The keys of the states seen, in order of first sight."""
        return self.states["key"]

    @property
    def nbytes(self) -> int:
        """Bytes held, spare capacity included."""
        return self._states.nbytes + self._edges.nbytes + self._state_table.nbytes + self._edge_table.nbytes

    def index(self, keys: ArrayLike) -> np.ndarray:
        """The position of each key in ``keys``, or -1 for a state that is not in memory."""
        return _look_up(self._states, self._state_table, _integers("keys", keys))

    def edge_index(self, keys: ArrayLike, actions: ArrayLike, next_keys: ArrayLike) -> np.ndarray:
        """The position of each transition in ``edges``, or -1 for one that is not in memory."""
        ends = np.broadcast_arrays(self.index(keys), _integers("actions", actions), self.index(next_keys))
        return _look_up_edges(self._edges, self._edge_table, np.array(ends))

    def add(self, keys: ArrayLike, actions: ArrayLike, next_keys: ArrayLike, counts: ArrayLike | None = None) -> None:
        """Record transitions, given as integer arrays of equal length. Bad input changes nothing.

        :param counts: How many times each was seen; once by default.
        """
        keys, actions = _integers("keys", keys), _integers("actions", actions)
        next_keys = _integers("next_keys", next_keys)
        counts = np.ones(0, np.int64) if counts is None else _integers("counts", counts)
        if not len(keys) == len(actions) == len(next_keys) or len(counts) not in (0, len(keys)):
            lengths = [len(array) for array in (keys, actions, next_keys, counts) if array is not counts or len(array)]
            raise ValueError(f"keys, actions and next_keys must have equal lengths; got {lengths}")
        if len(actions) and not -(2**31) <= actions.min() <= actions.max() < 2**31:
            raise ValueError("actions must fit in 32 bits")
        if len(counts) and not 0 < counts.min() <= counts.max() < 2**32:
            raise ValueError("counts must be positive and fit in 32 bits")

        row = 0
        while row < len(keys):
            self._make_room()
            row, dropped = _insert(
                self._states, self._state_table, self._edges, self._edge_table, self._sizes, self.max_states,
                keys, actions, next_keys, counts, row,
            )  # fmt: skip
            self.dropped += dropped

    def add_one(self, key: int, action: int, next_key: int) -> tuple[int, int, int]:
        """``add`` for one transition, at a fraction of the cost. Its integers must fit as they must for ``add``.

        >>> NeighbourMemory().add_one(7, 0, -3)
        (0, 1, 1)

        :return: Its index in ``edges``, the index of ``next_key`` (each -1 if the cap kept it out), and its count.
        """
        if not -(2**31) <= action < 2**31:
            raise ValueError("actions must fit in 32 bits")
        while True:
            edge, target, count = _insert_one(
                self._states, self._state_table, self._edges, self._edge_table, self._sizes, self.max_states,
                key, action, next_key,
            )  # fmt: skip
            if count >= 0:
                self.dropped += edge < 0
                return edge, target, count
            self._make_room()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The arguments of one ``add`` call that would rebuild this memory."""
        edges = self.edges
        return {
            "keys": self.keys[edges["source"]],
            "actions": edges["action"],
            "next_keys": self.keys[edges["target"]],
            "counts": edges["count"],
        }

    def add_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Record what ``to_arrays`` gave."""
        self.add(arrays["keys"], arrays["actions"], arrays["next_keys"], arrays["counts"])

    def merge(self, *others: NeighbourMemory) -> None:
        """Add other memories' transitions, as if their runs had followed this one's. Their keys must mean the same."""
        if not all(isinstance(other, NeighbourMemory) for other in others):
            raise TypeError("A memory merges other memories, such as wrapper.memory.")
        for other in others:
            self.dropped += other.dropped
            self.add_arrays(other.to_arrays())

    def _make_room(self) -> None:
        n_states, n_edges = self._sizes.tolist()
        if len(self._states) < min(n_states + 2, self.max_states):
            states = grown(self._states, n_states + 2, self.max_states)
            if len(states) > _MAX_LOAD * len(self._state_table):
                self._state_table = _file_states(self.states, _empty_table(len(states)))
            self._states = states  # last, so that Ctrl-C cannot leave the table too small
        if len(self._edges) < min(n_edges + 1, EDGES_PER_STATE * self.max_states):
            edges = grown(self._edges, n_edges + 1, EDGES_PER_STATE * self.max_states)
            if len(edges) > _MAX_LOAD * len(self._edge_table):
                self._edge_table = _file_edges(self.edges, _empty_table(len(edges)))
            self._edges = edges


_MAX_LOAD = 0.7


def grown(array: np.ndarray, needed: int, limit: int) -> np.ndarray:
    """``array`` with at least ``needed`` rows, the new ones zero. It grows by a quarter, to keep memory tight."""
    if len(array) >= needed:
        return array
    larger = np.zeros(min(max(needed, len(array) * 5 // 4, 256), limit), array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # records copy field by field otherwise
    return larger


def _empty_table(capacity: int) -> np.ndarray:
    return np.full(1 << int(capacity / _MAX_LOAD).bit_length(), -1, np.int32)


def _read_only(view: np.ndarray) -> np.ndarray:
    view.flags.writeable = False
    return view


def _integers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iub"):
        raise ValueError(f"{name} must be a 1-D array of integers; got shape {array.shape} and dtype {array.dtype}")
    if array.dtype == np.uint64 and array.size and array.max() >= 2**63:
        raise ValueError(f"{name} must fit in int64; for unsigned hashes, pass {name}.view('int64')")
    return np.require(array, np.int64, ["C", "W"])


@kernel
def _first_slot(value: int, table: np.ndarray) -> int:
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64(bits >> np.uint64(32))) & (len(table) - 1)


@kernel
def _state_slot(states: np.ndarray, table: np.ndarray, key: int) -> int:
    slot = _first_slot(key, table)
    while table[slot] >= 0 and states[table[slot]].key != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _edge_slot(edges: np.ndarray, table: np.ndarray, source: int, action: int, target: int) -> int:
    slot = _first_slot((source << 32) + target + action * 0x2545F4914F6CDD1D, table)
    while table[slot] >= 0:
        edge = edges[table[slot]]
        if edge.source == source and edge.target == target and edge.action == action:
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _file_states(states: np.ndarray, table: np.ndarray) -> np.ndarray:
    for index in range(len(states)):
        table[_state_slot(states, table, states[index].key)] = index
    return table


@kernel
def _file_edges(edges: np.ndarray, table: np.ndarray) -> np.ndarray:
    for index in range(len(edges)):
        edge = edges[index]
        table[_edge_slot(edges, table, edge.source, edge.action, edge.target)] = index
    return table


@kernel
def _look_up(states: np.ndarray, table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    indices = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        indices[row] = table[_state_slot(states, table, keys[row])]
    return indices


@kernel
def _look_up_edges(edges: np.ndarray, table: np.ndarray, ends: np.ndarray) -> np.ndarray:
    indices = np.empty(ends.shape[1], np.int64)
    for row in range(len(indices)):
        indices[row] = table[_edge_slot(edges, table, ends[0, row], ends[1, row], ends[2, row])]
    return indices


@kernel
def _has_arc(states: np.ndarray, edges: np.ndarray, source: int, target: int) -> bool:
    # Both lists hold the arc if it exists, so walking them together costs only the shorter, even beside a hub.
    leaving, arriving = states[source].first_out, states[target].first_in
    while leaving >= 0 and arriving >= 0:
        if edges[leaving].target == target or edges[arriving].source == source:
            return True
        leaving, arriving = edges[leaving].next_out, edges[arriving].next_in
    return False


@kernel
def _intern(states: np.ndarray, table: np.ndarray, sizes: np.ndarray, key: int) -> int:
    slot = _state_slot(states, table, key)
    if table[slot] < 0:
        state = states[sizes[0]]
        state.key, state.first_out, state.first_in = key, -1, -1
        table[slot] = sizes[0]
        sizes[0] += 1
    return table[slot]


@kernel
def _append_edge(states: np.ndarray, edges: np.ndarray, index: int, source: int, action: int, target: int) -> None:
    edge = edges[index]
    edge.source, edge.action, edge.target = source, action, target
    edge.opens_arc = not _has_arc(states, edges, source, target)
    edge.opens_link = edge.opens_arc and source != target and not _has_arc(states, edges, target, source)
    edge.next_out, edge.next_in = states[source].first_out, states[target].first_in
    states[source].first_out = states[target].first_in = index
    states[source].degree += edge.opens_link
    states[target].degree += edge.opens_link


@kernel
def _insert(
    states: np.ndarray, state_table: np.ndarray, edges: np.ndarray, edge_table: np.ndarray, sizes: np.ndarray,
    max_states: int, keys: np.ndarray, actions: np.ndarray, next_keys: np.ndarray, counts: np.ndarray, start: int,
) -> tuple[int, int]:  # fmt: skip
    """Insert rows from ``start`` until an array has to grow. Returns the next row, and the transitions dropped."""
    dropped = 0
    max_edges = EDGES_PER_STATE * max_states
    for row in range(start, len(keys)):
        count = counts[row] if len(counts) else 1
        source = state_table[_state_slot(states, state_table, keys[row])]
        target = state_table[_state_slot(states, state_table, next_keys[row])]
        known = source >= 0 and target >= 0
        index = edge_table[_edge_slot(edges, edge_table, source, actions[row], target)] if known else -1
        if index < 0:
            n_states = sizes[0] + (source < 0) + (target < 0 and keys[row] != next_keys[row])
            if n_states > max_states or sizes[1] == max_edges:
                dropped += count
                continue
            if n_states > len(states) or sizes[1] == len(edges):
                return row, dropped
            source = _intern(states, state_table, sizes, keys[row])
            target = _intern(states, state_table, sizes, next_keys[row])
            index = sizes[1]
            edge_table[_edge_slot(edges, edge_table, source, actions[row], target)] = index
            _append_edge(states, edges, index, source, actions[row], target)
            sizes[1] += 1
        edges[index].count = min(edges[index].count + count, 2**32 - 1)
        states[source].visits = min(states[source].visits + count, 2**32 - 1)
    return len(keys), dropped


@kernel
def _insert_one(
    states: np.ndarray, state_table: np.ndarray, edges: np.ndarray, edge_table: np.ndarray, sizes: np.ndarray,
    max_states: int, key: int, action: int, next_key: int,
) -> tuple[int, int, int]:  # fmt: skip
    """What ``add_one`` returns, or a count of -1 if an array has to grow first."""
    row = np.empty(3, np.int64)
    row[0], row[1], row[2] = key, action, next_key
    start = len(row) - 3  # a literal 0 would make numba compile _insert a second time
    done, dropped = _insert(
        states, state_table, edges, edge_table, sizes, max_states, row[:1], row[1:2], row[2:], row[:0], start
    )
    target = state_table[_state_slot(states, state_table, next_key)]
    if not done or dropped:
        return -1, target, done - 1
    source = state_table[_state_slot(states, state_table, key)]
    index = edge_table[_edge_slot(edges, edge_table, source, action, target)]
    return index, target, np.int64(edges[index].count)  # type: ignore[return-value]
