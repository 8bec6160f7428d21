"""What is kept of the statistics of rearranged outcomes, and the p-values that follow from it.

There are two kinds of rearrangement. Shuffling is exact when people are exchangeable, however skewed the
data. Flipping signs keeps each person's own spread. Each covers the other's weakness, so a p-value is the
larger of the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers

_BINS, _BINS_PER_UNIT = 2**14, 512
# A rearrangement that reproduces the observed statistic must count, though it has single precision.
_TIE = 1 - 1e-4


@dataclass
class Null:
    """The ``maxima`` over the features for m rearrangements of one kind, and a histogram of the values."""

    maxima: Floats
    counts: Integers

    @classmethod
    def empty(cls, n_rearrangements: int) -> Self:
        return cls(np.zeros(n_rearrangements, np.float32), np.zeros(_BINS, np.intp))

    @classmethod
    def of_batches(cls, batches: Sequence["Null"]) -> Self:
        """Join the results of different rearrangements."""
        return cls(
            np.hstack([one.maxima for one in batches]), np.sum([one.counts for one in batches], axis=0)
        )

    def __add__(self, other: "Null") -> "Null":
        """Join the results of different features."""
        return Null(np.maximum(self.maxima, other.maxima), self.counts + other.counts)

    def record(self, statistics: Floats, counted: slice) -> None:
        """Add more features' statistics (w, m). The ``counted`` ones go into the histogram."""
        np.maximum(self.maxima, statistics.max(axis=0), out=self.maxima)
        found = np.bincount(_bins(statistics[counted]).ravel())
        self.counts[: len(found)] += found

    def share_of_values(self, observed: Floats) -> Floats:
        """The share of all features' statistics that reach each observed one.

        Pooling the features gives the very small p-values that a false discovery rate needs.
        """
        reached = np.cumsum(self.counts[::-1])[::-1]
        return np.asarray(reached[_bins(observed * _TIE)] / reached[0])


def share_of_maxima(maxima: Floats, observed: Floats) -> Floats:
    """The share of the maxima that reach each observed statistic."""
    return (len(maxima) - np.searchsorted(np.sort(maxima), observed * _TIE)) / len(maxima)


def larger_p(shuffled_share: Floats, flipped_share: Floats, count: int) -> Floats:
    """The p-value after ``count`` rearrangements. The observed arrangement counts as one more."""
    return np.asarray((1 + np.round(count * np.maximum(shuffled_share, flipped_share), 6)) / (1 + count))


def false_discovery_p(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values. SciPy has them too, in a module that is slow to import."""
    values, which, counts = np.unique(p, return_inverse=True, return_counts=True)
    scaled = values * (len(p) / np.cumsum(counts))
    return np.minimum.accumulate(scaled[::-1])[::-1][which]


def _bins(statistics: Floats) -> Integers:
    """Bins that are even on the scale of t."""
    return np.minimum(np.sqrt(statistics) * _BINS_PER_UNIT, _BINS - 1).astype(np.intp)
