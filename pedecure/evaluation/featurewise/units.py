"""Units are what counts as one independent observation: single rows, or groups of dependent rows."""

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers

# A unit up to this size has few enough pairs of rows that listing them all is the quickest way.
_LARGEST_PAIRED = 8
_FULL_LEVERAGE = 1 - 1e-8


class Units:
    """The units of n rows.

    The spread of a feature s and an outcome e is the sum over units of (Σ sᵢeᵢ)². Multiplied out, it is a
    sum over pairs of rows of (sᵢsⱼ)(eᵢeⱼ), which is one matrix product for all features and outcomes.

    Parameters
    ----------
    codes : (n,) array
        Equal for the rows of one unit.
    nuisance : (n, r) array
        Orthonormal columns that were regressed out.

    Attributes
    ----------
    first, second : arrays
        The pairs of rows within the small units. Each row is also paired with itself.
    large : list of arrays
        The rows of each other unit.
    """

    def __init__(self, codes: Integers, nuisance: Floats) -> None:
        self.codes = pd.factorize(codes)[0]
        sizes = np.bincount(self.codes)
        self.count, self.single_rows = len(sizes), len(sizes) == len(codes)
        in_order = np.argsort(self.codes, kind="stable")

        self.large: list[Integers] = []
        self._leverage = []
        pairs = [np.empty((2, 0), np.intp)]
        for size in np.unique(sizes):
            rows = in_order[sizes[self.codes[in_order]] == size].reshape(-1, size)  # (units, size)
            directions, lengths, _ = np.linalg.svd(nuisance[rows], full_matrices=False)
            # A direction that the nuisance terms fit exactly holds no residual to enlarge.
            leverage = np.where(lengths**2 < _FULL_LEVERAGE, lengths**2, 0)
            self._leverage.append((rows, directions, (1 - leverage) ** -0.5 - 1))
            if size <= _LARGEST_PAIRED:
                pairs.append(np.stack([rows[:, ends].ravel() for ends in np.triu_indices(size)]))
            else:
                self.large.extend(rows)
        self.first, self.second = np.concatenate(pairs, axis=1)

    def enlarged(self, residuals: Floats) -> Floats:
        """Residuals (n, m) with the shrinkage that fitting the nuisance terms caused undone.

        For single rows this divides by √(1 − leverage). Bell and McCaffrey (2002) extend that to groups.
        """
        result = residuals.copy()
        for rows, directions, gains in self._leverage:
            result[rows] += (directions * gains[:, None]) @ (directions.mT @ residuals[rows])
        return result

    def feature_pairs(self, features: Floats) -> Floats:
        """sᵢsⱼ for each pair of rows, from (n, w) to (pairs, w)."""
        if self.single_rows:
            return features * features
        return features[self.first] * features[self.second]

    def outcome_pairs(self, left: Floats, right: Floats) -> Floats:
        """What multiplies each sᵢsⱼ in (Σ s·left)(Σ s·right), from (n, m) to (pairs, m)."""
        if self.single_rows:
            return left * right
        both_orders = left[self.first] * right[self.second] + left[self.second] * right[self.first]
        both_orders[self.first == self.second] /= 2
        return both_orders
