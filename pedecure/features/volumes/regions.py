"""The mean or sum of an image in each region of an atlas."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.region_means import Regions
from pedecure.features.space import BrainMap, Definition, FeatureSpace, SpaceState
from pedecure.features.volumes.files import Volume, as_map
from pedecure.features.volumes.overlays import labels_on_grid
from pedecure.features.volumes.reader import VolumeReader
from pedecure.storage.reading import Reading


class RegionSpace(FeatureSpace):
    """The regions of a label image, in the order of their ids as in nilearn's ``NiftiLabelsMasker``."""

    kind, unit, standardize_by_default = "regions", "regions", True
    names: Sequence[str]

    def __init__(
        self, reader: VolumeReader, labels: NDArray[np.int32], names: Sequence[str], summary: str
    ) -> None:
        self.reader, self.template, self.labels = reader, reader.template, labels
        self.names, self.summary = tuple(names), summary
        self.regions = Regions(labels.ravel(order="F"))

    @property
    def n_features(self) -> int:
        return len(self.regions.ids)

    def read(self, files: Sequence[Path]) -> Reading:
        values, derived = self.reader.gather(files[0], self.regions.positions)
        row, missing = self.regions.summarise(values, self.summary)
        return Reading(row, derived | missing)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        labels = self.paint(np.where(keep, self.regions.ids, 0), np.int32)
        return type(self)(self.reader, labels, list(compress(self.names, keep)), self.summary)

    def paint(self, values: NDArray[Any], dtype: Any = np.float32) -> NDArray[Any]:
        """Each region filled with its value, as a 3D array."""
        flat = np.zeros(self.labels.size, dtype)
        flat[self.regions.positions] = np.repeat(values, self.regions.sizes)
        return flat.reshape(self.labels.shape, order="F")

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return [as_map(self.paint(values), self.reader.grid, self.template)]

    def mask(self) -> list[BrainMap]:
        return [as_map((self.labels != 0).astype(np.uint8), self.reader.grid, self.template)]

    def state(self) -> SpaceState:
        return SpaceState(
            self.reader.meta() | {"names": list(self.names), "summary": self.summary}, {"labels": self.labels}
        )

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        labels = state.arrays["labels"].astype(np.int32)
        reader = VolumeReader.from_state(state, labels.shape, resample)
        return cls(reader, labels, state.meta["names"], state.meta["summary"])

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With each region's centre of mass."""
        table = super().strongest(values, count)
        places = np.column_stack(np.unravel_index(self.regions.positions, self.labels.shape, order="F"))
        centres = np.add.reduceat(places, self.regions.starts) / self.regions.sizes[:, None]
        table[["x", "y", "z"]] = nib.affines.apply_affine(
            self.reader.grid.affine, centres[table["feature"]]
        ).round(1)
        return table


def regions_on(
    reader: VolumeReader,
    atlas: Volume,
    names: Sequence[str],
    mask: NDArray[np.bool_] | None,
    summary: str,
    what: str,
) -> Definition:
    """The space of an atlas's regions on the reader's grid, within ``mask``. ``names`` go by rising id."""
    ids = np.unique(atlas.values[atlas.values != 0])
    labels = labels_on_grid(atlas, reader.grid, what)
    on_grid = inside = np.isin(ids, labels)
    if mask is not None:
        labels = labels * mask
        inside = np.isin(ids, labels)
    if not on_grid.any():
        raise DataError(f"No region of the {what} is left on the images' grid ({reader.grid}). Use another.")
    if not inside.any():
        raise DataError(f"The mask covers no region of the {what}. Check that they overlap.")
    left_out = dict.fromkeys(compress(names, ~inside), "outside the mask")
    left_out |= dict.fromkeys(compress(names, ~on_grid), "lost in resampling the atlas to the images' grid")
    return Definition(RegionSpace(reader, labels, list(compress(names, inside)), summary), left_out)
