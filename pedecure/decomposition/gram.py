"""The Gram operator: the features reduced to a factor F with FF' = XX', X being centred.

Every method here is unchanged by a rotation of the features, so all are solved on F, whose width is at
most min(n, p). A direction found there becomes loadings with one last pass over X.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pedecure.decomposition import passes
from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.errors import DataError

# Up to this min(n, p) the factor is complete. Beyond, its cost would grow faster than n·p.
LARGEST_COMPLETE = 2000
_NOISE_SAMPLE = 500
_KRYLOV_PASSES = 5
_KRYLOV_WIDTH = 10


@dataclass(frozen=True)
class Scaling:
    """What is taken from each feature, and what it is then divided by."""

    mean: Floats
    scale: Floats


@dataclass(eq=False)
class Gram:
    """Inner products of participants. ``factor`` is (n, r); a *direction* is a vector of length r."""

    factor: Floats
    _spreads: dict[bytes, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def complete(self) -> bool:
        """Whether FF'v equals XX'v for every v."""
        return True

    def covering(self, vectors: Callable[[], Floats]) -> "Gram":
        """An operator that is exact on these vectors (n, c), which are made only if needed."""
        return self

    def noise_sample(self) -> tuple[Integers, "Gram"] | None:
        """Rows and their complete operator, on which to estimate what an incomplete factor misses."""
        return None

    @cached_property
    def row_energy(self) -> Floats:
        """The diagonal of XX'."""
        return np.einsum("ij,ij->i", self.factor, self.factor)

    def scatter(self, rows: Mask) -> Floats:
        """F'F of these rows about their own mean, (r, r)."""
        if rows.mean() > 0.5:
            others = self.factor[~rows]
            total = self._column_sums - others.sum(axis=0)
            products = self._whole_scatter - others.T @ others
        else:
            own = self.factor[rows]
            total, products = own.sum(axis=0), own.T @ own
        products -= np.outer(total, total / rows.sum())
        return products

    def spread(self, masks: Mask) -> tuple[Floats, Floats]:
        """tr(K) and tr(K²) for each set of rows (s, n), K being their Gram matrix about their own mean."""
        n, width = self.factor.shape
        weights, sizes = masks.astype(np.float64), masks.sum(axis=1)
        totals = weights @ self.factor
        mean_energy = np.einsum("sr,sr->s", totals, totals) / sizes
        traces = weights @ self.row_energy - mean_energy
        if n > 2 * width:
            return traces, np.array([self._squared_scatter(rows) for rows in masks])
        row_sums = totals @ self.factor.T
        squares = ((weights @ self._squared_products - 2 * row_sums**2 / sizes[:, None]) * weights).sum(
            axis=1
        )
        return traces, squares + mean_energy**2

    def of_rows(self, rows: Integers) -> tuple["Gram", Floats]:
        """A smaller operator for these rows, and the orthonormal (r', r) map back to this one's directions."""
        own = self.factor[rows] - self.factor[rows].mean(axis=0)
        if own.shape[1] <= len(rows):
            return Gram(own), np.eye(own.shape[1])
        factor, dual = _cholesky(own @ own.T)
        return Gram(factor), dual(np.eye(factor.shape[1])) @ own

    def _squared_scatter(self, rows: Mask) -> float:
        key = np.packbits(rows).tobytes()
        if key not in self._spreads:
            self._spreads[key] = float(np.square(self.scatter(rows)).sum())
        return self._spreads[key]

    @cached_property
    def _column_sums(self) -> Floats:
        return self.factor.sum(axis=0)

    @cached_property
    def _whole_scatter(self) -> Floats:
        return self.factor.T @ self.factor

    @cached_property
    def _squared_products(self) -> Floats:
        return np.square(self.factor @ self.factor.T)


@dataclass(eq=False)
class FeatureGram(Gram):
    """The operator of a feature matrix. ``dual`` turns directions into weights on its rows.

    It is None where the factor is the centred matrix itself.
    """

    matrix: FeatureMatrix
    scaling: Scaling
    dual: Callable[[Floats], Floats] | None

    def covering(self, vectors: Callable[[], Floats]) -> "FeatureGram":
        return self

    def loadings(self, directions: Floats, summary: Callable[[Floats], Floats] | None = None) -> Floats:
        """Directions (c, r) as values per feature (c, p), or what ``summary`` makes of each block of them."""
        if self.dual is None:
            return summary(directions) if summary else directions.copy()
        return self.row_sums(self.dual(directions), summary)

    def row_sums(self, weights: Floats, summary: Callable[[Floats], Floats] | None = None) -> Floats:
        """Weights on participants (c, n) times the centred, scaled features."""
        weights = weights - weights.mean(axis=1, keepdims=True)
        function = partial(passes.weighted_sums, weights=weights, scale=self.scaling.scale, summary=summary)
        return self.matrix.scan(function, "Mapping back to the features")[1]


@dataclass(eq=False)
class PartialGram(FeatureGram):
    """A Nyström factor, for when n and p are both large: exact on the vectors that it was built from."""

    standardize: bool
    energy: Floats
    sample: tuple[Integers, Gram]

    @property
    def complete(self) -> bool:
        return False

    @property
    def row_energy(self) -> Floats:  # type: ignore[override]
        return self.energy

    def noise_sample(self) -> tuple[Integers, Gram]:
        return self.sample

    def covering(self, vectors: Callable[[], Floats]) -> "PartialGram":
        basis = _extension(np.empty((len(self.factor), 0)), vectors())
        products, _, _ = _multiply(self.matrix, basis, self.standardize)
        factor, dual = _nystrom(basis, products)
        return PartialGram(
            factor, self.matrix, self.scaling, dual, self.standardize, self.energy, self.sample
        )

    def spread(self, masks: Mask) -> tuple[Floats, Floats]:
        totals = masks @ self.factor
        traces = masks @ self.energy - np.einsum("sr,sr->s", totals, totals) / masks.sum(axis=1)
        return traces, np.full_like(traces, np.nan)


def reduce_features(
    matrix: FeatureMatrix, standardize: bool, design: Floats, needed: Callable[[], Floats], n_components: int
) -> FeatureGram:
    """The operator of a matrix. A partial one is exact on the ``design`` and the ``needed`` vectors (n, c).

    Which kind it is depends on the shape alone, so every kind of storage gives the same results.
    """
    n, p = matrix.shape
    if min(n, p) > LARGEST_COMPLETE:
        return _partial_gram(matrix, standardize, design, needed(), n_components)
    if p <= n:
        _, stacked = matrix.scan(partial(passes.centred_values, standardize=standardize), "Centring")
        return FeatureGram(stacked[2:], matrix, Scaling(*stacked[:2].copy()), None)
    products, moments = matrix.scan(partial(passes.inner_products, standardize=standardize), "Inner products")
    rounding = n * np.finfo(float).eps * products.diagonal().max()
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    factor, dual = _cholesky(products, rounding)
    return FeatureGram(factor, matrix, Scaling(*moments), dual)


def _cholesky(products: Floats, rounding: float = -1.0) -> tuple[Floats, Callable[[Floats], Floats]]:
    """A factor as wide as the rank. Pivots below ``rounding`` count as zero; LAPACK picks it if negative."""
    triangle, pivots, rank, _ = lapack.dpstrf(products, tol=rounding, lower=True)
    if not rank:
        raise DataError("The features leave no component to find. They must vary between participants.")
    triangle, pivots = np.tril(triangle[:, :rank]), pivots - 1
    factor = np.empty(triangle.shape)
    factor[pivots] = triangle

    def dual(directions: Floats) -> Floats:
        weights = np.zeros((len(directions), len(factor)))
        weights[:, pivots[:rank]] = solve_triangular(
            factor[pivots[:rank]], directions.T, lower=True, trans=1
        ).T
        return weights

    return factor, dual


def _partial_gram(
    matrix: FeatureMatrix, standardize: bool, design: Floats, needed: Floats, n_components: int
) -> PartialGram:
    """Block Krylov iteration for the directions of greatest variance, then the needed vectors."""
    n = matrix.shape[0]
    random = np.random.default_rng(0)
    basis = products = np.empty((n, 0))
    block = np.column_stack([design, random.standard_normal((n, _KRYLOV_WIDTH + n_components))])
    for remaining in reversed(range(_KRYLOV_PASSES)):
        block = _extension(basis, block if remaining else np.column_stack([block, needed]))
        basis = np.column_stack([basis, block])
        block, energy, scaling = _multiply(matrix, block, standardize)
        products = np.column_stack([products, block])
    rows = np.sort(random.permutation(n)[: max(_NOISE_SAMPLE, 4 * design.shape[1])])
    sampled, _ = matrix.scan(
        partial(passes.sampled_products, rows=rows, scale=scaling.scale), "Estimating noise"
    )
    factor, dual = _nystrom(basis, products)
    return PartialGram(
        factor, matrix, scaling, dual, standardize, energy, (rows, Gram(_cholesky(sampled)[0]))
    )


def _multiply(matrix: FeatureMatrix, vectors: Floats, standardize: bool) -> tuple[Floats, Floats, Scaling]:
    function = partial(passes.gram_times, vectors=vectors, standardize=standardize)
    total, moments = matrix.scan(function, "A pass over the features")
    return total[:, :-1], total[:, -1].copy(), Scaling(*moments)


def _extension(basis: Floats, vectors: Floats) -> Floats:
    """Orthonormal columns that span what the vectors add to an orthonormal basis."""
    norms = np.linalg.norm(vectors, axis=0)
    vectors = vectors[:, norms > 0] / norms[norms > 0]
    for _ in range(2):  # the second round removes the first one's rounding error
        vectors -= basis @ (basis.T @ vectors)
    left, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
    return left[:, sizes > 1e-10]


def _nystrom(basis: Floats, products: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """KV (V'KV)^(-1/2), from V and KV."""
    energies, axes = np.linalg.eigh(basis.T @ products)
    kept = energies > len(energies) * np.finfo(float).eps * energies[-1]
    whitening = axes[:, kept] / np.sqrt(energies[kept])
    return products @ whitening, lambda directions: directions @ whitening.T @ basis.T
