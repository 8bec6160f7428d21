"""Associations with whole sites held out: does the pattern carry to a scanner it has never seen?"""

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Integers, Mask
from pedecure.decomposition.folds import assign_folds, design_by_part, members, splits_within
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.terms import Term
from pedecure.errors import DataError
from pedecure.evaluation.correlations import correlation_table
from pedecure.evaluation.heldout import Validated, pooled_scores
from pedecure.evaluation.plan import FEWEST_FOLDS, Plan


def sites_held_out(validated: Validated, gram: Gram, plan: Plan, site: Term, count: int) -> pd.DataFrame:
    """Correlations of the first ``count`` components, each site being scored by a fit on other sites."""
    design = plan.design
    outer = assign_folds(design, plan.folds.max() + 1, site.codes, plan.random("sites"))
    tested = members(outer)
    # Whoever has a session or a relative at the held-out site is not trained on either.
    groups = np.arange(design.n) if plan.groups is None else plan.groups
    training = np.stack([~np.isin(groups, groups[rows]) for rows in tested])
    if not training.any(axis=1).all():
        raise DataError("Everyone at the other sites has a session, or one of their --groups, at this one.")
    # Tuning holds out sites too, unless that would split a group or leave nothing to train on.
    inner = outer if len(tested) >= FEWEST_FOLDS and (training == ~tested).all() else plan.folds
    gram = gram.covering(lambda: design_by_part(design, _parts(training, inner)))
    fits = validated.method.fit(gram, design, training, splits_within(training, inner), count)
    scores = pooled_scores(fits, gram, design, training, tested, validated.in_sample[:, :count])
    table = correlation_table(scores, design).drop(columns=["partial_p", "marginal_p"])
    return table.assign(held_out=site.name, folds=len(tested))


def _parts(training: Mask, inner: Integers) -> Mask:
    """Sets of rows that no training set or tuning fold divides."""
    return members(np.unique(np.vstack([training, inner]), axis=1, return_inverse=True)[1].ravel())
