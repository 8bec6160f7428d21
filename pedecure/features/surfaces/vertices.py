"""The vertices (and CIFTI's subcortical voxels) inside a mask."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError
from pedecure.features.coverage import coverage_rule, coverage_share, empty_mask_advice, well_covered
from pedecure.features.space import BrainMap, Definition, FeatureSpace, SpaceState
from pedecure.features.surfaces.overlays import load_mask
from pedecure.features.surfaces.reader import SurfaceReader
from pedecure.progress import tracked
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.workplace import Workplace

log = logging.getLogger(__name__)


class VertexSpace(FeatureSpace):
    """The points of a mask, in file order."""

    kind, unit, standardize_by_default = "vertices", "vertices", False

    def __init__(self, reader: SurfaceReader, inside: NDArray[np.bool_]) -> None:
        self.reader, self.template, self.inside = reader, reader.template, inside
        self.positions = np.flatnonzero(inside)

    @property
    def n_features(self) -> int:
        return len(self.positions)

    def read(self, files: Sequence[Path]) -> Reading:
        return Reading(self.reader.read(files).take(self.positions))

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        inside = self.inside.copy()
        inside[self.positions] = keep
        return type(self)(self.reader, inside)

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        everywhere = np.zeros(len(self.inside))
        everywhere[self.positions] = values
        return self.reader.as_maps(everywhere)

    def state(self) -> SpaceState:
        return self.reader.state({}, mask=self.inside)

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(SurfaceReader.from_state(state), state.arrays["mask"].astype(bool))

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """With each point's structure, and its vertex or coordinates."""
        table = super().strongest(values, count)
        places = self.reader.points.describe(self.positions[table["feature"]])
        names = [
            f"{structure} voxel" if pd.isna(vertex) else f"{structure} vertex {vertex}"
            for structure, vertex in zip(places["structure"], places["vertex"], strict=True)
        ]
        return table.assign(name=names).join(places)


def define_vertices(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """Without a mask, the same rule as for voxels: zero marks the medial wall, or what was not scanned."""
    reader = SurfaceReader.for_study(selection)
    if settings.mask:
        return Definition(VertexSpace(reader, load_mask(settings.mask, reader, settings)))
    acquisitions = [files for scan in selection.scans for files in scan.acquisitions]
    count, size = len(acquisitions), len(reader.points)
    present, covered = np.zeros(size, np.int32), np.zeros(size, np.int32)
    rows = {}
    maps = tracked(workplace.map(reader.read, acquisitions), count, "Finding the mask")
    for files, values in zip(acquisitions, maps, strict=True):
        finite = np.isfinite(values)
        present += finite
        covered += finite & (values != 0)
        if 2 * count * values.nbytes <= workplace.spare_memory:
            rows[files] = values

    share = coverage_share(settings.min_coverage, reader.binary, count)
    inside = well_covered(covered, present, count, share)
    rule = coverage_rule(share, count, "maps")
    if not inside.any():
        raise DataError(f"No vertex has {rule}. {empty_mask_advice(reader.binary)}")
    log.info("Default mask: %s of %s vertices, those with %s.", f"{inside.sum():,}", f"{size:,}", rule)
    workplace.read_ahead |= {files: Reading(rows.pop(files)[inside]) for files in list(rows)}
    return Definition(VertexSpace(reader, inside), mask_rule=rule)
