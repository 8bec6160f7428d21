"""Reading and writing GIFTI files with one value per vertex."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import deflate
import numpy as np
import pybase64
from nibabel import gifti
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.surfaces.points import MOST_POINTS, Points
from pedecure.scan import hemisphere_of

STRUCTURES = {"L": "CORTEX_LEFT", "R": "CORTEX_RIGHT"}
_STRUCTURE_KEY = "AnatomicalStructurePrimary"
_GIFTI_NAMES = {"L": "CortexLeft", "R": "CortexRight"}


def read_gifti(path: Path) -> tuple[NDArray[Any], str]:
    """The values, and the hemisphere that they belong to."""
    content = path.read_bytes()
    # The encoded values are nearly all of the file, and need no XML parser.
    start = content.find(b"<Data>") + len(b"<Data>")
    end = content.index(b"<", start)
    root = ElementTree.fromstring(content[:start] + content[end:])
    arrays = root.findall("DataArray")
    if len(arrays) != 1:
        raise DataError(f"{path} holds {len(arrays)} arrays. Select a map with one value per vertex.")
    about = arrays[0].attrib
    shape = [int(about[f"Dim{axis}"]) for axis in range(int(about["Dimensionality"]))]
    if not 0 < math.prod(shape) == max(shape) <= MOST_POINTS:
        raise DataError(f"{path} has shape {shape}. It needs one value per vertex, {MOST_POINTS:,} at most.")
    if (about["Encoding"], about["Endian"]) == ("GZipBase64Binary", "LittleEndian"):
        dtype = np.dtype(about["DataType"].removeprefix("NIFTI_TYPE_").lower()).newbyteorder("<")
        inflated = deflate.zlib_decompress(
            pybase64.b64decode(content[start:end]), max(shape) * dtype.itemsize
        )
        values = np.frombuffer(inflated, dtype, max(shape))
    else:
        values = gifti.GiftiImage.from_filename(path).darrays[0].data.ravel()
    return values, hemisphere_of(path.name) or _stated_hemisphere(root, path)


def gifti_label_names(path: Path) -> dict[int, str]:
    labels = gifti.GiftiImage.from_filename(path).labeltable.labels
    return {label.key: getattr(label, "label", "") for label in labels}


def gifti_bytes(values: NDArray[Any], hemisphere: str) -> bytes:
    array = gifti.GiftiDataArray(values.astype(np.float32))
    meta = gifti.GiftiMetaData({_STRUCTURE_KEY: _GIFTI_NAMES[hemisphere]})
    return gifti.GiftiImage(darrays=[array], meta=meta).to_bytes()


@lru_cache(maxsize=8)
def whole_meshes(sizes: tuple[tuple[str, int], ...]) -> Points:
    """Every vertex of these hemispheres."""
    meshes = {STRUCTURES[hemisphere]: size for hemisphere, size in sizes}
    return Points({structure: np.arange(size) for structure, size in meshes.items()}, meshes)


def _stated_hemisphere(root: ElementTree.Element, path: Path) -> str:
    stated = {item.findtext("Value") for item in root.iter("MD") if item.findtext("Name") == _STRUCTURE_KEY}
    for hemisphere, name in _GIFTI_NAMES.items():
        if name in stated:
            return hemisphere
    raise DataError(f"{path} does not say which hemisphere it is. Put hemi-L or hemi-R in its name.")
