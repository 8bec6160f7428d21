"""Does nuisance still leak into a score? What is seen, what is ruled out, and whether its spread changes."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from pedecure.decomposition.arrays import Floats, Integers, orthonormalizing, ratio
from pedecure.decomposition.design import Design
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import Term
from pedecure.evaluation.associations import Dependence, NuisanceTerm, with_curve
from pedecure.evaluation.statistic import unit_sums

COLUMNS = ["partial_r", "low", "high", "at_most", "resolution", "expected", "leaks", "spread_ratio"]
# All folds share the sample's error in the nuisance maps, so pooled held-out correlations have up to twice
# the variance about the truth of those in an independent sample.
_SHARED_ERROR = 2
_CURVE_LEVEL, _SPREAD_LEVEL, _NOTABLE_RATIO = 0.01, 0.001, 1.5
_FEWEST_FOR_A_SPREAD = 10


def leakage_table(
    scores: pd.DataFrame, design: Design, groups: Integers | None, held_out: bool
) -> pd.DataFrame:
    """A row for each nuisance term and score. docs/outputs.md explains the ``COLUMNS``."""
    dependence = Dependence(design, scores.to_numpy().T)
    residuals = dependence.scores - dependence.regression.slopes @ dependence.wider.columns
    residuals -= residuals.mean(axis=1, keepdims=True)
    tables = [
        pd.DataFrame(
            {
                "component": scores.columns,
                "variable": place.term.name,
                **_bounds(dependence, place, residuals, groups, held_out),
                "spread_ratio": _spread_ratios(residuals, place.term),
            }
        )
        for place in dependence.nuisance
    ]
    if not tables:
        return pd.DataFrame(columns=["component", "variable", *COLUMNS])
    return pd.concat(tables, ignore_index=True)


def _bounds(
    dependence: Dependence, place: NuisanceTerm, residuals: Floats, groups: Integers | None, held_out: bool
) -> dict[str, np.ndarray]:
    """The 95% interval for the fitted score's dependence on one term in more people like these."""
    regression, shared = dependence.regression, _SHARED_ERROR if held_out else 1
    df, width = max(int(regression.df) - 1, 1), max(int(regression.width(place.straight)), 1)

    def variance(at: slice) -> Floats:
        """Of the correlation with one of these columns, on Fisher's scale."""
        return (
            shared * _design_effect(residuals, regression.inverse[at] @ dependence.wider.columns, groups) / df
        )

    # 1. The straight line, or all of a category's columns at once.
    line, margin = regression.r(place.straight), np.sqrt(chdtri(width, 0.05) * variance(place.straight))
    low, high = (np.tanh(np.arctanh(line.clip(-1 + 1e-12, 1 - 1e-12)) + side * margin) for side in (-1, 1))
    low = low if width == 1 else np.maximum(low, 0)
    leaks = (low > 0) | (high < 0)

    # 2. A curve adds what is seen of it and what could go unseen, to each end that points away from zero.
    curve, unseen = dependence.curve_r(place), np.zeros_like(line)
    if n_bends := int(regression.width(place.bends)):
        leaks |= chdtrc(n_bends, regression.r_squared(place.bends) / variance(place.bends)) < _CURVE_LEVEL
        unseen = np.sqrt(n_bends * variance(place.bends) / shared)
    most_curve = np.minimum(curve + unseen, 1)
    low = np.where(low < 0, with_curve(low, most_curve), low)
    high = np.where(high > 0, with_curve(high, most_curve), high)

    # 3. Each slope that a fit learns has an error, which held-out scores of the same sample do not show.
    estimate = with_curve(line, curve)
    learnt = (width + n_bends) / df if held_out else 0
    return {
        "partial_r": estimate,
        "low": low,
        "high": high,
        "at_most": np.maximum(np.abs(low), np.abs(high)),
        "resolution": with_curve(np.tanh(margin), np.minimum(unseen, 1)),
        "expected": np.sqrt(np.minimum(estimate**2 + learnt, np.maximum(low**2, high**2))),
        "leaks": leaks,
    }


def _design_effect(residuals: Floats, influence: Floats, groups: Integers | None) -> Floats:
    """How much dependent rows and unequal variances add to a term's sampling variance, for each score."""
    influence = (influence.T @ orthonormalizing(influence.T)).T
    robust = [np.square(unit_sums(influence * residual, groups)).sum() for residual in residuals]
    return np.maximum(ratio(np.array(robust), len(influence) * np.square(residuals).mean(axis=1)), 1)


def _spread_ratios(residuals: Floats, term: Term) -> Floats:
    """For each score, its greatest spread in a level or a third of the term over its least.

    NaN unless that ratio is both large and beyond chance, by Levene's test.
    """
    nothing, values = np.full(len(residuals), np.nan), pd.Series(term.columns[:, 0])
    if term.codes is not None:
        levels = term.codes
    elif term.width == 1:
        levels = np.asarray(values.rank() * 3 // (len(values) + 1) if values.nunique() > 3 else values)
    else:
        return nothing
    enough = pd.Series(levels).map(pd.Series(levels).value_counts()).to_numpy() >= _FEWEST_FOR_A_SPREAD
    codes, kept = pd.factorize(levels[enough])
    if len(kept) < 2:
        return nothing
    residuals, sizes = residuals[:, enough], np.bincount(codes)
    classes = Term("levels", 1.0 * (codes[:, None] == np.arange(1, len(kept))))
    share = Regression.of_scores(Design((classes,), ()), np.abs(residuals)).r_squared(slice(0, classes.width))
    spreads = np.sqrt(unit_sums(np.square(residuals), codes) / sizes)
    ratios = ratio(spreads.max(axis=1), spreads.min(axis=1))
    notable = (chdtrc(classes.width, share * len(codes)) < _SPREAD_LEVEL) & (ratios > _NOTABLE_RATIO)
    return np.where(notable, ratios, nothing)
