"""Scores with whole sites held out: does the pattern carry to a scanner that it has never seen?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds, members, splits_within
from pedecure.decomposition.terms import Term
from pedecure.errors import DataError
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.correlations import adjusted_names, score_frame
from pedecure.evaluation.heldout import Validated
from pedecure.evaluation.intervals import Interval, Sampling, auc_of
from pedecure.evaluation.plan import FEWEST_FOLDS, Plan

BY_SITE = ["held_out", "site", "component", "variable", "n", "metric", *Interval._fields]


@dataclass(frozen=True)
class SitesHeldOut:
    """Each row's ``scores`` from a fit that saw nobody of its ``site``, and what each such fit chose."""

    site: Term
    scores: pd.DataFrame
    associations: pd.DataFrame
    tuning: list[dict[str, Any]]


def sites_held_out(fits: Sequence[Validated], plan: Plan, site: Term, count: int) -> SitesHeldOut:
    """``count`` components of the first of the ``fits``, and the adjusted scores of the last.

    Each fit on other sites is tuned as the fit on everyone was, so the result describes the saved model.
    """
    design = plan.design
    tested = members(assign_folds(design, plan.folds.max() + 1, site.codes, plan.random("sites")))
    # Whoever has a session or a relative at the held-out site is not trained on either.
    groups = np.arange(design.n) if plan.groups is None else plan.groups
    training = np.stack([~np.isin(groups, groups[rows]) for rows in tested])
    if not training.any(axis=1).all():
        raise DataError("Everyone at the other sites has a session, or one of their --groups, at this one.")
    # In a large study each pairing of a site fold with a tuning fold costs work in every pass.
    inner = plan.folds if fits[0].gram.complete else plan.folds % FEWEST_FOLDS
    if min(len(np.unique(inner[rows])) for rows in training) < 2:
        raise DataError("The other sites lie in one fold, which leaves none to tune on.")

    refits = []
    for fit in fits:
        gram = fit.gram.covering(design, _parts(training, inner))
        by_set = fit.method.fit(gram, design, training, splits_within(training, inner), count)
        refits.append(fit.refitted(by_set, gram, training, tested))
    scores = score_frame(refits[0].held_out, refits[-1].adjusted_held_out)
    table = association_table(scores, design, "", "").drop(columns=["method", "sample", "p"])
    tuning = [fit.tuning for fit in refits[0].by_fold]
    return SitesHeldOut(site, scores, table.assign(held_out=site.name, folds=len(tested)), tuning)


def by_site_table(scores: pd.DataFrame, site: Term, design: Design, groups: Integers | None) -> pd.DataFrame:
    """Each site's size and result, for scores from fits that saw nobody of that site.

    The result is the AUC for two classes, and otherwise the correlation. PC1 faces the outcome's first
    column, and each adjusted score its own.
    """
    columns = [(term, index) for term in design.outcome for index in range(term.width)]
    faced = {"PC1": columns[0]} | dict(zip(adjusted_names(len(columns)), columns, strict=True))
    rows = []
    for name, (term, index) in faced.items():
        if name not in scores:
            continue
        values, score = term.columns[:, index], scores[name].to_numpy()
        metric = "auc" if len(np.unique(values)) == 2 else "r"
        for code, level in enumerate(site.levels):
            here = np.asarray(site.codes) == code
            result = _site_result(score[here], values[here], metric, Sampling(groups).of_rows(here))
            rows.append((site.name, level, name, _column_name(term, index), here.sum(), metric, *result))
    return pd.DataFrame(rows, columns=BY_SITE)


def _site_result(scores: Floats, values: Floats, metric: str, sampling: Sampling) -> Interval:
    if len(np.unique(values)) < 2:
        return Interval(np.nan, np.nan, np.nan)
    if sampling.groups is not None and not sampling.groups.any():
        sampling = Sampling()  # the site is itself the group, and the interval is for that site alone
    if metric == "r":
        return sampling.correlation(scores - scores.mean(), values - values.mean(), len(values) - 1)
    positive = values == values.max()
    return sampling.auc(auc_of(scores, positive), (positive.sum(), (~positive).sum()))


def _column_name(term: Term, index: int) -> str:
    if term.width == 1:
        return term.name
    if not term.levels:
        return f"{term.name}[{index + 1}]"
    return f"{term.name}: {term.levels[index + 1] if index else f'not {term.levels[0]}'}"


def _parts(training: Mask, inner: Integers) -> Mask:
    """Sets of rows that no training set or tuning fold divides."""
    return members(np.unique(np.vstack([training, inner]), axis=1, return_inverse=True)[1].ravel())
