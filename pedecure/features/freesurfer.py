"""What FreeSurfer's statistics hold besides regions, and how they show a failed measurement."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import some
from pedecure.scan import Exclusion

Value = TypeVar("Value")

ETIV_SPELLINGS = ("eTIV", "EstimatedTotalIntraCranialVol", "IntraCranialVol")

_TOTAL = re.compile(
    "|".join(
        [
            *ETIV_SPELLINGS,
            "ICV|sTIV|SegmentedTotalIntraCranialVol",
            r"(BrainSeg|SupraTentorial|Mask)Vol(NotVent(Surf|Vox)?|[-._]to[-._]eTIV)?",
            "(lh|rh)?(Cortex|CorticalWhiteMatter|CerebralWhiteMatter)Vol",
            "(SubCortGray|TotalGray|VentricleChoroid)Vol",
            r"([lr]h_)?(MeanThickness|WhiteSurfArea|PialSurfArea|NumVert)(_[a-z]+)?",
        ]
    ),
    re.IGNORECASE,
)
# R rewrites hyphens as dots, and puts an X before a leading digit.
_NON_REGION = re.compile(r".*WM[-._]hypointensities|X?5th[-._]Ventricle|(lh|rh)?SurfaceHoles", re.IGNORECASE)
_THICKNESS = re.compile(r"[lr]h_.+_thickness", re.IGNORECASE)


def why_not_a_region(name: str) -> str | None:
    """The reason to leave this measure out of the features, or None for a region."""
    if _TOTAL.fullmatch(name):
        return "a FreeSurfer whole-brain total"
    if _NON_REGION.fullmatch(name):
        return "a FreeSurfer measure that is not a region"
    return None


def with_etiv_spellings(totals: Mapping[str, Value]) -> dict[str, Value]:
    """The totals, with any intracranial volume under each name that FreeSurfer has given it."""
    spellings = {spelling.casefold() for spelling in ETIV_SPELLINGS}
    found = [value for name, value in totals.items() if name.casefold() in spellings]
    return {**dict.fromkeys(ETIV_SPELLINGS, found[0]), **totals} if found else dict(totals)


def is_thickness(name: str) -> bool:
    """Whether a column is a region's thickness as ``aparcstats2table`` names it."""
    return bool(_THICKNESS.fullmatch(name)) and not why_not_a_region(name)


def thickness_failures(
    thickness: NDArray[Any], regions: Sequence[str], source: str = ""
) -> dict[int, Exclusion]:
    """The rows in which FreeSurfer failed, which it shows by a thickness of 0.

    Parameters
    ----------
    thickness : ndarray of shape (n_rows, n_regions)
        The values to judge.
    regions : sequence of str
        The names of its columns.
    source : str, optional
        The file to name, where there are several.

    Returns
    -------
    dict
        The reason to exclude each such row, by its position.
    """
    zero, where = thickness == 0, f" in {source}" if source else ""
    return {
        int(row): Exclusion(
            "FreeSurfer failed", f"thickness 0 for {some(compress(regions, zero[row]), 3)}{where}"
        )
        for row in np.flatnonzero(zero.any(axis=1))
    }
