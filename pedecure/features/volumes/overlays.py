"""A user's mask or atlas, checked and brought onto the images' grid by a nilearn masker."""

import logging
import warnings
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.templates import require_same_space, stated_space
from pedecure.features.volumes.files import Grid, Volume, read_volume
from pedecure.features.volumes.orientation import require_known_sides
from pedecure.features.volumes.reader import MOST_OUTSIDE, VolumeReader, is_binary, reoriented

log = logging.getLogger(__name__)


def load_mask(path: Path, reader: VolumeReader, allow_mismatch: bool) -> NDArray[np.bool_]:
    volume = _load(path, "mask", reader, allow_mismatch)
    if not is_binary(volume.values):
        raise DataError(f"The mask {path} holds more than one value besides 0. Threshold it first.")
    mask = (
        _on_grid(Volume((volume.values != 0).astype(np.int32), volume.grid), reader.grid, f"mask {path}") != 0
    )
    if not mask.any():
        raise DataError(
            f"No voxel of the mask {path} is left on the images' coarser grid. Use a larger mask."
        )
    return mask


def load_atlas(path: Path, reader: VolumeReader, allow_mismatch: bool) -> NDArray[np.int32]:
    volume = read_atlas(path, reader, allow_mismatch)
    labels = _on_grid(volume, reader.grid, f"atlas {path}")
    if labels is not volume.values and len(lost := np.setdiff1d(volume.values[volume.values != 0], labels)):
        raise DataError(
            f"The atlas {path} loses label {some(lost)} when it is resampled to the images' grid "
            f"({reader.grid}). Use an atlas made for that grid, or remove those labels from it."
        )
    return labels


def read_atlas(path: Path, reader: VolumeReader | None = None, allow_mismatch: bool = False) -> Volume:
    """An atlas on its own grid, with whole numbers as labels."""
    volume = _load(path, "atlas", reader, allow_mismatch)
    labels = np.rint(volume.values) if volume.values.dtype.kind == "f" else volume.values
    if np.abs(labels - volume.values).max() > 1e-3 or not 0 <= labels.min() <= labels.max() < 2**31:
        raise DataError(
            f"The atlas {path} holds fractions or negative values. Use one with a whole number per region."
        )
    return Volume(labels.astype(np.int32), volume.grid)


def _load(path: Path, role: str, reader: VolumeReader | None, allow_mismatch: bool) -> Volume:
    volume = read_volume(path)
    if reader:
        require_same_space(f"The {role} {path.name}", stated_space(path), reader.template, allow_mismatch)
        require_known_sides(volume.grid, reader.grid, path, reader.grid_source)
    values = np.nan_to_num(volume.values)  # SPM marks the background with NaN
    if not values.any():
        raise DataError(f"The {role} {path} is empty. Check the file.")
    return Volume(values, volume.grid)


def _on_grid(labels: Volume, grid: Grid, what: str) -> NDArray[Any]:
    if aligned := reoriented(labels, grid):
        return aligned.values
    from nilearn.image import get_data
    from nilearn.maskers import NiftiLabelsMasker

    places = nib.affines.apply_affine(
        np.linalg.solve(grid.affine, labels.grid.affine), np.argwhere(labels.values)
    )
    outside = ((places < -0.5) | (places > np.array(grid.shape) - 0.5)).any(axis=1)
    if outside.mean() > MOST_OUTSIDE:
        raise DataError(
            f"The images' field of view misses {outside.mean():.0%} of the {what}. Check that both "
            "are in one space."
        )
    if outside.any():
        log.warning(
            "%d voxels of the %s lie outside the images' field of view and are left out.", outside.sum(), what
        )
    log.info("The %s is resampled to the images' grid, by nearest neighbour.", what)
    masker = NiftiLabelsMasker(labels.image(), reports=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "After resampling")  # lost labels are an error of our own
        try:
            masker.fit(Volume(np.zeros(grid.shape, np.uint8), grid).image())
        except ValueError:  # no label is left at all
            return np.zeros(grid.shape, np.int32)
    return np.asarray(get_data(masker.labels_img_), dtype=np.int32)
