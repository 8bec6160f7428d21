"""Bringing each image onto the study's grid, and smoothing it, without turning NaN into 0."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.lesion_masks import as_mask, is_binary, look_like_masks
from pedecure.features.region_means import blank_share
from pedecure.features.space import SpaceState
from pedecure.features.volumes.files import Grid, Volume, read_grid, read_volume
from pedecure.features.volumes.orientation import require_known_sides
from pedecure.resources import in_threads
from pedecure.scan import UNKNOWN_SPACE, Selection
from pedecure.settings import Settings

# An image may lack this share of the mask, as bounding boxes differ. What it lacks is counted.
MOST_OUTSIDE = 0.1
_GLANCE = 1009  # a look at voxels this far apart clears nearly every image


@dataclass(frozen=True)
class VolumeReader:
    """How a study's images are read.

    ``lesions`` says that they are masks, of which an empty one is valid. ``keeps_zeros`` says that masks are
    read as 0 and 1, and that resampling leaves zeros as they are. Models of format 1 were trained without.
    """

    grid: Grid
    template: str
    lesions: bool
    smoothing_fwhm: float | None = None
    resample: bool = False
    grid_source: str = "the model"
    keeps_zeros: bool = True

    @classmethod
    def for_study(cls, selection: Selection, settings: Settings) -> Self:
        paths = image_paths(selection)
        source = _on_commonest_grid(paths) if settings.resample else paths[0]
        return cls(
            read_grid(source),
            selection.space,
            _are_lesions(selection, settings),
            settings.smoothing_fwhm,
            settings.resample,
            source.name,
        )

    def meta(self) -> dict[str, Any]:
        return {
            "affine": self.grid.affine.tolist(),
            "oriented": self.grid.oriented,
            "template": self.template,
            "lesions": self.lesions,
            "smoothing_fwhm": self.smoothing_fwhm,
            "keeps_zeros": self.keeps_zeros,
        }

    @classmethod
    def from_state(cls, state: SpaceState, shape: tuple[int, ...], resample: bool) -> Self:
        meta = state.meta
        grid = Grid(
            shape, np.array(meta["affine"], dtype=np.float64).reshape(4, 4), meta.get("oriented", True)
        )
        template, lesions, keeps_zeros = str(meta["template"]), bool(meta["lesions"]), meta.get("keeps_zeros")
        return cls(grid, template, lesions, meta["smoothing_fwhm"], resample, keeps_zeros=bool(keeps_zeros))

    def on_grid(self, path: Path) -> tuple[Volume, NDArray[np.bool_] | None]:
        """The image on the grid and, if it was resampled, which voxels (in file order) lie outside it."""
        volume = read_volume(path)
        require_known_sides(volume.grid, self.grid, path, self.grid_source)
        if self.lesions and self.keeps_zeros:
            volume = _as_mask(volume, path)
        if aligned := reoriented(volume, self.grid):
            return aligned, None
        difference = f"{path} has {volume.grid}, but {self.grid_source} has {self.grid}."
        if self.template == UNKNOWN_SPACE and self.grid_source != "the model":
            raise DataError(
                f"{difference} With no space in their names and differing grids, these look like "
                "native-space images. Register them to a template; if they already are, name it with "
                "--space and add --resample."
            )
        if not self.resample:
            raise DataError(f"The grids differ: {difference} If both are in one space, add --resample.")
        how = "nearest" if self.lesions else "continuous"
        volume, outside = _resampled(volume, self.grid, how, self.keeps_zeros)
        return _as_mask(volume, path) if self.lesions and self.keeps_zeros else volume, outside

    def smoothed(self, volume: Volume) -> Volume:
        """NaN voxels stay NaN, and their neighbours are averaged from the others."""
        if not self.smoothing_fwhm:
            return volume
        from nilearn.image import get_data, smooth_img

        def smooth(values: NDArray[Any]) -> NDArray[Any]:
            return get_data(smooth_img(Volume(values, volume.grid).image(), self.smoothing_fwhm))

        finite = np.isfinite(volume.values)
        if finite.all():
            return Volume(smooth(volume.values), volume.grid)
        sums = smooth(np.where(finite, volume.values, 0))
        return Volume(sums / np.where(finite, smooth(finite.astype(sums.dtype)), np.nan), volume.grid)

    def gather(self, path: Path, positions: NDArray[np.intp]) -> tuple[NDArray[Any], dict[str, float]]:
        """The values at these positions in file order, and the figures derived from the whole image."""
        volume, outside = self.on_grid(path)
        if outside is not None and (share := outside.take(positions).mean()) > MOST_OUTSIDE:
            raise DataError(
                f"The field of view of {path} misses {share:.0%} of the voxels to analyse. "
                "Check its registration, or leave it out."
            )
        values = self.smoothed(volume).flat.take(positions)
        self.require_signal(values, path)
        derived = derived_figures(volume)
        if self.smoothing_fwhm and not self.lesions:  # smoothing hides a gap from screening
            derived["blank_share_unsmoothed"] = blank_share(volume.flat.take(positions))
        return values, derived

    def require_signal(self, values: NDArray[Any], path: Path) -> None:
        """Refuse an image that holds nothing where it is analysed."""
        if (self.lesions and values.dtype.kind != "f") or (abs(values[::_GLANCE]) > 0).any():
            return
        high, low = np.fmax.reduce(values), np.fmin.reduce(values)
        if np.isnan(high) or (high == low == 0 and not self.lesions):
            raise DataError(
                f"{path} holds only zeros or NaN in the voxels to analyse: its field of view misses them, or "
                "its processing failed. Repair it, or leave it out with --participant-label or --where."
            )


def image_paths(selection: Selection) -> list[Path]:
    return [files[0] for scan in selection.scans for files in scan.acquisitions]


def derived_figures(volume: Volume) -> dict[str, float]:
    """``image_volume``: the whole image's sum times the voxel volume, in mL."""
    flat = volume.flat
    if flat.dtype == np.uint8 and flat.max() <= 1:
        total = float(np.count_nonzero(flat))
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            total = float(flat.sum())
        total = total if np.isfinite(total) else float(flat.sum(where=np.isfinite(flat), dtype=np.float64))
    return {"image_volume": total * volume.grid.voxel_mm3 / 1000}


def _as_mask(volume: Volume, path: Path) -> Volume:
    return Volume(as_mask(volume.values, path), volume.grid)


def reoriented(volume: Volume, grid: Grid) -> Volume | None:
    """The volume on this grid, if it is the same grid up to the order and direction of its axes."""
    if volume.grid.matches(grid):
        return volume
    turn = orientations.ornt_transform(*(orientations.io_orientation(g.affine) for g in (volume.grid, grid)))
    values = orientations.apply_orientation(volume.values, turn)
    affine = volume.grid.affine @ orientations.inv_ornt_aff(turn, volume.grid.shape)
    return Volume(values, grid) if Grid(values.shape, affine).matches(grid) else None


def _resampled(
    volume: Volume, grid: Grid, interpolation: str, keep_zeros: bool
) -> tuple[Volume, NDArray[np.bool_]]:
    """NaN marks what lies outside the image or next to one of its NaN voxels."""
    from nilearn.image import get_data, resample_img
    from scipy.ndimage import distance_transform_edt

    def resample(values: NDArray[Any], how: str) -> NDArray[Any]:
        source = Volume(values.astype(np.result_type(values, np.float32)), volume.grid).image()
        return np.array(get_data(resample_img(source, grid.affine, grid.shape, interpolation=how)))

    values, finite = volume.values, np.isfinite(volume.values)
    outside = missing = resample(np.ones(values.shape, np.float32), "nearest") < 0.5
    if not finite.all():
        # Splines reach far, so gaps take their nearest value for now. The 2 spares nilearn's warning on
        # binary images.
        missing = outside | (
            resample(2 * ~finite, "nearest" if interpolation == "nearest" else "linear") > 1e-4
        )
        values = np.nan_to_num(
            values[tuple(distance_transform_edt(~finite, return_distances=False, return_indices=True))]
        )
    is_zero = values == 0
    values = resample(values, "nearest" if is_binary(values) else interpolation)
    if keep_zeros and is_zero.any():  # splines ripple far into the background
        values[resample(is_zero, "nearest") > 0.5] = 0
    values[missing] = np.nan
    return Volume(values, grid), outside.ravel(order="F")


def _on_commonest_grid(paths: Sequence[Path]) -> Path:
    keys = [(grid.shape, (grid.affine.round(2) + 0.0).tobytes()) for grid in in_threads(read_grid, paths)]
    return paths[keys.index(Counter(keys).most_common(1)[0][0])]


def _are_lesions(selection: Selection, settings: Settings) -> bool:
    """Judged by their names, or else by the first few images."""
    suffix, label = selection.entities.get("suffix"), selection.entities.get("label", "").lower()
    if suffix in ("mask", "roi") or label in ("l", "lesion"):
        return True
    if suffix == "probseg":
        return False
    paths = image_paths(selection)
    named_lesion = bool(re.search(r"(lesions?|lesionmask)(?![a-z])", paths[0].name, re.IGNORECASE))
    found = look_like_masks((read_volume(path).values for path in paths), named_lesion)
    # A participant job that sees only empty images cannot tell, and leaves that to the group level.
    return settings.analysis_level == "participant" if found is None else found
