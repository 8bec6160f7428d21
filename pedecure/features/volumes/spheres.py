"""The mean of an image in a sphere around each of a list of coordinates, as in ``NiftiSpheresMasker``."""

import math
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pedecure.errors import DataError, UsageError, some
from pedecure.features.atlas_labels import NAME_HEADINGS, distinct_names
from pedecure.features.space import Definition, SpaceState
from pedecure.features.volumes.headers import Grid
from pedecure.features.volumes.overlays import require_comparable
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.weighted import MOST_MISSING, WeightedSpace, sparse_rows
from pedecure.settings import Settings
from pedecure.tables import read_table, to_numbers
from pedecure.tables.ids import plain

DEFAULT_RADIUS_MM = 5.0
MOST_RADIUS_MM = 30
MOST_SPHERES = 5000


class SphereSpace(WeightedSpace):
    """Spheres of one ``radius`` around ``seeds``, both in millimetres. With no radius, the nearest voxels."""

    kind, unit = "spheres", "spheres"

    def __init__(
        self,
        reader: VolumeReader,
        weights: csr_array,
        names: Sequence[str],
        seeds: NDArray[np.float64],
        radius: float,
    ) -> None:
        super().__init__(reader, weights, names)
        self.seeds, self.radius = seeds, radius

    def summarise(self, values: NDArray[Any], usable: NDArray[np.bool_]) -> NDArray[np.float64]:
        counts, sizes = self.compact @ usable, np.diff(self.compact.indptr)
        enough = sizes - counts <= MOST_MISSING * sizes
        return (self.compact @ np.where(usable, values, 0)) / np.where(enough, counts, np.nan)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        weights, names = self.weights[np.flatnonzero(keep)], list(compress(self.names, keep))
        return type(self)(self.reader, weights, names, self.seeds[keep], self.radius)

    def paint(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Each sphere filled with its value, and the mean where spheres overlap."""
        return self.as_volume((values @ self.compact) / self.compact.sum(axis=0))

    def centres(self) -> NDArray[np.float64]:
        return self.seeds

    def state(self) -> SpaceState:
        return self._state({"radius": self.radius}, seeds=self.seeds)

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(*cls._restored(state, resample), state.arrays["seeds"], float(state.meta["radius"]))


def load_spheres(
    path: Path, reader: VolumeReader, mask: NDArray[np.bool_] | None, settings: Settings
) -> Definition:
    """The spheres of a table with the columns x, y and z, and optionally name and radius."""
    if settings.atlas_labels:
        raise UsageError(f"Name the coordinates in a column 'name' of {path}, and leave out --atlas-labels.")
    require_comparable(path, "table of coordinates", None, reader, settings.allow_space_mismatch)
    table = read_table(path)
    # Papers also head their columns MNI_X or x (mm).
    headings = {plain(name).removesuffix("mm").replace("mni", ""): name for name in table.columns}
    if not {"x", "y", "z"} <= headings.keys() or not 0 < len(table) <= MOST_SPHERES:
        raise DataError(
            f"As an --atlas, the table {path} needs the columns x, y and z, in millimetres, and up to "
            f"{MOST_SPHERES:,} rows. It has {some(table.columns)}. Give a table of names with --atlas-labels."
        )
    seeds = np.column_stack([_numbers(table, headings[axis], path) for axis in "xyz"])
    radii = _numbers(table, headings["radius"], path) if "radius" in headings else [DEFAULT_RADIUS_MM]
    if len(set(radii)) > 1 or not 0 <= radii[0] <= MOST_RADIUS_MM:
        raise DataError(f"The spheres of {path} need one radius, of up to {MOST_RADIUS_MM} mm. Correct it.")
    numbers = list(range(1, len(table) + 1))
    heading = next((headings[key] for key in (*NAME_HEADINGS, "roi") if key in headings), None)
    cells = table[heading] if heading else numbers
    names = distinct_names(
        numbers, [str(cell or number) for cell, number in zip(cells, numbers, strict=True)]
    )
    return spheres_on(reader, seeds, float(radii[0]), names, mask)


def _numbers(table: pd.DataFrame, heading: str, path: Path) -> list[float]:
    cells = table[heading].set_axis([f"row {number}" for number in range(1, len(table) + 1)])
    numbers = to_numbers(cells, f"Column '{heading}' of {path}")
    if len(empty := cells.index[np.isnan(numbers)]):
        raise DataError(f"Column '{heading}' of {path} has no number in {some(empty)}. Fill it in.")
    return list(numbers)


def spheres_on(
    reader: VolumeReader,
    seeds: NDArray[np.float64],
    radius: float,
    names: Sequence[str],
    mask: NDArray[np.bool_] | None,
) -> Definition:
    """The space of these spheres on the reader's grid, within ``mask``."""
    members = [_voxels_around(seed, radius, reader.grid) for seed in seeds]
    if mask is not None:
        inside = mask.ravel(order="F")
        members = [voxels[inside[voxels]] for voxels in members]
    filled = np.array([len(voxels) > 0 for voxels in members])
    if not filled.any():
        raise DataError(
            f"No sphere lies in the images ({reader.grid}) or their mask. Give the coordinates in "
            "millimetres, in the images' space."
        )
    weights = sparse_rows(
        [(voxels, np.ones(len(voxels))) for voxels in members], math.prod(reader.grid.shape)
    )
    space = SphereSpace(reader, weights, names, seeds, radius).subset(filled)
    reason = "outside the images" if mask is None else "outside the mask"
    return Definition(space, dict.fromkeys(compress(names, ~filled), reason))


def _voxels_around(seed: NDArray[np.float64], radius: float, grid: Grid) -> NDArray[np.intp]:
    """The voxels that nilearn's masker gives a sphere, in file order.

    It searches every voxel of an image for every sphere, so it is shown only a box around this one.
    """
    from nilearn.maskers.nifti_spheres_masker import apply_mask_and_get_affinity

    to_voxels = np.linalg.inv(grid.affine)
    centre = nib.affines.apply_affine(to_voxels, seed)
    reach = np.linalg.norm(to_voxels[:3, :3], axis=1) * max(radius, 2) + 1
    # An even corner keeps the direction in which a half is rounded.
    first = (np.clip(centre - reach, 0, grid.shape) // 2 * 2).astype(int)
    shape = np.clip(centre + reach + 1, 0, grid.shape).astype(int) - first
    if shape.min() < 1:
        return np.zeros(0, np.intp)
    affine = grid.affine @ nib.affines.from_matvec(np.eye(3), first)
    box = nib.Nifti1Image(np.zeros((*shape, 1), np.float32), affine)
    try:
        _, members = apply_mask_and_get_affinity([seed], box, radius, allow_overlap=True)
    except ValueError:  # the sphere is empty
        return np.zeros(0, np.intp)
    places = np.column_stack(np.unravel_index(members.rows[0], shape)) + first
    return np.sort(np.ravel_multi_index(tuple(places.T), grid.shape, order="F"))
