"""Levels of subgoals (section 3.3), and shortest routes through them. States are indices into ``memory.keys``.

Level 0 is the memory. Each level above keeps some of the states below as its subgoals, and links two of them if a route
joins them that passes no third: that is its abstract memory M_A. Since a link knows its cost, routes stay exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.checks import check_count
from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.heterogeneity import heterogeneity
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.routes import Rows, expected_tries, new_scratch, search
from sb3_subgoals.graph.subgoals import find_subgoals

# The most states that may lie together between the next level's subgoals: at level 0, and at those above.
BASE_REGION, UPPER_REGION = 1024, 16
SHRINKAGE = 0.75  # a level may have at most this share of the subgoals below it


class Links(NamedTuple):
    """Directed links. Link i is made of the memory's edges ``edges[spans[i] : spans[i + 1]]``."""

    sources: np.ndarray
    targets: np.ndarray
    costs: np.ndarray
    spans: np.ndarray
    edges: np.ndarray


class Hierarchy:
    """A snapshot of a memory as levels, as many as keep shrinking. ``ranks`` holds each state's highest level.

    A step costs the tries that it takes on average, so 1 where actions have one outcome.

    :param goals: States to keep at every level, such as those that paid a reward.
    :param blocked: For each edge, whether it ends the episode. A route may finish with one, but not go on from it.
    """

    def __init__(
        self, memory: NeighbourMemory, *, goals: Sequence[int] = (), blocked: np.ndarray | None = None
    ) -> None:
        self.n_states, self.n_edges = len(memory), len(memory.edges)
        self.ranks = np.zeros(self.n_states, np.int64)
        self.levels = [_base_links(memory, blocked)]
        self._keys, self._actions = memory.keys.copy(), memory.edges["action"].copy()
        self._scratch = [new_scratch(self.n_states) for _ in range(2)]
        kept = np.zeros(self.n_states, bool)
        kept[list(goals)] = True
        while self._add_level(memory, kept):
            pass
        offsets = np.cumsum([0, *(len(links.costs) for links in self.levels)])
        self._links = _joined(self.levels)
        level = np.repeat(np.arange(len(self.levels)), np.diff(offsets))
        ends = self._links.sources, self._links.targets
        # A search that leaves each state by its highest level only ever climbs, and so stays small.
        self._climbs = [self._rows(self._links, level == self.ranks[ends[side]], side) for side in (0, 1)]
        self._by_level = [
            [self._rows(self._links, level == i, side) for i in range(len(offsets) - 1)] for side in (0, 1)
        ]

    @property
    def depth(self) -> int:
        """The number of levels above the memory."""
        return len(self.levels) - 1

    def subgoals(self, level: int = 1) -> np.ndarray:
        """The states of a level."""
        return np.flatnonzero(self.ranks >= check_count("level", level, low=0))

    def abstract_memory(self, level: int) -> NeighbourMemory:
        """M_A: a level's links, between the keys of its subgoals."""
        links = self.levels[check_count("level", level, low=0, high=self.depth)]
        memory = NeighbourMemory(max_states=max(self.n_states, len(links.costs), 1))
        memory.add(self._keys[links.sources], np.zeros_like(links.sources), self._keys[links.targets])
        return memory

    def route(self, start: int, goal: int) -> np.ndarray | None:
        """The actions of a cheapest route; None if there is none, or a state is unknown."""
        if not (0 <= start < self.n_states and 0 <= goal < self.n_states):
            return None
        (up, down), (ahead, behind), links = self._climbs, self._scratch, self._links
        reached = search(up, np.array([start]), np.zeros(1), self.ranks, len(self.levels), *ahead)
        reaching = search(down, np.array([goal]), np.zeros(1), self.ranks, len(self.levels), *behind)
        totals = ahead[0][reached] + behind[0][reached]
        ahead[0][reached] = behind[0][reaching] = np.inf
        if totals.min() == np.inf:
            return None
        middle = reached[totals.argmin()]
        first = _unpack(links.sources, links.spans, links.edges, ahead[1], middle, True)
        second = _unpack(links.targets, links.spans, links.edges, behind[1], middle, False)
        return self._actions[np.concatenate([first, second])]

    def first_action(self, start: int, goal: int) -> int:
        """The action that begins ``route``; -1 at the goal, or if there is no route."""
        route = self.route(start, goal)
        return int(route[0]) if route is not None and len(route) else -1

    def distances_to(self, goal: int, level: int = 0) -> np.ndarray:
        """Each state's cost to ``goal``. It is spread from the top level down, and exact from ``level`` up."""
        return self._distances(goal, level, side=1)

    def distances_from(self, start: int, level: int = 0) -> np.ndarray:
        """Each state's cost from ``start``, exact from ``level`` up."""
        return self._distances(start, level, side=0)

    def _distances(self, state: int, level: int, side: int) -> np.ndarray:
        seeds, costs = np.array([check_count("state", state, low=0, high=self.n_states - 1)]), np.zeros(1)
        for rows in [self._climbs[side], *self._by_level[side][level:-1][::-1]]:
            distances, via, found = new_scratch(self.n_states)
            seeds = search(rows, seeds, costs, self.ranks, len(self.levels), distances, via, found)
            costs = distances[seeds]
        return distances

    def _add_level(self, memory: NeighbourMemory, kept: np.ndarray) -> bool:
        level, below, links = self.depth, self.subgoals(self.depth), self.levels[-1]
        if level == 0:
            kept = kept.copy()
            kept[memory.index(find_subgoals(memory))] = True
            order = below
        else:
            abstract, scores = self.abstract_memory(level), np.zeros(self.n_states)
            scores[memory.index(abstract.keys)] = heterogeneity(abstract, n=1)
            order = below[np.argsort(scores[below], kind="stable")]
        both_ways = links._replace(
            sources=np.r_[links.sources, links.targets], targets=np.r_[links.targets, links.sources]
        )
        around = self._rows(both_ways._replace(costs=np.tile(links.costs, 2)), slice(None), 0)
        stays = _separators(around, order, kept, UPPER_REGION if level else BASE_REGION)
        subgoals = below[stays[below]]
        if not 0 < len(subgoals) <= SHRINKAGE * len(below) or (level and len(subgoals) <= kept.sum()):
            return False
        above = self._link(links, subgoals, stays.astype(np.int64), limit=len(self.levels[0].costs))
        if above is None:
            return False
        self.ranks[subgoals] += 1
        self.levels.append(above)
        return True

    def _link(self, below: Links, subgoals: np.ndarray, stays: np.ndarray, limit: int) -> Links | None:
        """The links between ``subgoals``; None if there are over ``limit``, since that level would save no work."""
        rows, (distances, via, found) = self._rows(below, slice(None), 0), self._scratch[0]
        sources, targets, costs, paths = [], [], [], []
        for source in subgoals.tolist():
            reached = search(rows, np.array([source]), np.zeros(1), stays, 1, distances, via, found)
            for target in reached[1:][stays[reached[1:]] > 0].tolist():
                sources.append(source)
                targets.append(target)
                costs.append(distances[target])
                paths.append(_unpack(below.sources, below.spans, below.edges, via, target, True))
            distances[reached] = np.inf
            if len(costs) > limit:
                return None
        spans, edges = np.cumsum([0, *map(len, paths)]), np.concatenate([below.edges[:0], *paths])
        return Links(np.array(sources, np.int64), np.array(targets, np.int64), np.array(costs, float), spans, edges)

    def _rows(self, links: Links, chosen: np.ndarray | slice, side: int) -> Rows:
        """The ``chosen`` links, to be followed forwards (side 0) or backwards (1)."""
        leaves, reaches = (links.targets, links.sources) if side else (links.sources, links.targets)
        numbers = np.arange(len(leaves))[chosen]
        numbers = numbers[np.argsort(leaves[numbers], kind="stable")]
        starts = np.searchsorted(leaves[numbers], np.arange(self.n_states + 1))
        return Rows(starts, reaches[numbers], links.costs[numbers], numbers)


def _base_links(memory: NeighbourMemory, blocked: np.ndarray | None) -> Links:
    edges = memory.edges
    sources, targets = edges["source"].astype(np.int64), edges["target"].astype(np.int64)
    costs, usable = expected_tries(memory, np.arange(len(edges))), sources != targets
    if blocked is not None:
        ends_here = np.zeros(len(memory), bool)
        ends_here[targets[blocked]] = True
        # A state is final if every way in ends the episode. Otherwise only the ways in that go on are used.
        goes_on = np.zeros(len(memory), bool)
        goes_on[targets[usable & ~blocked]] = True
        usable &= ~(ends_here & ~goes_on)[sources] & ~(blocked & goes_on[targets])
    kept = np.flatnonzero(usable)
    return Links(sources[kept], targets[kept], costs[kept], np.arange(len(kept) + 1), kept.astype(np.int32))


def _joined(levels: list[Links]) -> Links:
    sources, targets, costs, _, edges = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    spans = np.cumsum(np.concatenate([[0], *(np.diff(links.spans) for links in levels)]))
    return Links(sources, targets, costs, spans, edges)


@kernel
def _unpack(
    parents: np.ndarray, spans: np.ndarray, edges: np.ndarray, via: np.ndarray, state: int, seed_first: bool
) -> np.ndarray:
    """The memory's edges between ``state`` and the seed of the search that found it, in the order they are taken."""
    length, link = 0, via[state]
    while link >= 0:
        length, link = length + spans[link + 1] - spans[link], via[parents[link]]
    path, done, link = np.empty(length, np.int32), 0, via[state]
    while link >= 0:
        size = spans[link + 1] - spans[link]
        for offset in range(size):
            path[(length - done - size if seed_first else done) + offset] = edges[spans[link] + offset]
        done, link = done + size, via[parents[link]]
    return path


@kernel
def _separators(around: Rows, order: np.ndarray, kept: np.ndarray, largest: int) -> np.ndarray:
    """Drop states in ``order``, merging the regions that each lies between, unless that would exceed ``largest``.

    :return: Which states stay. They enclose small regions, so searches between them are short.
    """
    stays, counted = np.ones(len(kept), np.bool_), np.full(len(kept), -1)
    leaders, sizes = np.arange(len(kept)), np.ones(len(kept), np.int64)
    regions = np.empty(len(kept), np.int64)
    for state in order:
        size, n_regions = 1, 0
        for entry in range(around.starts[state], around.starts[state + 1]):
            region = around.ends[entry]
            while leaders[region] != region:
                leaders[region] = leaders[leaders[region]]
                region = leaders[region]
            if not stays[region] and counted[region] != state:
                counted[region], regions[n_regions] = state, region
                size, n_regions = size + sizes[region], n_regions + 1
        if size <= largest and not kept[state]:
            stays[state], sizes[state] = False, size
            for row in range(n_regions):
                leaders[regions[row]] = state
    return stays
