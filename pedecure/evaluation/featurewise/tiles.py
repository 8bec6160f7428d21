"""The test statistic of a few features, a tile, for many versions of the outcome at once.

With s and e the residuals of a feature and of the outcome, each of unit length, the statistic is

    (Σ sᵢeᵢ)² / Σ sᵢ²eᵢ² / (1 − r²),  where r = Σ sᵢeᵢ.

If everyone is equally variable this is about t². Unlike t², it keeps its size when they are not.
"""

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.decomposition.matrix import Block
from pedecure.evaluation.featurewise.units import Units
from pedecure.evaluation.featurewise.versions import ColumnPair, Residuals, Versions

# For each two outcome columns, the covariance of their sums Σ sᵢeᵢ, as (features, versions).
Spreads = dict[ColumnPair, Floats]

_TINY = 1e-12
# A feature with less than this share of its sum of squares left is explained by the nuisance terms.
_ROUNDING = 1e-12


class Tile:
    """w features with the nuisance terms taken out. ``lengths`` (w,) were their lengths before scaling."""

    def __init__(self, block: Block, residuals: Residuals, units: Units) -> None:
        # Subtracting a row first makes a constant feature exactly zero.
        values = np.subtract(block, block[0], dtype=np.float64, order="C")
        left = residuals(values.T).T
        self.lengths = _lengths(_squares(left), _squares(values))
        self._values, self._units = left * ratio(1.0, self.lengths), units

    def energies(self) -> Floats:
        """Each row's sum of squares, (n,)."""
        return _squares(self._values.T)

    def correlations(self, columns: Floats) -> Floats:
        """With each of the outcome's ``columns`` (k, n, m), as (k, w, m)."""
        return self._values.astype(columns.dtype, copy=False).T @ columns

    def spreads(self, versions: Versions) -> Spreads:
        values = self._values.astype(versions.columns.dtype, copy=False)
        feature_pairs = self._units.feature_pairs(values).T
        spreads: Spreads = {pair: feature_pairs @ weights for pair, weights in versions.pairs.items()}
        for rows in self._units.large:
            sums = values[rows].T @ versions.enlarged[:, rows]
            for a, b in spreads:
                spreads[a, b] += sums[a] * sums[b]
        return spreads

    def shuffled_spreads(self, versions: Versions) -> Spreads:
        return self.spreads(versions)


class SparseTile:
    """A ``Tile`` of independent rows that visits only those that are not all zero, as suits lesion maps."""

    def __init__(self, block: Block, rows: Integers, nuisance: Floats) -> None:
        """``block`` holds these ``rows`` only. The others are zero."""
        active = block.any(axis=1)
        self._rows = rows[active]
        values, own_nuisance = block[active].astype(np.float64), nuisance[self._rows]
        slopes = own_nuisance.T @ values  # (r, w)
        total = _squares(values)
        self.lengths = _lengths(total - _squares(slopes), total)
        scale = ratio(1.0, self.lengths)
        self._nuisance, self._values, self._slopes = nuisance, values * scale, slopes * scale
        fitted = own_nuisance @ self._slopes
        self._squares = np.square(self._values - fitted)
        # A row of zeros has the residual −fitted. Sums take that for every row, and then add this.
        self._corrections = self._squares - np.square(fitted)

    def energies(self) -> Floats:
        energies = np.einsum("nr,nr->n", self._nuisance @ (self._slopes @ self._slopes.T), self._nuisance)
        energies[self._rows] += self._corrections.sum(axis=1)
        return np.asarray(energies)

    def correlations(self, columns: Floats) -> Floats:
        # The outcome is free of the nuisance terms, so the features need not be.
        return self._values.astype(columns.dtype, copy=False).T @ columns[:, self._rows]

    def spreads(self, versions: Versions) -> Spreads:
        """Exact, for a single version."""
        spreads = {}
        for pair, weights in versions.pairs.items():
            weighted = self._nuisance.T @ (weights * self._nuisance)  # (r, r)
            as_zeros = np.einsum("rw,rw->w", self._slopes, weighted @ self._slopes)
            spreads[pair] = as_zeros[:, None] + self._corrections.T @ weights[self._rows]
        return spreads

    def shuffled_spreads(self, versions: Versions) -> Spreads:
        """Each feature's zeros take the mean of eᵢ², which is what shuffling gives them on average."""
        squares = self._squares * (self._values != 0)
        with_zeros = np.vstack([squares, np.maximum(1 - squares.sum(axis=0), 0)], dtype=np.float32)
        return {
            pair: with_zeros.T @ np.vstack([weights[self._rows], versions.mean_pairs[pair]])
            for pair, weights in versions.pairs.items()
        }


def statistic(correlations: Floats, spreads: Spreads, shrinkage: float = 1.0) -> Floats:
    """The statistic (w, m), from correlations (k, w, m) and their spreads. ``shrinkage`` scales r²."""
    # Arithmetic is in place, as these arrays are much of the work.
    squares = np.square(correlations)
    if len(correlations) == 1:
        top, bottom = squares[0], squares[0] * -shrinkage
        bottom += 1
        bottom *= spreads[0, 0]
    else:
        top, bottom = _quadratic_form(correlations, spreads), 1 - shrinkage * squares.sum(axis=0)
    top /= np.maximum(bottom, _TINY, out=bottom)
    return np.asarray(top)


def heights(statistics: Floats, correlations: Floats) -> Floats:
    """The statistics on the scale of t, with the effect's sign if the outcome has one column."""
    sizes = np.sqrt(statistics)
    return np.copysign(sizes, correlations[0]) if len(correlations) == 1 else sizes


def _quadratic_form(correlations: Floats, spreads: Spreads) -> Floats:
    """r'V⁻¹r, where V holds the spreads: Gaussian elimination, for all features and versions at once."""
    k, left, spreads = len(correlations), list(correlations), dict(spreads)
    total = np.zeros_like(left[0])
    for a in range(k):
        pivot = np.maximum(spreads[a, a], _TINY)
        total += np.square(left[a]) / pivot
        for b in range(a + 1, k):
            slope = spreads[a, b] / pivot
            left[b] = left[b] - slope * left[a]
            for c in range(b, k):
                spreads[b, c] = spreads[b, c] - slope * spreads[a, c]
    return total


def _squares(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", values, values))


def _lengths(squares_left: Floats, squares_before: Floats) -> Floats:
    return np.sqrt(np.where(squares_left > _ROUNDING * squares_before, squares_left, 0))
