"""Voxels inside a mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.features.space import BrainMap, FeatureSpace, SpaceState
from pedecure.features.volumes.files import as_map
from pedecure.features.volumes.reader import VolumeReader
from pedecure.storage.reading import Reading

_CLUSTER_SHARE = 0.05


class VoxelSpace(FeatureSpace):
    """The voxels of a mask, in the order of nilearn's ``NiftiMasker``."""

    kind, unit, standardize_by_default = "voxels", "voxels", False

    def __init__(self, reader: VolumeReader, mask: NDArray[np.bool_]) -> None:
        self.reader, self.template, self.inside = reader, reader.template, mask
        self.positions = file_positions(mask)

    @property
    def n_features(self) -> int:
        return len(self.positions)

    def read(self, files: Sequence[Path]) -> Reading:
        values, derived = self.reader.gather(files[0], self.positions)
        return Reading(values, derived)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        mask = self.inside.copy()
        mask[self.inside] = keep
        return type(self)(self.reader, mask)

    def paint(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """A value per feature as a 3D array."""
        volume = np.zeros(self.inside.shape, np.float32)
        volume[self.inside] = values
        return volume

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return [as_map(self.paint(values), self.reader.grid, self.template)]

    def mask(self) -> list[BrainMap]:
        return [as_map(self.inside.astype(np.uint8), self.reader.grid, self.template)]

    def state(self) -> SpaceState:
        return SpaceState(self.reader.meta(), {"mask": self.inside})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        mask = state.arrays["mask"].astype(bool)
        return cls(VolumeReader.from_state(state, mask.shape, resample), mask)

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """Peaks of the clusters that the 5% of voxels of greatest magnitude form, by sign, largest first."""
        from scipy.ndimage import label

        threshold = np.quantile(np.abs(values), 1 - _CLUSTER_SHARE)
        clusters = np.zeros(len(values), dtype=np.intp)
        for sign in (1, -1):
            above = self.inside.copy()
            above[self.inside] = (sign * values >= threshold) & (values != 0)
            numbers = label(above)[0][self.inside]
            clusters += np.where(numbers, numbers + clusters.max(), 0)
        members = np.flatnonzero(clusters)
        by_cluster = pd.Series(np.abs(values[members]), index=members).groupby(clusters[members])
        order = by_cluster.sum().sort_values(ascending=False, kind="stable").index[:count]
        peaks = by_cluster.idxmax()[order].to_numpy(dtype=np.intp)
        places = np.column_stack(np.unravel_index(self.positions[peaks], self.inside.shape, order="F"))
        table = pd.DataFrame(
            {"feature": peaks, "name": [f"cluster {rank + 1}" for rank in range(len(peaks))]}
        )
        table[["x", "y", "z"]] = nib.affines.apply_affine(self.reader.grid.affine, places).round(1)
        return table.assign(
            size_mm3=by_cluster.size()[order].to_numpy() * round(self.reader.grid.voxel_mm3, 6)
        )


def file_positions(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Where a mask's voxels, taken in C order, lie in a file's Fortran-ordered values."""
    return np.asarray(np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F"))
