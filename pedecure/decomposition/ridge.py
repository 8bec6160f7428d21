"""Ridge regressions of many targets on the features, within any set of training rows.

The *decoder* of a target d is the direction F'(K + αI)⁻¹d, with the features centred on the training rows.
The targets are D = [Q y]: q nuisance columns, then c outcomes. Results have a first axis for the a values of
α. The three solvers give the same answers; which is cheaper depends on the shape of the data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.gram import Gram
from pedecure.errors import DataError
from pedecure.resources import in_threads, limited_threads

Result = TypeVar("Result")

# α as a multiple of the features' total variance tr(K)/n, which never sees the outcome.
SHRINKAGES = np.array([100, 30, 10, 3, 1, 0.3, 0.1, 0.03])
_MOST_ROWS_SQUARED, _MOST_ROWS_PER_DIRECTION = 5000, 6
_FEW_ROWS, _MOST_ROWS_KEPT, _ABOUT_HALF = 400, 1200, 0.6
_MOST_PARTS, _FEW_TO_FACTOR, _FEW_VALUES = 20, 50, 10**6


class Ridge(ABC):
    """Decoders of the ``targets`` (n, q + c) for each of the ``alphas``."""

    def __init__(self, gram: Gram, alphas: Floats, targets: Floats, q: int) -> None:
        self.gram, self.alphas, self.targets, self.q = gram, alphas, targets, q

    @abstractmethod
    def _left_out(self, train: Mask) -> tuple[Floats, Floats]:
        """Each decoder's scores (a, rows left out, q + c), and αQ'(K + αI)⁻¹D in training (a, q, q + c)."""

    @abstractmethod
    def decoders(self, train: Mask, cancel: Floats) -> Floats:
        """The decoders (a, r, j) of y − Q(β + γ) for each column γ of ``cancel`` (a, q, j).

        The outcomes repeat if there are more such columns than outcomes.
        """

    def leave_out(self, train: Mask) -> tuple[Floats, Floats, Floats]:
        """Fit on ``train``, and score the f other rows about the training mean.

        Returns
        -------
        outcome_scores : (a, f, c)
            Of the decoders of y − Qβ: the ridge regression of y with Q as unpenalized covariates.
        nuisance_scores : (a, f, q)
            Of the decoders of Q.
        beta : (a, q, c)
        """
        q = self.q
        scores, products = self._left_out(train)
        beta = self._beta(products)
        return scores[..., q:] - scores[..., :q] @ beta, scores[..., :q], beta

    def _beta(self, products: Floats) -> Floats:
        # The small addition settles β for a level that the training rows lack, on which no decoder depends.
        q = self.q
        return np.linalg.inv(products[..., :q] + 1e-11 * len(self.targets) * np.eye(q)) @ products[..., q:]

    def _mixes(self, products: Floats, cancel: Floats) -> Floats:
        """y − Q(β + γ) as coefficients (a, q + c, j) on the targets."""
        beta = self._beta(products)
        count, _, c = beta.shape
        mixes = np.concatenate([-beta, np.broadcast_to(np.eye(c), (count, c, c))], axis=1)
        mixes = np.tile(mixes, cancel.shape[-1] // c)
        mixes[:, : self.q] -= cancel
        return mixes


class _ByRows(Ridge):
    """Leaves rows out of the fit on everyone. That costs a solve as large as the rows that are left out."""

    def __init__(self, gram: Gram, alphas: Floats, targets: Floats, q: int) -> None:
        super().__init__(gram, alphas, targets, q)
        makers = [_residual_maker(gram, alpha) for alpha in alphas]
        self._makers = np.stack(makers) if len(makers) > 1 else makers[0][None]
        self._residuals = self._makers @ targets
        self._products = targets[:, :q].T @ self._residuals
        self._totals = targets.sum(axis=0)

    def _left_out(self, train: Mask) -> tuple[Floats, Floats]:
        errors, products = self._errors(train)
        targets = self.targets[~train]
        return targets - (self._totals - targets.sum(axis=0)) / train.sum() - errors, products

    def decoders(self, train: Mask, cancel: Floats) -> Floats:
        errors, products = self._errors(train)
        mixes = self._mixes(products, cancel)
        # With each left-out target replaced by its prediction, the fit on everyone is the training fit.
        filled = self.targets @ mixes
        filled[:, ~train] -= errors @ mixes
        return self.gram.factor.T @ (self._makers @ filled) / self.alphas[:, None, None]

    def _errors(self, train: Mask) -> tuple[Floats, Floats]:
        """How far the training fit misses each left-out target, and the products of ``_left_out``."""
        left = np.flatnonzero(~train)
        residuals = self._residuals[:, left]
        errors = _solve_positive(self._makers[:, left[:, None], left], residuals)
        return errors, self._products - residuals[..., : self.q].mT @ errors


class _ByTraining(Ridge):
    """Solves on the training rows themselves, which is quickest when they are no more than half."""

    def _left_out(self, train: Mask) -> tuple[Floats, Floats]:
        weights, products = self._fit(train)
        between = self.gram.products[:, train]
        return (between[~train] - between[train].mean(axis=0)) @ weights, products

    def decoders(self, train: Mask, cancel: Floats) -> Floats:
        weights, products = self._fit(train)
        return self.gram.factor[train].T @ (weights @ self._mixes(products, cancel))

    def _fit(self, train: Mask) -> tuple[Floats, Floats]:
        """Each decoder's weights on the training rows (a, rows, q + c), and the products of ``_left_out``."""
        kernel, targets = self.gram.products[np.ix_(train, train)], self.targets[train]
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        targets -= targets.mean(axis=0)
        weights = _solve_shifted(kernel, self.alphas, targets)
        return weights, self.alphas[:, None, None] * (targets[:, : self.q].T @ weights)


class _ByDirections(Ridge):
    """Solves on the features' scatter matrix, and never forms one of n × n.

    In a large study only the leading directions are whitened. The others are taken to share one variance,
    which then acts as more α. docs/large-studies.md derives this.
    """

    def __init__(self, gram: Gram, alphas: Floats, targets: Floats, q: int, sets: Mask) -> None:
        count, self._level = gram.whitened_part
        super().__init__(gram, alphas + self._level, targets, q)
        self._leading = gram.factor[:, :count]
        if self._level:
            variances = np.vecdot(self._leading.T, self._leading.T)
            self._kept = np.sqrt(np.maximum(1 - self._level / variances, 0))[:, None]
            self._leading = self._leading * self._kept.T
        self._scatter = _scatters(self._leading, sets)
        self._maps, self._products = gram.factor.T @ targets, targets[:, :q].T @ targets
        self._totals = targets.sum(axis=0)

    def _left_out(self, train: Mask) -> tuple[Floats, Floats]:
        rows = self.gram.factor[~train]
        directions, products = self._fit(train, rows)
        return (rows + rows.sum(axis=0) / train.sum()) @ directions, products

    def decoders(self, train: Mask, cancel: Floats) -> Floats:
        directions, products = self._fit(train, self.gram.factor[~train])
        return directions @ self._mixes(products, cancel)

    def _fit(self, train: Mask, left_out: Floats) -> tuple[Floats, Floats]:
        """Every target's decoder (a, r, q + c), and the products of ``_left_out``."""
        q, size, targets = self.q, train.sum(), self.targets[~train]
        # 1. F'D and Q'D of the training rows about their mean. The factor's columns add up to zero.
        sums = self._totals - targets.sum(axis=0)
        maps = self._maps - left_out.T @ targets + np.outer(left_out.sum(axis=0), sums / size)
        products = self._products - targets[:, :q].T @ targets - np.outer(sums[:q], sums / size)

        # 2. Ridge regression on the leading directions.
        scatter, count = self._scatter(train), self._leading.shape[1]
        leading = maps[:count] * self._kept if self._level else maps
        slopes = _solve_shifted(scatter, self.alphas, leading)
        products = products - leading[:, :q].T @ slopes
        if not self._level:
            return slopes, products

        # 3. Every other direction is only divided by α. Left-out rows helped to find the leading
        # directions, which new people did not, so those two cases undo that differently.
        alphas = self.alphas[:, None, None]
        kept = 1 / np.maximum(self._kept, 1e-12) if train.all() else self._kept
        directions = maps / alphas
        directions[:, :count] += kept * (slopes - leading / alphas)
        return directions, products


def for_each_shrinkage(
    work: Callable[[Ridge, slice], Result],
    gram: Gram,
    shrinkages: Floats,
    targets: Floats,
    q: int,
    sets: Mask,
) -> Iterator[Result]:
    """Call ``work`` on a solver for each batch of the shrinkages, with that batch's place among them.

    ``sets`` (s, n) are the training sets that it will ask for.
    """
    n, width = gram.factor.shape
    if not (variance := gram.row_energy.mean()) > 0:
        raise DataError("The features leave no component to find. They must vary between participants.")
    alphas, everything = shrinkages * variance, slice(0, len(shrinkages))
    make: Callable[[], Ridge] | None = None
    if not gram.complete or n > min(_MOST_ROWS_SQUARED, _MOST_ROWS_PER_DIRECTION * width):
        make = partial(_ByDirections, gram, alphas, targets, q, sets)
    elif sets.mean(axis=1).max() < _ABOUT_HALF:
        make = partial(_ByTraining, gram, alphas, targets, q)
    elif n <= _FEW_ROWS:  # small arrays are quickest all at once
        make = partial(_ByRows, gram, alphas, targets, q)
    if make:
        # Among many small solves BLAS's threads only wait for each other, above all on a busy machine.
        with limited_threads(1) if n * width < _FEW_VALUES else nullcontext():
            result = work(make(), everything)
        yield result
    else:
        batches = [slice(at, at + 1) for at in range(len(alphas))]
        yield from in_threads(lambda at: work(_ByRows(gram, alphas[at], targets, q), at), batches)


def _solve_positive(systems: Floats, sides: Floats) -> Floats:
    """``np.linalg.solve`` for a stack of positive definite systems, by the quickest way for their shape."""
    size = systems.shape[-1]
    if sides.shape[-1] > size:
        return np.linalg.inv(systems) @ sides
    if len(systems) > 1 or size < _FEW_TO_FACTOR:
        return np.linalg.solve(systems, sides)
    # NumPy factors without holding the interpreter's lock, which SciPy would.
    return np.asarray(lapack.dpotrs(np.linalg.cholesky(systems[0]).T, sides[0])[0])[None]


def _solve_shifted(matrix: Floats, alphas: Floats, sides: Floats) -> Floats:
    """(matrix + αI)⁻¹ times the sides, for each α. The matrix is overwritten."""
    diagonal, solutions = matrix.diagonal().copy(), []
    for alpha in alphas:
        np.fill_diagonal(matrix, diagonal + alpha)
        solutions.append(_solve_positive(matrix[None], sides[None])[0])
    return np.stack(solutions)


def _residual_maker(gram: Gram, alpha: float) -> Floats:
    """R = α(K + αI)⁻¹ − 1/n, which turns a target into its residuals in the fit on everyone."""
    if alpha in gram.residual_makers:
        return gram.residual_makers[alpha]
    system = gram.products / alpha
    system.flat[:: len(system) + 1] += 1
    # Of the three steps, only the inversion of a triangle holds the interpreter's lock.
    triangle = lapack.dtrtri(np.linalg.cholesky(system).T, overwrite_c=True)[0]
    maker = triangle @ triangle.T
    maker -= 1 / len(maker)
    if len(maker) <= _MOST_ROWS_KEPT:
        gram.residual_makers[alpha] = maker
    return np.asarray(maker)


def _scatters(values: Floats, sets: Mask) -> Callable[[Mask], Floats]:
    """A function from any of the ``sets`` of rows to their scatter matrix about their own mean.

    Sets that are made of a few parts, such as folds, share one product for each part.
    """
    _, firsts, part_of = np.unique(np.packbits(sets, axis=0), axis=1, return_index=True, return_inverse=True)
    if len(firsts) > _MOST_PARTS:
        return Gram(values).scatter
    parts = (values[part_of.ravel() == part] for part in range(len(firsts)))
    products, totals = map(np.stack, zip(*((rows.T @ rows, rows.sum(axis=0)) for rows in parts), strict=True))
    return partial(_summed_scatter, products, totals, firsts)


def _summed_scatter(products: Floats, totals: Floats, firsts: np.ndarray, rows: Mask) -> Floats:
    included = 1.0 * rows[firsts]
    total = included @ totals
    return np.tensordot(included, products, 1) - np.outer(total, total / rows.sum())
