"""A user's mask or atlas, checked and brought onto the images' grid by a nilearn masker."""

import logging
import warnings
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.templates import require_same_space, stated_space
from pedecure.features.volumes.files import Volume, read_layout, read_volume
from pedecure.features.volumes.headers import Grid
from pedecure.features.volumes.orientation import require_known_sides
from pedecure.features.volumes.reader import MOST_OUTSIDE, VolumeReader, is_binary, reoriented

log = logging.getLogger(__name__)

_MOST_DRIFT = 0.45


def load_mask(path: Path, reader: VolumeReader, allow_mismatch: bool) -> NDArray[np.bool_]:
    volume = _load(path, "mask", reader, allow_mismatch)
    if not is_binary(volume.values):
        raise DataError(f"The mask {path} holds more than one value besides 0. Threshold it first.")
    return mask_on_grid(volume, reader.grid, f"mask {path}")


def mask_on_grid(volume: Volume, grid: Grid, what: str) -> NDArray[np.bool_]:
    mask = labels_on_grid(Volume((volume.values != 0).astype(np.int32), volume.grid), grid, what) != 0
    if not mask.any():
        raise DataError(f"No voxel of the {what} is left on the images' coarser grid. Use a larger mask.")
    return mask


def read_atlas(path: Path, reader: VolumeReader | None = None, allow_mismatch: bool = False) -> Volume:
    """An atlas on its own grid, with whole numbers as labels."""
    volume = _load(path, "atlas", reader, allow_mismatch)
    return Volume(whole_labels(volume.values, f"The atlas {path}"), volume.grid)


def whole_labels(values: NDArray[Any], what: str) -> NDArray[np.int32]:
    """An atlas's labels, which a header's scaling may have moved off whole numbers.

    Scaling moves all of a region's points alike. Interpolation and probabilities do not, and are refused.
    """
    distinct = np.unique(values).astype(np.float64)
    whole = np.rint(distinct)
    drift = np.abs(distinct - whole).max()
    only_scaled = drift < _MOST_DRIFT and len(np.unique(whole)) == len(distinct)
    if not (drift <= 1e-3 or only_scaled) or not 0 <= whole[0] <= whole[-1] < 2**31:
        raise DataError(
            f"{what} holds fractions or negative values. Use one with a whole number per region, resampled "
            "by nearest neighbour."
        )
    return (np.rint(values) if values.dtype.kind == "f" else values).astype(np.int32)


def require_comparable(
    path: Path, role: str, grid: Grid | None, reader: VolumeReader, allow_mismatch: bool
) -> None:
    """Refuse a file in another space than the images', or one that might be mirrored against them."""
    require_same_space(f"The {role} {path.name}", stated_space(path), reader.template, allow_mismatch)
    if grid:
        require_known_sides(grid, reader.grid, path, reader.grid_source)
    elif not reader.grid.oriented:
        raise DataError(
            f"{reader.grid_source} states no orientation, so the {role} {path.name} cannot be placed in it. "
            "Give the images an sform or qform."
        )


def _load(path: Path, role: str, reader: VolumeReader | None, allow_mismatch: bool) -> Volume:
    if (frames := read_layout(path).frames) > 1:
        raise DataError(f"The {role} {path} holds {frames} maps, and here it must be one 3D image. Give one.")
    volume = read_volume(path)
    if reader:
        require_comparable(path, role, volume.grid, reader, allow_mismatch)
    values = np.nan_to_num(volume.values)  # SPM marks the background with NaN
    if not values.any():
        raise DataError(f"The {role} {path} is empty. Check the file.")
    return Volume(values, volume.grid)


def require_overlap(volume: Volume, grid: Grid, what: str) -> None:
    """Refuse a mask or atlas that lies largely outside the grid, and say so if a little of it does."""
    places = nib.affines.apply_affine(
        np.linalg.solve(grid.affine, volume.grid.affine), np.argwhere(volume.values)
    )
    outside = ((places < -0.5) | (places > np.array(grid.shape) - 0.5)).any(axis=1)
    if outside.sum() > MOST_OUTSIDE * len(outside):
        raise DataError(
            f"The images' field of view misses {outside.mean():.0%} of the {what}. Check that both "
            "are in one space."
        )
    if outside.any():
        log.warning(
            "%d voxels of the %s lie outside the images' field of view and are left out.", outside.sum(), what
        )


def labels_on_grid(labels: Volume, grid: Grid, what: str) -> NDArray[Any]:
    """The labels on this grid, on which a small region may vanish."""
    if aligned := reoriented(labels, grid):
        return aligned.values
    from nilearn.image import get_data
    from nilearn.maskers import NiftiLabelsMasker

    require_overlap(labels, grid, what)
    log.info("The %s is resampled to the images' grid, by nearest neighbour.", what)
    masker = NiftiLabelsMasker(labels.image(), reports=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "After resampling")  # the caller lists them
        try:
            masker.fit(Volume(np.zeros(grid.shape, np.uint8), grid).image())
        except ValueError:  # no label is left at all
            return np.zeros(grid.shape, np.int32)
    return np.asarray(get_data(masker.labels_img_), dtype=np.int32)
