"""What probabilistic maps and spheres share: regions of weighted voxels, which may overlap."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pedecure.features.region_means import blank_share
from pedecure.features.space import BrainMap, FeatureSpace, SpaceState
from pedecure.features.volumes.files import as_map
from pedecure.features.volumes.reader import VolumeReader
from pedecure.storage.reading import Reading

# A region is missing in an image that has no value for this share of its weight.
MOST_MISSING = 0.5


class WeightedSpace(FeatureSpace):
    """Regions on the reader's grid.

    Attributes
    ----------
    weights : sparse array of shape (n_regions, n_voxels)
        Each region's weight in each voxel of the grid, in file order.
    positions : ndarray of shape (n_used,)
        The voxels that some region has.
    compact : sparse array of shape (n_regions, n_used)
        The weights in those voxels.
    """

    standardize_by_default = True
    names: Sequence[str]

    def __init__(self, reader: VolumeReader, weights: csr_array, names: Sequence[str]) -> None:
        self.reader, self.template, self.weights, self.names = reader, reader.template, weights, tuple(names)
        used = np.bincount(weights.indices, minlength=weights.shape[1]) > 0
        self.positions = np.flatnonzero(used)
        columns = (np.cumsum(used, dtype=np.int32) - 1)[weights.indices]
        self.compact = csr_array(
            (weights.data.astype(np.float64), columns, weights.indptr),
            (weights.shape[0], len(self.positions)),
        )

    @property
    def n_features(self) -> int:
        return len(self.names)

    def read(self, files: Sequence[Path]) -> Reading:
        values, derived = self.reader.gather(files[0], self.positions)
        finite = np.isfinite(values)
        derived |= {"nan_voxels": float((~finite).sum()), "blank_share": blank_share(values)}
        return Reading(self.summarise(values, finite), derived)

    @abstractmethod
    def summarise(self, values: NDArray[Any], usable: NDArray[np.bool_]) -> NDArray[np.float64]:
        """A value per feature, from the ``usable`` ones of an image's values at ``positions``."""

    @abstractmethod
    def paint(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """A value per feature as a 3D array."""

    @abstractmethod
    def centres(self) -> NDArray[np.float64]:
        """Where each feature lies, as (n_features, 3) millimetres."""

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return [as_map(self.paint(values), self.reader.grid, self.template)]

    def mask(self) -> list[BrainMap]:
        inside = self.as_volume(np.ones(len(self.positions))).astype(np.uint8)
        return [as_map(inside, self.reader.grid, self.template)]

    def as_volume(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Values at ``positions`` as a 3D array."""
        flat = np.zeros(self.weights.shape[1], np.float32)
        flat[self.positions] = values
        return flat.reshape(self.reader.grid.shape, order="F")

    def millimetres(self, positions: NDArray[np.intp]) -> NDArray[np.float64]:
        places = np.column_stack(np.unravel_index(positions, self.reader.grid.shape, order="F"))
        return np.asarray(nib.affines.apply_affine(self.reader.grid.affine, places))

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With where each region lies."""
        table = super().strongest(values, count)
        table[["x", "y", "z"]] = self.centres()[table["feature"]].round(1)
        return table

    def _state(self, meta: dict[str, Any], **arrays: NDArray[Any]) -> SpaceState:
        shared = {"shape": list(self.reader.grid.shape), "names": list(self.names)}
        sparse = {"weights": self.weights.data, "voxels": self.weights.indices, "starts": self.weights.indptr}
        return SpaceState(self.reader.meta() | shared | meta, sparse | arrays)

    @staticmethod
    def _restored(state: SpaceState, resample: bool) -> tuple[VolumeReader, csr_array, list[str]]:
        shape, arrays = tuple(state.meta["shape"]), state.arrays
        parts = arrays["weights"], arrays["voxels"], arrays["starts"]
        weights = csr_array(parts, (len(arrays["starts"]) - 1, math.prod(shape)))
        weights.check_format()
        return VolumeReader.from_state(state, shape, resample), weights, state.meta["names"]


def sparse_rows(rows: Sequence[tuple[NDArray[np.intp], NDArray[Any]]], n_voxels: int) -> csr_array:
    """The weights of regions, from each one's voxels and its values in them."""
    voxels, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, voxels)], dtype=np.int32)
    parts = np.concatenate(values, dtype=np.float32), np.concatenate(voxels, dtype=np.int32), starts
    return csr_array(parts, (len(rows), n_voxels))
