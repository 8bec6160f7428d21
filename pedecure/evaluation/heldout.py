"""Nested held-out scores: each fold is scored by a fit, tuning included, that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from pedecure.decomposition.arrays import Floats, Integers, Mask, nearest_rotation, ratio
from pedecure.decomposition.closed_form import Fits
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import splits_within
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods import Components, Method
from pedecure.evaluation.plan import Plan

_CLEAR_SIGNAL = 0.005


@dataclass(frozen=True)
class Validated:
    """A method's fit on everyone, and its fit without each fold. Scores are (n, c)."""

    method: Method
    whole: Components
    by_fold: Sequence[Components]
    gram: Gram
    plan: Plan

    @property
    def count(self) -> int:
        """How many components every fit has."""
        return min(len(fit.directions) for fit in (self.whole, *self.by_fold))

    @cached_property
    def in_sample(self) -> Floats:
        return self.gram.factor @ self.whole.directions.T

    @cached_property
    def held_out(self) -> Floats:
        training = self.plan.training
        return pooled_scores(self.by_fold, self.gram, self.plan.design, training, ~training, self.in_sample)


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
    return Validated(method, whole, by_fold, gram, plan)


def pooled_scores(
    fits: Sequence[Components], gram: Gram, design: Design, training: Mask, tested: Mask, reference: Floats
) -> Floats:
    """Each fit's scores of its ``tested`` rows, aligned with the whole fit's ``reference`` scores."""
    pooled = np.empty_like(reference)
    rotated = _how_many_to_rotate(gram, design, training, fits[0].n_outcome)
    for rows, left_out, fit, count in zip(training, tested, fits, rotated, strict=True):
        scores = gram.factor @ fit.directions.T
        scores -= scores[rows].mean(axis=0)
        pooled[left_out] = scores[left_out] @ _alignment(scores[rows], reference[rows], fit.n_outcome, count)
    return pooled


def _how_many_to_rotate(gram: Gram, design: Design, training: Mask, n_outcome: int) -> Integers:
    """How many of each fold's leading outcome components may be rotated towards the whole fit's.

    That fit has seen the held-out outcomes. Without signal, its axes are just those along which chance was
    kindest, and rotating to them would create an association. So only components that show a signal in
    the fold's own training rows are rotated, and a single outcome component never is.
    """
    if n_outcome < 2:
        return np.zeros(len(training), dtype=np.intp)
    chances = Fits(gram, design, training).chance_of_outcome_maps()[:, 0, :n_outcome]
    clear = np.cumprod(chances < _CLEAR_SIGNAL, axis=1).sum(axis=1)
    # All but one leave the last no choice of axis.
    return np.where(clear == design.k - 1, n_outcome, clear)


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
