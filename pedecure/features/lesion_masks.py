"""Telling lesion masks from other images, and reading them as present or absent however they are stored."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError

# What "present" is stored as, in masks that have been interpolated.
_FULL_VALUES = (1, 100, 255)
_MOST_LABELS = 16
_MAPS_TO_JUDGE, _MOST_EXCEPTIONS = 9, 2


def is_binary(values: NDArray[Any]) -> bool:
    """Whether there is at most one value besides zero."""
    high = np.fmax.reduce(values, axis=None)
    if values.dtype == np.uint8 and high <= 1:
        return True
    return not np.any((values != 0) & (values < high))


def as_mask(values: NDArray[Any], path: Path) -> NDArray[np.uint8]:
    """The mask from this file as 0 and 1.

    Any label counts as present, and NaN as absent. An interpolated mask is cut at half its height.
    """
    high = np.fmax.reduce(values, axis=None)
    if values.dtype == np.uint8 and high <= 1:
        return values
    if not high > 1e-3:  # nothing but the noise of interpolation
        return np.zeros_like(values, dtype=np.uint8)
    is_positive = values > 0
    inside = values[is_positive]
    if inside.min() == high:
        return is_positive.view(np.uint8)
    if (inside == np.rint(inside)).all() and len(np.unique(inside)) <= _MOST_LABELS and high < 100:
        return is_positive.view(np.uint8)
    # Interpolation leaves most of the image empty, or else stays within the mask's own range.
    if len(inside) > values.size / 2 and high > 1.5 and not _is_full(high):
        raise DataError(
            f"{path} holds many values, not a mask as the other files do. Replace it, or leave it out with "
            "--participant-label or --where."
        )
    return (values >= high / 2).view(np.uint8)


def look_like_masks(images: Iterable[NDArray[Any]], named_lesion: bool) -> bool | None:
    """Whether nearly all of the first few images that are not empty are masks. None if all are empty.

    ``named_lesion`` says that their names speak of lesions, which settles a doubtful case.
    """
    masks = others = 0
    soft: list[NDArray[np.bool_]] = []
    for values in (values for values in images if np.fmax.reduce(np.abs(values), axis=None) > 0):
        if is_binary(values):
            masks += 1
        elif _is_interpolated(values, named_lesion):
            masks += 1
            soft.append(values > np.fmax.reduce(values, axis=None) / 2)
        else:
            others += 1
        if others > min(masks + 1, _MOST_EXCEPTIONS) or masks + others == _MAPS_TO_JUDGE:
            break
    if not masks + others:
        return None
    # Tissue probabilities also run from 0 to 1, but lie in the same place in everyone.
    overlaps = [
        (one & other).sum() / (one | other).sum() for one, other in pairwise(soft) if one.shape == other.shape
    ]
    in_one_place = bool(soft) and not named_lesion and (not overlaps or np.median(overlaps) > 0.3)
    return masks >= 3 * others and not in_one_place


def _is_interpolated(values: NDArray[Any], named_lesion: bool) -> bool:
    """Whether an image is mostly empty, and rises steeply to the value that masks are stored with."""
    high = np.fmax.reduce(values, axis=None)
    upper = values[values >= high / 2]
    if np.fmin.reduce(values, axis=None) < -0.3 * high or len(upper) > values.size / 3:
        return False
    if named_lesion:
        return bool(high <= 1.5 or _is_full(high))
    return _is_full(high) and bool(
        upper.mean() > 0.72 * min(high, min(_FULL_VALUES, key=lambda v: abs(v - high)))
    )


def _is_full(value: float) -> bool:
    return any(0.9 * full <= value <= 1.3 * full for full in _FULL_VALUES)
