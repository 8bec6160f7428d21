"""The report's first paragraph: the question and its answer, for a reader who knows no statistics."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from pedecure.decomposition.terms import Term, as_categories
from pedecure.errors import some
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.performance import Performance
from pedecure.evaluation.permutation import LEVEL
from pedecure.report.findings import goes_backwards, headline
from pedecure.report.wording import decimals, listed, p_in_words, with_interval

_PLAUSIBLY = "plausibly "


def opening(evidence: Evidence, performance: Performance, people: int, unlike: Sequence[str] = ()) -> str:
    """``unlike`` names the variables in which a cohort lies outside a model's training sample."""
    design, score = evidence.design, headline(evidence)
    outcome = as_categories(design.outcome[0])
    others = _names(design.nuisance)
    sentences = [_question(evidence, outcome, others, people), _answer(evidence, performance)]
    # With several outcome columns no one figure is plain enough to lead with.
    if design.k == 1:
        of_score = f"component == '{score}'"
        rows = performance.prediction.query(f"method == '{evidence.method}' and {of_score}")
        sentences += [_accuracy(row, outcome) for row in rows.head(1).itertuples()]
        sentences += [_added(row, others) for row in performance.added_value.query(of_score).itertuples()]
        sentences += _sites(performance.by_site.query(of_score))
    if unlike:
        sentences.append(f"These people differ from the training sample in {some(unlike)}: see the warnings.")
    return " ".join(sentences)


def _names(terms: tuple[Term, ...]) -> str:
    names = [term.name for term in terms]
    return listed(names) if len(names) <= 5 else some(names, 4)


def _question(evidence: Evidence, outcome: Term, others: str, people: int) -> str:
    about = _names(evidence.design.outcome)
    if evidence.design.k == 1 and outcome.levels:
        about += f" ({outcome.levels[1]} against {outcome.levels[0]})"
    beyond = (
        f", once {others} {'are' if evidence.design.nuisance[1:] else 'is'} allowed for" if others else ""
    )
    if evidence.sample == "applied":
        return (
            f"A model that was trained on other people gave each of these {people:,} participants a score "
            f"from their brain measurements. Does it say anything about {about}{beyond}?"
        )
    return (
        f"The brain measurements of {people:,} participants were each summed up in a score, by a model that "
        f"had not seen that person. Does it say anything about {about}{beyond}?"
    )


def _answer(evidence: Evidence, performance: Performance) -> str:
    if not (test := evidence.test):
        return "That was not tested."
    p = "p < 0.001" if test.p < 0.0009 else p_in_words(test.p)
    if test.p > LEVEL:
        return f"These data do not show that it does ({p}), though a weak link could be missed."
    if goes_backwards(evidence, performance):
        return f"It does, but in the opposite direction to that in training ({p})."
    return f"It does, more than chance would explain ({p})."


def _accuracy(row: Any, outcome: Term) -> str:
    if row.metric == "auc":
        return (
            f"Given one person from each group, the score alone tells which is which "
            f"{with_interval(row, spec='.0%', label=_PLAUSIBLY)} of the time; a coin would get 50%."
        )
    if row.value <= 0:
        return f"On its own, the score predicts {outcome.name} no better than the average does."
    share = with_interval(row._replace(low=max(row.low, 0)), spec=".0%", label=_PLAUSIBLY)
    return f"On its own, the score accounts for {share} of the differences in {outcome.name} between people."


def _added(row: Any, others: str) -> str:
    before, after = (f"{max(value, 0):.0%}" for value in (row.nuisance_alone, row.with_score))
    sure = "a clear gain" if row.low > 0 else "which is not a clear gain"
    return f"From {others} alone that figure is {before}, and with the score added it is {after}, {sure}."


def _sites(table: pd.DataFrame) -> Iterator[str]:
    known = table.dropna(subset="value")
    for name, rows in known.groupby("held_out", sort=False):
        low, high = rows["value"].min(), rows["value"].max()
        if rows["metric"].iloc[0] == "auc":
            figures = f"the score alone is right from {low:.0%} to {high:.0%} of the time"
        else:
            figures = f"its correlation runs from {decimals(low)} to {decimals(high)}"
        yield f"At sites that the model had never seen ({name}), {figures}; small sites vary by chance."
