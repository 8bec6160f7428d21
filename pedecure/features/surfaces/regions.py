"""The mean or sum of a surface map in each region of an atlas."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.region_means import Regions
from pedecure.features.space import BrainMap, Definition, FeatureSpace, SpaceState
from pedecure.features.surfaces.overlays import load_atlas, load_mask
from pedecure.features.surfaces.reader import SurfaceReader
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading


class SurfaceRegionSpace(FeatureSpace):
    """``labels`` gives each point's region, numbered from 1 in the order of ``names``, or 0 for none."""

    kind, unit, standardize_by_default = "surface regions", "regions", True
    names: Sequence[str]

    def __init__(
        self, reader: SurfaceReader, labels: NDArray[np.int32], names: Sequence[str], summary: str
    ) -> None:
        self.reader, self.template, self.labels = reader, reader.template, labels
        self.names, self.summary = tuple(names), summary
        self.regions = Regions(labels)

    @property
    def n_features(self) -> int:
        return len(self.names)

    def read(self, files: Sequence[Path]) -> Reading:
        values = self.reader.read(files).take(self.regions.positions)
        return Reading(*self.regions.summarise(values, self.summary))

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        renumbered = np.concatenate([[0], np.cumsum(keep) * keep]).astype(np.int32)
        return type(self)(
            self.reader, renumbered[self.labels], list(compress(self.names, keep)), self.summary
        )

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return self.reader.as_maps(np.concatenate([[0], values])[self.labels])

    def state(self) -> SpaceState:
        return self.reader.state({"names": list(self.names), "summary": self.summary}, labels=self.labels)

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        labels = state.arrays["labels"].astype(np.int32)
        return cls(SurfaceReader.from_state(state), labels, state.meta["names"], state.meta["summary"])

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With the structures that each region lies in."""
        table = super().strongest(values, count)
        parts = self.reader.points.split(self.labels)
        structures = [
            ", ".join(name for name, labels in parts.items() if feature + 1 in labels)
            for feature in table["feature"]
        ]
        return table.assign(structure=structures)


def define_surface_regions(selection: Selection, settings: Settings) -> Definition:
    assert settings.atlas
    reader = SurfaceReader.for_study(selection)
    labels, names = load_atlas(settings.atlas, reader, settings)
    if settings.mask:
        labels = labels * load_mask(settings.mask, reader, settings)
    space = SurfaceRegionSpace(reader, labels, names, settings.region_summary)
    has_points = np.isin(np.arange(1, len(names) + 1), space.regions.ids)
    if not has_points.any():
        raise DataError(
            f"The mask {settings.mask} covers no region of {settings.atlas}. Check that they overlap."
        )
    reason = "outside the mask" if settings.mask else "in a structure that the maps do not hold"
    left_out = dict.fromkeys(compress(names, ~has_points), reason)
    return Definition(space.subset(has_points), left_out=left_out)
