"""Volumes on one small upright grid, from which both the slices and the interactive viewer are drawn."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import NDArray
from scipy.ndimage import affine_transform

from pedecure.decomposition.arrays import Floats
from pedecure.features.painting import PaintedSpace
from pedecure.features.space import FeatureSpace
from pedecure.features.volumes.files import Grid, Volume, read_volume
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.regions import RegionSpace
from pedecure.features.volumes.voxels import VoxelSpace
from pedecure.features.volumes.weighted import WeightedSpace
from pedecure.outputs.study import Study
from pedecure.report.canvas import DIVERGING
from pedecure.resources import in_threads

VIEWER_SHARE = 0.1
_MOST_VOXELS_ACROSS = 128
_IMAGES_AVERAGED = 8
_FAINTEST_SHARE = 0.2


@dataclass(frozen=True)
class Brain:
    """``numbers`` holds each voxel's feature, counted from 1, and ``background`` runs from 0 to 1.

    The axes point right, forward and up. ``backdrop`` says in words what the background is.
    """

    grid: Grid
    numbers: NDArray[np.int32]
    background: NDArray[np.float32]
    backdrop: str
    lesions: bool

    def paint(self, values: Floats) -> NDArray[np.float32]:
        return np.concatenate([[0], values]).astype(np.float32)[self.numbers]

    def viewer(self, values: Floats) -> str:
        """nilearn's viewer as a page of its own, with the strongest values as shares of the greatest."""
        from nilearn.plotting import view_img

        sizes = np.abs(values)
        strong = sizes >= np.quantile(sizes, 1 - VIEWER_SHARE)
        painted = self.paint(strong * values / (sizes.max() or 1))
        peak = np.argwhere(np.abs(painted) == np.abs(painted).max())
        page = view_img(
            Volume(painted, self.grid).image(),
            Volume(self.background, self.grid).image(),
            cut_coords=apply_affine(self.grid.affine, peak[len(peak) // 2]).tolist(),
            threshold=0,
            vmax=1,
            cmap=DIVERGING,
            black_bg=False,
            dim=2,
            draw_cross=False,
            resampling_interpolation="nearest",
        ).get_standalone()
        # The page names an icon on the web, and has random ids.
        return re.sub(r'<link rel="icon"[^>]*>|-[0-9a-f]{32}(?=")', "", page)


def brain_of(study: Study) -> Brain | None:
    """None unless the features lie in a volume."""
    if not (found := _numbered(study.space)):
        return None
    reader, numbered = found
    grid = _display_grid(reader.grid)
    numbers = _sampled(Volume(numbered, reader.grid), grid)
    if not numbers.any():
        return None
    background, backdrop = _background(study, reader, grid, numbers)
    visible = (numbers > 0) | (background > 0.1)
    box = [np.flatnonzero(visible.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    numbers, background = (
        np.pad(values[tuple(slice(first, last + 1) for first, last in box)], 2)
        for values in (numbers, background)
    )
    affine = grid.affine @ from_matvec(np.eye(3), [first - 2 for first, _ in box])
    return Brain(Grid(numbers.shape, affine), numbers, background, backdrop, reader.lesions)


def _numbered(space: FeatureSpace) -> tuple[VolumeReader, NDArray[np.int32]] | None:
    numbers = np.arange(1, space.n_features + 1, dtype=np.int32)
    if isinstance(space, VoxelSpace):
        volume = np.zeros(space.inside.shape, np.int32)
        volume[space.inside] = numbers
        return space.reader, volume
    if isinstance(space, WeightedSpace):
        return space.reader, _heaviest(space)
    if isinstance(space, PaintedSpace):
        numbers = np.bincount(space.regions + 1, numbers, space.atlas.n_features + 1)[1:].astype(np.int32)
        space = space.atlas
    return (space.reader, space.paint(numbers, np.int32)) if isinstance(space, RegionSpace) else None


def _heaviest(space: WeightedSpace) -> NDArray[np.int32]:
    """The number of the region that weighs most in each voxel. Regions may overlap, and fade far out."""
    weights = space.weights.tocoo()
    greatest = np.zeros(space.n_features)
    np.maximum.at(greatest, weights.row, weights.data)
    shares = weights.data / np.where(greatest > 0, greatest, np.inf)[weights.row]
    heaviest_first = np.argsort(-shares, kind="stable")[: np.sum(shares >= _FAINTEST_SHARE)]
    voxels, first = np.unique(weights.col[heaviest_first], return_index=True)
    numbers = np.zeros(weights.shape[1], np.int32)
    numbers[voxels] = weights.row[heaviest_first[first]] + 1
    return numbers.reshape(space.reader.grid.shape, order="F")


def _display_grid(grid: Grid) -> Grid:
    """Cubic voxels, a whole number of times the finest spacing, that cover the same field of view."""
    corners = apply_affine(grid.affine, list(product(*((0, size - 1) for size in grid.shape))))
    finest, extent = voxel_sizes(grid.affine).min(), np.ptp(corners, axis=0)
    spacing = finest * (extent.max() / finest // _MOST_VOXELS_ACROSS + 1)
    shape = tuple(int(size) for size in extent / spacing + 1.001)
    return Grid(shape, from_matvec(spacing * np.eye(3), corners.min(axis=0)))


def _sampled(volume: Volume, grid: Grid) -> NDArray[Any]:
    to_source = np.linalg.solve(volume.grid.affine, grid.affine)
    return affine_transform(volume.values, to_source, output_shape=grid.shape, order=0, mode="grid-constant")


def _background(
    study: Study, reader: VolumeReader, grid: Grid, numbers: NDArray[np.int32]
) -> tuple[NDArray[np.float32], str]:
    """The study's own images where they show anatomy, else a template, else the outline of the features."""
    own_images = not (reader.lesions or isinstance(study.space, PaintedSpace))
    if study.selection and own_images and not study.settings.stack:
        included = set(study.rows)
        everyones = [scan.acquisitions[0][0] for scan in study.selection.scans if scan.row in included]
        paths = [
            everyones[at] for at in np.unique(np.linspace(0, len(everyones) - 1, _IMAGES_AVERAGED, dtype=int))
        ]
        words = f"the mean of {len(paths)} of the included images, evenly spaced by id"
    elif reader.template.startswith("MNI152"):
        from nilearn.datasets import MNI152_FILE_PATH

        paths, words = [MNI152_FILE_PATH], "nilearn's MNI152 template, which serves for orientation only"
    else:
        return np.where(numbers, np.float32(0.5), np.float32(0)), "a grey silhouette of the analysed voxels"
    images = in_threads(lambda path: _sampled(read_volume(path), grid).astype(np.float32), paths)
    mean = np.abs(np.mean([np.nan_to_num(image, posinf=0, neginf=0) for image in images], axis=0))
    bright = np.quantile(mean[mean > 0], 0.99) if mean.any() else 1
    return np.asarray((mean / bright).clip(0, 1), dtype=np.float32), words
