"""Making sure that no image is mirrored against the others because its header is silent or contradictory."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pedecure.errors import DataError, some
from pedecure.features.volumes.files import read_layout
from pedecure.features.volumes.headers import Grid

log = logging.getLogger(__name__)

_REMEDY = (
    "Check which side is which, then repair the headers (fslorient, or fslcpgeom from a sound image) or "
    "leave those participants out."
)


def require_same_orientation(paths: Sequence[Path]) -> None:
    """Stop if the sides of only some images are in doubt. A doubt that all share mirrors nobody alone."""
    unstated, contradictory = [], []
    for path in paths:
        layout = read_layout(path)
        if not layout.grid.oriented:
            unstated.append(path.name)
        elif layout.contradictory:
            contradictory.append(path.name)
    for names, fault, reading in (
        (unstated, "state no orientation", "Their first axis is taken to run from right to left"),
        (
            contradictory,
            "have an sform and a qform that disagree about left and right",
            "The sform is followed",
        ),
    ):
        if len(names) == len(paths):
            log.warning("All the images %s. %s, so check the sides of the maps.", fault, reading)
        elif names:
            raise DataError(
                f"{len(names)} of the {len(paths)} images {fault}, unlike the others, so they may be "
                f"mirrored: {some(names, 20)}. {_REMEDY}"
            )


def require_known_sides(grid: Grid, other: Grid, name: object, other_name: object) -> None:
    """Refuse to turn or resample one image to fit another when the orientation of one is a guess."""
    if grid.oriented != other.oriented and not grid.matches(other):
        silent, stated = (other_name, name) if grid.oriented else (name, other_name)
        raise DataError(
            f"No orientation is stated by {silent}, whose grid differs from that of {stated}, so one may be "
            "mirrored. Check which side is which, and give it an sform or qform (fslorient or fslcpgeom)."
        )
