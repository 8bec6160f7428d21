"""Associations with whole sites held out: does the pattern carry to a scanner it has never seen?"""

import numpy as np
import pandas as pd

from pedecure.decomposition.folds import assign_folds, design_by_part, members, splits_within
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.terms import Term
from pedecure.evaluation.correlations import correlation_table
from pedecure.evaluation.heldout import Validated, pooled_scores
from pedecure.evaluation.plan import FEWEST_FOLDS, Plan


def sites_held_out(validated: Validated, gram: Gram, plan: Plan, site: Term, count: int) -> pd.DataFrame:
    """Correlations of the first ``count`` components, each site being scored by a fit on other sites."""
    design = plan.design
    outer = assign_folds(design, plan.folds.max() + 1, site.codes, plan.random("sites"))
    # Two sites leave one to train on, so its tuning uses the ordinary folds.
    inner = outer if outer.max() + 1 >= FEWEST_FOLDS else plan.folds
    gram = gram.covering(lambda: design_by_part(design, members(pd.factorize(outer * design.n + inner)[0])))
    training = ~members(outer)
    fits = validated.method.fit(gram, design, training, splits_within(training, inner), count)
    scores = pooled_scores(fits, gram, design, training, validated.in_sample[:, :count])
    table = correlation_table(scores, design).drop(columns=["partial_p", "marginal_p"])
    return table.assign(held_out=site.name, folds=int(np.max(outer)) + 1)
