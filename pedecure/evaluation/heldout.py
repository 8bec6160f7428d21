"""Nested held-out scores: each fold is scored by a fit, tuning included, that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from pedecure.decomposition.arrays import Floats, Integers, Mask, nearest_rotation, ratio
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import splits_within
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods import Components, Method
from pedecure.evaluation.plan import Plan


@dataclass(frozen=True)
class Validated:
    """A method's fit on everyone, and on each ``training`` set (s, n), which scores its ``tested`` rows.

    Scores of components are (n, c). Adjusted scores are (n, k), or (n, 0) for a method that has none.
    """

    method: Method
    whole: Components
    by_fold: Sequence[Components]
    gram: Gram
    design: Design
    training: Mask
    tested: Mask
    in_sample: Floats

    @property
    def count(self) -> int:
        """How many components every fit has."""
        return min(len(fit.directions) for fit in (self.whole, *self.by_fold))

    @cached_property
    def held_out(self) -> Floats:
        """Each set's scores of its tested rows, lined up with the components of the fit on everyone."""
        reference = self.in_sample[:, : self.count]
        pooled = np.empty_like(reference)
        for rows, tested, fit, count in zip(
            self.training, self.tested, self.by_fold, self._rotated, strict=True
        ):
            scores = self.gram.factor @ fit.directions.T
            scores -= scores[rows].mean(axis=0)
            scores[:, : fit.n_outcome] *= fit.gain
            pooled[tested] = scores[tested] @ _alignment(scores[rows], reference[rows], fit.n_outcome, count)
        return pooled

    @cached_property
    def adjusted_in_sample(self) -> Floats:
        if not self.whole.adjusted:
            return np.empty((self.design.n, 0))
        return self.whole.adjusted.scores(self.gram, self.design, np.ones(self.design.n, dtype=bool))

    @cached_property
    def adjusted_held_out(self) -> Floats:
        pooled = np.empty((self.design.n, self.design.k if self.whole.adjusted else 0))
        for rows, tested, fit in zip(self.training, self.tested, self.by_fold, strict=True):
            if fit.adjusted:
                pooled[tested] = (
                    fit.adjusted.scores(self.gram, self.design, rows)[tested] * fit.adjusted.gains
                )
        return pooled

    def refitted(
        self, by_fold: Sequence[Components], gram: Gram, training: Mask, tested: Mask
    ) -> "Validated":
        """The same fit on everyone, beside fits on other sets of rows, for their held-out scores."""
        return replace(self, by_fold=by_fold, gram=gram, training=training, tested=tested)

    def signed(self, whole: Components) -> "Validated":
        """With the fit on everyone given its final signs."""
        return replace(self, whole=whole, in_sample=self.gram.factor @ whole.directions.T)

    @property
    def _rotated(self) -> Integers:
        """How many of each set's leading outcome components may be rotated towards the whole fit's.

        That fit has seen the held-out outcomes. Without signal, its axes are just those along which chance
        was kindest, and rotating to them would create an association. So only components that show a signal
        in the set's own training rows are rotated, and a single outcome component never is.
        """
        n_outcome = self.by_fold[0].n_outcome
        if n_outcome < 2:
            return np.zeros(len(self.training), dtype=np.intp)
        clear = self.method.count_clear(self.gram, self.design, self.training, self.by_fold)
        # All but one leave the last no choice of axis.
        return np.where(clear >= min(self.design.k - 1, n_outcome), n_outcome, clear)


def validate(method: Method, gram: Gram, plan: Plan, count: int) -> Validated:
    """Fit as many components, up to ``count``, as every fold allows.

    A training set's folds serve to tune it.
    """
    masks = np.concatenate([np.ones((1, plan.design.n), dtype=bool), plan.training])
    fits = method.fit(gram, plan.design, masks, splits_within(masks, plan.folds), count)
    count = min(len(fit.directions) for fit in fits)
    whole, *by_fold = (
        replace(fit, directions=fit.directions[:count], n_outcome=min(fit.n_outcome, count)) for fit in fits
    )
    in_sample = gram.factor @ whole.directions.T
    return Validated(method, whole, by_fold, gram, plan.design, plan.training, ~plan.training, in_sample)


def _alignment(scores: Floats, reference: Floats, n_outcome: int, n_rotated: int) -> Floats:
    """The (c, c) matrix that lines a fold's components up with the reference, judged on training rows.

    Outcome components after the rotated ones stay as they are; the others are swapped and flipped.
    """
    reference = reference - reference.mean(axis=0)
    similarity = ratio(
        scores.T @ reference, np.outer(*(np.linalg.norm(one, axis=0) for one in (scores, reference)))
    )
    matrix = np.eye(len(similarity))
    first, later = slice(0, n_rotated), slice(n_outcome, None)
    if n_rotated:
        matrix[first, first] = nearest_rotation((scores.T @ reference)[first, first])
    matrix[later, later] = _matching(similarity[later, later])
    return matrix


def _matching(similarity: Floats) -> Floats:
    """The signed permutation that pairs the most similar components."""
    pairs = linear_sum_assignment(np.abs(similarity), maximize=True)
    matrix = np.zeros_like(similarity)
    matrix[pairs] = np.where(similarity[pairs] < 0, -1, 1)
    return matrix
