"""Numbers such as -999 that stand for a missing value."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SENTINEL = re.compile(r"-?(9{2,}[5-9]|8{3,}|7{3,}|6{3,}|99)|-(1|7|8|9|66|77|88|97|98|1000+)")


def find_sentinels(values: NDArray[np.float64], description: Mapping[str, Any]) -> list[float]:
    """The usual codes for missing that stand apart from the other values and the sidecar's range."""
    values = values[np.isfinite(values)]
    codes = sorted({*_large_codes(np.unique(values)), *_small_negative_codes(values)})
    return [code for code in codes if not is_declared_possible(code, code > 0, description)]


def is_declared_possible(value: float, is_high: bool, description: Mapping[str, Any]) -> bool:
    """Whether the sidecar's ``Maximum`` allows a high value, or its ``Minimum`` a low one."""
    limit = description.get("Maximum" if is_high else "Minimum")
    return isinstance(limit, int | float) and (value <= limit if is_high else value >= limit)


def _small_negative_codes(values: NDArray[np.float64]) -> list[float]:
    """Codes such as UK Biobank's -1 and -3, in a measure that is otherwise never negative."""
    codes, counts = np.unique(values[values < 0], return_counts=True)
    others = np.unique(values[values >= 0])
    are_codes = 0 < len(codes) <= 4 and codes[0] >= -10 and not (codes % 1).any()
    if not are_codes or len(others) < 3 or 3 * counts.sum() > len(values):
        return []
    # A signed measure would run on through zero, in the same steps as on its positive side.
    leaves_a_gap = others[0] >= 2 and others[0] - codes[-1] > 4 * np.median(np.diff(others))
    has_other_steps = np.count_nonzero(others % 1) >= 10
    skips_a_step = len(values) >= 100 and ((np.diff([*codes, 0]) > 1) & (counts >= 3)).any()
    return codes.tolist() if leaves_a_gap or has_other_steps or skips_a_step else []


def _large_codes(distinct: NDArray[np.float64]) -> list[float]:
    suspect = np.array(
        [v.is_integer() and bool(_SENTINEL.fullmatch(f"{v:.0f}")) for v in distinct.tolist()], bool
    )
    others = distinct[~suspect]
    if not len(others):
        return distinct[distinct <= -99].tolist()
    low, high, codes = others[0], others[-1], []
    for value in distinct[suspect].tolist():
        if value == -1:  # also a code, as in -1, 0, 1
            apart = low >= 2
        elif value < 0:
            signed = low < 0 or (value > -66 and -1 in distinct)
            apart = not signed or value < low - (high - low)
        else:  # 99 is also an age or a score
            apart = value > high + (high - low) * (1 if value > 99 else 2) and value > 2 * high
        if apart:
            codes.append(value)
    return codes
