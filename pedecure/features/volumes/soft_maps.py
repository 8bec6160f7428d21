"""A probabilistic atlas: the weights with which its maps add up to an image, as in ``NiftiMapsMasker``."""

import logging
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pedecure.errors import DataError
from pedecure.features.atlas_labels import label_table_beside, names_in_order
from pedecure.features.space import Definition, SpaceState
from pedecure.features.volumes.files import Volume, read_layout, stored_frames
from pedecure.features.volumes.headers import Grid
from pedecure.features.volumes.overlays import require_comparable, require_overlap
from pedecure.features.volumes.reader import VolumeReader, reoriented
from pedecure.features.volumes.weighted import MOST_MISSING, WeightedSpace, sparse_rows
from pedecure.settings import Settings

log = logging.getLogger(__name__)

MOST_MAPS = 2048
MOST_WEIGHTS = 2**27
_VALUES_AT_A_TIME = 2**22


class MapSpace(WeightedSpace):
    """The maps for which ``kept`` is true. The others still take part in the fit, since maps overlap."""

    kind, unit = "maps", "maps"

    def __init__(
        self, reader: VolumeReader, weights: csr_array, names: Sequence[str], kept: NDArray[np.bool_]
    ) -> None:
        super().__init__(reader, weights, names)
        self.kept = kept
        self._last_solver: tuple[bytes, NDArray[np.float64]] | None = None

    def summarise(self, values: NDArray[Any], usable: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Least squares through the normal equations, whose inverse all images share."""
        products = self.compact @ np.where(usable, values, 0).astype(np.float64)
        return (self._solver(usable) @ products)[self.kept]

    def _solver(self, usable: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The inverse of the maps' products over the usable voxels, NaN for a map that has too few."""
        if usable.all():
            return self._whole_solver
        # Images with NaN mostly have it in the same background.
        key, last = np.packbits(usable).tobytes(), self._last_solver
        if last is None or last[0] != key:
            solver = _inverse(self._products - _products(self.compact[:, np.flatnonzero(~usable)]))
            size = abs(self.compact)
            solver[size @ ~usable > MOST_MISSING * size.sum(axis=1)] = np.nan
            self._last_solver = last = key, solver
        return last[1]

    @cached_property
    def _products(self) -> NDArray[np.float64]:
        return _products(self.compact)

    @cached_property
    def _whole_solver(self) -> NDArray[np.float64]:
        return _inverse(self._products)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        kept = self.kept.copy()
        kept[self.kept] = keep
        return type(self)(self.reader, self.weights, list(compress(self.names, keep)), kept)

    def paint(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """The sum of the maps, each times its value."""
        amounts = np.zeros(len(self.kept))
        amounts[self.kept] = values
        return self.as_volume(amounts @ self.compact)

    def centres(self) -> NDArray[np.float64]:
        """Each map's peak, since the centre of a network lies between its parts."""
        return self.millimetres(abs(self.weights).argmax(axis=1)[self.kept])

    def state(self) -> SpaceState:
        return self._state({}, kept=self.kept)

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(*cls._restored(state, resample), state.arrays["kept"].astype(bool))


def _products(weights: csr_array) -> NDArray[np.float64]:
    """The (n_maps, n_maps) sums over voxels. Maps that fill the brain multiply faster as dense blocks."""
    n_maps, n_voxels = weights.shape
    if weights.nnz <= 0.05 * n_maps * n_voxels:
        return np.asarray((weights @ weights.T).toarray())
    by_voxel, step = weights.T.tocsr(), _VALUES_AT_A_TIME // n_maps
    blocks = (by_voxel[start : start + step].toarray() for start in range(0, n_voxels, step))
    return sum((block.T @ block for block in blocks), np.zeros((n_maps, n_maps)))


def _inverse(products: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.linalg.pinv(products, rcond=1e-12, hermitian=True))


def load_maps(
    path: Path, reader: VolumeReader, mask: NDArray[np.bool_] | None, settings: Settings
) -> Definition:
    """The maps of a 4D atlas file, read one at a time."""
    layout = read_layout(path)
    if layout.frames > MOST_MAPS:
        raise DataError(f"The atlas {path} has {layout.frames:,} maps; the limit is {MOST_MAPS:,}.")
    require_comparable(path, "atlas", layout.grid, reader, settings.allow_space_mismatch)
    table = settings.atlas_labels or label_table_beside(path)
    names = names_in_order(layout.frames, table, f"maps of {path.name}")
    frames = (
        layout.scaled(frame).reshape(layout.grid.shape, order="F") for frame in stored_frames(path, layout)
    )
    return maps_on(reader, frames, layout.grid, names, mask, f"atlas {path}")


def maps_on(
    reader: VolumeReader,
    frames: Iterable[NDArray[Any]],
    grid: Grid,
    names: Sequence[str],
    mask: NDArray[np.bool_] | None,
    what: str,
) -> Definition:
    """The space of these 3D maps, which lie on ``grid``, within ``mask`` on the reader's grid."""
    rows, n_weights = [], 0
    covered = np.zeros(grid.shape, dtype=bool, order="F")
    for frame in frames:
        values = np.where(np.isfinite(frame), frame, 0).astype(np.float32, copy=False)
        covered |= values != 0
        moved = _on_grid(Volume(values, grid), reader.grid)
        flat = (moved if mask is None else moved * mask).ravel(order="F")
        voxels = np.flatnonzero(flat != 0)
        rows.append((voxels, flat[voxels]))
        if (n_weights := n_weights + len(voxels)) > MOST_WEIGHTS:
            raise DataError(
                f"The {what} has more than {MOST_WEIGHTS:,} values besides 0. Threshold it, or give a --mask."
            )
    if not reoriented(Volume(covered, grid), reader.grid):
        require_overlap(Volume(covered, grid), reader.grid, what)
        log.info("The %s is resampled to the images' grid, by linear interpolation.", what)
    filled = [len(voxels) > 0 for voxels, _ in rows]
    if not any(filled):
        raise DataError(f"The {what} is empty on the images' grid, or outside the mask. Check the file.")
    weights = sparse_rows(list(compress(rows, filled)), math.prod(reader.grid.shape))
    space = MapSpace(reader, weights, list(compress(names, filled)), np.ones(sum(filled), dtype=bool))
    reason = "has no voxel on the images' grid" if mask is None else "outside the mask"
    return Definition(space, {name: reason for name, full in zip(names, filled, strict=True) if not full})


def _on_grid(volume: Volume, grid: Grid) -> NDArray[Any]:
    """One map as nilearn's masker brings it to the images. All at once, a fine atlas takes gigabytes."""
    if aligned := reoriented(volume, grid):
        return aligned.values
    from nilearn.image import get_data
    from nilearn.maskers import NiftiMapsMasker

    empty = Volume(np.zeros(grid.shape, np.uint8), grid)
    try:
        masker = NiftiMapsMasker(volume.image(), reports=False).fit(empty.image())
    except ValueError:  # nothing of the map is left
        return empty.values
    return np.asarray(get_data(masker.maps_img_))[..., 0]
