"""Maps for features that are known by name, painted on the regions of an atlas that has those names."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.atlas_labels import label_table_beside, region_names
from pedecure.features.parcels.space import ParcelSpace
from pedecure.features.region_names import match_names
from pedecure.features.space import BrainMap, FeatureSpace, SpaceState
from pedecure.features.surfaces import overlays as surface_overlays
from pedecure.features.surfaces.reader import SurfaceReader, is_cifti, is_surface
from pedecure.features.surfaces.regions import SurfaceRegionSpace
from pedecure.features.table_space import TableSpace
from pedecure.features.templates import stated_space
from pedecure.features.volumes.overlays import read_atlas
from pedecure.features.volumes.reader import VolumeReader
from pedecure.features.volumes.regions import RegionSpace
from pedecure.scan import UNKNOWN_SPACE
from pedecure.settings import Settings
from pedecure.storage.reading import Reading

log = logging.getLogger(__name__)

_PARTS: dict[str, type[FeatureSpace]] = {
    space.kind: space for space in (TableSpace, ParcelSpace, RegionSpace, SurfaceRegionSpace)
}


class PaintedSpace(FeatureSpace):
    """The features of ``table``. ``regions`` gives the position of each in ``atlas``, or -1."""

    kind, unit, standardize_by_default = "painted table", "features", True
    names: Sequence[str]

    def __init__(self, table: FeatureSpace, atlas: FeatureSpace, regions: NDArray[np.int64]) -> None:
        self.table, self.atlas, self.regions = table, atlas, regions
        self.names, self.template = table.names or (), atlas.template

    @property
    def n_features(self) -> int:
        return self.table.n_features

    def read(self, files: Sequence[Path]) -> Reading:
        return self.table.read(files)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        return type(self)(self.table.subset(keep), self.atlas, self.regions[keep])

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return self.atlas.maps(self.by_region(values))

    def by_region(self, values: NDArray[np.number]) -> NDArray[np.float64]:
        """A value per feature as a value per region of the atlas, with 0 where it has no feature."""
        painted = np.zeros(self.atlas.n_features)
        painted[self.regions[self.regions >= 0]] = values[self.regions >= 0]
        return painted

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With where the atlas puts each region."""
        table = super().strongest(values, count)
        places = self.atlas.strongest(self.by_region(values), self.atlas.n_features).set_index("feature")
        where = places.drop(columns="name").reindex(self.regions[table["feature"]])
        return table.join(where.reset_index(drop=True))

    def state(self) -> SpaceState:
        meta, arrays = {}, {"regions": self.regions}
        for role, part in (("table", self.table), ("atlas", self.atlas)):
            state = part.state()
            meta[role] = {"kind": part.kind, "meta": state.meta}
            arrays |= {f"{role}_{name}": array for name, array in state.arrays.items()}
        return SpaceState(meta, arrays)

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        def part(role: str) -> FeatureSpace:
            own = {name.removeprefix(f"{role}_"): array for name, array in state.arrays.items()}
            return _PARTS[state.meta[role]["kind"]].from_state(SpaceState(state.meta[role]["meta"], own))

        return cls(part("table"), part("atlas"), state.arrays["regions"].astype(np.int64))


def with_atlas(space: FeatureSpace, settings: Settings) -> FeatureSpace:
    """The same named features, with maps if there is an ``--atlas``."""
    if not settings.atlas:
        return space
    atlas = _atlas_space(settings.atlas, settings)
    names, known = space.names or (), atlas.names or ()
    regions = _match(names, known)
    if unmatched := [name for name, region in zip(names, regions, strict=True) if region < 0]:
        if len(unmatched) == len(names):
            raise DataError(
                f"No feature ({some(names, 2)}) is named as one region of {settings.atlas.name} "
                f"({some(known, 2)}). Give a single measure, and --atlas-labels with the table's names."
            )
        log.warning(
            "%d features match no region of the atlas, and are in no map: %s.",
            len(unmatched),
            some(unmatched),
        )
    return PaintedSpace(space, atlas, regions)


def _atlas_space(path: Path, settings: Settings) -> FeatureSpace:
    template = stated_space(path)
    template = settings.space if template == UNKNOWN_SPACE and settings.space else template
    if is_surface(path):
        labels, points, names = surface_overlays.read_atlas(path, settings.atlas_labels)
        density = re.search(r"(?:^|_)den-([A-Za-z0-9]+)", path.name)
        extension = ".dscalar.nii" if is_cifti(path) else ".func.gii"
        reader = SurfaceReader(points, template, extension, density[1] if density else None)
        return SurfaceRegionSpace(reader, labels, names, "mean")
    volume = read_atlas(path)
    ids = np.unique(volume.values[volume.values != 0]).tolist()
    names = region_names(ids, settings.atlas_labels or label_table_beside(path))
    return RegionSpace(VolumeReader(volume.grid, template, False), volume.values, names, "mean")


def _match(names: Sequence[str], known: Sequence[str]) -> NDArray[np.int64]:
    """The position in ``known`` of the one region that each name means, or -1."""
    matches, positions = match_names(names, known), {name: at for at, name in enumerate(known)}
    return np.array([positions[matches[name]] if name in matches else -1 for name in names])
