"""The mean BOLD series of each region, read a few volumes at a time."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.volumes.files import DAMAGE, MOST_VOXELS, Grid, unreadable

MOST_VOLUMES = 20_000


def open_series(path: Path) -> tuple[Any, Grid]:
    """nibabel's proxy of a 4D image, and its grid."""
    try:
        image: Any = nib.load(path)
    except DAMAGE as error:
        raise unreadable(path, error) from error
    shape = image.shape
    if len(shape) != 4 or shape[3] > MOST_VOLUMES or math.prod(shape[:3]) > MOST_VOXELS:
        raise DataError(
            f"{path} has shape {shape}. --connectivity needs a 4D series of at most {MOST_VOLUMES:,} volumes."
        )
    return image.dataobj, Grid(shape[:3], np.asarray(image.affine, dtype=np.float64))


def region_series(
    path: Path, proxy: Any, labels: NDArray[np.int32], ids: NDArray[np.int32]
) -> NDArray[np.float64]:
    """A column for each of ``ids``, all NaN for a region with no voxel that is finite throughout."""
    flat = labels.ravel(order="F")
    inside = np.flatnonzero(flat)
    positions = inside[np.argsort(flat[inside], kind="stable")]
    present, starts = np.unique(flat[positions], return_index=True)
    usable = np.ones(len(positions), dtype=bool)
    sums = _sums(path, proxy, positions, starts, usable)
    if not usable.all():  # a voxel that is ever NaN is left out of every volume
        sums = _sums(path, proxy, positions, starts, usable)
    counts = np.add.reduceat(usable, starts, dtype=np.intp)
    series = np.full((proxy.shape[3], len(ids)), np.nan)
    series[:, np.searchsorted(ids, present)] = sums / np.where(counts, counts, np.nan)
    return series * proxy.slope + proxy.inter


def _sums(
    path: Path, proxy: Any, positions: NDArray[np.intp], starts: NDArray[np.intp], usable: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Sum the usable voxels of each region, and mark those found to be NaN as unusable."""
    size = math.prod(proxy.shape[:3])
    sums = np.empty((proxy.shape[3], len(starts)))
    unusable = np.flatnonzero(~usable)
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            stream.seek(proxy.offset)
            for volume in range(len(sums)):
                values = np.frombuffer(stream.read(size * proxy.dtype.itemsize), proxy.dtype, size)[positions]
                values[unusable] = 0
                with np.errstate(invalid="ignore"):
                    sums[volume] = np.add.reduceat(values, starts, dtype=np.float64)
                if not np.isfinite(sums[volume]).all():
                    usable &= np.isfinite(values)
            stream.read(1)  # reaching the end verifies the checksum
    except DAMAGE as error:
        raise unreadable(path, error) from error
    return sums
