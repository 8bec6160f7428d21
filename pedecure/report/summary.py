"""What a run prints of its results."""

from collections.abc import Sequence
from logging import WARNING, LogRecord

import pandas as pd

from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.external import Validation
from pedecure.report.findings import (
    cautions,
    first_scores,
    held_out_cells,
    leakage_findings,
    score_kinds,
    strength_findings,
    tuning_in_words,
    verdict,
    which_score,
    wide,
)
from pedecure.report.wording import listed


def printed_summary(analysis: Analysis) -> str:
    design, evidence = analysis.plan.design, analysis.evidence
    kinds = score_kinds(analysis.fit)
    chosen = evidence.associations.assign(
        component=lambda t: t["component"] + " (" + t["component"].map(kinds) + ")"
    )
    unsigned = [term.name for term, _ in design.reported if term.width > 1]
    notes = [
        "Residual components carry no outcome signal." if "residual" in analysis.fit.kinds else "",
        "Some nuisance terms predict each other, and so hide each other's leakage: read the joint figure."
        if design.entangled
        else "",
        f"For {listed(unsigned)} the figure is an adjusted partial R, which has no sign." if unsigned else "",
        "A figure after ~ is what the fit's sampling error is expected to leave in new people; less was seen."
        if any(term.width > 1 for term, _ in design.reported[len(design.outcome) :])
        else "",
    ]
    findings = [
        verdict(evidence),
        *which_score(evidence),
        *strength_findings(evidence, analysis.performance, analysis.comparison.sites),
        *leakage_findings(evidence),
    ]
    blocks = [
        tuning_in_words(analysis.fit, design),
        f"Held-out partial correlations ({len(analysis.plan.training)} folds, n = {design.n}):\n"
        + indented(held_out_cells(chosen, "component", design, 3)),
        " ".join(notes).strip(),
        "The first scores of each method, on the same folds:\n"
        + indented(held_out_cells(first_scores(analysis.comparison.associations), "score", design, 3)),
        "\n".join(findings + cautions(evidence, analysis.performance)),
    ]
    return "\n" + "\n\n".join(block for block in blocks if block) + "\n"


def applied_summary(validation: Validation) -> str:
    evidence, performance = validation.evidence, validation.performance
    findings = [
        verdict(evidence),
        *which_score(evidence),
        *strength_findings(evidence, performance),
        *leakage_findings(evidence),
        *cautions(evidence, performance),
    ]
    blocks = [
        f"Partial correlations in this cohort (n = {evidence.design.n}):\n"
        + grid(evidence.associations, "component"),
        "Their p-values:\n" + grid(evidence.associations, "component", "p"),
        "\n".join(findings),
    ]
    return "\n" + "\n\n".join(blocks) + "\n"


def warnings_in(messages: Sequence[LogRecord]) -> list[str]:
    return [record.getMessage() for record in messages if record.levelno >= WARNING]


def grid(table: pd.DataFrame, by: str, values: str = "partial_r") -> str:
    """Plain text, with a column for each variable."""
    return indented(wide(table, by, values).map("{:.3g}".format if values == "p" else "{:.3f}".format))


def indented(cells: pd.DataFrame) -> str:
    return "\n".join(f"  {line}" for line in cells.to_string().splitlines())
