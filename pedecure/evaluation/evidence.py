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
from pedecure.evaluation.intervals import Sampling
from pedecure.evaluation.leakage import leakage_table
from pedecure.evaluation.permutation import OutcomeTest
from pedecure.evaluation.statistic import independent_p, studentised

# The kind of test that a saved model gets in a new cohort.
INDEPENDENT = "independent"


@dataclass(frozen=True)
class Evidence:
    """Tables about ``scores``, which have a column for each name such as ``PC1`` and ``ADJ1``.

    The ``leading`` scores are the ones to interpret; the others carry no outcome signal. ``sample`` says
    where the scores come from: ``heldout``, ``applied`` or ``insample``.
    """

    design: Design
    method: str
    sample: str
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
    """The evidence about these scores. Testing held-out ones takes refits, so they bring their ``test``."""
    sampling = Sampling(groups, held_out=sample == "heldout")
    leakage = leakage_table(scores[leading], design, groups, sampling.held_out)
    associations = association_table(scores, design, method, sample)
    if sample != "insample":
        associations = with_intervals(associations, scores, design, sampling, leakage)
    if sample == "applied":  # only scores that no fit has seen allow an ordinary test
        associations["p"] = np.transpose(Dependence(design, scores.to_numpy().T).p_values(groups)).ravel()
        test = _independent_test(scores[leading], design, groups)
    elif test:
        for name, variable in _tested_pairs(test, design):
            is_pair = (associations["component"] == name) & (associations["variable"] == variable)
            associations.loc[is_pair, "p"] = test.p_values[name]
    return Evidence(
        design,
        method,
        sample,
        scores,
        leading,
        associations,
        leakage,
        confounding.overlap(design),
        confounding.confounding(design),
        test,
    )


def with_intervals(
    associations: pd.DataFrame,
    scores: pd.DataFrame,
    design: Design,
    sampling: Sampling,
    leakage: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Add ``low`` and ``high`` for each outcome's partial correlation, and for those that ``leakage`` has."""
    basis, ends = design.basis, {}
    figures = associations.set_index(["component", "variable"])["partial_r"]
    for term, at in zip(design.outcome, design.slices, strict=False):
        columns = basis.residuals(design.columns[at]).T
        for name, score in zip(scores, basis.residuals(scores.to_numpy().T), strict=True):
            if term.width == 1:
                ends[name, term.name] = sampling.correlation(score, columns[:, 0], basis.df)[1:]
                continue
            # An adjusted R has no sign, and lies a little below the plain R of the best combination.
            best = columns @ np.linalg.lstsq(columns, score)[0]
            _, low, high = sampling.correlation(score, best, basis.df, term.width)
            ends[name, term.name] = np.clip(low, 0, figures[name, term.name]), high
    if leakage is not None:
        ends |= {(row.component, row.variable): (row.low, row.high) for row in leakage.itertuples()}
    low, high = np.transpose([ends.get(pair, (np.nan, np.nan)) for pair in figures.index])
    return associations.assign(low=low, high=high)


def _independent_test(scores: pd.DataFrame, design: Design, groups: Integers | None) -> OutcomeTest | None:
    """Two-sided tests of scores that no fit has seen, each against all the outcome's columns."""
    basis = design.basis
    left, outcome = basis.residuals(scores.to_numpy().T), basis.residuals(design.columns[: design.k])
    p_values = pd.Series(independent_p(left, outcome, groups, basis.df), scores.columns)
    if p_values.isna().any():
        return None
    is_adjusted = scores.columns.str.startswith("ADJ")
    headline = str((p_values[is_adjusted] if is_adjusted.any() else p_values).idxmin())
    # Bonferroni's correction for the other scores of the same kind.
    p_values = np.minimum(p_values * np.where(is_adjusted, is_adjusted.sum(), (~is_adjusted).sum()), 1)
    statistics = {
        str(name): float(max(studentised(score, outcome, groups), key=abs))
        for name, score in zip(scores, left, strict=True)
    }
    return OutcomeTest(INDEPENDENT, headline, statistics, dict(p_values), design.n, np.empty(0))


def _tested_pairs(test: OutcomeTest, design: Design) -> list[tuple[str, str]]:
    """An adjusted score is tested against its own outcome, and a component against all of them together."""
    owners = [term.name for term in design.outcome for _ in range(term.width)]
    names = list(test.p_values)
    components = [(name, term.name) for name in names[: design.k] for term in design.outcome]
    return components + list(zip(names[design.k :], owners, strict=False))
