"""What the dataset hands to the feature spaces: the files behind each row of the feature matrix."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

UNKNOWN_SPACE = "unknown"

# The files that can hold features, by extension.
FORMATS = {
    **dict.fromkeys((".nii.gz", ".nii", ".mgz", ".mgh", ".img", ".img.gz", ".head"), "volume"),
    ".dscalar.nii": "cifti",
    ".pscalar.nii": "parcels",
    **dict.fromkeys((".shape.gii", ".func.gii", ".gii"), "gifti"),
    **dict.fromkeys((".tsv", ".tsv.gz", ".csv", ".csv.gz", ".txt", ".xlsx", ".npy", ".pconn.nii"), "table"),
    ".stats": "freesurfer",
}

# Files that differ only in these are the same measurement made again.
REPEATS = ("ses", "run", "acq", "dir", "rec")
# These say where an image lies, not what it shows.
PLACEMENT = ("space", "cohort", "res", "den")
# Every other entity says what a file measures.
CIRCUMSTANCES = (*REPEATS, *PLACEMENT, "extension", "datatype", "folder", "hemi", "pattern")

# BIDS, FreeSurfer and HCP spellings: hemi-L, lh.thickness and 100307.L.thickness.
HEMISPHERE = re.compile(
    r"(?<![A-Za-z0-9])(?<!sub-)(?:(?<=hemi-)[LR]|[lr]h|(?<![^.])[LR](?=\.))(?![A-Za-z0-9])"
)


def hemisphere_of(name: str) -> str:
    """``L`` or ``R`` if a file's name says so, else the empty string."""
    found = HEMISPHERE.search(name)
    return found[0][0].upper() if found else ""


@dataclass(frozen=True)
class RowId:
    """Whose row this is.

    ``participant`` is a valid BIDS id such as ``sub-01``. ``session`` (``ses-1``) is set only when each
    session is a row of its own, and ``source`` only when the id had to be rewritten to be valid.
    """

    participant: str
    session: str | None = None
    source: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.participant}_{self.session}" if self.session else self.participant


class Exclusion(NamedTuple):
    """Why a row is left out. Rows are counted by ``reason``, and ``detail`` is what is particular to one."""

    reason: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class FileKind(Enum):
    """What the selected files hold. The values are what messages call them."""

    VOLUMES = "volumes"
    SURFACES = "surface maps"
    CIFTI_PARCELS = "parcellated CIFTI files"
    BOLD = "BOLD series"
    MATRICES = "connectivity matrices"
    REGION_TABLES = "tables of regions"


@dataclass(frozen=True)
class Scan:
    """The files of one row. Its acquisitions are averaged; each is one file or a set, such as hemispheres."""

    row: RowId
    acquisitions: tuple[tuple[Path, ...], ...]


@dataclass(frozen=True)
class Selection:
    """The scans of a dataset, sorted by id.

    ``entities`` are those that all the files share, with ``suffix``, ``extension`` and any ``datatype``.
    ``excluded`` gives the reason for each participant of the dataset who has no scan.
    """

    scans: tuple[Scan, ...]
    entities: Mapping[str, str]
    space: str = UNKNOWN_SPACE
    excluded: Mapping[RowId, Exclusion] = field(default_factory=dict)

    @property
    def content(self) -> dict[str, str]:
        """The entities that say what the files measure."""
        return {key: value for key, value in self.entities.items() if value and key not in CIRCUMSTANCES}
