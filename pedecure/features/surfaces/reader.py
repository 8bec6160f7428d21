"""How a study's surface files are read, and how maps are written in the same format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel.cifti2 import Cifti2HeaderError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.space import BrainMap, SpaceState
from pedecure.features.surfaces.cifti import cifti_bytes, read_cifti
from pedecure.features.surfaces.gifti import STRUCTURES, gifti_bytes, read_gifti, whole_meshes
from pedecure.features.surfaces.points import Points, carried
from pedecure.features.volumes.files import DAMAGE, unreadable
from pedecure.features.volumes.reader import is_binary
from pedecure.scan import Selection

MOST_BYTES = 2**28
_MAPS_TO_JUDGE = 5
_DAMAGE = (
    *DAMAGE,
    TypeError,
    LookupError,
    ExpatError,
    Cifti2HeaderError,
    WrapStructError,
)


def is_surface(path: Path) -> bool:
    return path.name.lower().endswith((".gii", ".dscalar.nii", ".dlabel.nii"))


def is_gifti(path: Path) -> bool:
    return path.suffix.lower() == ".gii"


def read_surface(files: Sequence[Path]) -> tuple[NDArray[Any], Points]:
    """One CIFTI file, or a GIFTI file for each hemisphere."""
    sides: dict[str, NDArray[Any]] = {}
    for path in files:
        try:
            if path.stat().st_size > MOST_BYTES:
                raise DataError(f"{path} is past the limit of {MOST_BYTES >> 20} MB. Select a single map.")
            if not is_gifti(path):
                return read_cifti(path)
            values, hemisphere = read_gifti(path)
        except DataError:
            raise
        except _DAMAGE as error:
            raise unreadable(path, error) from error
        sides[hemisphere] = values
    points = whole_meshes(tuple((side, len(sides[side])) for side in sorted(sides)))
    return np.concatenate([sides[side] for side in sorted(sides)]), points


@dataclass(frozen=True)
class SurfaceReader:
    """``binary`` says that the maps are masks, of which an empty one is valid."""

    points: Points
    template: str
    extension: str
    density: str | None = None
    binary: bool = False

    @classmethod
    def for_study(cls, selection: Selection) -> Self:
        sample = [read_surface(scan.acquisitions[0]) for scan in selection.scans[:_MAPS_TO_JUDGE]]
        binary = is_binary(next((values for values, _ in sample if values.any()), np.zeros(1)))
        entities = selection.entities
        return cls(sample[0][1], selection.space, entities["extension"], entities.get("den"), binary)

    def read(self, files: Sequence[Path]) -> NDArray[Any]:
        """A value for each of the study's points, NaN where the files have none."""
        values, points = read_surface(files)
        values = values.astype(np.result_type(values, np.float32), copy=False)
        values = carried(values, points, self.points, np.nan, files[0])
        for structure, part in self.points.split(values).items() if not self.binary else ():
            if structure in self.points.meshes and not (np.abs(part) > 0).any():
                raise DataError(
                    f"{' with '.join(map(str, files))} holds only zeros or NaN in {structure}. Repair it, or "
                    "leave it out with --participant-label or --where."
                )
        return values

    def as_maps(self, values: NDArray[Any]) -> list[BrainMap]:
        """A value per point, as one CIFTI file or a GIFTI file per hemisphere."""
        entities = {"den": self.density} if self.density else {}
        if not self.extension.endswith(".gii"):
            return [BrainMap(cifti_bytes(values, self.points), ".dscalar.nii", entities)]
        parts, extension = (
            self.points.split(values),
            ".shape.gii" if "shape" in self.extension else ".func.gii",
        )
        return [
            BrainMap(gifti_bytes(parts[structure], side), extension, {"hemi": side} | entities)
            for side, structure in STRUCTURES.items()
            if structure in parts
        ]

    def state(self, meta: dict[str, Any], **arrays: NDArray[Any]) -> SpaceState:
        """The reader's state, with that of its space added."""
        points = self.points.state()
        own = {name: value for name, value in vars(self).items() if name != "points"}
        return SpaceState({**points.meta, **own, **meta}, {**points.arrays, **arrays})

    @classmethod
    def from_state(cls, state: SpaceState) -> Self:
        meta = state.meta
        return cls(
            Points.from_state(state), meta["template"], meta["extension"], meta["density"], meta["binary"]
        )
