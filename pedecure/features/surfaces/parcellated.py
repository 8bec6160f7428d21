"""Parcellated CIFTI files: a value for each named parcel (pscalar) or pair of parcels (pconn)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import cifti2
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.space import Definition
from pedecure.features.surfaces.cifti import PREFIX, index_maps, open_cifti, parsed_map
from pedecure.features.surfaces.points import MOST_POINTS, Points
from pedecure.features.surfaces.reader import SurfaceReader, reading
from pedecure.features.surfaces.regions import SurfaceRegionSpace
from pedecure.features.templates import with_cohort
from pedecure.features.volumes.headers import Grid
from pedecure.scan import UNKNOWN_SPACE, Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading

_PARCELS = b"CIFTI_INDEX_TYPE_PARCELS"


class CiftiParcelSpace(SurfaceRegionSpace):
    """Parcels matched by name. The files also say where each lies, so maps need no atlas."""

    kind = "cifti parcels"

    def read(self, files: Sequence[Path]) -> Reading:
        names, values = read_parcellated(files[0], dimensions=1)
        if names == self.names:
            return Reading(values)
        by_name = dict(zip(names, values.tolist(), strict=True))
        if by_name.keys().isdisjoint(self.names):
            raise DataError(
                f"{files[0]} has other parcels ({some(names, 2)}) than expected ({some(self.names, 2)}). "
                "Select files of one atlas."
            )
        return Reading(np.array([by_name.get(name, np.nan) for name in self.names], dtype=values.dtype))


def define_cifti_parcels(selection: Selection, settings: Settings) -> Definition:
    """Every parcel that anyone has, so that those which someone lacks are seen to be missing."""
    paths = [files[0] for scan in selection.scans for files in scan.acquisitions]
    names: dict[str, None] = {}
    seen: set[bytes] = set()
    for path in paths:
        with reading(path), open_cifti(path) as (_, xml, _):
            if (parcels := index_maps(xml, _PARCELS)[0]) not in seen:
                names |= dict.fromkeys(_names(parcels))
                if not seen:
                    points, labels = _places(_axis(parcels))
                seen.add(parcels)
    entities = selection.entities
    template = with_cohort(entities.get("space") or settings.space or UNKNOWN_SPACE, entities.get("cohort"))
    reader = SurfaceReader(points, template, ".dscalar.nii", entities.get("den"))
    return Definition(CiftiParcelSpace(reader, labels, list(names), "mean"))


def read_parcellated(
    path: Path, dimensions: int, most: int = MOST_POINTS
) -> tuple[tuple[str, ...], NDArray[np.floating]]:
    """The parcels' names, and their values: a vector if ``dimensions`` is 1, a square matrix if 2."""
    with reading(path), open_cifti(path) as (header, xml, stream):
        shape = header.get_data_shape()[4:]
        if header.get_data_shape()[:4] != (1, 1, 1, 1):
            raise DataError(
                f"{path} has a damaged header: CIFTI's first four sizes must be 1. Copy it again."
            )
        if max(shape) > most:
            raise DataError(f"{path} is past the limit of {most:,} regions. Use a coarser atlas.")
        names, *others = map(_names, index_maps(xml, _PARCELS))
        if dimensions == 1 and shape != (1, len(names)):
            raise DataError(f"{path} holds {shape[0]} maps. Split it: one is needed.")
        if dimensions == 2 and (shape != (len(names),) * 2 or others not in ([], [names])):
            raise DataError(f"{path} has other parcels in its rows than in its columns. Select a square one.")
        values = np.array(header.data_from_fileobj(stream)).reshape((len(names),) * dimensions)
    return names, values.astype(np.result_type(values, np.float32), copy=False)


@lru_cache(maxsize=4)
def _axis(parcels: bytes) -> cifti2.ParcelsAxis:
    """A study's files share their parcels, and parsing those is nearly all of nibabel's time."""
    return cifti2.ParcelsAxis.from_index_mapping(parsed_map(parcels))


def _names(parcels: bytes) -> tuple[str, ...]:
    names = tuple(_axis(parcels).name.tolist())
    if len(set(names)) < len(names):
        raise ValueError("two of its parcels have one name")
    return names


def _places(axis: cifti2.ParcelsAxis) -> tuple[Points, NDArray[np.int32]]:
    """The points that lie in a parcel, and the parcel of each, numbered from 1."""
    members: dict[str, dict[int, int]] = defaultdict(dict)  # by structure, then by index
    for number, (voxels, vertices) in enumerate(zip(axis.voxels, axis.vertices, strict=True), start=1):
        indices: dict[str, Any] = {name.removeprefix(PREFIX): found for name, found in vertices.items()}
        if len(voxels):  # a parcel does not say which structure its voxels are in
            indices["OTHER"] = np.ravel_multi_index(np.transpose(voxels), axis.volume_shape)
        for structure, found in indices.items():
            members[structure] |= dict.fromkeys(np.asarray(found).tolist(), number)
    ordered = {structure: np.array(sorted(members[structure].items())) for structure in sorted(members)}
    points = Points(
        {structure: pairs[:, 0].astype(np.int64) for structure, pairs in ordered.items()},
        {name.removeprefix(PREFIX): int(size) for name, size in axis.nvertices.items()},
        Grid(tuple(axis.volume_shape), axis.affine) if axis.volume_shape else None,
    )
    return points, np.concatenate([pairs[:, 1] for pairs in ordered.values()]).astype(np.int32)
