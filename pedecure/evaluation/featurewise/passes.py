"""What is computed from one block of features, for the outcome and a batch of its rearrangements."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.matrix import Block, column_slices
from pedecure.evaluation.featurewise.covariates import Covariates
from pedecure.evaluation.featurewise.nulls import Null
from pedecure.evaluation.featurewise.tiles import SparseTile, Spreads, Tile, heights, statistic
from pedecure.evaluation.featurewise.units import Units
from pedecure.evaluation.featurewise.versions import Versions

# Beyond this many features, time matters: evenly spaced ones make the histogram, lesion maps take the
# sparse route, and there are fewer flips than shuffles.
MANY_FEATURES = 20_000
_WIDEST_TILE, _NARROWEST_TILE, _TILE_VALUES = 256, 16, 2**20


@dataclass(frozen=True)
class Totals:
    """What a pass adds up over blocks. ``energies`` (n,) is each row's sum of squared residuals."""

    shuffled: Null
    flipped: Null
    energies: Floats

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.shuffled + other.shuffled, self.flipped + other.flipped, self.energies + other.energies
        )


@dataclass(frozen=True)
class Batch:
    """The outcome, m shuffles of it, and f flips (k, n, f). Its methods suit ``FeatureMatrix.scan``."""

    covariates: Covariates
    units: Units
    n_features: int
    observed: Versions
    shuffled: Versions
    flipped: Floats

    @property
    def n_shuffles(self) -> int:
        return self.shuffled.columns.shape[-1]

    def test(self, block: Block, columns: slice) -> tuple[Totals, Floats]:
        """The block's share of the totals, and 2 + k observed values for each feature.

        Those are its statistic, its residuals' length, and their correlation with each outcome column.
        """
        nulls = Null.empty(self.n_shuffles), Null.empty(self.flipped.shape[-1])
        energies, results = np.zeros(len(block)), np.empty((2 + len(self.flipped), block.shape[1]))
        stride = -(-self.n_features // MANY_FEATURES)
        for at, tile in self._tiles(block):
            correlations, spreads = tile.correlations(self.observed.columns), tile.spreads(self.observed)
            results[0, at] = statistic(correlations, spreads)[:, 0]
            results[1, at] = tile.lengths
            results[2:, at] = correlations[..., 0]
            energies += tile.energies()
            counted = slice(-(columns.start + at.start) % stride, None, stride)
            for null, (statistics, _) in zip(nulls, self._rearranged(tile, spreads), strict=True):
                null.record(statistics, counted)
        return Totals(*nulls, energies), results

    def maps(self, block: Block, _: slice) -> tuple[int, Floats]:
        """The ``heights`` (m + f, w) of every rearrangement."""
        maps = np.empty((self.n_shuffles + self.flipped.shape[-1], block.shape[1]), np.float32)
        for at, tile in self._tiles(block):
            shuffled, flipped = self._rearranged(tile, tile.spreads(self.observed))
            maps[: self.n_shuffles, at] = heights(*shuffled).T
            maps[self.n_shuffles :, at] = heights(*flipped).T
        return 0, maps

    def _rearranged(self, tile: Tile | SparseTile, observed: Spreads) -> Iterator[tuple[Floats, Floats]]:
        """The statistics and the correlations of the shuffles, and then of the flips."""
        correlations = tile.correlations(self.shuffled.columns)
        yield statistic(correlations, tile.shuffled_spreads(self.shuffled)), correlations

        # Flipping signs changes no square, so the observed spreads serve for every flip.
        spreads = {pair: values.astype(np.float32) for pair, values in observed.items()}
        # What is flipped was enlarged, and so overstates r² by this much.
        overstated = float(np.square(self.observed.enlarged).sum()) / len(self.flipped)
        correlations = tile.correlations(self.flipped)
        yield statistic(correlations, spreads, 1 / overstated), correlations

    def _tiles(self, block: Block) -> Iterator[tuple[slice, Tile | SparseTile]]:
        """So few features at a time that their statistics stay in the processor's cache."""
        width = _TILE_VALUES // max(self.n_shuffles * len(self.observed.pairs), len(block) // 2)
        tiles = column_slices(block.shape[1], min(max(width, _NARROWEST_TILE), _WIDEST_TILE))
        is_plain = self.units.single_rows and self.covariates.complete
        if is_plain and block.dtype == np.uint8 and self.n_features > MANY_FEATURES:
            rows = np.flatnonzero(block.max(axis=1))
            active = block[rows]
            return ((at, SparseTile(active[:, at], rows, self.covariates.columns)) for at in tiles)
        return ((at, Tile(block[:, at], self.covariates.residuals, self.units)) for at in tiles)
