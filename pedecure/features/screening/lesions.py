"""Screening lesion masks, in which a zero is never a gap and no lesion is too large."""

from functools import partial

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import Block, FeatureMatrix
from pedecure.features.screening.outliers import OUTLIER
from pedecure.features.screening.survey import Verdict
from pedecure.features.space import FeatureSpace
from pedecure.scan import Exclusion

# More than a whole hemisphere with its ventricles, in mL.
_LARGEST_LESION = 1000
_BYTE = 255


def holds_lesions(space: FeatureSpace) -> bool:
    """Whether the features come from binary masks, in volumes or on surfaces."""
    reader = getattr(space, "reader", None)
    return bool(getattr(reader, "lesions", False) or getattr(reader, "binary", False))


def lesion_verdicts(
    matrix: FeatureMatrix, people: Integers, asked: Mask, fewest: int, named: bool
) -> Integers:
    """Which features to keep: those that vary, and are lesioned in at least the ``fewest`` people.

    ``people`` says whose each row is.
    """
    function = partial(_verdicts, people=people, asked=asked, fewest=fewest, named=named)
    return matrix.scan(function, "Checking the features")[1]


def not_lesions(volumes: Floats, grid_volume: float) -> dict[int, Exclusion]:
    """Masks too large to be lesions, such as a brain mask or an inverted one. Volumes are in mL."""
    limit = max(min(_LARGEST_LESION, 0.6 * grid_volume), 4 * float(np.median(volumes)))
    return {
        row: Exclusion(f"{OUTLIER}: another kind of data", f"a mask of {volumes[row]:,.4g} mL is no lesion")
        for row in np.flatnonzero(volumes > limit).tolist()
    }


def _verdicts(
    block: Block, columns: slice, *, people: Integers, asked: Mask, fewest: int, named: bool
) -> tuple[int, Integers]:
    low, high = block.min(axis=0), block.max(axis=0)
    if people.max() + 1 < len(people):  # a person counts once, however many sessions
        order = np.argsort(people, kind="stable")
        starts = np.flatnonzero(np.diff(people[order], prepend=-1))
        block = np.maximum.reduceat(np.abs(block[order]), starts)
    if block.dtype == np.uint8:  # adding bytes is many times quicker than adding wider numbers
        parts = (block[start : start + _BYTE] for start in range(0, len(block), _BYTE))
        counts = np.sum([part.sum(axis=0, dtype=np.uint8) for part in parts], axis=0)
    elif named:
        counts = np.count_nonzero(block, axis=0)
    else:
        # Smoothing spreads a faint trace of each lesion far, so people count by how much they add. For
        # masks of 0 and 1 this is the plain count.
        sizes = np.abs(block, dtype=np.float64)
        counts = sizes.sum(axis=0) ** 2 / np.maximum(np.square(sizes).sum(axis=0), 1e-300) + 1e-6
    conditions = [asked[columns], np.isnan(high), low == high, counts < fewest]
    verdicts = [Verdict.ASKED, Verdict.LACKED, Verdict.CONSTANT, Verdict.RARE_LESION]
    return 0, np.select(conditions, verdicts).astype(np.int8)
