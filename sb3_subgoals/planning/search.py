"""What the planner asks of a search."""

from typing import Any, Protocol

import numpy as np

from sb3_subgoals.planning.simulators.synchronisers import Synchroniser
from sb3_subgoals.planning.tree import Tree


class Search(Protocol):
    """At each env step, the simulator's LIVE slot holds the env's state. ``think`` runs once or more, then ``act``."""

    @property
    def tree(self) -> Tree:
        """For ``Planner.tree``."""

    @property
    def least_calls(self) -> int:
        """The fewest that ``think`` can make use of."""

    @property
    def keeps_plan(self) -> bool:
        """Whether it relies on one simulation of each plan, and so needs calls for ``test_plan``."""
        return False

    def restart(self, simulator: Any) -> None:
        """Forget the episode so far."""

    def drift(self) -> None:
        """Chance has led elsewhere than the last simulated step did."""
        return

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        """Search with at most ``calls`` model calls. ``last`` says that ``act`` comes next."""

    def test_plan(self, sync: Synchroniser, calls: int, rng: np.random.Generator) -> None:
        """Tell the synchroniser of any chance that the search has met."""
        return

    def act(self, rng: np.random.Generator) -> int:
        """The number of the action to take."""
