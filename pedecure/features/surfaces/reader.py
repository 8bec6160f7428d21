"""How a study's surface files are read, and how maps are written in the same format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel.cifti2 import Cifti2HeaderError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.lesion_masks import as_mask, is_binary
from pedecure.features.space import BrainMap, SpaceState
from pedecure.features.surfaces.cifti import cifti_bytes, read_cifti
from pedecure.features.surfaces.freesurfer import (
    is_overlay,
    named_hemisphere,
    named_template,
    overlay_bytes,
    read_annotation,
)
from pedecure.features.surfaces.gifti import STRUCTURES, gifti_bytes, read_gifti, whole_meshes
from pedecure.features.surfaces.points import Points, carried, joined
from pedecure.features.volumes.files import DAMAGE, read_volume, unreadable
from pedecure.scan import UNKNOWN_SPACE, Selection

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
    return is_cifti(path) or path.suffix.lower() in (".gii", ".annot", ".label") or is_overlay(path)


def is_gifti(path: Path) -> bool:
    return path.suffix.lower() == ".gii"


def is_cifti(path: Path) -> bool:
    return path.name.lower().endswith((".dscalar.nii", ".dlabel.nii"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a bad file raises into an error that names it."""
    try:
        yield
    except DataError:
        raise
    except _DAMAGE as error:
        raise unreadable(path, error) from error


def read_surface(files: Sequence[Path]) -> tuple[NDArray[Any], Points]:
    """One file or a file for each hemisphere, the left first."""
    parts = sorted(map(_read_one, files), key=lambda part: next(iter(part[1].indices)))
    if len(parts) == 1:
        return parts[0]
    values, points = zip(*parts, strict=True)
    if len(joined(points).indices) < sum(len(part.indices) for part in points):
        raise DataError(
            f"{' and '.join(map(str, files))} hold the same structure. Select one file for each hemisphere "
            "(--select 'hemi=*'), or one for both (--select hemi=none)."
        )
    return np.concatenate(values), joined(points)


def _read_one(path: Path) -> tuple[NDArray[Any], Points]:
    with reading(path):
        if path.stat().st_size > MOST_BYTES:
            raise DataError(f"{path} is past the limit of {MOST_BYTES >> 20} MB. Select a single map.")
        if is_cifti(path):
            return read_cifti(path)
        if is_gifti(path):
            values, hemisphere = read_gifti(path)
        elif path.suffix.lower() == ".annot":
            values, hemisphere = read_annotation(path)[0], named_hemisphere(path)
        else:
            values, hemisphere = read_volume(path).flat, named_hemisphere(path)
    return values, whole_meshes(((hemisphere, len(values)),))


@dataclass(frozen=True)
class SurfaceReader:
    """``binary`` says that the maps are masks, of which an empty one is valid.

    ``keeps_zeros`` says that masks are read as 0 and 1. Models of format 1 were trained without.
    """

    points: Points
    template: str
    extension: str
    density: str | None = None
    binary: bool = False
    keeps_zeros: bool = True

    @classmethod
    def for_study(cls, selection: Selection) -> Self:
        sample = [read_surface(scan.acquisitions[0]) for scan in selection.scans[:_MAPS_TO_JUDGE]]
        filled = [values for values, _ in sample if values.any()]
        binary = not filled or 2 * sum(map(is_binary, filled)) > len(filled)
        template, extension = selection.space, selection.entities["extension"]
        first = selection.scans[0].acquisitions[0][0]
        if not is_cifti(first) and not is_gifti(first):
            extension = ".mgh"
            template = named_template(first) if template == UNKNOWN_SPACE else template
        return cls(sample[0][1], template, extension, selection.entities.get("den"), binary)

    def read(self, files: Sequence[Path]) -> NDArray[Any]:
        """A value for each of the study's points, NaN where the files have none."""
        values, points = read_surface(files)
        values = values.astype(np.result_type(values, np.float32), copy=False)
        values = carried(values, points, self.points, np.nan, files[0])
        if self.binary and self.keeps_zeros:
            return as_mask(values, files[0])
        for structure, part in self.points.split(values).items() if not self.binary else ():
            if structure in self.points.meshes and not (np.abs(part) > 0).any():
                raise DataError(
                    f"{' with '.join(map(str, files))} holds only zeros or NaN in {structure}. Repair it, or "
                    "leave it out with --participant-label or --where."
                )
        return values

    def as_maps(self, values: NDArray[Any]) -> list[BrainMap]:
        """A value per point, as one CIFTI file, or a GIFTI or MGH file per hemisphere."""
        entities = {"den": self.density} if self.density else {}
        if self.extension.endswith(".nii"):
            return [BrainMap(cifti_bytes(values, self.points), ".dscalar.nii", entities)]
        parts, maps = self.points.split(values), []
        for side, structure in STRUCTURES.items():
            if structure not in parts:
                continue
            if self.extension == ".mgh":
                content, extension = overlay_bytes(parts[structure]), ".mgh"
            else:
                content = gifti_bytes(parts[structure], side)
                extension = ".shape.gii" if "shape" in self.extension else ".func.gii"
            maps.append(BrainMap(content, extension, {"hemi": side} | entities))
        return maps

    def state(self, meta: dict[str, Any], **arrays: NDArray[Any]) -> SpaceState:
        """The reader's state, with that of its space added."""
        points = self.points.state()
        own = {name: value for name, value in vars(self).items() if name != "points"}
        return SpaceState({**points.meta, **own, **meta}, {**points.arrays, **arrays})

    @classmethod
    def from_state(cls, state: SpaceState) -> Self:
        meta = state.meta
        return cls(
            Points.from_state(state),
            meta["template"],
            meta["extension"],
            meta["density"],
            meta["binary"],
            meta.get("keeps_zeros", False),
        )
