"""What FreeSurfer's statistics hold besides regions, and how they show a failed measurement."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from pedecure.errors import some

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


def thickness_failure(regions_at_zero: Sequence[str]) -> str:
    """The reason to exclude a participant who has a thickness of 0 in these regions."""
    return f"FreeSurfer failed (thickness 0 for {some(regions_at_zero, 3)})"
