"""Nested held-out scores: each fold is scored by a fit, tuning included, that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from pedecure.decomposition.arrays import Floats, Mask, nearest_rotation, ratio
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
        return pooled_scores(self.by_fold, self.gram, self.plan.design, self.plan.training, self.in_sample)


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
    fits: Sequence[Components], gram: Gram, design: Design, training: Mask, reference: Floats
) -> Floats:
    """Each fit's scores outside its training rows, aligned with the whole fit's ``reference`` scores."""
    pooled = np.empty_like(reference)
    for rows, fit, rotate in zip(training, fits, _may_rotate(gram, design, training, fits[0]), strict=True):
        scores = gram.factor @ fit.directions.T
        scores -= scores[rows].mean(axis=0)
        pooled[~rows] = scores[~rows] @ _alignment(scores[rows], reference[rows], fit.n_outcome, rotate)
    return pooled


def _may_rotate(gram: Gram, design: Design, training: Mask, fit: Components) -> Mask:
    """Which folds' outcome components may be rotated towards the whole fit's.

    That fit has seen the held-out outcomes. Without signal, its axes are just those along which chance was
    kindest, and rotating to them would create an association. So a fold is rotated only if its own training
    rows show a signal, and a single outcome component never is.
    """
    if fit.n_outcome < 2:
        return np.zeros(len(training), dtype=bool)
    return Fits(gram, design, training).chance_of_outcome_maps()[:, 0] < _CLEAR_SIGNAL


def _alignment(scores: Floats, reference: Floats, n_outcome: int, rotate: bool) -> Floats:
    """The (c, c) matrix that lines a fold's components up with the reference, judged on training rows.

    Outcome components stay as they are unless ``rotate`` is set; the others are swapped and flipped.
    """
    reference = reference - reference.mean(axis=0)
    similarity = ratio(
        scores.T @ reference, np.outer(*(np.linalg.norm(s, axis=0) for s in (scores, reference)))
    )
    matrix = np.eye(len(similarity))
    outcome, later = slice(0, n_outcome), slice(n_outcome, None)
    if rotate:
        matrix[outcome, outcome] = nearest_rotation((scores.T @ reference)[outcome, outcome])
    matrix[later, later] = _matching(similarity[later, later])
    return matrix


def _matching(similarity: Floats) -> Floats:
    """The signed permutation that pairs the most similar components."""
    pairs = linear_sum_assignment(np.abs(similarity), maximize=True)
    matrix = np.zeros_like(similarity)
    matrix[pairs] = np.where(similarity[pairs] < 0, -1, 1)
    return matrix
