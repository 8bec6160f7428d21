"""From a feature matrix to its Gram operator, and from directions back to values per feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pedecure.decomposition import passes
from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.gram import Dual, Gram, cholesky, sampled_rows
from pedecure.decomposition.matrix import FeatureMatrix

# Up to this min(n, p) the factor is complete. Beyond, its cost would grow faster than n·p.
LARGEST_COMPLETE = 2000
_KRYLOV_PASSES, _SPARE_DIRECTIONS = 5, 10
# How many leading directions a large study whitens: as many as this much work per pass allows, within bounds.
_WORK_PER_PASS, _FEWEST_WHITENED, _MOST_WHITENED = 2 * 10**11, 128, 1200
_WORK_WORTH_HASTE, _SINGLE_ROUNDING = 10**10, 1e-7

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

    def for_whitening(self, design: Design, parts: Mask) -> Self:
        """An operator that a ridge fit can use on these sets of rows (s, n)."""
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
    """A Nyström factor, for when n and p are both large: exact on the vectors that it was built from.

    Where it serves a ridge fit, its first columns are directions of great variance that were found without
    the outcome. They are orthogonal, and ``leading`` (n, count) has the weights on participants behind them.
    """

    energy: Floats
    sample: tuple[Integers, Gram]
    leading: Floats | None = None

    @property
    def complete(self) -> bool:
        return False

    @property
    def row_energy(self) -> Floats:
        return self.energy

    def noise_sample(self, m: int) -> tuple[Integers, Gram]:
        return self.sample

    @property
    def whitened_part(self) -> tuple[int, float]:
        assert self.leading is not None
        (n, p), count = self.matrix.shape, self.leading.shape[1]
        rest = self.energy.sum() - np.square(self.factor[:, :count]).sum()
        # Weighted by their size, noise's eigenvalues average this (Marchenko and Pastur).
        return count, max(float(rest), 1e-12 * self.energy.sum()) * (1 / (n - count) + 1 / (p - count))

    def covering(self, design: Design, parts: Mask) -> Self:
        empty = np.empty((len(self.factor), 0))
        basis = _extension(empty, _by_part(design, parts, curved=self.leading is not None))
        products = _multiply(self.matrix, self.scale, basis)
        if self.leading is None:
            factor, weights = _nystrom(basis, products)
        else:
            # The same construction on what the leading directions leave of the features.
            first = self.factor[:, : self.leading.shape[1]]
            shared, size = first.T @ basis, np.vecdot(basis.T, products.T).max()
            factor, weights = _nystrom(basis, products - first @ shared, 1e-11 * size)
            weights = np.hstack([self.leading, weights - self.leading @ (first.T @ weights)])
            factor = np.hstack([first, factor])
        return replace(self, factor=factor, dual=partial(_weighted, weights))

    def for_whitening(self, design: Design, parts: Mask) -> Self:
        if self.leading is not None:
            return self
        # One step of subspace iteration from a random start, which the outcome has no part in.
        n, p = self.matrix.shape
        count = min(max(_WORK_PER_PASS // (n * p), _FEWEST_WHITENED), _MOST_WHITENED, min(n, p) // 2)
        start = np.random.default_rng(0).standard_normal((n, count))
        basis = _extension(np.empty((n, 0)), _multiply(self.matrix, self.scale, start))
        factor, weights = _nystrom(basis, _multiply(self.matrix, self.scale, basis))
        rotation = np.linalg.eigh(factor.T @ factor)[1]
        return replace(self, factor=factor @ rotation, leading=weights @ rotation).covering(design, parts)


def reduce_features(
    matrix: FeatureMatrix, standardize: bool, design: Design, parts: Mask, n_components: int, whitens: bool
) -> FeatureGram:
    """The operator of a matrix. A partial one is exact on the design within the ``parts`` (s, n).

    Which kind it is depends on the shape alone, so every kind of storage gives the same results.
    """
    n, p = matrix.shape
    if min(n, p) > LARGEST_COMPLETE:
        bare = _bare_gram(matrix, standardize, design.m if design.terms else 0)
        return bare.for_whitening(design, parts) if whitens else _krylov(bare, design, parts, n_components)
    if p <= n:
        _, stacked = matrix.scan(partial(passes.centred_values, standardize=standardize), "Centring")
        return FeatureGram(stacked[2:], matrix, stacked[0].copy(), stacked[1].copy(), None)
    # Ridge damps the small directions that rounding would disturb, and small jobs gain nothing from haste.
    quick = whitens and n * n * p > _WORK_WORTH_HASTE
    products, (mean, scale) = matrix.scan(
        partial(passes.inner_products, standardize=standardize, quick=quick), "Inner products"
    )
    rounding = (_SINGLE_ROUNDING if quick else n * np.finfo(float).eps) * products.diagonal().max()
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    factor, dual = cholesky(products, rounding)
    return FeatureGram(factor, matrix, mean, scale, dual)


def _bare_gram(matrix: FeatureMatrix, standardize: bool, m: int) -> PartialGram:
    """The means, scales and sample of a partial operator that has no directions yet."""
    n = matrix.shape[0]
    rows = sampled_rows(n, m)
    sums, (mean, scale) = matrix.scan(
        partial(passes.scaling, standardize=standardize, sample=rows), "Centring"
    )
    sample = Gram(cholesky(sums[n:].reshape(len(rows), -1))[0])
    return PartialGram(np.empty((n, 0)), matrix, mean, scale, None, sums[:n], (rows, sample))


def _krylov(bare: PartialGram, design: Design, parts: Mask, n_components: int) -> PartialGram:
    """Block Krylov iteration for the directions of greatest variance, then the design within the parts."""
    basis = products = bare.factor
    block: Floats = np.random.default_rng(0).standard_normal((len(basis), _SPARE_DIRECTIONS + n_components))
    if design.terms:
        block = np.column_stack([design.columns.T, block])
    for remaining in reversed(range(_KRYLOV_PASSES)):
        block = _extension(basis, block if remaining else np.hstack([block, _by_part(design, parts, False)]))
        basis = np.column_stack([basis, block])
        block = _multiply(bare.matrix, bare.scale, block)
        products = np.column_stack([products, block])
    factor, weights = _nystrom(basis, products)
    return replace(bare, factor=factor, dual=partial(_weighted, weights))


def _by_part(design: Design, parts: Mask, curved: bool) -> Floats:
    """The intercept and the design's columns within each set of rows (s, n), as (n, c) vectors."""
    n = parts.shape[1]
    columns: list[Floats] = [np.ones((1, n))]
    if design.terms:
        columns += [design.columns[: design.k], design.curved.columns.T] if curved else [design.columns]
    if design.versions is not None:
        columns.append(design.versions.reshape(-1, n))
    stacked, vectors = np.concatenate(columns), []
    for rows in parts:
        # A part that lacks most sites needs far fewer vectors than there are columns.
        inside = _extension(np.empty((rows.sum(), 0)), stacked[:, rows].T)
        vectors.append(np.zeros((n, inside.shape[1])))
        vectors[-1][rows] = inside
    return np.hstack(vectors)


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


def _nystrom(basis: Floats, products: Floats, rounding: float = 0.0) -> tuple[Floats, Floats]:
    """From V and KV, the factor KV (V'KV)^(-1/2), and the weights on participants behind its columns."""
    energies, axes = np.linalg.eigh(basis.T @ products)
    kept = energies > max(len(energies) * np.finfo(float).eps * energies[-1], rounding)
    whitening = axes[:, kept] / np.sqrt(energies[kept])
    return products @ whitening, basis @ whitening


def _weighted(weights: Floats, directions: Floats) -> Floats:
    return directions @ weights.T
