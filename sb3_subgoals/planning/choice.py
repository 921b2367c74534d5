"""Which search serves, given the user's settings and what has been seen of the env."""

from collections.abc import Callable

import numpy as np

from sb3_subgoals.planning.archive.beam import Beam
from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.parallel import ParallelSearch
from sb3_subgoals.planning.archive.search import ArchiveSearch
from sb3_subgoals.planning.archive.table import TableSearch, table_capacity
from sb3_subgoals.planning.archive.tracking import TrackingSearch
from sb3_subgoals.planning.mcts.search import Limits, TreeSearch
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.settings import MCTS, ArchiveSettings, Settings
from sb3_subgoals.planning.simulators.env_simulator import Hooks
from sb3_subgoals.planning.simulators.models import N_SLOTS, runs_compiled
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser

MAX_ACTIONS = N_SLOTS // 4  # a beam keeps two depths of offspring in the simulator's slots


def choose_search(
    settings: Settings,
    hooks: Hooks,
    sync: Synchroniser,
    calibrated: Callable[[], Scales],
    budget: int,
    rng: np.random.Generator,
) -> Search:
    """The one place that chooses. It is asked again whenever more is known about chance in the env.

    :param calibrated: Gives the env's scales. The first use costs model calls, and may reveal chance.
    """
    if isinstance(settings, MCTS):
        return _tree_search(settings, hooks, sync, calibrated().baseline if settings.pad_truncated else 0.0)
    assert isinstance(settings, ArchiveSettings)
    n_actions, size, policy = sync.simulator.n_actions, _behaviour_size(sync), hooks.rollout_policy is not None
    if n_actions > MAX_ACTIONS:
        raise ValueError(f"The archive search takes at most {MAX_ACTIONS} actions, not {n_actions}.")
    scales = calibrated()
    scales = scales._replace(repeat=int(settings.repeat or min(scales.repeat, max(budget // (8 * n_actions), 1))))
    # A table holds neither a beam's own settings nor, where they could be found, finer actions than the coarse ones.
    tabular = sync.draws and not (settings.repeat or settings.width) and (sync.stochastic or sync.variants == 1)
    capacity = table_capacity(sync) if tabular else 0

    def beam() -> Beam:
        return Beam(size, n_actions, min(sync.slots, N_SLOTS - 1) - capacity, sync.variants)

    search: Search
    if sync.stochastic:
        search = TrackingSearch(beam(), scales, settings.width, policy)
    elif settings.threads > 1 and runs_compiled(sync.simulator):
        search = ParallelSearch(
            [ArchiveSearch(beam(), scales, settings.width, policy) for _ in range(settings.threads)], rng
        )
    else:
        search = ArchiveSearch(beam(), scales, settings.width, policy)
    return TableSearch(sync, search, capacity, rng) if capacity else search


def _tree_search(settings: MCTS, hooks: Hooks, sync: Synchroniser, step_reward: float) -> TreeSearch:
    repeat = int(settings.repeat or getattr(sync.model, "action_repeat", 1))
    has_predicate = hooks.predicate is not None or "is_subgoal" in getattr(sync.model, "own_methods", ())
    discounts = float(settings.discount), float(settings.rollout_discount)
    limits = Limits(int(settings.depth), float(settings.exploration), *discounts, True, step_reward)
    size = 0 if type(settings) is MCTS else _behaviour_size(sync)
    expansion = settings.expansion(repeat, has_predicate)
    return TreeSearch(expansion, limits, getattr(settings, "macro_length", 1), size, sync.stochastic)


def _behaviour_size(sync: Synchroniser) -> int:
    if sync.behaviour_size == 0:
        raise ValueError("The observation holds no numbers to tell states apart by. Give Planner a behaviour.")
    return sync.behaviour_size
