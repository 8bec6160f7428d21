"""Draws the rearrangements of the outcome, in batches that fit in memory."""

from collections.abc import Iterator

import numpy as np

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.featurewise.covariates import Covariates
from pedecure.evaluation.featurewise.passes import MANY_FEATURES, Batch
from pedecure.evaluation.featurewise.units import Units
from pedecure.evaluation.featurewise.versions import flipped, prepare
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.rearrangements import Shuffler
from pedecure.progress import tracked

_VALUES_PER_BATCH = 2**24
# Flips are a safeguard, and do not set the smallest p-value, so large studies make do with fewer.
_SHUFFLES_PER_FLIP, _FEWEST_FLIPS = 4, 250


class Batches:
    """``count`` shuffles and ``n_flips`` flips of the outcome's residuals ``left`` (k, n)."""

    def __init__(self, plan: Plan, covariates: Covariates, left: Floats, count: int, n_features: int) -> None:
        self._plan, self._covariates, self._left, self._n_features = plan, covariates, left, n_features
        self.count = self.n_flips = count
        if n_features > MANY_FEATURES:
            self.n_flips = max(count // _SHUFFLES_PER_FLIP, min(count, _FEWEST_FLIPS))
        self.units = Units(np.arange(plan.design.n) if plan.units is None else plan.units, covariates.columns)
        self.observed = prepare(left[None], covariates.residuals, self.units, np.float64)

    def draw(self, step: str, most: int) -> Iterator[Batch]:
        """Batches of up to ``most`` rearrangements. Every call gives the same ones, however divided."""
        units, residuals = self.units, self._covariates.residuals
        # Preparing a shuffle takes several copies of it, in double precision.
        each = 4 * self._left.size + len(self.observed.pairs) * len(units.first)
        size = max(min(_VALUES_PER_BATCH // each, most * self.count // (self.count + self.n_flips)), 1)

        shuffler = Shuffler(self._plan)
        shuffles, flips = self._plan.random("permutations"), self._plan.random("flips")
        for start in tracked(range(0, self.count, size), self.count, step, size):
            stop = min(start + size, self.count)
            shuffled = np.stack([shuffler(self._left, shuffles) for _ in range(start, stop)])
            n_flips = stop * self.n_flips // self.count - start * self.n_flips // self.count
            signs = np.where(flips.random((n_flips, units.count)) < 0.5, -1.0, 1.0)[:, units.codes]
            yield Batch(
                self._covariates,
                units,
                self._n_features,
                self.observed,
                prepare(shuffled, residuals, units, np.float32),
                flipped(self.observed, signs, residuals),
            )
