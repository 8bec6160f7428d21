"""What is regressed out of each feature: the main test's nuisance basis and, in paired designs, more."""

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.evaluation.plan import Plan

# An outcome counts as compared within units if less than this share of its variance lies between them.
_MOST_BETWEEN = 0.2


class Covariates:
    """The nuisance basis, with each unit's own mean where the outcome is compared within units.

    That makes t the paired t. Without it, differences between people would count as noise.

    Attributes
    ----------
    columns : (n, r) array
        Orthonormal. They leave out the units' means.
    df : int
        The degrees of freedom that are left.
    within : bool
        Whether the units' means are taken out.
    """

    def __init__(self, plan: Plan) -> None:
        self.columns, self.df = plan.design.basis.columns, plan.design.basis.df
        self.within = False
        if plan.units is not None:
            self._means = _Means(plan.units)
            outcome = np.linalg.qr(self.residuals(plan.design.columns[: plan.design.k]).T)[0].T
            self.within = bool(np.linalg.norm(outcome - self._means.removed(outcome), 2) ** 2 < _MOST_BETWEEN)
        if self.within:
            directions, lengths, _ = np.linalg.svd(self._means.removed(self.columns.T).T, full_matrices=False)
            self.columns = directions[:, lengths > 1e-8]
            self.df = plan.design.n - self._means.count - self.columns.shape[1]

    def residuals(self, values: Floats) -> Floats:
        """What it leaves of values (..., n)."""
        flat = values.reshape(-1, values.shape[-1])
        if self.within:
            flat = self._means.removed(flat)
        return (flat - flat @ self.columns @ self.columns.T).reshape(values.shape)


class _Means:
    def __init__(self, units: Integers) -> None:
        _, self._codes, self._sizes = np.unique(units, return_inverse=True, return_counts=True)
        self._order, self.count = np.argsort(self._codes, kind="stable"), len(self._sizes)

    def removed(self, values: Floats) -> Floats:
        """Values (m, n) less the mean of each one's unit."""
        sums = np.add.reduceat(values[:, self._order], np.cumsum(self._sizes) - self._sizes, axis=1)
        return values - (sums / self._sizes)[:, self._codes]
