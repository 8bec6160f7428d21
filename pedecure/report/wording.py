"""Numbers and names as the report, the methods text and the printed summary word them."""

import math
from typing import Any

import pandas as pd

METRICS = {
    "auc": "AUC",
    "r2": "R²",
    "r": "correlation",
    "mae": "mean absolute error",
    "brier": "Brier score",
    "mean_error": "mean error",
}


def listed(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def decimals(value: float) -> str:
    return f"{value:z.2f}"


def p_in_words(p: float) -> str:
    return "p < 1e-16" if p < 1e-16 else f"p = {p:.2g}"


def with_interval(row: Any, column: str = "value", spec: str = "z.2f", label: str = "") -> str:
    """A table row's figure, and then its ``low`` and ``high`` in brackets if it has them."""
    value = getattr(row, column)
    if pd.isna(value):
        return "n/a"
    return f"{value:{spec}}" + (
        "" if pd.isna(row.low) else f" ({label}{row.low:{spec}} to {row.high:{spec}})"
    )


def error_spec(row: Any) -> str:
    """Errors in the outcome's own units may be of any size, so their interval's width sets the decimals."""
    width = row.high - row.low
    return f"z,.{max(1 - math.floor(math.log10(width)), 0)}f" if 0 < width < math.inf else "z.3g"
