"""What is usual for each feature: its centre, its spread, and what a zero in it means."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import Block

# "image": an exact zero is usually background. "table": it is usually a value. "data": it always is one.
Zeros = Literal["image", "table", "data"]

MAD_TO_SD = 1.4826
_RARE = 0.1


@dataclass(frozen=True)
class Norms:
    """Each attribute has a value per feature.

    Attributes
    ----------
    centre, spread
        The median of the values other than zero, and a robust standard deviation (0 where it is unknown).
    zero_is_gap
        Whether a zero stands for a missing value.
    rarely_zero
        Whether at most a tenth of the participants have a zero.
    variety
        How many different values other than zero were seen.
    """

    centre: Floats
    spread: Floats
    zero_is_gap: Mask
    rarely_zero: Mask
    variety: Floats

    def __getitem__(self, features: slice | Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[features] for field in fields(self)))

    def stacked(self) -> Floats:
        """As one array (5, n_features)."""
        return np.stack([getattr(self, field.name) for field in fields(self)], dtype=np.float64)

    @classmethod
    def unstacked(cls, array: NDArray[Any]) -> Self:
        centre, spread, zero_is_gap, rarely_zero, variety = array
        return cls(centre, spread, zero_is_gap != 0, rarely_zero != 0, variety)


def find_norms(block: Block, reference: Integers, with_spread: slice, zeros: Zeros) -> Norms:
    """The norms of a block's features.

    Parameters
    ----------
    block : ndarray of shape (n_rows, n_features)
        Floating-point values.
    reference : ndarray of int
        The rows that medians are taken from, as sorting all of a large study would be slow.
    with_spread : slice
        The features whose spread is needed.
    zeros : str
        How zeros are judged.
    """
    ranked = np.ascontiguousarray(block[reference].T)  # (n_features, n_reference)
    unusable = (ranked == 0) | ~np.isfinite(ranked)
    counts = len(reference) - np.count_nonzero(unusable, axis=1)
    ranked[unusable] = np.nan
    ranked.sort(axis=1)  # NaN goes last
    centre = _medians(ranked, counts)
    variety = np.count_nonzero(ranked[:, 1:] > ranked[:, :-1], axis=1) + (counts > 0)

    spread = np.zeros_like(centre)
    deviations = np.sort(np.abs(ranked[with_spread] - centre[with_spread, None]), axis=1)
    spread[with_spread] = MAD_TO_SD * _medians(deviations, counts[with_spread])
    spread[counts < len(reference) / 2] = 0  # too few values to say what is usual

    is_zero = block == 0
    n_zeros = np.count_nonzero(is_zero, axis=0) if is_zero.any() else np.zeros(block.shape[1], np.intp)
    is_gap = np.zeros(block.shape[1], dtype=bool)
    if zeros != "data":
        has_both_signs = (np.fmin.reduce(block) < 0) & (np.fmax.reduce(block) > 0)
        # Values that are not rounded pass through zero without ever landing on it.
        never_lands = (variety == counts) & (zeros == "image")
        is_gap = np.where(has_both_signs, never_lands, _stays_clear_of_zero(block, centre, n_zeros))
        is_gap &= variety > 1  # with one other value, zero means "absent"
        # On a coarse scale, such as a rating or a count, zero is simply the next step down.
        coarse = np.flatnonzero(is_gap & (variety <= counts / 2))
        steps = np.diff(ranked[coarse], axis=1, prepend=0)
        is_gap[coarse] = np.abs(steps[:, 0]) > 1.01 * steps[:, 1:].min(
            axis=1, where=steps[:, 1:] > 0, initial=np.inf
        )
    if zeros == "table":
        is_gap &= n_zeros <= len(block) / 2
    return Norms(centre, spread, is_gap, n_zeros <= max(_RARE * len(block), 1), variety)


def _medians(ranked: Block, counts: Integers) -> Block:
    """The median of the first ``counts`` values of each sorted row, or 0 if it has none."""
    rows = np.arange(len(ranked))
    middle = ranked[rows, (counts - 1) // 2] / 2 + ranked[rows, counts // 2] / 2
    return np.where(counts > 0, middle, 0)


def _stays_clear_of_zero(block: Block, centre: Block, n_zeros: Integers) -> Mask:
    """Whether the other values keep so far from zero that a zero cannot be one of them.

    A quantity that truly falls to zero, such as tissue, also has values on the way there: below half its
    median, at least one for every two zeros, or a twentieth of all if it has more zeros than that.
    """
    half = np.abs(centre) / 2
    nearest = np.where(centre > 0, np.fmin.reduce(block), -np.fmax.reduce(block))
    is_clear = nearest > half
    if (with_zeros := n_zeros > 0).any():
        zeros = n_zeros[with_zeros]
        on_the_way = np.count_nonzero(np.abs(block[:, with_zeros]) <= half[with_zeros], axis=0) - zeros
        is_clear[with_zeros] = on_the_way < np.minimum(zeros, _RARE * (len(block) - zeros)) / 2
    return is_clear
