"""What scores are worth, judged from the scores and the design alone.

The scores may be held out or come from a saved model: nothing here knows how they were made.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Integers
from pedecure.decomposition.design import Design
from pedecure.evaluation import confounding
from pedecure.evaluation.associations import Dependence, association_table
from pedecure.evaluation.leakage import leakage_table
from pedecure.evaluation.permutation import OutcomeTest


@dataclass(frozen=True)
class Evidence:
    """Tables about ``scores``, which have a column for each name such as ``PC1`` and ``ADJ1``.

    The ``leading`` scores are the ones to interpret; the others carry no outcome signal.
    """

    design: Design
    method: str
    scores: pd.DataFrame
    leading: list[str]
    associations: pd.DataFrame
    leakage: pd.DataFrame
    overlap: pd.DataFrame
    confounding: pd.DataFrame
    test: OutcomeTest | None = None


def weigh(
    scores: pd.DataFrame,
    leading: list[str],
    design: Design,
    groups: Integers | None,
    method: str,
    sample: str,
    test: OutcomeTest | None = None,
) -> Evidence:
    """``sample`` says where the scores come from: ``heldout``, ``applied`` or ``insample``."""
    associations = association_table(scores, design, method, sample)
    if sample == "applied":  # only scores that no fit has seen allow an ordinary test
        associations["p"] = np.transpose(Dependence(design, scores.to_numpy().T).p_values(groups)).ravel()
    elif test:
        for name, variable in _tested_pairs(test, design):
            is_pair = (associations["component"] == name) & (associations["variable"] == variable)
            associations.loc[is_pair, "p"] = test.p_values[name]
    return Evidence(
        design,
        method,
        scores,
        leading,
        associations,
        leakage_table(scores[leading], design, groups, held_out=sample == "heldout"),
        confounding.overlap(design),
        confounding.confounding(design),
        test,
    )


def _tested_pairs(test: OutcomeTest, design: Design) -> list[tuple[str, str]]:
    """An adjusted score is tested against its own outcome, and a component against all of them together."""
    owners = [term.name for term in design.outcome for _ in range(term.width)]
    names = list(test.p_values)
    components = [(name, term.name) for name in names[: design.k] for term in design.outcome]
    return components + list(zip(names[design.k :], owners, strict=False))
