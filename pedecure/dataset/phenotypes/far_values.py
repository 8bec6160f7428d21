"""Values so far from all the others that they are probably mistyped, such as an age of 740."""

import numpy as np
from numpy.typing import NDArray

_CHANCE = 1e-3  # how rarely even a very heavy tail leaves such a gap
_TAIL_SIZE = 20
_FEWEST_IN_A_TAIL = 3
_FEWEST_TO_SHOW_SKEW = 12
_MOST_CODES = 4


def far_values(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which values lie far above or far below the rest. A long tail, as of incomes, is not far."""
    return _far_above(values) | _far_above(-values)


def _far_above(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    ordered = np.sort(values[np.isfinite(values)])
    # Several mistakes hide each other, so each of the highest gaps is tried, the lowest first.
    most = max(min(3, len(ordered) // 10), len(ordered) // 50, 1)
    for size in range(max(len(ordered) - most, 2), len(ordered)):
        if _stands_apart(ordered[size], ordered[:size]):
            return values >= ordered[size]
    return np.zeros(len(values), dtype=bool)


def _stands_apart(value: float, rest: NDArray[np.float64]) -> bool:
    """Whether the gap up to ``value`` is wider than the sorted ``rest``, and more than skew explains."""
    gap, span = value - rest[-1], rest[-1] - rest[0]
    if gap <= span:
        return False
    # A small sample has no tail to go by, but shows how skewed it is.
    middle = rest[len(rest) // 2]
    if len(rest) >= _FEWEST_TO_SHOW_SKEW and len(np.unique(rest)) > _MOST_CODES and middle > rest[0]:
        skew = (rest[-1] - middle) / (middle - rest[0])  # 1 if the two halves are as long
        if gap > 2 * span * max(1, skew**2):
            return True
    return _chance_of_gap(value, rest) < _CHANCE


def _chance_of_gap(value: float, rest: NDArray[np.float64]) -> float:
    """How often a power-law tail, the heaviest that real measures have, leaves such a gap.

    Its logarithms are exponential, so the gap above the highest value is as long, on average, as the excess
    of the top values over the next one.
    """
    span = rest[-1] - rest[0]
    heights = rest[rest > rest[0]] - rest[0]  # without the zeros that many scores mostly are
    size = min(_TAIL_SIZE, len(heights) // 3)
    if size < _FEWEST_IN_A_TAIL:
        return 1.0
    excess = np.log(heights[-size:] / heights[-size - 1]).mean()
    # On a coarse scale the top values are tied, which hides the excess that rounding took away.
    step = np.diff(np.unique(rest)).min()
    excess = max(excess, np.log1p(step / span / 4))
    gap = np.log((value - rest[0]) / span)
    return float((1 + gap / (size * excess)) ** -size)
