"""From a feature matrix to its Gram operator, and from directions back to values per feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pedecure.decomposition import passes
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.gram import Dual, Gram, cholesky, sampled_rows
from pedecure.decomposition.matrix import FeatureMatrix

# Up to this min(n, p) the factor is complete. Beyond, its cost would grow faster than n·p.
LARGEST_COMPLETE = 2000
_KRYLOV_PASSES, _SPARE_DIRECTIONS = 5, 10

Summary = Callable[[Floats], Floats]


@dataclass(eq=False)
class FeatureGram(Gram):
    """The operator of ``(matrix − mean) / scale``.

    ``dual`` is None where the factor is that matrix itself.
    """

    matrix: FeatureMatrix
    mean: Floats
    scale: Floats
    dual: Dual | None

    def covering(self, vectors: Callable[[], Floats]) -> "FeatureGram":
        return self

    def loadings(self, directions: Floats, summary: Summary | None = None) -> Floats:
        """Directions (c, r) as values per feature (c, p), or what ``summary`` makes of each block of them."""
        if self.dual is None:
            return summary(directions) if summary else directions.copy()
        return self.row_sums(self.dual(directions), summary)

    def row_sums(self, weights: Floats, summary: Summary | None = None) -> Floats:
        """Weights on participants (c, n) times the centred, scaled features."""
        weights = weights - weights.mean(axis=1, keepdims=True)
        function = partial(passes.weighted_sums, weights=weights, scale=self.scale, summary=summary)
        return self.matrix.scan(function, "Mapping back to the features")[1]


@dataclass(eq=False)
class PartialGram(FeatureGram):
    """A Nyström factor, for when n and p are both large: exact on the vectors that it was built from."""

    energy: Floats
    sample: tuple[Integers, Gram]

    @property
    def complete(self) -> bool:
        return False

    @property
    def row_energy(self) -> Floats:
        return self.energy

    def noise_sample(self, m: int) -> tuple[Integers, Gram]:
        return self.sample

    def covering(self, vectors: Callable[[], Floats]) -> "PartialGram":
        basis = _extension(np.empty((len(self.factor), 0)), vectors())
        factor, dual = _nystrom(basis, _multiply(self.matrix, self.scale, basis))
        return replace(self, factor=factor, dual=dual)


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
        return FeatureGram(stacked[2:], matrix, stacked[0].copy(), stacked[1].copy(), None)
    products, (mean, scale) = matrix.scan(
        partial(passes.inner_products, standardize=standardize), "Inner products"
    )
    rounding = n * np.finfo(float).eps * products.diagonal().max()
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    factor, dual = cholesky(products, rounding)
    return FeatureGram(factor, matrix, mean, scale, dual)


def _partial_gram(
    matrix: FeatureMatrix, standardize: bool, design: Floats, needed: Floats, n_components: int
) -> PartialGram:
    """Block Krylov iteration for the directions of greatest variance, then the needed vectors."""
    n = matrix.shape[0]
    rows = sampled_rows(n, design.shape[1])
    sums, (mean, scale) = matrix.scan(
        partial(passes.scaling, standardize=standardize, sample=rows), "Centring"
    )
    sample = Gram(cholesky(sums[n:].reshape(len(rows), -1))[0])

    basis = products = np.empty((n, 0))
    start = np.random.default_rng(0).standard_normal((n, _SPARE_DIRECTIONS + n_components))
    block = np.column_stack([design, start])
    for remaining in reversed(range(_KRYLOV_PASSES)):
        block = _extension(basis, block if remaining else np.column_stack([block, needed]))
        basis = np.column_stack([basis, block])
        block = _multiply(matrix, scale, block)
        products = np.column_stack([products, block])
    factor, dual = _nystrom(basis, products)
    return PartialGram(factor, matrix, mean, scale, dual, sums[:n], (rows, sample))


def _multiply(matrix: FeatureMatrix, scale: Floats, vectors: Floats) -> Floats:
    """KV. Centring V and the result stands for centring the features."""
    function = partial(passes.gram_times, vectors=(vectors - vectors.mean(axis=0)).T.copy(), scale=scale)
    products = matrix.scan(function, "A pass over the features")[0]
    return products - products.mean(axis=0)


def _extension(basis: Floats, vectors: Floats) -> Floats:
    """Orthonormal columns that span what the vectors add to an orthonormal basis."""
    norms = np.linalg.norm(vectors, axis=0)
    vectors = vectors[:, norms > 0] / norms[norms > 0]
    for _ in range(2):  # the second round removes the first one's rounding error
        vectors -= basis @ (basis.T @ vectors)
    left, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
    return left[:, sizes > 1e-10]


def _nystrom(basis: Floats, products: Floats) -> tuple[Floats, Dual]:
    """KV (V'KV)^(-1/2), from V and KV."""
    energies, axes = np.linalg.eigh(basis.T @ products)
    kept = energies > len(energies) * np.finfo(float).eps * energies[-1]
    whitening = axes[:, kept] / np.sqrt(energies[kept])
    return products @ whitening, lambda directions: directions @ whitening.T @ basis.T
