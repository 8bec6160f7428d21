"""The mean BOLD series of each region, read a few volumes at a time."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.region_means import Regions
from pedecure.features.volumes.files import read_layout, stored_frames
from pedecure.features.volumes.headers import Layout

MOST_VOLUMES = 20_000


def open_series(path: Path) -> Layout:
    """The layout of a 4D image."""
    layout = read_layout(path)
    if not 1 < layout.frames <= MOST_VOLUMES:
        raise DataError(
            f"{path} holds {layout.frames:,} volumes. --connectivity needs a 4D series of at most "
            f"{MOST_VOLUMES:,}."
        )
    return layout


def region_series(
    path: Path, layout: Layout, labels: NDArray[np.int32], ids: NDArray[np.int32]
) -> NDArray[np.float64]:
    """A column for each of ``ids``, all NaN for a region with no voxel that is finite throughout."""
    regions = Regions(labels.ravel(order="F"))
    means, finite = _mean_series(path, layout, regions, usable=None)
    if not finite.all():  # a voxel that is ever NaN is left out of every volume
        means, _ = _mean_series(path, layout, regions, usable=finite)
    series = np.full((layout.frames, len(ids)), np.nan)
    series[:, np.searchsorted(ids, regions.ids)] = means
    return series * layout.slope + layout.intercept


def _mean_series(
    path: Path, layout: Layout, regions: Regions, usable: NDArray[np.bool_] | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The means (volumes by regions) of the usable voxels, and which voxels were never found to be NaN."""
    means = np.empty((layout.frames, len(regions.ids)))
    finite = np.ones(len(regions.positions), dtype=bool)
    for volume, voxels in enumerate(stored_frames(path, layout)):
        values = voxels[regions.positions]
        with np.errstate(invalid="ignore"):
            means[volume] = regions.means(values, usable)
        if not np.isfinite(means[volume]).all():
            finite &= np.isfinite(values)
    return means, finite
