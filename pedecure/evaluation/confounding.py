"""How confounded a design is: where its groups do not overlap, and how the terms go with the outcome."""

import numpy as np
import pandas as pd

from pedecure.decomposition.design import Design
from pedecure.decomposition.partials import Regression

_NOTABLE_SHARE = 0.1


def overlap(design: Design) -> pd.DataFrame:
    """For a categorical outcome, who has nuisance values at which some group has nobody."""
    rows = []
    for outcome in design.outcome:
        classes = pd.Series(
            np.char.mod("%g", outcome.columns[:, 0])
            if outcome.codes is None
            else np.array(outcome.levels)[outcome.codes]
        )
        if outcome.is_product or (outcome.codes is None and classes.nunique() > 2):
            continue
        for term in design.nuisance:
            if term.codes is not None:
                levels = pd.Series(np.array(term.levels)[term.codes])
                lacking = classes.groupby(levels).nunique() < classes.nunique()
                count = int(levels.isin(lacking.index[lacking]).sum())
                detail = "levels that lack a group: " + (", ".join(lacking.index[lacking]) or "none")
            elif term.width == 1:
                values = pd.Series(term.columns[:, 0])
                ranges = values.groupby(classes).agg(["min", "max"])
                count = int((~values.between(ranges["min"].max(), ranges["max"].min())).sum())
                detail = "; ".join(
                    f"{level} from {low:g} to {high:g}" for level, (low, high) in ranges.iterrows()
                )
            else:
                continue
            rows.append((outcome.name, term.name, count, count > _NOTABLE_SHARE * design.n, detail))
    return pd.DataFrame(rows, columns=["outcome", "variable", "n_outside", "notable", "detail"])


def confounding(design: Design) -> pd.DataFrame:
    """Each nuisance term's plain correlation (or adjusted R) with the outcome's first column."""
    outcome = design.columns[:1]
    figures = [
        Regression.of_scores(Design((term,), ()), outcome).r(slice(0, term.width)).item()
        for term in design.nuisance
    ]
    return pd.DataFrame(
        {"variable": [term.name for term in design.nuisance], "r": np.array(figures, dtype=float)}
    )
