"""What was found, in sentences that claim no more than held-out figures allow."""

import shlex
import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd

from pedecure.decomposition.design import ALL_NUISANCE, Design
from pedecure.decomposition.methods import METHODS
from pedecure.decomposition.terms import Term
from pedecure.evaluation.analysis import Analysis, Comparison, Fit
from pedecure.evaluation.comparison import CV, PUBLISHED
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.permutation import LEVEL
from pedecure.evaluation.prediction import MEAN_ALONE, NUISANCE_ALONE

_ABOUT_AS_WELL = 0.025
METRICS = {"auc": "AUC", "r2": "R²"}
TITLES = {name: method.title for name, method in METHODS.items()} | {
    PUBLISHED: "PeDecURe, published tuning",
    CV: "PeDecURe, cv tuning",
    NUISANCE_ALONE: "the nuisance terms alone",
    MEAN_ALONE: "the features' plain mean alone",
}


def listed(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def decimals(value: float) -> str:
    return f"{value:z.2f}"


def as_categories(term: Term) -> Term:
    """A numeric term with only two values reads better as two levels."""
    values, codes = np.unique(term.columns[:, 0], return_inverse=True)
    if term.levels or term.width > 1 or len(values) > 2:
        return term
    return replace(term, codes=codes, levels=tuple(f"{value:g}" for value in values))


def leading_names(evidence: Evidence) -> list[str]:
    """The outcome components, or PC1 for a method that has none."""
    return component_names(evidence.n_leading)


def measure(evidence: Evidence, variable: str) -> str:
    """What a term's ``partial_r`` is: with several columns it has no sign."""
    several = any(term.name == variable and term.width > 1 for term, _ in evidence.design.reported)
    kind = "partial " if len(evidence.design.terms) > 1 else ""
    return f"unsigned adjusted {kind}R" if several else f"{kind}correlation"


def as_equation(evidence: Evidence, component: str, term: Term) -> str:
    """The same in brief, with the held-out figure."""
    kind = "partial " if len(evidence.design.terms) > 1 else ""
    value = wide(evidence.associations, "component").loc[component, term.name]
    return f"{f'adjusted {kind}R' if term.width > 1 else f'{kind}r'} = {decimals(value)}"


def tuning_in_words(fit: Fit, design: Design) -> str | None:
    tuning = fit.components.tuning
    if not tuning:
        return None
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
        only = "" if METHODS[evidence.method].is_tested else "only PeDecURe has one, and "
        return f"No test was made: {only}a t test on pooled held-out scores is not valid."
    how = (
        f"{len(test.null)} permutations"
        if test.kind == "permutation"
        else f"split-sample t test on {test.n:,} observations"
    )
    p = "p < 1e-16" if test.p < 1e-16 else f"p = {test.p:.2g}"
    beyond = " beyond the nuisance terms as modelled" if evidence.design.nuisance else ""
    if test.p <= LEVEL and evidence.curvature["curved"].any():
        return f"The test finds an outcome pattern ({p}, {how}), but a curved nuisance effect may explain it."
    if test.p <= LEVEL:
        return f"There is evidence of an outcome pattern{beyond} ({p}, {how})."
    too_few = test.kind == "permutation" and 1 / (len(test.null) + 1) > LEVEL
    remedy = f" So few permutations cannot reach {LEVEL}; raise --n-permutations." if too_few else ""
    return f"These data do not show an outcome pattern{beyond} ({p}, {how}).{remedy}"


def strength_findings(evidence: Evidence, comparison: Comparison) -> list[str]:
    """How strong the pattern is in held-out participants, and against what."""
    design, own = evidence.design, evidence.associations
    outcomes = [term.name for term in design.outcome]
    given = ", given the other variables" if len(design.terms) > 1 else ""
    sentences = [
        f"In held-out participants, {row.component}'s {measure(evidence, row.variable)} with {row.variable} "
        f"is {decimals(row.partial_r)}{given}."
        for row in own[own["component"].isin(leading_names(evidence))].itertuples()
        if row.variable in outcomes
    ]
    sentences += [_prediction(comparison.prediction, evidence.method, name) for name in outcomes]
    if comparison.sites is not None:
        for (site, component), rows in comparison.sites.groupby(["held_out", "component"], sort=False):
            figures = listed([f"{decimals(row.partial_r)} with {row.variable}" for row in rows.itertuples()])
            sentences.append(
                f"With whole levels of {site} held out, {component}'s partial correlations are {figures}."
            )
    return sentences


def leakage_findings(evidence: Evidence) -> list[str]:
    curves = {(row.component, row.variable) for row in evidence.curvature.itertuples() if row.curved}
    sentences = []
    for row in sorted(evidence.leakage.itertuples(), key=lambda row: row.low <= 0 <= row.high):
        name = "the nuisance terms together" if row.variable == ALL_NUISANCE else row.variable
        figures = (
            f"held-out {measure(evidence, row.variable)} {decimals(row.partial_r)}, "
            f"95% interval for more people like these {decimals(row.low)} to {decimals(row.high)}"
        )
        if row.low > 0 or row.high < 0:
            subject = "Together, the nuisance terms leak" if row.variable == ALL_NUISANCE else f"{name} leaks"
            sentences.append(f"{subject} into {row.component} ({figures}).")
        elif (row.component, row.variable) in curves:
            sentences.append(
                f"{row.variable} leaks into {row.component} along a curve (linear part: {figures})."
            )
        else:
            sentences.append(
                f"Leakage of {name} into {row.component} is neither shown nor ruled out ({figures})."
            )
    return sentences


def cautions(evidence: Evidence) -> list[str]:
    """Reasons to doubt the adjustment, each with what to do."""
    voids = " and voids the test" if evidence.test else ""
    sentences = [
        f"{row.component} depends on {row.variable} along a curve, which can pass for an outcome "
        f"pattern{voids}. Add {shlex.join(row.add_terms)} to --nuisance."
        for row in evidence.curvature.itertuples()
        if row.curved
    ]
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


def printed_summary(analysis: Analysis) -> str:
    held_out = analysis.comparison.associations
    kinds = dict(zip(component_names(len(analysis.fit.kinds)), analysis.fit.kinds, strict=True))
    own = analysis.evidence.associations.assign(
        component=lambda t: t["component"] + " (" + t["component"].map(kinds) + ")"
    )
    design, evidence = analysis.plan.design, analysis.evidence
    unsigned = [term.name for term, _ in design.reported if term.width > 1]
    notes = [
        "Residual components carry no outcome signal." if "residual" in analysis.fit.kinds else "",
        "Some nuisance terms predict each other, and so hide each other's leakage: read the joint figure."
        if design.entangled
        else "",
        f"For {listed(unsigned)} the figure is an adjusted partial R, which has no sign." if unsigned else "",
    ]
    findings = [
        verdict(evidence),
        *strength_findings(evidence, analysis.comparison),
        *leakage_findings(evidence),
    ]
    blocks = [
        tuning_in_words(analysis.fit, design),
        f"Held-out partial correlations ({len(analysis.plan.training)} folds, n = {design.n}):\n"
        + grid(own, "component"),
        " ".join(notes).strip(),
        f"PC1 of each method, on the same folds:\n{grid(held_out[held_out['component'] == 'PC1'], 'method')}",
        "\n".join(findings + cautions(evidence)),
    ]
    return "\n" + "\n\n".join(block for block in blocks if block) + "\n"


def wide(table: pd.DataFrame, by: str, values: str = "partial_r") -> pd.DataFrame:
    """A column for each variable, in the table's own order."""
    spread = table.pivot(index=by, columns="variable", values=values)
    return spread.loc[table[by].unique(), table["variable"].unique()].rename_axis(index=None, columns=None)


def grid(table: pd.DataFrame, by: str, values: str = "partial_r") -> str:
    """Plain text, with a column for each variable."""
    text = wide(table, by, values).to_string(
        float_format="{:.3g}".format if values == "p" else "{:.3f}".format
    )
    return "\n".join(f"  {line}" for line in text.splitlines())


def _prediction(table: pd.DataFrame, method: str, outcome: str) -> str:
    rows = table[table["variable"] == outcome].set_index("method")
    own, baselines = rows.loc[method], rows["value"].filter([NUISANCE_ALONE, MEAN_ALONE])
    against = listed([f"{decimals(value)} for {TITLES[name]}" for name, value in baselines.items()])
    matched = baselines.max() > own["value"] - _ABOUT_AS_WELL
    remark = " A baseline does about as well, or better." if matched else ""
    reached = f"{METRICS[own['metric']]} {decimals(own['value'])}"
    return f"Predicting {outcome}, PC1 reaches {reached}, against {against}.{remark}"
