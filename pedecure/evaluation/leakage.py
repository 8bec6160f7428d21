"""Does nuisance still leak? Intervals, a check for curved effects, and where the groups do not overlap."""

import re

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtrc

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.design import Design
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import Term
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.plan import Plan

# All folds share the sample's error in the nuisance maps, so pooled held-out correlations miss the truth
# by up to √2 times as much as those of an independent sample.
_SHARED_ERROR = np.sqrt(2)
_CURVATURE_LEVEL = 0.01
_FEWEST_VALUES_FOR_A_CURVE = 6
_NOTABLE_SHARE = 0.1


def leakage_intervals(scores: Floats, plan: Plan) -> pd.DataFrame:
    """95% intervals for each nuisance term's partial correlation with the fitted scores in new people."""
    design, rows = plan.design, []
    regression = Regression.of_scores(design.whole, scores.T)
    columns = design.whole.dense()
    residuals = scores.T - scores.mean(axis=0)[:, None] - regression.slopes[0, 0] @ columns
    for term, own in design.reported[len(design.outcome) :]:
        estimate = regression.r(own)[0, 0]
        inflation = _design_effect(residuals, regression.inverse[0, 0, own] @ columns, plan)
        margin = _SHARED_ERROR * np.sqrt(
            chdtri(term.width, 0.05) * inflation / max(design.whole.df.item() - 1, 1)
        )
        low, high = (
            np.tanh(np.arctanh(estimate.clip(-1 + 1e-12, 1 - 1e-12)) + side * margin) for side in (-1, 1)
        )
        low = low if term.width == 1 else np.maximum(low, 0)
        figures = zip(component_names(len(estimate)), estimate, low, high, strict=True)
        rows += [(name, term.name, *values) for name, *values in figures]
    return pd.DataFrame(rows, columns=["component", "variable", "partial_r", "low", "high"])


def _design_effect(residuals: Floats, influence: Floats, plan: Plan) -> Floats:
    """How much dependent rows and unequal variances add to a term's sampling variance, for each score."""
    influence = np.linalg.qr(influence.T)[0]
    units = np.arange(plan.design.n) if plan.groups is None else plan.groups
    robust = [
        np.square(pd.DataFrame(influence * own[:, None]).groupby(units).sum()).to_numpy().sum()
        for own in residuals
    ]
    plain = influence.shape[1] * np.square(residuals).mean(axis=1)
    return np.maximum(np.array(robust) / np.maximum(plain, np.finfo(float).tiny), 1)


def curvature(scores: Floats, design: Design) -> pd.DataFrame:
    """Whether held-out scores depend on the square or cube of a numeric term, and which terms to add."""
    rows = []
    for term in design.nuisance:
        values = term.columns[:, 0]
        is_expression = re.fullmatch(r"[\w.]+\(.*\)", term.name)
        if term.codes is not None or is_expression or len(np.unique(values)) < _FEWEST_VALUES_FOR_A_CURVE:
            continue
        values = (values - values.mean()) / values.std()
        wider = Design(
            design.outcome, (*design.nuisance, Term("curve", np.column_stack([values**2, values**3])))
        )
        added, df = wider.whole.present[0, -2:], wider.whole.df.item()
        if not added.any() or df < 3:
            continue
        regression = Regression.of_scores(wider.whole, scores.T)
        noise = np.maximum(regression.unexplained[0, 0] / df, np.finfo(float).tiny ** 0.5)
        p = fdtrc(added.sum(), df, regression.explained(wider.slices[-1])[0, 0] / added.sum() / noise)
        cubic = fdtrc(1, df, regression.explained(slice(wider.m - 1, wider.m))[0, 0] / noise) < 0.05
        quoted = term.name if term.name.isidentifier() else f"`{term.name}`"
        for index, name in enumerate(component_names(scores.shape[1])):
            curved = bool(p[index] < _CURVATURE_LEVEL)
            powers = [
                power
                for power, needed in ((2, added[0]), (3, cubic[index] or not added[0]))
                if needed and curved
            ]
            remedy = [f"I({quoted}**{power})" for power in powers]
            rows.append((name, term.name, regression.r(wider.slices[-1])[0, 0, index], curved, remedy))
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
    outcome = design.whole.columns.outcome[0, 0, :1]
    figures = [
        Regression.of_scores(Design((term,), ()).whole, outcome).r(slice(0, term.width)).item()
        for term in design.nuisance
    ]
    return pd.DataFrame(
        {"variable": [term.name for term in design.nuisance], "r": np.array(figures, dtype=float)}
    )
