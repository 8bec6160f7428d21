"""The Gram operator: the features reduced to a factor F with FF' = XX', X being centred.

Every method here is unchanged by a rotation of the features, so all are solved on F, whose width is at
most min(n, p). A *direction* is a vector of that width.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.errors import DataError

# From directions (c, r) to weights on the participants (c, n).
Dual = Callable[[Floats], Floats]

# Past both of these, the noise's effective dimension is estimated on a sample of the rows.
_MOST_ROWS_FOR_EXACT_NOISE, _MOST_WORK_FOR_EXACT_NOISE = 3000, 10**10
_NOISE_SAMPLE = 500


@dataclass(eq=False)
class Gram:
    """Inner products of participants. ``factor`` is (n, r), and sets of rows are masks (s, n)."""

    factor: Floats
    # What ridge fits have inverted, by α. The comparison, the sites and the test all ask for the same ones.
    residual_makers: dict[float, Floats] = field(default_factory=dict, init=False, repr=False)
    _squared_scatters: dict[bytes, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def complete(self) -> bool:
        """Whether FF'v equals XX'v for every v."""
        return True

    @property
    def whitened_part(self) -> tuple[int, float]:
        """How many of the factor's columns a ridge fit whitens, and the variance taken for each other one."""
        return self.factor.shape[1], 0.0

    def covering(self, design: Design, parts: Mask) -> Self:
        """An operator that is exact on the design's columns within each of these sets of rows (s, n)."""
        return self

    def noise_sample(self, m: int) -> tuple[Integers, "Gram"] | None:
        """Rows and their operator, where ``squared_spread`` would cost too much.

        ``m`` is the design's width.
        """
        n, width = self.factor.shape
        if n <= _MOST_ROWS_FOR_EXACT_NOISE or n * width**2 <= _MOST_WORK_FOR_EXACT_NOISE:
            return None
        rows = sampled_rows(n, m)
        return rows, self.of_rows(rows)[0]

    @cached_property
    def row_energy(self) -> Floats:
        """The diagonal of XX'."""
        return np.vecdot(self.factor, self.factor)

    def scatter(self, rows: Mask) -> Floats:
        """F'F of these rows about their own mean, (r, r)."""
        if rows.mean() > 0.5:
            others = self.factor[~rows]
            total = self._column_sums - others.sum(axis=0)
            products = self._whole_scatter - others.T @ others
        else:
            chosen = self.factor[rows]
            total, products = chosen.sum(axis=0), chosen.T @ chosen
        products -= np.outer(total, total / rows.sum())
        return products

    def spread(self, masks: Mask) -> Floats:
        """tr(K) for each set, K being its Gram matrix about its own mean."""
        totals = masks @ self.factor
        return masks @ self.row_energy - np.vecdot(totals, totals) / masks.sum(axis=1)

    def squared_spread(self, masks: Mask) -> Floats:
        """tr(K²) for each set."""
        n, width = self.factor.shape
        if n > 2 * width:
            return np.array([self._squared_scatter(rows) for rows in masks])
        weights, sizes = masks.astype(np.float64), masks.sum(axis=1, keepdims=True)
        row_sums = weights @ self.products
        squares = np.vecdot(weights @ self._squared_products - 2 * row_sums**2 / sizes, weights)
        return squares + np.vecdot(row_sums / sizes, weights) ** 2

    def of_rows(self, rows: Integers) -> tuple["Gram", Floats]:
        """A smaller operator for these rows, and the orthonormal (r', r) map from its directions back."""
        chosen = self.factor[rows]
        chosen -= chosen.mean(axis=0)
        if chosen.shape[1] <= len(rows):
            return Gram(chosen), np.eye(chosen.shape[1])
        factor, dual = cholesky(chosen @ chosen.T)
        return Gram(factor), dual(np.eye(factor.shape[1])) @ chosen

    def _squared_scatter(self, rows: Mask) -> float:
        key = np.packbits(rows).tobytes()
        if key not in self._squared_scatters:
            self._squared_scatters[key] = float(np.linalg.norm(self.scatter(rows)) ** 2)
        return self._squared_scatters[key]

    @cached_property
    def _column_sums(self) -> Floats:
        return self.factor.sum(axis=0)

    @cached_property
    def _whole_scatter(self) -> Floats:
        return self.factor.T @ self.factor

    @cached_property
    def products(self) -> Floats:
        """K = FF', (n, n)."""
        return self.factor @ self.factor.T

    @cached_property
    def _squared_products(self) -> Floats:
        return np.square(self.products)


def sampled_rows(n: int, m: int) -> Integers:
    """A fixed sample that leaves a design of m columns enough degrees of freedom."""
    return np.sort(np.random.default_rng(0).permutation(n)[: max(_NOISE_SAMPLE, 4 * m)])


def cholesky(products: Floats, rounding: float = -1.0) -> tuple[Floats, Dual]:
    """A factor as wide as the rank. Pivots below ``rounding`` count as zero; LAPACK picks it if negative."""
    triangle, pivots, rank, _ = lapack.dpstrf(products, tol=rounding, lower=True)
    if not rank:
        raise DataError("The features leave no component to find. They must vary between participants.")
    factor, pivots = np.empty((len(products), rank)), pivots - 1
    factor[pivots] = np.tril(triangle[:, :rank])

    def dual(directions: Floats) -> Floats:
        weights, leading = np.zeros((len(directions), len(factor))), pivots[:rank]
        weights[:, leading] = solve_triangular(factor[leading], directions.T, lower=True, trans=1).T
        return weights

    return factor, dual
