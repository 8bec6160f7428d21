"""Reading and writing dense CIFTI-2 files with one map."""

import math
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import cifti2
from nibabel.cifti2.parse_cifti2 import Cifti2Parser
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.surfaces.points import MOST_POINTS, Points
from pedecure.features.volumes.files import Grid

_PREFIX = "CIFTI_STRUCTURE_"
_EXTENSION_CODE = 32
_building = Lock()


def read_cifti(path: Path) -> tuple[NDArray[Any], Points]:
    with path.open("rb") as stream:
        header = nib.Nifti2Header.from_fileobj(stream, check=False)
        xml = next((part.content for part in header.extensions if part.get_code() == _EXTENSION_CODE), b"")
        points = _points(_brain_models(xml))
        shape = header.get_data_shape()
        if math.prod(shape) != len(points):
            raise DataError(f"{path} holds {math.prod(shape) // len(points)} maps. Split it: one is needed.")
        return np.asarray(header.data_from_fileobj(stream)).ravel().copy(), points


def cifti_label_names(path: Path) -> dict[int, str]:
    image: Any = nib.load(path)
    axis = image.header.get_axis(0)
    table = axis.label[0] if isinstance(axis, cifti2.LabelAxis) else {}
    return {int(key): name for key, (name, _) in table.items()}


def cifti_bytes(values: NDArray[Any], points: Points) -> bytes:
    with _building:
        return _file_start(points) + values.astype(np.float32).tobytes()


@lru_cache(maxsize=2)
def _file_start(points: Points) -> bytes:
    """All that precedes the values. nibabel takes long to build it, and every map shares it."""
    zeros = np.zeros((1, len(points)), np.float32)
    image = cifti2.Cifti2Image(zeros, (cifti2.ScalarAxis(["values"]), _axis(points)))
    image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
    return image.to_bytes()[: -zeros.nbytes]


def _brain_models(xml: bytes) -> bytes:
    """The part of the header that a study's files share. Parsing it is nearly all of nibabel's time."""
    marker = xml.index(b"CIFTI_INDEX_TYPE_BRAIN_MODELS")
    closing = b"</MatrixIndicesMap>"
    return xml[xml.rindex(b"<MatrixIndicesMap", 0, marker) : xml.index(closing, marker) + len(closing)]


@lru_cache(maxsize=8)
def _points(brain_models: bytes) -> Points:
    parser = Cifti2Parser()
    parser.parse(string=b'<CIFTI Version="2"><Matrix>' + brain_models + b"</Matrix></CIFTI>")
    models = parser.header.matrix[0]
    if not 0 < sum(model.index_count for model in models.brain_models) <= MOST_POINTS:
        raise ValueError(f"it needs between 1 and {MOST_POINTS:,} points")
    axis = cifti2.BrainModelAxis.from_index_mapping(models)
    grid = Grid(tuple(axis.volume_shape), axis.affine) if axis.volume_shape else None
    indices = {
        str(name).removeprefix(_PREFIX): (
            part.vertex if name in axis.nvertices else np.ravel_multi_index(part.voxel.T, axis.volume_shape)
        ).astype(np.int64)
        for name, _, part in axis.iter_structures()
    }
    return Points(indices, {name.removeprefix(_PREFIX): int(n) for name, n in axis.nvertices.items()}, grid)


def _axis(points: Points) -> cifti2.BrainModelAxis:
    parts = []
    for structure, indices in points.indices.items():
        if points.grid is None or structure in points.meshes:
            parts.append(cifti2.BrainModelAxis.from_surface(indices, points.meshes[structure], structure))
        else:
            voxels = np.column_stack(np.unravel_index(indices, points.grid.shape))
            grid = {"affine": points.grid.affine, "volume_shape": points.grid.shape}
            parts.append(cifti2.BrainModelAxis(structure, voxel=voxels, **grid))
    return sum(parts[1:], parts[0])
