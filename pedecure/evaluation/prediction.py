"""How well each method's first scores predict each variable when held out, beside two plain baselines."""

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.terms import Term
from pedecure.evaluation.plan import Plan

NUISANCE_ALONE, MEAN_ALONE = "nuisance-alone", "mean-alone"


def prediction_table(
    first_scores: dict[tuple[str, str], tuple[Floats, bool]], row_means: Floats, plan: Plan
) -> pd.DataFrame:
    """``first_scores`` has scores (n,) by method and name, and whether the outcome set their sign."""
    design = plan.design
    predictors: dict[tuple[str, str | None], tuple[Floats, bool]] = {
        name: (scores[:, None], rises and design.k == 1) for name, (scores, rises) in first_scores.items()
    }
    if design.nuisance:
        predictors[NUISANCE_ALONE, None] = (design.columns[design.k :].T, False)
    predictors[MEAN_ALONE, None] = (row_means[:, None], False)
    rows = [
        (method, name, term.name, *_accuracy(values, term, plan.training, rises and index == 0))
        for (method, name), (values, rises) in predictors.items()
        for index, term in enumerate(design.outcome if method == NUISANCE_ALONE else design.terms)
    ]
    return pd.DataFrame(rows, columns=["method", "component", "variable", "metric", "value"])


def auc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive row outscores a negative one."""
    count = positive.sum()
    ranks = pd.Series(scores).rank().to_numpy()
    return float((ranks[positive].sum() - count * (count + 1) / 2) / (count * (len(scores) - count)))


def _accuracy(predictors: Floats, term: Term, training: Mask, rises: bool) -> tuple[str, float]:
    """R², or AUC averaged over levels, of a linear prediction that is itself fitted without each fold."""
    values, codes = term.columns, term.codes
    if codes is None and term.width == 1 and len(np.unique(values)) == 2:
        codes = (values[:, 0] == values.max()).astype(np.intp)
    if codes is not None:
        if rises:
            return "auc", auc(predictors[:, 0], codes == 1)
        values = (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
        if predictors.shape[1] == 1:
            # Only a direction is left to choose. Choosing it fold by fold would rank a useless score below
            # chance.
            areas = np.array([auc(predictors[:, 0], level == 1) for level in values.T])
            return "auc", float(np.maximum(areas, 1 - areas).mean())
    predictors = predictors - predictors.mean(axis=0)
    linear, intercepts = np.empty_like(values), np.empty_like(values)
    for rows in training:
        centre = predictors[rows].mean(axis=0)
        centred = predictors[rows] - centre
        slopes = np.linalg.pinv(centred.T @ centred, 1e-10, hermitian=True) @ (centred.T @ values[rows])
        # A score that fell with the outcome by chance must not be turned round.
        slopes = np.maximum(slopes, 0) if rises else slopes
        linear[~rows], intercepts[~rows] = (
            predictors[~rows] @ slopes,
            values[rows].mean(axis=0) - centre @ slopes,
        )
    if codes is None:
        return "r2", float(
            1 - (np.square(values - linear - intercepts).mean(axis=0) / values.var(axis=0)).mean()
        )
    return "auc", float(np.mean([auc(linear[:, level], codes == level) for level in range(values.shape[1])]))
