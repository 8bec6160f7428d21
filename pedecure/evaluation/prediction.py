"""How well scores predict each variable, beside plain baselines, and what they add to the nuisance terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import Term, as_categories
from pedecure.evaluation.intervals import Estimate, Interval, Sampling, auc_of, r_squared_of

NUISANCE_ALONE, MEAN_ALONE = "nuisance-alone", "mean-alone"
PREDICTION = ["method", "component", "variable", "metric", *Interval._fields]
ADDED_VALUE = ["component", "variable", "metric", "nuisance_alone", "with_score", *Interval._fields]


class Predictor(NamedTuple):
    """Columns (n, c) to predict from. The last one ``rises`` if it was fitted to rise with the outcome."""

    columns: Floats
    rises: bool = False


def prediction_table(
    scores: Mapping[tuple[str, str], Predictor],
    row_means: Floats | None,
    design: Design,
    training: Mask,
    sampling: Sampling,
) -> pd.DataFrame:
    """``scores`` are by method and name. ``training`` (folds, n) has the rows outside each fold."""
    predictors: dict[tuple[str, str | None], Predictor] = {}
    predictors.update(scores.items())
    if design.nuisance:
        predictors[NUISANCE_ALONE, None] = Predictor(design.curved.columns)
    if row_means is not None:
        predictors[MEAN_ALONE, None] = Predictor(row_means[:, None])
    terms, rows = list(map(as_categories, design.terms)), []
    for (method, name), (columns, rises) in predictors.items():
        for index, term in enumerate(terms[: len(design.outcome)] if method == NUISANCE_ALONE else terms):
            estimate = _accuracy(Predictor(columns, rises and index == 0), term, training)
            own = replace(sampling, regressed=term.codes is None or columns.shape[1] > 1)
            rows.append((method, name, term.name, _metric(term), *_interval(estimate, term, own)))
    return pd.DataFrame(rows, columns=PREDICTION)


def added_value_table(
    scores: Mapping[str, Predictor], design: Design, training: Mask, sampling: Sampling
) -> pd.DataFrame:
    """Each outcome predicted from the nuisance terms, with and without each score, and the difference."""
    rows, nuisance, sampling = [], design.curved.columns, replace(sampling, regressed=True)
    for term in map(as_categories, design.outcome if design.nuisance else ()):
        alone = _accuracy(Predictor(nuisance), term, training)
        for name, score in scores.items():
            both = _accuracy(Predictor(np.hstack([nuisance, score.columns]), score.rises), term, training)
            rows.append(
                (name, term.name, _metric(term), alone.value, both.value, *sampling.gain(both - alone))
            )
    return pd.DataFrame(rows, columns=ADDED_VALUE)


def auc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive row outscores a negative one."""
    return auc_of(scores, positive).value


def _metric(term: Term) -> str:
    return "r2" if term.codes is None else "auc"


def _interval(estimate: Estimate, term: Term, sampling: Sampling) -> Interval:
    if term.codes is None:
        return sampling.r_squared(estimate)
    size = int(np.median(np.bincount(term.codes))) if len(term.levels) > 2 else int(term.codes.sum())
    return sampling.auc(estimate, (size, len(term.codes) - size))


def _accuracy(predictor: Predictor, term: Term, training: Mask) -> Estimate:
    """R², or AUC averaged over levels, of a linear prediction that is itself fitted without each fold."""
    if term.codes is None:
        linear, intercepts = _cross_validated(predictor, term.columns, training)
        return r_squared_of(linear + intercepts, term.columns)
    levels = np.unique(term.codes)
    classes = term.codes == (levels[1:] if len(levels) == 2 else levels)[:, None]
    if predictor.columns.shape[1] > 1:
        # Without the intercepts, which fall in a fold whenever its own share of a class rises.
        linear, _ = _cross_validated(predictor, 1.0 * classes.T, training)
        areas = [auc_of(column, members) for column, members in zip(linear.T, classes, strict=True)]
    else:
        areas = [auc_of(predictor.columns[:, 0], members) for members in classes]
        if not predictor.rises:
            # Only a direction is left to choose. Choosing it fold by fold would rank a useless score below
            # chance.
            areas = [one if one.value >= 0.5 else Estimate(1 - one.value, -one.influence) for one in areas]
    influence = np.mean([one.influence for one in areas], axis=0)
    return Estimate(float(np.mean([one.value for one in areas])), influence)


def _cross_validated(predictor: Predictor, values: Floats, training: Mask) -> tuple[Floats, Floats]:
    """Each fold's prediction of values (n, w) by least squares on the others: linear part, and intercept."""
    columns = predictor.columns - predictor.columns.mean(axis=0)
    columns /= np.where(columns.any(axis=0), columns.std(axis=0), 1)
    linear, intercepts = np.empty_like(values), np.empty_like(values)
    for rows in training:
        centre = columns[rows].mean(axis=0)
        centred = columns[rows] - centre
        products, cross = centred.T @ centred, centred.T @ values[rows]
        slopes = np.linalg.pinv(products, 1e-10, hermitian=True) @ cross
        if predictor.rises and slopes[-1, 0] < 0:
            # A score that fell with the outcome by chance is left out, not turned round.
            products[-1], products[:, -1] = 0, 0
            slopes = np.linalg.pinv(products, 1e-10, hermitian=True) @ cross
        linear[~rows] = columns[~rows] @ slopes
        intercepts[~rows] = values[rows].mean(axis=0) - centre @ slopes
    return linear, intercepts
