"""Scores with whole sites held out: does the pattern carry to a scanner that it has never seen?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Integers, Mask
from pedecure.decomposition.folds import assign_folds, members, splits_within
from pedecure.decomposition.terms import Term
from pedecure.errors import DataError
from pedecure.evaluation.associations import association_table
from pedecure.evaluation.correlations import score_frame
from pedecure.evaluation.heldout import Validated
from pedecure.evaluation.plan import FEWEST_FOLDS, Plan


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


def _parts(training: Mask, inner: Integers) -> Mask:
    """Sets of rows that no training set or tuning fold divides."""
    return members(np.unique(np.vstack([training, inner]), axis=1, return_inverse=True)[1].ravel())
