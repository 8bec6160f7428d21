"""What the statistics of FreeSurfer and its like hold besides regions, and how they show a failure."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import some
from pedecure.features.region_names import parse_name
from pedecure.scan import Exclusion
from pedecure.tables.ids import plain

Value = TypeVar("Value")

ETIV_SPELLINGS = ("eTIV", "EstimatedTotalIntraCranialVol", "IntraCranialVol")
TOTAL = "a whole-brain total"

_THICKEST = 5  # mm. A lower negative value is a code for missing.

# These match names without their case and punctuation, which tools and R rewrite.
_VOLUME = "(vol|volume)?(mm3|ml|cm3)?"
# A long table adds the measure to a name, as in IntraCranialVol_volume.
_HEAD_SIZE = re.compile(f"(etiv|e?icv|tiv|(estimated)?(total)?intracranial)(vol)?{_VOLUME}")
_WHOLE_BRAIN = "|".join(
    [
        _HEAD_SIZE.pattern,
        f"(stiv|segmentedtotalintracranial|tbv|(total|whole)brain){_VOLUME}",
        "(brainseg|supratentorial|mask|brain)vol(ume)?(notvent(surf|vox)?|toetiv)?",
        "(subcortgray|ventriclechoroid)vol",
        f"total(gr[ae]y|white|gm|wm|csf)(matter)?{_VOLUME}",
        "bvol|gvol|wvol|thicknesssum",  # ANTs
        "average(fa|md|rd|ad)",  # ENIGMA-DTI
    ]
)
_HEMISPHERE = "|".join(
    [
        "(cortex|corticalwhitematter|cerebralwhitematter)vol",
        "(meanthickness|whitesurfarea|pialsurfarea|numvert)([a-z]+)?",
        "(mean|average|global)(cortical)?thick(ness)?|totalsurf(ace)?area",
    ]
)
# ENIGMA's are LThickness and LSurfArea.
_TOTAL = f"{_WHOLE_BRAIN}|([lr]h?|left|right)?({_HEMISPHERE})|([lr]h?|left|right)(thickness|surfarea)"
_OTHER = ".*wmhypointensities|x?5thventricle|(lh|rh)?surfaceholes"
_NOT_A_REGION = re.compile(f"((?P<total>{_TOTAL})|{_OTHER})(thickness|area|volume|volumemm3|meancurv)?")


def why_not_a_region(name: str) -> str | None:
    """The reason to leave this measure out of the features, or None for a region."""
    found = _NOT_A_REGION.fullmatch(plain(name))
    if not found:
        return None
    return TOTAL if found["total"] else "a FreeSurfer measure that is not a region"


def with_etiv_spellings(totals: Mapping[str, Value]) -> dict[str, Value]:
    """The totals, with any intracranial volume under each name that FreeSurfer has given it."""
    found = [value for name, value in totals.items() if is_head_size(name)]
    return {**dict.fromkeys(ETIV_SPELLINGS, found[0]), **totals} if found else dict(totals)


def is_head_size(name: str) -> bool:
    """Whether a column is the intracranial volume."""
    return bool(_HEAD_SIZE.fullmatch(plain(name)))


def is_thickness(name: str) -> bool:
    """Whether a column is the thickness of a region in one hemisphere."""
    if "thick" not in name.casefold():  # spares the many columns of a wide table a slower test
        return False
    side, _, measure = parse_name(name)
    return bool(side) and measure == "thickness" and not why_not_a_region(name)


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
    if ((thickness < 0) & (thickness > -_THICKEST)).any():
        return {}  # these are changes or z-scores, among which 0 is ordinary
    zero, where = thickness == 0, f" in {source}" if source else ""
    return {
        int(row): Exclusion(
            "FreeSurfer failed", f"thickness 0 for {some(compress(regions, zero[row]), 3)}{where}"
        )
        for row in np.flatnonzero(zero.any(axis=1))
    }
