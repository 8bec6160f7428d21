"""Numbers such as -999 that stand for a missing value."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SENTINEL = re.compile(r"-?(9{2,}[5-9]|8{3,}|7{3,}|6{3,}|99)|-(1|7|8|9|66|77|88|97|98|1000+)")


def find_sentinel(values: NDArray[np.float64], description: Mapping[str, Any]) -> float | None:
    """A usual code for missing that stands apart from the other values, unless the sidecar's range has it."""
    distinct = np.unique(values[np.isfinite(values)])
    suspect = np.array(
        [v.is_integer() and bool(_SENTINEL.fullmatch(f"{v:.0f}")) for v in distinct.tolist()], bool
    )
    others = distinct[~suspect]
    if not len(others):
        return next((float(value) for value in distinct if value <= -99), None)
    low, high = others[0], others[-1]
    for value in distinct[suspect].tolist():
        if value == -1:  # also a code, as in -1, 0, 1
            apart = low >= 2
        elif value < 0:
            signed = low < 0 or (value > -66 and -1 in distinct)
            apart = not signed or value < low - (high - low)
        else:  # 99 is also an age or a score
            apart = value > high + (high - low) * (1 if value > 99 else 2) and value > 2 * high
        limit = description.get("Minimum" if value < 0 else "Maximum")
        if apart and not (isinstance(limit, int | float) and limit / value >= 1):
            return float(value)
    return None
