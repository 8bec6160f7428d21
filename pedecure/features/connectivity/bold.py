"""The BOLD series of each region, read a volume at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.region_means import Regions
from pedecure.features.volumes.files import read_layout, stored_frames
from pedecure.features.volumes.headers import Layout

MOST_VOLUMES = 20_000

# From one volume's values, and which of them to use, to a value per region.
Summary = Callable[[NDArray[Any], NDArray[np.bool_]], NDArray[np.float64]]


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
    series = np.full((layout.frames, len(ids)), np.nan)
    series[:, np.searchsorted(ids, regions.ids)] = summary_series(
        path, layout, regions.positions, regions.means
    )
    return series


def summary_series(
    path: Path, layout: Layout, positions: NDArray[np.intp], summarise: Summary
) -> NDArray[np.float64]:
    """Each volume's values at ``positions``, summarised: an array of volumes by regions."""
    series, finite = _one_pass(path, layout, positions, summarise, np.ones(len(positions), dtype=bool))
    if not finite.all():  # a voxel that is ever NaN is left out of every volume
        series, _ = _one_pass(path, layout, positions, summarise, finite)
    return series


def _one_pass(
    path: Path, layout: Layout, positions: NDArray[np.intp], summarise: Summary, usable: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The summaries of the usable voxels, and which voxels were never found to be NaN."""
    series, finite = [], np.ones(len(positions), dtype=bool)
    for voxels in stored_frames(path, layout):
        values = layout.scaled(voxels[positions])
        with np.errstate(invalid="ignore"):
            series.append(summarise(values, usable))
        if not np.isfinite(series[-1]).all():
            finite &= np.isfinite(values)
    return np.array(series), finite
