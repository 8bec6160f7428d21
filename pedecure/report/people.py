"""Who was analysed: the count from files found to rows analysed, and demographics by group."""

from collections import Counter

import numpy as np
import pandas as pd

from pedecure.decomposition.design import Design
from pedecure.decomposition.terms import Term, as_categories
from pedecure.outputs.study import Study

_MOST_GROUPS, _MOST_LEVELS, _MOST_REASONS = 6, 25, 8
# How the reasons go for someone who is listed, but has nothing to read.
_NOTHING_FOUND = ("but has no features", "no matching file")


def count_table(study: Study) -> pd.DataFrame:
    """Each step that left someone out, with how many remain after it."""
    scored = set(study.rows)
    absent, unusable, untested = Counter[str](), Counter[str](), Counter[str]()
    for row, reason in study.exclusion_reasons.items():
        if row in scored:
            untested[reason] += 1
        elif reason.endswith(_NOTHING_FOUND):
            absent[reason] += 1
        else:
            unusable[reason] += 1

    remaining = len(scored) + absent.total() + unusable.total()
    rows = [("Named in the files or tables", "", remaining)] if absent else []
    stages = [(absent, "Found with features"), (unusable, "Scored" if untested else "Analysed")]
    for reasons, reached in stages + [(untested, "Analysed")] * bool(untested):
        commonest = reasons.most_common(_MOST_REASONS)
        if rest := reasons.total() - sum(count for _, count in commonest):
            commonest.append(("other reasons", rest))
        rows += [(f"– {reason}", f"{count:,}", 0) for reason, count in commonest]
        remaining -= reasons.total()
        rows.append((reached, "", remaining))
    cells = [(step, lost, f"{left:,}" if left else "") for step, lost, left in rows]
    return pd.DataFrame(cells, columns=["Step", "Left out", "Remaining"])


def demographics_table(design: Design) -> pd.DataFrame:
    """Each term in everyone and, if the first outcome has a few classes, in each of them."""
    outcome, terms = as_categories(design.outcome[0]), design.terms
    groups = [("All", np.ones(design.n, dtype=bool))]
    if 0 < len(outcome.levels) <= _MOST_GROUPS:
        groups += [
            (f"{outcome.name}: {level}", np.asarray(outcome.codes) == at)
            for at, level in enumerate(outcome.levels)
        ]
        terms = terms[1:]
    members = [rows for _, rows in groups]
    table = [["Number", *(f"{rows.sum():,}" for rows in members)]]
    for term in map(as_categories, terms):
        table += _lines(term, members)
    return pd.DataFrame(table, columns=["Variable", *(title for title, _ in groups)])


def _lines(term: Term, groups: list[np.ndarray]) -> list[list[str]]:
    if term.codes is None:
        if term.width > 1:
            return []
        values = term.columns[:, 0]
        digits = max(1 - int(np.floor(np.log10(values.std()))), 1)
        cells = [_spread(values[rows], digits) for rows in groups]
        return [[f"{term.name}, mean (SD) [range]", *cells]]
    if len(term.levels) > _MOST_LEVELS:
        return [[f"{term.name}, number of levels", *(str(len(set(term.codes[rows]))) for rows in groups)]]
    return [
        [f"{term.name}: {level}, n (%)", *(_share(term.codes[rows] == at) for rows in groups)]
        for at, level in enumerate(term.levels)
    ]


def _spread(values: np.ndarray, digits: int) -> str:
    sd = values.std(ddof=1) if len(values) > 1 else 0
    mean, sd, low, high = (f"{one:z,.{digits}f}" for one in (values.mean(), sd, values.min(), values.max()))
    return f"{mean} ({sd}) [{low} to {high}]"


def _share(members: np.ndarray) -> str:
    return f"{members.sum():,} ({members.mean():.0%})"
