"""Does nuisance still leak? Intervals, a check for curved effects, and where the groups do not overlap."""

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtrc

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.design import Design
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import Kind, Term
from pedecure.evaluation.correlations import component_names

# All folds share the sample's error in the nuisance maps, so pooled held-out correlations miss the truth
# by up to √2 times as much as those of an independent sample.
_SHARED_ERROR = np.sqrt(2)
_CURVATURE_LEVEL = 0.01
_FEWEST_VALUES_FOR_A_CURVE = 6
_NOTABLE_SHARE = 0.1


def leakage_intervals(scores: Floats, design: Design, groups: Integers | None) -> pd.DataFrame:
    """95% intervals for each nuisance term's partial correlation with the fitted scores in new people."""
    regression, rows = Regression.of_scores(design, scores.T), []
    residuals = scores.T - scores.mean(axis=0)[:, None] - regression.slopes @ design.columns
    for term, at in design.reported[len(design.outcome) :]:
        estimate = regression.r(at)
        inflation = _design_effect(residuals, regression.inverse[at] @ design.columns, groups)
        margin = _SHARED_ERROR * np.sqrt(
            chdtri(term.width, 0.05) * inflation / max(int(regression.df) - 1, 1)
        )
        low, high = (
            np.tanh(np.arctanh(estimate.clip(-1 + 1e-12, 1 - 1e-12)) + side * margin) for side in (-1, 1)
        )
        low = low if term.width == 1 else np.maximum(low, 0)
        figures = zip(component_names(len(estimate)), estimate, low, high, strict=True)
        rows += [(name, term.name, *values) for name, *values in figures]
    return pd.DataFrame(rows, columns=["component", "variable", "partial_r", "low", "high"])


def _design_effect(residuals: Floats, influence: Floats, groups: Integers | None) -> Floats:
    """How much dependent rows and unequal variances add to a term's sampling variance, for each score."""
    influence = np.linalg.qr(influence.T)[0]
    units = np.arange(len(influence)) if groups is None else groups
    robust = [
        np.square(pd.DataFrame(influence * residual[:, None]).groupby(units).sum()).to_numpy().sum()
        for residual in residuals
    ]
    plain = influence.shape[1] * np.square(residuals).mean(axis=1)
    return np.maximum(np.array(robust) / np.maximum(plain, np.finfo(float).tiny), 1)


def curvature(scores: Floats, design: Design) -> pd.DataFrame:
    """Whether held-out scores depend on the square or cube of a numeric term, and which terms to add."""
    rows = []
    for term in design.nuisance:
        values = term.columns[:, 0]
        if term.kind is not Kind.NUMBER or len(np.unique(values)) < _FEWEST_VALUES_FOR_A_CURVE:
            continue
        values = (values - values.mean()) / values.std()
        wider = Design(
            design.outcome, (*design.nuisance, Term("curve", np.column_stack([values**2, values**3])))
        )
        regression = Regression.of_scores(wider, scores.T)
        added, df = wider.present[-2:], regression.df
        if not added.any() or df < 3:
            continue
        noise = np.maximum(regression.unexplained / df, np.finfo(float).tiny ** 0.5)
        p = fdtrc(added.sum(), df, regression.explained(wider.slices[-1]) / added.sum() / noise)
        cubic = fdtrc(1, df, regression.explained(slice(wider.m - 1, wider.m)) / noise) < 0.05
        is_column = term.sources == (term.name,)
        quoted = f"`{term.name}`" if is_column and not term.name.isidentifier() else term.name
        for index, name in enumerate(component_names(scores.shape[1])):
            curved = bool(p[index] < _CURVATURE_LEVEL)
            powers = [
                power
                for power, needed in ((2, added[0]), (3, cubic[index] or not added[0]))
                if needed and curved
            ]
            remedy = [f"I({quoted}**{power})" for power in powers]
            rows.append((name, term.name, regression.r(wider.slices[-1])[index], curved, remedy))
    return pd.DataFrame(rows, columns=["component", "variable", "partial_r", "curved", "add_terms"])


def overlap(design: Design) -> pd.DataFrame:
    """For a categorical outcome, who has nuisance values at which some group has nobody."""
    rows = []
    for outcome in design.outcome:
        classes = pd.Series(
            np.char.mod("%g", outcome.columns[:, 0])
            if outcome.codes is None
            else np.array(outcome.levels)[outcome.codes]
        )
        if outcome.codes is None and classes.nunique() > 2:
            continue
        for term in design.nuisance:
            if term.codes is not None:
                levels = pd.Series(np.array(term.levels)[term.codes])
                lacking = classes.groupby(levels).nunique() < classes.nunique()
                count = int(levels.isin(lacking.index[lacking]).sum())
                detail = "levels that lack a group: " + (", ".join(lacking.index[lacking]) or "none")
            elif term.width == 1:
                values = pd.Series(term.columns[:, 0])
                ranges = values.groupby(classes).agg(["min", "max"])
                count = int((~values.between(ranges["min"].max(), ranges["max"].min())).sum())
                detail = "; ".join(
                    f"{level} from {low:g} to {high:g}" for level, (low, high) in ranges.iterrows()
                )
            else:
                continue
            rows.append((outcome.name, term.name, count, count > _NOTABLE_SHARE * design.n, detail))
    return pd.DataFrame(rows, columns=["outcome", "variable", "n_outside", "notable", "detail"])


def confounding(design: Design) -> pd.DataFrame:
    """Each nuisance term's plain correlation (or adjusted R) with the outcome's first column."""
    outcome = design.columns[:1]
    figures = [
        Regression.of_scores(Design((term,), ()), outcome).r(slice(0, term.width)).item()
        for term in design.nuisance
    ]
    return pd.DataFrame(
        {"variable": [term.name for term in design.nuisance], "r": np.array(figures, dtype=float)}
    )
