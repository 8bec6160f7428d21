"""The rule of the default mask, for voxels and vertices alike: a point needs a value in enough files."""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

# A point that is zero in most files is background. Screening judges the zeros in the others.
MEASURED_SHARE = 0.5
# Lesions and other binary maps are mostly zero, so by default a point needs only this share of them,
BINARY_SHARE = 0.01
# and this many people, since the weights of a point that fewer have would give those people away.
FEWEST_LESIONS = 5
_ROUNDING = 1e-9


def fewest_lesions(min_coverage: float | None) -> int:
    """How many people must have a lesion at a point, unless ``--min-coverage`` says what is enough."""
    return 1 if min_coverage else FEWEST_LESIONS


def coverage_share(min_coverage: float | None, lesions: bool, n_files: int) -> float:
    """The share of the files in which a point of the default mask is not zero."""
    if not min_coverage:
        return max(BINARY_SHARE, FEWEST_LESIONS / n_files) if lesions else MEASURED_SHARE
    if lesions and math.ceil(min_coverage * n_files - _ROUNDING) < FEWEST_LESIONS:
        log.warning(
            "--min-coverage %g admits places that are lesioned in fewer than %d people. The model and maps "
            "then give away parts of their lesions and their outcomes, so do not share them.",
            min_coverage, FEWEST_LESIONS,
        )  # fmt: skip
    return min_coverage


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
    """Points that are NaN in half the files. Screening judges those that fewer lack."""
    return present <= n_files / 2


def empty_mask_advice(lesions: bool) -> str:
    if lesions:
        return "Check that the masks share one space. If too few overlap, an --atlas pools them by region."
    return "Check that the files share one space, or give a --mask."


def coverage_rule(share: float, n_files: int, files: str) -> str:
    """What a point needs, in words. ``files`` is what the files are called."""
    fewest = math.ceil(share * n_files - _ROUNDING)
    return f"a value other than zero in at least {fewest} of the {n_files} {files}"
