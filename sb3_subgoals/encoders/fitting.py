"""Working out from a sample of steps which columns make the state, and how finely to read them."""

from collections.abc import Callable, Sequence

import numpy as np

from sb3_subgoals.encoders.codebook import DIMENSIONS, Codebook, slow_features
from sb3_subgoals.encoders.features import Features
from sb3_subgoals.encoders.levels import find_noisy_columns, group_levels
from sb3_subgoals.encoders.nuisance import count_values, find_nuisance, predicts_outcome
from sb3_subgoals.encoders.partition import EMBEDDED, EXACT, GRID, LEVELS, ROLES, Cells, Embedding, Partition, Readings
from sb3_subgoals.encoders.sample import Steps

# These are values of *novelty*: the number of distinct keys in a sample, over its steps.
# Continuous columns are read so finely that they have the middle one, unless their first grid is between the others.
TOO_COARSE, TARGET_NOVELTY, TOO_FINE = 0.02, 0.04, 0.5
# A symbol that seems idle may matter later. So all are kept if they recur this well, or multiply the states by no more.
RECURRING, WORTH_DROPPING = 0.2, 1.33
# Above this, there is next to no graph.
NO_RECURRENCE = 0.85
# A column with more distinct values than this is a quantity, unless it moves in steps of 1.
MAX_SYMBOLS = 128
# More continuous columns than this go into an embedding. So do more symbols than that, if they never recur.
MAX_GRID_COLUMNS, MAX_UNRELATED_SYMBOLS = 6, 32
COUNTER, NOISE = ROLES.index("counter"), ROLES.index("noise")


class Fit:
    """The partition that suits ``steps``. All parts' columns are taken end to end."""

    def __init__(self, steps: Steps, features: Sequence[Features]) -> None:
        self._steps, self._features = steps, features
        self._part = np.repeat(np.arange(len(features)), [part.shape[1] for part in steps.parts])
        self._values = np.concatenate(steps.parts, axis=1, dtype=float)
        self._comparable = np.array([part.comparable for part in features])[self._part]
        self._resizable = np.array([part.resizable for part in features])[self._part]

    def novelty(self, partition: Partition) -> float:
        return len(np.unique(partition.keys(self._steps.parts))) / len(self._values)

    def partition(self, *, merge_symbols: bool) -> Partition:
        """:param merge_symbols: Treat many symbols that never recur together, such as a game's RAM, as quantities."""
        symbolic = self._symbolic()
        exact = self._build(np.full(len(symbolic), EXACT))
        if self.novelty(exact) <= (RECURRING if symbolic.all() else TARGET_NOVELTY):
            return exact

        roles = np.where(symbolic, EXACT, GRID)
        readings = self._read_levels(roles)
        read = self._values.copy()
        for part, columns, levels in readings:
            read[:, np.flatnonzero(self._part == part)[columns]] = levels(self._steps.parts[part][:, columns])
        # The blocks of a camera's image mean nothing one by one. The embedding passes over what only flickers.
        tested = np.flatnonzero((roles < COUNTER) & ~(self._comparable & (roles == GRID)))
        for kind, found in find_nuisance(read[:, tested], self._steps).items():
            roles[tested[found]] = ROLES.index(kind)

        if merge_symbols and self._symbols_never_recur(roles):
            roles[(roles == EXACT) & self._resizable] = GRID
        partition = self._resolve(roles, readings)
        doubtful = (roles > COUNTER) & symbolic & ~self._comparable
        if doubtful.any():
            with_them = self._extended(partition, doubtful)
            without = self.novelty(partition)
            if without * len(self._values) <= 1 or self.novelty(with_them) <= max(RECURRING, WORTH_DROPPING * without):
                return with_them
        return self.readmit(partition) or partition

    def readmit(self, partition: Partition) -> Partition | None:
        """``partition`` with the symbols that it left out and that prove to foretell outcomes; None if none does."""
        doubtful = np.flatnonzero((partition.roles > COUNTER) & self._symbolic() & ~self._comparable)
        if not len(doubtful):
            return None
        values, keys = self._values[:, doubtful], partition.keys(self._steps.parts)
        matters = predicts_outcome(values, keys, self._steps)
        if not matters.any():  # a guard's place takes two columns to tell
            matters |= predicts_outcome(
                np.unique(values, axis=0, return_inverse=True)[1].reshape(-1, 1), keys, self._steps
            )
        chosen = np.isin(np.arange(len(self._part)), doubtful[matters])
        return self._extended(partition, chosen) if matters.any() else None

    def _extended(self, partition: Partition, chosen: np.ndarray) -> Partition:
        cells = partition.cells + self._build(np.where(chosen, EXACT, NOISE)).cells
        return partition._replace(roles=np.where(chosen, EXACT, partition.roles), cells=cells)

    def _symbols_never_recur(self, roles: np.ndarray) -> bool:
        symbols = (roles == EXACT) & self._resizable & (np.ptp(self._values, axis=0) > 0)
        limit = TOO_FINE if self._comparable[symbols].any() else NO_RECURRENCE
        return (
            symbols.sum() > MAX_UNRELATED_SYMBOLS and self.novelty(self._build(np.where(symbols, EXACT, NOISE))) > limit
        )

    def _symbolic(self) -> np.ndarray:
        """Continuous values can recur too, after a fixed start, but they take many values."""
        values, moves = self._values, self._steps.moves
        symbolic = ~self._resizable | (count_values(values) <= MAX_SYMBOLS)
        many = values[:, ~symbolic]
        unit_steps = (np.abs(many[moves + 1] - many[moves]) <= 1).mean(axis=0) > 0.5 if len(moves) else False
        symbolic[~symbolic] = (many % 1 == 0).all(axis=0) & (unit_steps | (len(symbolic) <= MAX_GRID_COLUMNS))
        for part in np.unique(self._part[self._comparable]):
            symbolic[self._part == part] = symbolic[self._part == part].mean() > 0.9
        return symbolic

    def _read_levels(self, roles: np.ndarray) -> list[Readings]:
        """Find the columns that hold levels under noise, and give them that role."""
        readings, steps = [], self._steps
        for part, features in enumerate(self._features):
            own = np.flatnonzero(self._part == part)
            columns = own if features.comparable else own[roles[own] == GRID]
            if not len(columns) or not len(steps.double_moves):
                continue
            values = self._values[:, columns]
            peaks, noise = find_noisy_columns(values, steps)
            noisy = np.array(list(peaks), np.int64)
            if not peaks:
                continue
            levels = group_levels(values[:, noisy], [*peaks.values()], noise[noisy])
            reading = Readings(part, columns[noisy] - own[0], levels)
            # Among many continuous columns, those that seem to rest at levels are only moving slowly.
            moving = values[:, noisy].std(axis=0) > 1.5 * noise[noisy]
            resolved = np.isfinite(levels.bounds[1, :, 1:]).any(axis=1)
            others = np.count_nonzero(np.ptp(values, axis=0)) - len(noisy)
            is_continuous = others > max(MAX_GRID_COLUMNS, resolved.sum() / 2)
            if 2 * resolved.sum() < moving.sum():
                is_continuous |= self.novelty(Partition(roles, [], [reading])) < TOO_COARSE
            if is_continuous:
                continue
            if features.comparable:
                roles[columns] = NOISE
            roles[columns[noisy]] = LEVELS
            readings.append(reading)
        return readings

    def _resolve(self, roles: np.ndarray, readings: list[Readings]) -> Partition:
        """The partition for columns with those roles, with the continuous ones at a resolution that suits them."""
        roles, varies = roles.copy(), np.ptp(self._values, axis=0) > 0
        continuous = roles == GRID
        alone, grids, embedding = np.where(continuous, GRID, NOISE), None, None
        if (continuous & varies).sum() > MAX_GRID_COLUMNS and len(self._steps.moves):
            roles[continuous & varies], embedding = EMBEDDED, self._embed(continuous & varies)
        elif continuous.any() and not TOO_COARSE <= self.novelty(self._build(alone)) <= TOO_FINE:
            resolution = _bisect(lambda scale: self.novelty(self._build(alone, self._resized(continuous, scale))))
            grids = self._resized(continuous, resolution)
        kept = [
            Readings(
                part, columns[keep], levels._replace(bounds=levels.bounds[:, keep].copy(), spacing=levels.spacing[keep])
            )
            for part, columns, levels in readings
            if (keep := roles[self._part == part][columns] == LEVELS).any()
        ]
        return self._build(roles, grids)._replace(readings=kept, embedding=embedding)

    def _build(self, roles: np.ndarray, grids: np.ndarray | None = None) -> Partition:
        """The exact columns and those on a grid: each part's first grid, but for those that ``grids`` has cells for."""
        cells = []
        for part, features in enumerate(self._features):
            own = self._part == part
            exact, gridded = (np.flatnonzero(roles[own] == role) for role in (EXACT, GRID))
            # A column that has not moved yet, or only between whole numbers, may still turn out to be continuous.
            values = self._values[:, own][:, exact]
            unsure = (values % 1 == 0).all(axis=0) & (not features.comparable)
            if unsure.any():
                cells.append(Cells(part, exact[unsure], features.grid_of(exact[unsure]), True))
            if not unsure.all():
                cells.append(Cells(part, exact[~unsure], np.zeros((2, (~unsure).sum())), False))
            if len(gridded):
                grid = features.grid_of(gridded)
                if grids is not None:
                    grid = np.where(grids[1, own][gridded] > 0, grids[:, own][:, gridded], grid)
                cells.append(Cells(part, gridded, np.ascontiguousarray(grid), False))
        return Partition(roles, cells)

    def _resized(self, chosen: np.ndarray, resolution: float) -> np.ndarray:
        """A grid on which each chosen column crosses ``resolution`` cells in a step that moves it."""
        values, moves, grids = self._values[:, chosen], self._steps.moves, np.zeros((2, len(chosen)))
        changes = np.abs(values[moves + 1] - values[moves])
        motion = changes.sum(axis=0) / np.maximum(np.count_nonzero(changes, axis=0), 1)
        density = resolution / np.where(motion > 0, motion, 1)
        grids[:, chosen] = np.median(values, axis=0) - 0.5 / density, density * (motion > 0)
        return grids

    def _embed(self, chosen: np.ndarray) -> Embedding:
        values = self._values[:, chosen]
        spread = values.std(axis=0)
        spread[self._comparable[chosen]] = spread[self._comparable[chosen]].max(initial=0)
        matrix = np.zeros((len(chosen), DIMENSIONS))
        matrix[chosen] = slow_features((values / spread).astype(np.float32), self._steps.moves) / spread[:, None]
        points = self._values @ matrix
        matrix /= (size := np.sqrt(points.var(axis=0).sum()))
        matrix *= _bisect(lambda scale: (Codebook().cells(points * scale / size).max() + 1) / len(points))
        matrices = [matrix[self._part == part] for part in range(len(self._features))]
        return Embedding([part if part.any() else part[:0] for part in matrices], Codebook())


def _bisect(novelty_at: Callable[[float], float]) -> float:
    """The resolution at which the novelty reaches its target."""
    low, high = -16.0, 8.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if novelty_at(2**middle) < TARGET_NOVELTY else (low, middle)
    return 2**high
