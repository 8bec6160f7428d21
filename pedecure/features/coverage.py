"""The rule of the default mask, for voxels and vertices alike: a point needs a value in enough files."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Lesions and other binary maps are mostly zero, so by default a point needs only this share of them.
BINARY_SHARE = 0.01
_ROUNDING = 1e-9


def well_covered(cover: NDArray[Any], present: NDArray[Any], n_files: int, share: float) -> NDArray[np.bool_]:
    """Which points belong in the mask.

    Parameters
    ----------
    cover : ndarray of shape (n_points,)
        In how many files each point is not zero or, for tissue probabilities, their sum.
    present : ndarray of shape (n_points,)
        In how many files each point is not NaN.
    n_files : int
        The number of files.
    share : float
        The least ``cover``, as a share of ``present``.
    """
    enough = (cover > 0) & (cover >= share * present - _ROUNDING * n_files)
    return enough & ~is_background(present, n_files)


def is_background(present: NDArray[Any], n_files: int) -> NDArray[np.bool_]:
    """Points that are NaN in half the files. Those that few lack stay, so that those few can be named."""
    return present <= n_files / 2


def coverage_rule(share: float, n_files: int, files: str) -> str:
    """What a point needs, in words. ``files`` is what the files are called."""
    fewest = math.ceil(share * n_files - _ROUNDING)
    return f"a value other than zero in at least {fewest} of the {n_files} {files}"
