"""The tables and figures of the page's sections on the sample and the features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pedecure.decomposition.design import Design
from pedecure.errors import by_reason, some
from pedecure.features.screening.outliers import is_from_screening
from pedecure.outputs.study import Study
from pedecure.report.canvas import GREY, RED, WIDTH, Gallery, panels
from pedecure.report.findings import brief

_MOST_ROWS, _MOST_PEOPLE = 10, 25


def sample_tables(study: Study, design: Design) -> dict[str, pd.DataFrame]:
    outcomes = {term.name for term in design.outcome}
    coding = [
        (term, "outcome" if term in outcomes else "nuisance", brief(words))
        for term, words in study.coding.items()
    ]
    return {
        "coding": pd.DataFrame(coding, columns=["Term", "Role", "Coded as"]),
        "excluded": _by_reason(study.exclusion_reasons, "Who"),
        # Features without names are listed as one entry that gives their number.
        "left_out": _by_reason(study.left_out, "Which").drop(columns=[] if study.space.names else "Number"),
        **screening_tables(study),
    }


def illustrate(study: Study, gallery: Gallery) -> None:
    if study.checks is not None and study.checks["correlation"].notna().any():
        gallery.add("checks", checks_chart(study.checks), "svg")


def _by_reason(reasons: Mapping[Any, str], heading: str) -> pd.DataFrame:
    ranked = by_reason(reasons)
    if rest := [item for _, items in ranked[_MOST_ROWS:] for item in items]:
        ranked[_MOST_ROWS:] = [("other reasons", rest)]
    rows = [(reason, f"{len(items):,}", some(items)) for reason, items in ranked]
    return pd.DataFrame(rows, columns=["Reason", "Number", heading])


def screening_tables(study: Study) -> dict[str, pd.DataFrame]:
    """What screening did to whom, if it did anything."""
    actions = {
        "excluded": [(str(row), str(why)) for row, why in study.excluded.items() if is_from_screening(why)]
    }
    if study.checks is not None:
        checks = study.checks.assign(row=list(map(str, study.rows)))
        actions["kept"] = [
            (row, "an outlier, with --keep-outliers") for row in checks["row"][checks["outlier"]]
        ]
        filled = checks[checks["filled"] > 0].sort_values("filled", ascending=False, kind="stable")
        actions["gaps filled"] = [
            (row, f"{count:,} of the {study.space.unit} missing")
            for row, count in zip(filled["row"], filled["filled"], strict=True)
        ]
    rows = []
    for action, people in actions.items():
        rows += [(who, action, why) for who, why in people[:_MOST_PEOPLE]]
        if rest := people[_MOST_PEOPLE:]:
            rows.append((f"{len(rest):,} more", action, ""))
    return {"screened": pd.DataFrame(rows, columns=["Who", "What was done", "Why"])} if rows else {}


def checks_chart(checks: pd.DataFrame) -> Figure:
    known = checks.dropna(subset="correlation")
    figure, ((ax,),) = panels(1, 1, 1.4, width=0.7 * WIDTH, top=0.15)
    ax.stairs(*np.histogram(known["correlation"].round(6), 50), fill=True, color=GREY)
    if len(flagged := known["correlation"][known["outlier"]].round(3).unique()):
        ax.plot(flagged, np.zeros(len(flagged)), "^", color=RED, clip_on=False, label="Outlier")
        ax.legend()
    ax.set(xlabel="Correlation of a participant's features with the group mean", ylabel="Count")
    return figure
