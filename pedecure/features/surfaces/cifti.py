"""Reading and writing dense CIFTI-2 files with one map."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import IO, Any

import nibabel as nib
import numpy as np
from nibabel import cifti2
from nibabel.cifti2.parse_cifti2 import Cifti2Parser
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.surfaces.points import MOST_POINTS, Points
from pedecure.features.volumes.headers import Grid

PREFIX = "CIFTI_STRUCTURE_"
_EXTENSION_CODE = 32
_BRAIN_MODELS = b"CIFTI_INDEX_TYPE_BRAIN_MODELS"
_VALUES_AT_A_TIME = 2**24
_building = Lock()


@contextmanager
def open_cifti(path: Path) -> Iterator[tuple[nib.Nifti2Header, bytes, IO[bytes]]]:
    """A file's header, its XML unparsed, and the open file."""
    with path.open("rb") as stream:
        header = nib.Nifti2Header.from_fileobj(stream, check=False)
        xml = next((part.content for part in header.extensions if part.get_code() == _EXTENSION_CODE), b"")
        yield header, xml, stream


def read_cifti(path: Path) -> tuple[NDArray[Any], Points]:
    with open_cifti(path) as (header, xml, stream):
        points = _points(index_maps(xml, _BRAIN_MODELS)[0])
        shape = header.get_data_shape()
        if math.prod(shape) != len(points):
            raise DataError(
                f"{path} holds {math.prod(shape) // len(points)} maps. Split it or, if it has one of each "
                "participant, give it with --stack and --stack-ids."
            )
        return np.asarray(header.data_from_fileobj(stream)).ravel().copy(), points


def count_cifti_maps(path: Path) -> int:
    with open_cifti(path) as (header, _, _):
        return int(header.get_data_shape()[4])


def cifti_maps(path: Path) -> Iterator[tuple[NDArray[Any], Points]]:
    """Each map of a file with many. Their values are interleaved, so a batch of maps is read at a time."""
    with open_cifti(path) as (header, xml, stream):
        points, count = _points(index_maps(xml, _BRAIN_MODELS)[0]), header.get_data_shape()[4]
        proxy = nib.arrayproxy.ArrayProxy(stream, header).reshape((count, len(points)))
        batch_size = max(_VALUES_AT_A_TIME // len(points), 1)
        step = max(_VALUES_AT_A_TIME // 4 // count, 1)
        for first in range(0, count, batch_size):
            parts = [
                np.array(proxy[:, start : start + step][first : first + batch_size], order="C")
                for start in range(0, len(points), step)
            ]
            yield from ((values, points) for values in np.hstack(parts))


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


def index_maps(xml: bytes, kind: bytes) -> list[bytes]:
    """The parts of the XML that list the points or parcels, which a study's files share.

    Parsing them is nearly all of nibabel's time, so they are cut out to be parsed once.
    """
    closing, maps, end = b"</MatrixIndicesMap>", [], 0
    while (marker := xml.find(kind, end)) >= 0:
        end = xml.index(closing, marker) + len(closing)
        maps.append(xml[xml.rindex(b"<MatrixIndicesMap", 0, marker) : end])
    if not maps:
        raise ValueError(f"it has no {kind.decode()}")
    return maps


def parsed_map(index_map: bytes) -> cifti2.Cifti2MatrixIndicesMap:
    parser = Cifti2Parser()
    parser.parse(string=b'<CIFTI Version="2"><Matrix>' + index_map + b"</Matrix></CIFTI>")
    return parser.header.matrix[0]


@lru_cache(maxsize=8)
def _points(brain_models: bytes) -> Points:
    models = parsed_map(brain_models)
    if not 0 < sum(model.index_count for model in models.brain_models) <= MOST_POINTS:
        raise ValueError(f"it needs between 1 and {MOST_POINTS:,} points")
    axis = cifti2.BrainModelAxis.from_index_mapping(models)
    grid = Grid(tuple(axis.volume_shape), axis.affine) if axis.volume_shape else None
    indices = {
        str(name).removeprefix(PREFIX): (
            part.vertex if name in axis.nvertices else np.ravel_multi_index(part.voxel.T, axis.volume_shape)
        ).astype(np.int64)
        for name, _, part in axis.iter_structures()
    }
    return Points(indices, {name.removeprefix(PREFIX): int(n) for name, n in axis.nvertices.items()}, grid)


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
