"""Subgoal discovery beside global methods: quality, time and memory. Run: python -m benchmarks.discovery"""

import time
import tracemalloc

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse.linalg import eigsh

from benchmarks.timing import cpu_seconds, print_table
from benchmarks.walks import STEPS_PER_STATE, random_walks, recall_and_precision
from sb3_subgoals import NeighbourMemory, find_subgoals, heterogeneity
from sb3_subgoals.envs.layouts import DOOR, FOUR_ROOMS, generate_rooms, read_layout
from sb3_subgoals.graph.subgoals import SubgoalFinder

SEEDS = range(2000, 2020)


def remembered(walks):
    memory = NeighbourMemory(max_states=2_000_000)
    memory.add(*walks)
    return memory


def links(memory):
    edges = memory.edges[memory.edges["opens_link"]]
    arcs = sparse.coo_array((np.ones(len(edges)), (edges["source"], edges["target"])), (len(memory),) * 2)
    return sparse.csc_array(arcs + arcs.T)


def eigenvectors(graph, count):
    """The Laplacian's lowest, by shift-invert: scipy's fastest way to them."""
    return eigsh(sparse.csgraph.laplacian(graph).tocsc(), count, sigma=-1e-6)[1]


def by_betweenness(memory, doors, rooms):
    """Told the number of doors. Takes the most central states that are more than two steps apart."""
    graph = nx.from_scipy_sparse_array(links(memory))
    centrality, picks, blocked = nx.betweenness_centrality(graph), [], set()
    for state in sorted(centrality, key=centrality.get, reverse=True):
        if state not in blocked and len(picks) < doors:
            picks.append(state)
            blocked.update(nx.ego_graph(graph, state, 2))
    return memory.keys[picks]


def by_spectral_cut(memory, doors, rooms):
    """Told the number of rooms. Clusters the eigenvectors, and takes one end of each link between clusters."""
    graph = links(memory)
    points = eigenvectors(graph, rooms)
    tries = [kmeans2(points, rooms, minit="++", seed=seed) for seed in range(3)]
    _, labels = min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())
    one, other = graph.nonzero()
    return memory.keys[np.unique(one[labels[one] < labels[other]])]


METHODS = {
    "`find_subgoals` (default)": lambda memory, *_: find_subgoals(memory),
    "The paper's h_3": lambda memory, *_: find_subgoals(memory, score="heterogeneity"),
    "Betweenness, told the number of doors": by_betweenness,
    "Spectral cut, told the number of rooms": by_spectral_cut,
}


def quality():
    families = {
        "Four rooms": (lambda seed: FOUR_ROOMS, 4),
        "3x3 unequal rooms": (lambda seed: generate_rooms(3, 3, seed=seed), 9),
    }
    for family, (layout, rooms) in families.items():
        grids = [read_layout(layout(seed)) for seed in SEEDS]
        memories = [remembered(random_walks(cells, seed)) for cells, seed in zip(grids, SEEDS, strict=True)]
        for name, method in METHODS.items():
            method(memories[0], 4, rooms)
            results = []
            for cells, memory in zip(grids, memories, strict=True):
                started = time.process_time()
                picks = method(memory, (cells == DOOR).sum(), rooms)
                results.append((time.process_time() - started, *recall_and_precision(cells, picks)))
            seconds, recall, precision = np.mean(results, axis=0)
            complete = sum(result[1] == 1 for result in results)
            yield (
                family,
                name,
                f"{complete} of {len(SEEDS)}",
                f"{recall:.3f}",
                f"{precision:.3f}",
                f"{1000 * seconds:.1f}",
            )


def scale(side):
    cells = read_layout(generate_rooms(side, side, seed=SEEDS[0]))
    walks = random_walks(cells, SEEDS[0])
    adding, memory = cpu_seconds(lambda: remembered(walks), 1)
    full, _ = cpu_seconds(lambda: find_subgoals(memory))
    exact, _ = cpu_seconds(lambda: heterogeneity(memory))
    graph = links(memory)
    spectral = cpu_seconds(lambda: eigenvectors(graph, 16), 1)[0] if len(memory) < 200_000 else None

    tracemalloc.start()
    finder = SubgoalFinder(remembered(walks))
    finder.find()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    rebuilds = []
    for seed in SEEDS[1:6]:
        finder.memory.add(*random_walks(cells, seed, STEPS_PER_STATE / 100))
        rebuilds.append(cpu_seconds(finder.find, 1)[0])
    rebuild = np.median(rebuilds)
    return (
        f"{len(memory):,}",
        f"{1e9 * adding / len(walks[0]):.0f} ns",
        f"{1000 * full:.0f} ms",
        f"{1000 * spectral:.0f} ms ({spectral / full:.0f}x)" if spectral else "not run",
        f"{1000 * rebuild:.1f} ms (1/{full / rebuild:.0f})",
        f"{1000 * exact:.0f} ms",
        f"{held / len(memory):.0f}, {peak / len(memory):.0f}",
    )


def hub():
    cells = read_layout(generate_rooms(45, 45, seed=SEEDS[0]))
    memory = remembered(random_walks(cells, SEEDS[0]))
    for name in "No hub", "One state joined both ways to 10,000":
        row = [name]
        for function in find_subgoals, heterogeneity:
            seconds, _ = cpu_seconds(lambda: function(memory))  # noqa: B023
            tracemalloc.start()
            function(memory)
            row.append(f"{1000 * seconds:.0f} ms, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()
        yield row
        spokes, centre = np.random.default_rng(0).choice(memory.keys, 10_000, replace=False), np.full(10_000, -1)
        memory.add(np.r_[centre, spokes], np.zeros(20_000, int), np.r_[spokes, centre])


if __name__ == "__main__":
    print_table(["Layout", "Method", "All doors found", "Recall", "Precision", "ms"], quality())
    columns = [
        "States",
        "`add`, per transition",
        "Full discovery",
        "16 eigenvectors",
        "Rebuild after 1% more",
        "Exact h_3",
    ]
    print_table([*columns, "Bytes a state: held, peak"], map(scale, (45, 134)))
    print_table(["Graph", "`find_subgoals`", "Exact h_3"], hub())
