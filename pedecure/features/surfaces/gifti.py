"""Reading and writing GIFTI files with one value per vertex."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import gifti
from nibabel.gifti.parse_gifti_fast import GiftiImageParser
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.surfaces.points import MOST_POINTS, Points
from pedecure.scan import hemisphere_of

STRUCTURES = {"L": "CORTEX_LEFT", "R": "CORTEX_RIGHT"}
_STRUCTURE_KEY = "AnatomicalStructurePrimary"
_GIFTI_NAMES = {"L": "CortexLeft", "R": "CortexRight"}


class _OneMapParser(GiftiImageParser):
    """nibabel's parser, stopped before it decodes an array that is too large or is not the only map."""

    def StartElementHandler(self, name: str, attrs: dict[str, str]) -> None:
        super().StartElementHandler(name, attrs)
        if name != "DataArray":
            return
        if len(self.img.darrays) > 1:
            raise DataError(f"{self.fname} holds several arrays. Select a map with one value per vertex.")
        shape = self.img.darrays[0].dims
        if not 0 < math.prod(shape) == max(shape) <= MOST_POINTS:
            raise DataError(
                f"{self.fname} has shape {shape}. It needs one value per vertex, {MOST_POINTS:,} at most."
            )


def read_gifti(path: Path) -> tuple[NDArray[Any], str]:
    """The values, and the hemisphere that they belong to."""
    parser = _OneMapParser(buffer_size=None, mmap=False)
    with path.open("rb") as stream:
        try:
            parser.parse(fptr=stream)
        except (AssertionError, AttributeError) as error:  # how nibabel meets these two faults
            raise ValueError("its array is empty or lacks a dimension") from error
    if parser.img is None or not parser.img.darrays or parser.img.darrays[0].data is None:
        raise DataError(f"{path} holds no GIFTI values. Select a map with one value per vertex.")
    return parser.img.darrays[0].data.ravel(), hemisphere_of(path.name) or _stated_hemisphere(
        parser.img, path
    )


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


def _stated_hemisphere(image: gifti.GiftiImage, path: Path) -> str:
    stated = {part.meta.get(_STRUCTURE_KEY) for part in (image, *image.darrays)}
    for hemisphere, name in _GIFTI_NAMES.items():
        if name in stated:
            return hemisphere
    raise DataError(f"{path} does not say which hemisphere it is. Put hemi-L or hemi-R in its name.")
