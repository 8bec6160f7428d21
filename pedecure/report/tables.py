"""The page's tables, as frames of text whose length does not grow with the study."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.resampling_study import ResamplingStudy
from pedecure.outputs.strongest import strongest_features
from pedecure.outputs.study import Study
from pedecure.report.findings import METRICS, TITLES, brief, decimals, held_out_cells, score_kinds, wide
from pedecure.report.sample import sample_tables

_MOST_ROWS = 10


def page_tables(study: Study, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """By name, leaving out those that would be empty."""
    tables = sample_tables(study, analysis.plan.design) | {
        "confounding": _confounding(analysis.evidence),
        "associations": _associations(analysis.evidence, score_kinds(analysis.fit)),
        "leakage": _leakage(analysis.evidence),
        "prediction": _prediction(analysis.comparison.prediction),
    }
    if analysis.comparison.sites:
        sites = pd.concat([one.associations for one in analysis.comparison.sites])
        sites = sites.assign(row=sites["component"] + ", by " + sites["held_out"])
        tables["sites"] = wide(sites, "row").map(decimals).pipe(_headed, "Held out")
    if analysis.maps.patterns is not None:
        for name, table in strongest_features(study, analysis).groupby("component"):
            tables[f"strongest {name}"] = _strongest(table)
    if analysis.resampling:
        tables |= _study(analysis.resampling)
    return {name: table for name, table in tables.items() if len(table)}


def _headed(table: pd.DataFrame, heading: str) -> pd.DataFrame:
    """The index as the first column, even if a variable has the same name."""
    return table.rename_axis(heading).reset_index(allow_duplicates=True)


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


def _associations(evidence: Evidence, kinds: Mapping[str, str]) -> pd.DataFrame:
    plain = wide(evidence.associations, "component", "marginal_r").map(decimals)
    table = held_out_cells(evidence.associations, "component", evidence.design, 2) + " (" + plain + ")"
    words = {"residual": "residual: no outcome signal"}
    return _headed(table.rename(lambda name: f"{name} ({words.get(kinds[name], kinds[name])})"), "Score")


def _leakage(evidence: Evidence) -> pd.DataFrame:
    rows = [
        (
            row.component,
            row.variable,
            decimals(row.expected),
            f"{decimals(row.low)} to {decimals(row.high)}",
            f"leaks, at most {decimals(row.at_most)}" if row.leaks else f"at most {decimals(row.at_most)}",
            decimals(row.resolution),
        )
        for row in evidence.leakage.itertuples()
    ]
    headings = ["Score", "Term", "Expected size", "95% interval", "Verdict", "Least that could be shown"]
    return pd.DataFrame(rows, columns=headings)


def _prediction(rows: pd.DataFrame) -> pd.DataFrame:
    metrics = dict(zip(rows["variable"], rows["metric"], strict=True))
    table = wide(_titled(rows), "score", "value").map(decimals, na_action="ignore").fillna("")
    return _headed(
        table.rename(columns=lambda name: f"{name} ({METRICS[metrics[name]]})"), "Score or baseline"
    )


def _titled(rows: pd.DataFrame) -> pd.DataFrame:
    """With a column ``score`` that gives the method's title and the score's name."""
    pairs = zip(rows["method"], rows["component"].fillna(""), strict=True)
    return rows.assign(score=[f"{TITLES[method]}: {name}".removesuffix(": ") for method, name in pairs])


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

    firsts = study.correlations.query("sample == 'test' and component in ('PC1', 'ADJ1')")
    tested = medians(_titled(firsts), "score", "partial_r")
    if len(study.auc):
        areas = _titled(study.auc).groupby("score")["auc"].median().map(decimals)
        tested.insert(len(tested.columns), "AUC for the outcome", areas, allow_duplicates=True)
    reached = medians(study.confounding, "sample", "r").rename(index={"train": "training"})
    return {"study": _headed(tested, "Score"), "reached": _headed(reached, "Sample")}
