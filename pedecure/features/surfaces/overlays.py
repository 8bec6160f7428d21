"""A user's surface mask or atlas. Naming one hemisphere's file brings in the other's."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError, UsageError
from pedecure.features.atlas_labels import distinct_names, label_table_beside, region_names
from pedecure.features.surfaces.cifti import cifti_label_names
from pedecure.features.surfaces.freesurfer import named_hemisphere, read_annotation, read_label
from pedecure.features.surfaces.gifti import STRUCTURES, gifti_label_names, whole_meshes
from pedecure.features.surfaces.points import Points, carried
from pedecure.features.surfaces.reader import SurfaceReader, is_cifti, is_gifti, is_surface, read_surface
from pedecure.features.templates import require_same_space, stated_space
from pedecure.features.volumes.overlays import whole_labels
from pedecure.features.volumes.reader import is_binary
from pedecure.scan import HEMISPHERE, hemisphere_of
from pedecure.settings import Settings

_OTHER_SIDE = str.maketrans("LRlr", "RLrl")


def load_mask(path: Path, reader: SurfaceReader, settings: Settings) -> NDArray[np.bool_]:
    _require_fit(path, "mask", reader, settings)
    files = with_other_hemisphere(path)
    values, points = _read_labels(files, reader) if path.suffix == ".label" else read_surface(files)
    values = np.nan_to_num(values)
    if not is_binary(values):
        raise DataError(f"The mask {path} holds more than one value besides 0. Threshold it first.")
    return _onto(values, points, reader, f"The mask {path}") != 0


def load_atlas(path: Path, reader: SurfaceReader, settings: Settings) -> tuple[NDArray[np.int32], list[str]]:
    _require_fit(path, "atlas", reader, settings)
    labels, points, names = read_atlas(path, settings.atlas_labels)
    return _onto(labels, points, reader, f"The atlas {path}").astype(np.int32), names


def read_atlas(path: Path, table: Path | None) -> tuple[NDArray[np.int32], Points, list[str]]:
    """The region of each point, numbered from 1 with 0 for none, and the regions' names in that order."""
    if path.suffix == ".label":
        raise UsageError(
            f"{path} is a single region. Give it as a --mask, or give an .annot file as the atlas."
        )
    files = with_other_hemisphere(path)
    parts, regions = [], list[tuple[str, str]]()
    for file in files:
        # Some tools mark the medial wall with -1.
        values = whole_labels(np.nan_to_num(read_surface([file])[0]).clip(min=0), f"The atlas {file}")
        if not values.any():
            raise DataError(f"The atlas {file} is empty. Check the file.")
        ids = np.unique(values[values > 0])
        parts.append(np.where(values > 0, np.searchsorted(ids, values) + 1 + len(regions), 0))
        regions += [(hemisphere_of(file.name), name) for name in _names(file, ids.tolist(), table)]
    uses = Counter(name for _, name in regions)
    names = [name if uses[name] == 1 else f"{side}_{name}" for side, name in regions]
    return np.concatenate(parts).astype(np.int32), read_surface(files)[1], names


def with_other_hemisphere(path: Path) -> list[Path]:
    """The file and, if it lies beside it, that of the other hemisphere. The left comes first."""
    other = path.with_name(HEMISPHERE.sub(lambda side: side[0].translate(_OTHER_SIDE), path.name))
    return sorted({path, other}, key=lambda file: hemisphere_of(file.name)) if other.exists() else [path]


def _read_labels(files: list[Path], reader: SurfaceReader) -> tuple[NDArray[np.bool_], Points]:
    """A FreeSurfer label lists vertices, and leaves the size of the mesh to the maps."""
    sides = {}
    for file in files:
        side = named_hemisphere(file)
        if size := reader.points.meshes.get(STRUCTURES[side]):
            sides[side] = read_label(file, size)
    if not sides:
        raise DataError(f"The mask {files[0]} is of a hemisphere that the maps do not hold. Name the other.")
    points = whole_meshes(tuple((side, len(inside)) for side, inside in sides.items()))
    return np.concatenate(list(sides.values())), points


def _names(path: Path, ids: list[int], table: Path | None) -> list[str]:
    if path.suffix.lower() == ".annot":
        if table:
            raise UsageError(f"{path.name} names its own regions. Leave out --atlas-labels.")
        stored = read_annotation(path)[1]
    elif table := table or label_table_beside(path):
        return region_names(ids, table)
    elif is_gifti(path):
        stored = gifti_label_names(path)
    else:
        stored = cifti_label_names(path) if is_cifti(path) else {}
    return distinct_names(ids, [stored.get(label) or str(label) for label in ids])


def _require_fit(path: Path, role: str, reader: SurfaceReader, settings: Settings) -> None:
    if not is_surface(path):
        raise UsageError(
            f"Surface maps need a CIFTI, GIFTI or FreeSurfer {role} on the same mesh, and {path} is none of "
            "these."
        )
    what = f"The {role} {path.name}"
    require_same_space(what, stated_space(path), reader.template, settings.allow_space_mismatch)


def _onto(values: NDArray[Any], points: Points, reader: SurfaceReader, what: str) -> NDArray[Any]:
    cortex = set(STRUCTURES.values())
    if (
        len(cortex & set(points.meshes)) == 1
        and len(points.indices) == 1
        and cortex <= set(reader.points.meshes)
    ):
        raise DataError(
            f"{what} covers one hemisphere, and the maps two. Put the other hemisphere's file beside it, "
            "named alike, or analyse one hemisphere with --select hemi=L or hemi=R."
        )
    moved = carried(values, points, reader.points, 0, what)
    if not moved.any():
        raise DataError(f"{what} covers no point of the maps. Check that both are on one mesh.")
    return moved
