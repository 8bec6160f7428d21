"""What is regressed out of each feature: the main test's nuisance basis and, in paired designs, more."""

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.evaluation.plan import Plan

# An outcome counts as compared within units if less than this share of its variance lies between them.
_MOST_BETWEEN = 0.2
_MOST_BLOCK_COLUMNS = 100


class Covariates:
    """The nuisance basis, with the means of whatever the outcome is compared within.

    Blocks always get their own means, as no rearrangement compares one with another. Units get theirs if
    the outcome varies mostly within them, which makes t the paired t.

    Attributes
    ----------
    columns : (n, r) array
        Orthonormal. Unless ``complete``, there are also means that are too many to hold as columns.
    df : int
        The degrees of freedom that are left.
    within : bool
        Whether any means were added to the basis.
    """

    def __init__(self, plan: Plan) -> None:
        self.columns = plan.design.basis.columns
        self._means: _Means | None = None
        if plan.blocks is not None:
            blocks = np.unique(plan.blocks)
            if len(blocks) <= _MOST_BLOCK_COLUMNS:
                self.columns = _span(np.hstack([self.columns, plan.blocks[:, None] == blocks]))
            else:
                self._take_out(_Means(plan.blocks))
        if plan.units is not None:
            means = _Means(plan.units)
            outcome = _span(self.residuals(plan.design.columns[: plan.design.k]).T).T
            if len(outcome) and np.linalg.norm(outcome - means.removed(outcome), 2) ** 2 < _MOST_BETWEEN:
                self._take_out(means)
        self.df = plan.design.n - self.columns.shape[1] - (self._means.count if self._means else 0)
        self.within = self.df < plan.design.basis.df

    @property
    def complete(self) -> bool:
        return self._means is None

    def residuals(self, values: Floats) -> Floats:
        """What it leaves of values (..., n)."""
        flat = values.reshape(-1, values.shape[-1])
        if self._means:
            flat = self._means.removed(flat)
        return (flat - flat @ self.columns @ self.columns.T).reshape(values.shape)

    def _take_out(self, means: "_Means") -> None:
        self._means, self.columns = means, _span(means.removed(self.columns.T).T)


def _span(columns: Floats) -> Floats:
    """Orthonormal columns for the space that these span."""
    directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, lengths > 1e-8]


class _Means:
    def __init__(self, units: Integers) -> None:
        _, self._codes, self._sizes = np.unique(units, return_inverse=True, return_counts=True)
        self._order, self.count = np.argsort(self._codes, kind="stable"), len(self._sizes)

    def removed(self, values: Floats) -> Floats:
        """Values (m, n) less the mean of each one's unit."""
        sums = np.add.reduceat(values[:, self._order], np.cumsum(self._sizes) - self._sizes, axis=1)
        return values - (sums / self._sizes)[:, self._codes]
