"""What was found, in sentences that claim no more than held-out figures allow."""

import pandas as pd

from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.prediction import MEAN_ALONE, NUISANCE_ALONE

LEVEL = 0.05
_METRICS = {"auc": "AUC", "r2": "R²"}


def tuning_in_words(analysis: Analysis) -> str | None:
    tuning = analysis.components.tuning
    if not tuning:
        return None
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


def outcome_findings(analysis: Analysis) -> list[str]:
    """How strong the pattern is in held-out participants, whether it is more than chance, and against what."""
    design, test = analysis.plan.design, analysis.test
    leading = _own(analysis.associations.query("sample == 'heldout'"), analysis)
    leading = leading[leading["component"].isin(_leading_names(analysis))]
    given = ", given the other variables" if len(design.terms) > 1 else ""
    sentences = [
        f"In held-out participants, {row.component} has a partial correlation of {row.partial_r:.2f} with {row.variable}{given}."
        for row in leading[leading["variable"].isin([term.name for term in design.outcome])].itertuples()
    ]
    if test:
        how = (
            f"{len(test.null)} permutations"
            if test.kind == "permutation"
            else f"split-sample t test on {test.n} participants"
        )
        verdict = "There is evidence of" if test.p <= LEVEL else "These data do not show"
        beyond = " beyond the nuisance terms as modelled" if design.nuisance else ""
        sentences.append(f"{verdict} an outcome pattern{beyond} (p = {test.p:.2g}, {how}).")
    else:
        sentences.append("No test was made: a t test on pooled held-out scores is not valid.")
    for term in design.outcome:
        rows = analysis.prediction[analysis.prediction["variable"] == term.name].set_index("method")
        rivals = {NUISANCE_ALONE: "the nuisance terms alone", MEAN_ALONE: "the features' plain mean alone"}
        baselines = ", ".join(
            f"{words} {rows['value'][key]:.2f}" for key, words in rivals.items() if key in rows.index
        )
        own = rows.loc[analysis.method.name]
        sentences.append(
            f"Predicting {term.name}, PC1 reaches {_METRICS[own['metric']]} {own['value']:.2f}; {baselines}."
        )
    if analysis.sites is not None:
        rows = analysis.sites[analysis.sites["variable"].isin([term.name for term in design.outcome])]
        sentences += [
            f"With each {row.held_out} held out whole, {row.component}'s partial correlation with {row.variable} is {row.partial_r:.2f}."
            for row in rows.itertuples()
        ]
    return sentences


def leakage_findings(analysis: Analysis) -> list[str]:
    sentences = []
    for row in analysis.leakage.itertuples():
        figures = f"held-out partial correlation {row.partial_r:.2f}, 95% interval for new people {row.low:.2f} to {row.high:.2f}"
        if row.low > 0 or row.high < 0:
            sentences.append(f"{row.variable} leaks into {row.component} ({figures}).")
        else:
            sentences.append(
                f"Leakage of {row.variable} into {row.component} is neither shown nor ruled out ({figures})."
            )
    return sentences


def cautions(analysis: Analysis) -> list[str]:
    """Reasons to doubt the adjustment, each with what to do."""
    sentences = [
        f"{row.component} depends on {row.variable} along a curve, which can pass for an outcome pattern and voids the test. "
        f"Add {' '.join(f'{chr(34)}{term}{chr(34)}' for term in row.add_terms)} to --nuisance."
        for row in analysis.curvature.itertuples()
        if row.curved
    ]
    return sentences + [
        f"The groups of {row.outcome} do not overlap on {row.variable} for {row.n_outside} participants ({row.detail}). "
        "There the adjustment extrapolates; consider narrowing the sample with --where."
        for row in analysis.overlap.itertuples()
        if row.notable
    ]


def printed_summary(analysis: Analysis) -> str:
    held_out = analysis.associations.query("sample == 'heldout'")
    kinds = dict(zip(held_out["component"].unique(), analysis.kinds, strict=False))
    own = _own(held_out, analysis).assign(
        component=lambda t: t["component"] + " (" + t["component"].map(kinds) + ")"
    )
    blocks = [
        tuning_in_words(analysis),
        f"Held-out partial correlations ({len(analysis.plan.training)} folds, n = {analysis.plan.design.n}):\n{grid(own, 'component')}",
        "Residual components carry no outcome signal." if "residual" in analysis.kinds else None,
        f"PC1 of each method, on the same folds:\n{grid(held_out[held_out['component'] == 'PC1'], 'method')}",
        "\n".join(outcome_findings(analysis) + leakage_findings(analysis) + cautions(analysis)),
    ]
    return "\n" + "\n\n".join(block for block in blocks if block) + "\n"


def grid(table: pd.DataFrame, by: str, values: str = "partial_r") -> str:
    """Plain text, with a column for each variable."""
    wide = table.pivot(index=by, columns="variable", values=values).loc[
        table[by].unique(), table["variable"].unique()
    ]
    text = wide.rename_axis(index=None, columns=None).to_string(
        float_format="{:.3g}".format if values == "p" else "{:.3f}".format
    )
    return "\n".join(f"  {line}" for line in text.splitlines())


def _own(table: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    return table[table["method"] == analysis.method.name]


def _leading_names(analysis: Analysis) -> list[str]:
    return [f"PC{number + 1}" for number in range(max(analysis.components.n_outcome, 1))]
