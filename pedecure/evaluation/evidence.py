"""What scores are worth, judged from the scores and the design alone.

The scores may be held out or come from a saved model: nothing here knows how they were made.
"""

from dataclasses import dataclass

import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.design import Design
from pedecure.evaluation import leakage
from pedecure.evaluation.correlations import association_table
from pedecure.evaluation.permutation import OutcomeTest


@dataclass(frozen=True)
class Evidence:
    """Tables about ``scores`` (n, c), of which the first ``n_leading`` are the ones to interpret."""

    design: Design
    method: str
    scores: Floats
    n_leading: int
    associations: pd.DataFrame
    leakage: pd.DataFrame
    curvature: pd.DataFrame
    overlap: pd.DataFrame
    confounding: pd.DataFrame
    test: OutcomeTest | None = None


def weigh(
    scores: Floats,
    n_leading: int,
    design: Design,
    groups: Integers | None,
    method: str,
    sample: str,
    test: OutcomeTest | None = None,
) -> Evidence:
    """``sample`` says where the scores come from: ``heldout``, ``applied`` or ``insample``."""
    # Only scores of independent rows, which no fit has seen, allow an ordinary t test.
    independent = sample == "applied" and groups is None
    associations = association_table(scores, design, method, sample, tested=independent)
    if test and design.k == 1:
        associations.loc[0, "p"] = test.p
    leading = scores[:, :n_leading]
    return Evidence(
        design,
        method,
        scores,
        n_leading,
        associations,
        leakage.leakage_intervals(leading, design, groups),
        leakage.curvature(leading, design),
        leakage.overlap(design),
        leakage.confounding(design),
        test,
    )
