"""The mean BOLD series of each region, read a few volumes at a time."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.region_means import Regions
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
    regions = Regions(labels.ravel(order="F"))
    means, finite = _mean_series(path, proxy, regions, usable=None)
    if not finite.all():  # a voxel that is ever NaN is left out of every volume
        means, _ = _mean_series(path, proxy, regions, usable=finite)
    series = np.full((proxy.shape[3], len(ids)), np.nan)
    series[:, np.searchsorted(ids, regions.ids)] = means
    return series * proxy.slope + proxy.inter


def _mean_series(
    path: Path, proxy: Any, regions: Regions, usable: NDArray[np.bool_] | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The means (volumes by regions) of the usable voxels, and which voxels were never found to be NaN."""
    size = math.prod(proxy.shape[:3])
    means = np.empty((proxy.shape[3], len(regions.ids)))
    finite = np.ones(len(regions.positions), dtype=bool)
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            stream.seek(proxy.offset)
            for volume in range(len(means)):
                voxels = np.frombuffer(stream.read(size * proxy.dtype.itemsize), proxy.dtype, size)
                values = voxels[regions.positions]
                with np.errstate(invalid="ignore"):
                    means[volume] = regions.means(values, usable)
                if not np.isfinite(means[volume]).all():
                    finite &= np.isfinite(values)
            stream.read(1)  # reaching the end verifies the checksum
    except DAMAGE as error:
        raise unreadable(path, error) from error
    return means, finite
