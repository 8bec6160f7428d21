"""What was found, in sentences that claim no more than held-out figures allow."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from pedecure.decomposition.design import ALL_NUISANCE, Design
from pedecure.decomposition.methods import METHODS, RegressedRidge
from pedecure.decomposition.terms import Term
from pedecure.evaluation.analysis import Fit
from pedecure.evaluation.comparison import AUTO, CV, PUBLISHED
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.evidence import INDEPENDENT, Evidence
from pedecure.evaluation.performance import Performance
from pedecure.evaluation.permutation import LEVEL
from pedecure.evaluation.prediction import MEAN_ALONE, NUISANCE_ALONE
from pedecure.evaluation.sites import SitesHeldOut
from pedecure.report.wording import METRICS, decimals, error_spec, listed, p_in_words, with_interval

TITLES = {name: method.title for name, method in METHODS.items()} | {
    RegressedRidge.name: RegressedRidge.title,
    AUTO: "PeDecURe, whitened fit",
    PUBLISHED: "PeDecURe, published tuning",
    CV: "PeDecURe, cv tuning",
    NUISANCE_ALONE: "the nuisance terms alone",
    MEAN_ALONE: "the features' plain mean alone",
}
_TESTS = {"large-sample": "large-sample test", INDEPENDENT: "two-sided, in an independent cohort"}


def headline(evidence: Evidence) -> str:
    """The score that best answers whether the features say more of the outcome than the nuisance does."""
    if evidence.test:
        return evidence.test.headline
    return "ADJ1" if "ADJ1" in evidence.scores else "PC1"


def goes_backwards(evidence: Evidence, performance: Performance) -> bool:
    """Whether a saved model's score clearly falls with the outcome that it was fitted to rise with."""
    test, figures = evidence.test, wide(evidence.associations, "component")
    if not (test and test.kind == INDEPENDENT and performance.signed and evidence.design.k == 1):
        return False
    return test.p <= LEVEL and bool(figures.loc[test.headline].iloc[0] < 0)


def measure(evidence: Evidence, variable: str) -> str:
    """What a term's ``partial_r`` is: with several columns it has no sign."""
    several = any(term.name == variable and term.width > 1 for term, _ in evidence.design.reported)
    kind = "partial " if evidence.design.nuisance else ""
    return f"unsigned adjusted {kind}R" if several else f"{kind}correlation"


def as_equation(evidence: Evidence, component: str, term: Term) -> str:
    """The same in brief, with the held-out figure."""
    kind = "partial " if evidence.design.nuisance else ""
    value = wide(evidence.associations, "component").loc[component, term.name]
    return f"{f'adjusted {kind}R' if term.width > 1 else f'{kind}r'} = {decimals(value)}"


def tuning_in_words(fit: Fit, design: Design) -> str | None:
    tuning = fit.components.tuning
    if not tuning:
        return None
    if tuning["rule"] == "auto":
        return f"The whitened fit, with a cross-validated blend of shrinkages near {tuning['shrinkage']:.2g}."
    if not design.nuisance:
        return "There is no nuisance term, so nothing was penalized."
    rules = {
        "cv": "chosen by cross-validation",
        "published": "chosen by the published rule",
        "fixed": "as given",
    }
    correction = f" with noise correction {tuning['correction']:g}" if tuning.get("correction") else ""
    unmet = (
        " No penalty on the grid met its goal, so this is the greatest."
        if tuning.get("goal_reached") is False
        else ""
    )
    return f"Penalty {tuning['penalty']:.3g}{correction}, {rules[tuning['rule']]}.{unmet}"


def verdict(evidence: Evidence) -> str:
    """Whether the pattern is more than chance."""
    test = evidence.test
    if not test:
        if evidence.sample == "applied":
            return "No test was made: there are too few independent participants or groups."
        only = "" if METHODS[evidence.method].is_tested else "only PeDecURe has one, and "
        return f"No test was made: {only}a t test on pooled held-out scores is not valid."
    how = f"{len(test.null)} permutations" if test.kind == "permutation" else _TESTS[test.kind]
    figures = f"{test.headline}: {p_in_words(test.p)}, {how}"
    beyond = " beyond the nuisance terms" if evidence.design.nuisance else ""
    if test.p <= LEVEL:
        return f"There is evidence of an outcome pattern{beyond} ({figures})."
    too_few = test.kind == "permutation" and 1 / (len(test.null) + 1) > LEVEL
    remedy = f" So few permutations cannot reach {LEVEL}; raise --n-permutations." if too_few else ""
    return f"These data do not show an outcome pattern{beyond} ({figures}).{remedy}"


def which_score(evidence: Evidence) -> list[str]:
    """What each score is for, and what it means here if they disagree."""
    if "ADJ1" not in evidence.scores or not evidence.design.nuisance:
        return []
    sentences = [
        "ADJ1 takes away the effect of each person's nuisance values, and asks whether the features say more "
        "of the outcome than those values do. PC1 needs only the features, and asks whether the outcome has "
        "a pattern distinct from the nuisance pattern."
    ]
    first = wide(evidence.associations, "component").iloc[:, 0]
    test = evidence.test
    is_found = test and test.p <= LEVEL and evidence.design.k == 1
    if test and is_found and (test.p_values["PC1"] > LEVEL or first["PC1"] < first["ADJ1"] / 2):
        sentences.append(
            "Here ADJ1 is stronger than PC1. That happens when the outcome looks like more of a nuisance "
            "effect, as when a disease looks like faster ageing: it is real, but cannot be told from that "
            "effect by the features alone."
        )
    return sentences


def strength_findings(
    evidence: Evidence, performance: Performance, sites: Sequence[SitesHeldOut] = ()
) -> list[str]:
    """How strong the pattern is in people whom the fit never saw, and against what."""
    design, test = evidence.design, evidence.test
    outcomes = [term.name for term in design.outcome]
    figures = {(row.component, row.variable): row for row in evidence.associations.itertuples()}
    who = "this cohort" if evidence.sample == "applied" else "held-out participants"
    given = ", given the nuisance terms" if design.nuisance else ""
    owners, sentences = _owners(evidence), []
    if design.k > 1 or design.outcome[0].is_product:
        directions = (words for term in design.outcome for words in term.directions())
        sentences += [f"In {name}, {brief(words)}." for name, words in zip(owners, directions, strict=False)]
    for name in sorted(evidence.leading, key=lambda name: not name.startswith("ADJ")):
        each = [
            f"{measure(evidence, one)} with {one} is "
            + with_interval(figures[name, one], "partial_r", label="95% interval ")
            for one in outcomes
            if owners.get(name, one) == one
        ]
        p = f" ({p_in_words(test.p_values[name])})" if test else ""
        sentences.append(f"In {who}, {name}'s {listed(each)}{given}{p}.")
    if test and design.k > 1 and test.kind != INDEPENDENT:
        count = sum(test.p_values[name] <= LEVEL for name in component_names(design.k))
        sentences.append(
            f"Of the {design.k} outcome components, {count} can be told from chance. Each score's p-value "
            "allows for the others of its kind."
        )
    if test and test.is_within_units:
        sentences.append(
            "The outcome varies within people or groups, and the test compares them with themselves. The "
            "correlations and their intervals also count the differences between them, so they can look "
            "weaker."
        )
    predicted, added = (
        _for_own_outcome(table, owners) for table in (performance.prediction, performance.added_value)
    )
    if len(predicted):
        sentences += [_prediction(predicted, evidence.method, name) for name in outcomes]
    sentences += [*_added_value(added, headline(evidence)), *_errors(performance.errors)]
    for held_out in sites:
        for name, rows in held_out.associations.groupby("component", sort=False):
            # An adjusted R of exactly 0 says only that chance hid it.
            each = [
                f"{decimals(row.partial_r)} with {row.variable}" for row in rows.itertuples() if row.partial_r
            ]
            sentences.append(
                f"With whole levels of {held_out.site.name} held out, {name}'s partial correlations are "
                f"{listed(each)}."
            )
    return sentences


def _owners(evidence: Evidence) -> dict[str, str]:
    """The outcome that each adjusted score was fitted to."""
    names = [name for name in evidence.leading if name.startswith("ADJ")]
    outcomes = [term.name for term in evidence.design.outcome for _ in range(term.width)]
    return dict(zip(names, outcomes, strict=False))


def _for_own_outcome(table: pd.DataFrame, owners: dict[str, str]) -> pd.DataFrame:
    """Without the rows that set an adjusted score against another's outcome."""
    pairs = zip(table["component"], table["variable"], strict=True)
    return table.loc[[owners.get(score, outcome) == outcome for score, outcome in pairs]]


def leakage_findings(evidence: Evidence) -> list[str]:
    """For each component, what leaks and what is ruled out. Adjusted scores are named only if they leak."""
    sentences = []
    components = evidence.leakage[
        evidence.leakage["component"].str.startswith("PC") | evidence.leakage["leaks"]
    ]
    for row in sorted(components.itertuples(), key=lambda row: not row.leaks):
        name = "the nuisance terms together" if row.variable == ALL_NUISANCE else row.variable
        if row.leaks:
            subject = "Together, the nuisance terms leak" if row.variable == ALL_NUISANCE else f"{name} leaks"
            sentences.append(
                f"{subject} into {row.component}: {measure(evidence, row.variable)} "
                f"{decimals(row.partial_r)}, and at most {decimals(row.at_most)} in more people like these."
            )
        else:
            sentences.append(
                f"In more people like these, {row.component} correlates at most {decimals(row.at_most)} with "
                f"{name}, and about {decimals(row.expected)} is expected. A sample of this size cannot rule "
                f"out less than {decimals(row.resolution)}."
            )
    return sentences


def cautions(evidence: Evidence, performance: Performance) -> list[str]:
    """What a reader of the scores should know, with what to do."""
    sentences = [
        f"The spread of {listed(list(rows['component']))} changes with {variable}, by a factor of up to "
        f"{rows['spread_ratio'].max():.1f}. The test allows for that, but an extreme score then says "
        f"something of {variable} too."
        for variable, rows in evidence.leakage.dropna(subset="spread_ratio").groupby("variable", sort=False)
    ]
    if goes_backwards(evidence, performance):
        sentences.append(
            "The score goes with the outcome in the opposite direction to that in training, so this is no "
            "replication. Check that the outcome's codes mean the same in both samples."
        )
    return sentences + [
        f"The outcome's groups ({row.outcome}) do not overlap on {row.variable} for {row.n_outside:,} of "
        f"{evidence.design.n:,} participants ({brief(row.detail)}). "
        "There the adjustment extrapolates; consider narrowing the sample with --where."
        for row in evidence.overlap.itertuples()
        if row.notable
    ]


def brief(text: str) -> str:
    """Cut short what may list hundreds of levels."""
    return textwrap.shorten(text, 240, placeholder=" …")


def score_kinds(fit: Fit) -> dict[str, str]:
    """``outcome``, ``residual``, ``adjusted`` and so on, by each score's name."""
    return dict(zip_longest(fit.in_sample.columns, fit.kinds, fillvalue="adjusted"))


def first_scores(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each method's PC1 and ADJ1, with a column ``score`` that names both."""
    rows = table[table["component"].isin(["PC1", "ADJ1"])]
    return rows.assign(score=rows["method"] + " " + rows["component"])


def held_out_cells(table: pd.DataFrame, by: str, design: Design, digits: int) -> pd.DataFrame:
    """Held-out partial correlations as text, with a column for each variable.

    For a nuisance term of many columns, such as site, held-out scores hide the error of the fit's own slopes,
    and often show 0. Its cell then says what new people are expected to show.
    """
    values = wide(table, by)
    cells = values.map(lambda value: f"{value:z.{digits}f}")
    for term, _ in design.reported[len(design.outcome) :]:
        if term.width > 1:
            floor = np.sqrt(term.width / design.n)
            cells.loc[values[term.name] < floor, term.name] = f"~{floor:.2f}"
    return cells


def wide(table: pd.DataFrame, by: str, values: str = "partial_r") -> pd.DataFrame:
    """A column for each variable, in the table's own order."""
    spread = table.pivot(index=by, columns="variable", values=values)
    return spread.loc[table[by].unique(), table["variable"].unique()].rename_axis(index=None, columns=None)


def _prediction(table: pd.DataFrame, method: str, outcome: str) -> str:
    rows = table[table["variable"] == outcome]
    chosen, baselines = (
        rows[rows["method"] == method],
        rows[rows["method"].isin([NUISANCE_ALONE, MEAN_ALONE])],
    )
    reached = [
        f"{row.component} reaches {METRICS[row.metric]} {with_interval(row)}" for row in chosen.itertuples()
    ]
    against = [f"{decimals(row.value)} for {TITLES[row.method]}" for row in baselines.itertuples()]
    return f"Predicting {outcome}, {listed(reached)}, against {listed(against)}."


def _added_value(table: pd.DataFrame, score: str) -> list[str]:
    return [
        f"Adding {score} to the nuisance terms takes the {METRICS[row.metric]} for {row.variable} from "
        f"{decimals(row.nuisance_alone)} to {decimals(row.with_score)}, a gain of {with_interval(row)}."
        for row in table[table["component"] == score].itertuples()
    ]


def _errors(table: pd.DataFrame) -> list[str]:
    rows = [row for row in table.itertuples() if row.metric in ("mae", "brier")]
    if not rows:
        return []
    spec = error_spec(rows[0])
    each = [f"{with_interval(row, spec=spec)} from {row.component}" for row in rows]
    return [
        f"The {METRICS[rows[0].metric]} of the predictions is {listed(each)}, against "
        f"{rows[0].baseline:{spec}} for the training mean."
    ]
