"""The page's tables, as frames of text whose length does not grow with the study."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pedecure.errors import by_reason, some
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.resampling_study import ResamplingStudy
from pedecure.outputs.study import Study
from pedecure.outputs.tree import strongest_features
from pedecure.report.findings import METRICS, TITLES, brief, decimals, wide

_MOST_ROWS = 10


def page_tables(study: Study, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """By name, leaving out those that would be empty."""
    outcomes = {term.name for term in analysis.plan.design.outcome}
    coding = [
        (term, "outcome" if term in outcomes else "nuisance", brief(words))
        for term, words in study.coding.items()
    ]
    tables = {
        "coding": pd.DataFrame(coding, columns=["Term", "Role", "Coded as"]),
        "excluded": _by_reason(study.exclusion_reasons, "Who"),
        # Features without names are listed as one entry that gives their number.
        "left_out": _by_reason(study.left_out, "Which").drop(columns=[] if study.space.names else "Number"),
        "outliers": _outliers(study),
        "confounding": _confounding(analysis.evidence),
        "associations": _associations(analysis.evidence.associations, analysis.fit.kinds),
        "leakage": _leakage(analysis.evidence),
        "prediction": _prediction(analysis.comparison.prediction),
    }
    if analysis.comparison.sites is not None:
        sites = analysis.comparison.sites.assign(row=lambda t: t["component"] + ", by " + t["held_out"])
        tables["sites"] = wide(sites, "row").map(decimals).pipe(_headed, "Held out")
    if analysis.maps.patterns is not None:
        for name, table in strongest_features(study.space, analysis.fit, analysis.maps).groupby("component"):
            tables[f"strongest {name}"] = _strongest(table)
    if analysis.resampling:
        tables |= _study(analysis.resampling)
    return {name: table for name, table in tables.items() if len(table)}


def _headed(table: pd.DataFrame, heading: str) -> pd.DataFrame:
    """The index as the first column, even if a variable has the same name."""
    return table.rename_axis(heading).reset_index(allow_duplicates=True)


def _by_reason(reasons: Mapping[Any, str], heading: str) -> pd.DataFrame:
    ranked = by_reason(reasons)
    if rest := [item for _, items in ranked[_MOST_ROWS:] for item in items]:
        ranked[_MOST_ROWS:] = [("other reasons", rest)]
    rows = [(reason, f"{len(items):,}", some(items)) for reason, items in ranked]
    return pd.DataFrame(rows, columns=["Reason", "Number", heading])


def _outliers(study: Study) -> pd.DataFrame:
    if study.checks is None:
        return pd.DataFrame()
    checks = study.checks.assign(row=list(map(str, study.rows)))
    worst = checks[checks["outlier"]].nsmallest(_MOST_ROWS, "correlation")
    return pd.DataFrame(
        {"Least like the group": worst["row"], "Correlation": worst["correlation"].map(decimals)}
    )


def _confounding(evidence: Evidence) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Nuisance term": evidence.confounding["variable"],
            "With the outcome": evidence.confounding["r"].map(decimals),
        }
    )
    for outcome, rows in evidence.overlap.groupby("outcome", sort=False):
        words = {
            row.variable: f"{row.n_outside:,} ({brief(row.detail)})" if row.n_outside else "0"
            for row in rows.itertuples()
        }
        table[f"Outside the overlap of the groups ({outcome})"] = [
            words.get(name, "") for name in table.iloc[:, 0]
        ]
    return table


def _associations(rows: pd.DataFrame, kinds: list[str]) -> pd.DataFrame:
    table = (
        wide(rows, "component").map(decimals)
        + " ("
        + wide(rows, "component", "marginal_r").map(decimals)
        + ")"
    )
    kinds = ["residual: no outcome signal" if kind == "residual" else kind for kind in kinds]
    table.index = [f"{name} ({kind})" for name, kind in zip(component_names(len(kinds)), kinds, strict=True)]
    return _headed(table, "Component")


def _leakage(evidence: Evidence) -> pd.DataFrame:
    curves = {(row.component, row.variable): row.curved for row in evidence.curvature.itertuples()}
    rows = [
        (
            row.component,
            row.variable,
            decimals(row.partial_r),
            f"{decimals(row.low)} to {decimals(row.high)}",
            "leaks" if row.low > 0 or row.high < 0 else "neither shown nor ruled out",
            {True: "found", False: "not found", None: "not checked"}[
                curves.get((row.component, row.variable))
            ],
        )
        for row in evidence.leakage.itertuples()
    ]
    headings = [
        "Component",
        "Term",
        "Held-out",
        "95% interval",
        "Linear leakage",
        "Curved dependence",
    ]
    return pd.DataFrame(rows, columns=headings)


def _prediction(rows: pd.DataFrame) -> pd.DataFrame:
    metrics = dict(zip(rows["variable"], rows["metric"], strict=True))
    table = wide(rows, "method", "value").map(decimals, na_action="ignore").fillna("")
    table = table.rename(index=TITLES, columns=lambda name: f"{name} ({METRICS[metrics[name]]})")
    return _headed(table, "Method (its PC1) or baseline")


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    def text(value: Any) -> str:
        if pd.isna(value):
            return ""
        return (
            (f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}")
            if isinstance(value, float)
            else str(value)
        )

    table = table.head(_MOST_ROWS).drop(columns=["component", "node_1", "node_2"], errors="ignore")
    table = table.dropna(axis=1, how="all").astype(object).map(text)
    return table.rename(columns={"size_mm3": "size (mm³)"}).rename(
        columns=lambda c: c if len(c) == 1 else c.capitalize()
    )


def _study(study: ResamplingStudy) -> dict[str, pd.DataFrame]:
    def medians(table: pd.DataFrame, by: str, values: str) -> pd.DataFrame:
        middle = table.groupby([by, "variable"], sort=False)[values].median().reset_index()
        return wide(middle, by, values).map(decimals, na_action="ignore").fillna("")

    tested = medians(
        study.correlations.query("sample == 'test' and component == 'PC1'"), "method", "partial_r"
    )
    if len(study.auc):
        areas = study.auc.groupby("method")["auc"].median().map(decimals)
        tested.insert(len(tested.columns), "AUC for the outcome", areas, allow_duplicates=True)
    reached = medians(study.confounding, "sample", "r").rename(index={"train": "training"})
    return {"study": _headed(tested.rename(index=TITLES), "PC1 of"), "reached": _headed(reached, "Sample")}
