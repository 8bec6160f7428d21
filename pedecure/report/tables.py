"""The page's tables, as frames of text whose length does not grow with the study."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pedecure.decomposition.design import Design
from pedecure.evaluation.analysis import Analysis
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.external import Validation
from pedecure.evaluation.performance import Performance
from pedecure.evaluation.resampling_study import ResamplingStudy
from pedecure.outputs.strongest import strongest_features
from pedecure.outputs.study import Study
from pedecure.report.findings import TITLES, brief, held_out_cells, score_kinds, wide
from pedecure.report.people import count_table, demographics_table
from pedecure.report.performance_charts import MOST_SITES
from pedecure.report.sample import sample_tables
from pedecure.report.wording import METRICS, decimals, error_spec, with_interval

_MOST_ROWS = 10


def page_tables(study: Study, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """By name, leaving out those that would be empty."""
    tables = _shared(study, analysis.evidence, analysis.performance, score_kinds(analysis.fit))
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


def validation_tables(study: Study, validation: Validation) -> dict[str, pd.DataFrame]:
    """The same for a saved model in a new cohort."""
    evidence = validation.evidence
    kinds = {name: "adjusted" if name.startswith("ADJ") else "later" for name in evidence.scores.columns}
    kinds |= {name: "leading" for name in evidence.leading if name.startswith("PC")}
    tables = _shared(study, evidence, validation.performance, kinds) | {"shift": _shift(validation.shift)}
    return {name: table for name, table in tables.items() if len(table)}


def _shared(
    study: Study, evidence: Evidence, performance: Performance, kinds: Mapping[str, str]
) -> dict[str, pd.DataFrame]:
    return sample_tables(study, evidence.design) | {
        "count": count_table(study),
        "demographics": demographics_table(evidence.design),
        "confounding": _confounding(evidence),
        "associations": _associations(evidence, kinds),
        "leakage": _leakage(evidence),
        "prediction": _prediction(performance.prediction, evidence.design),
        "added": _added_value(performance.added_value),
        "errors": _errors(performance.errors),
        "bysite": _by_site(performance.by_site),
    }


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
    partial = wide(evidence.associations, "component").map(decimals)
    if evidence.sample == "heldout":
        partial = held_out_cells(evidence.associations, "component", evidence.design, 2)
    table = partial + " (" + plain + ")"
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


def _prediction(rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Only the outcomes' intervals are shown, to keep it narrow."""
    metrics = dict(zip(rows["variable"], rows["metric"], strict=True))
    outcomes = {term.name for term in design.outcome}
    cells = [
        with_interval(row) if row.variable in outcomes else decimals(row.value) for row in rows.itertuples()
    ]
    table = wide(_titled(rows).assign(cell=cells), "score", "cell").fillna("")
    return _headed(
        table.rename(columns=lambda name: f"{name} ({METRICS[metrics[name]]})"), "Score or baseline"
    )


def _added_value(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            row.component,
            f"{row.variable} ({METRICS[row.metric]})",
            decimals(row.nuisance_alone),
            decimals(row.with_score),
            with_interval(row),
        )
        for row in table.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Score", "Outcome", "Nuisance alone", "With the score", "Gain"])


def _errors(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            row.component,
            METRICS[row.metric],
            with_interval(row, spec=error_spec(row)),
            "" if row.metric == "mean_error" else format(row.baseline, error_spec(row)),
        )
        for row in table.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Score", "Measure", "Value", "Without any score"])


def _by_site(table: pd.DataFrame) -> pd.DataFrame:
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in table.sort_values("n", ascending=False, kind="stable").itertuples():
        line = cells.setdefault((f"{row.held_out}: {row.site}", f"{row.n:,}"), {})
        line[f"{row.component} ({METRICS[row.metric]}, {row.variable})"] = with_interval(row)
    rows = [{"Site": site, "n": n, **line} for (site, n), line in cells.items()]
    return pd.DataFrame(rows[:MOST_SITES])


def _shift(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            row.variable,
            row.training,
            row.cohort,
            _unless_missing(row.shift, "+z.1f"),
            _unless_missing(row.outside, ".0%"),
        )
        for row in table.itertuples()
    ]
    return pd.DataFrame(rows, columns=["Variable", "In training", "Here", "Shift", "Outside"])


def _unless_missing(value: Any, spec: str) -> str:
    return "" if pd.isna(value) else format(value, spec)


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
