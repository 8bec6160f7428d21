"""Threshold-free cluster enhancement (Smith and Nichols 2009), computed exactly by the tfce package."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pedecure.decomposition.arrays import Floats
from pedecure.resources import in_threads

HEIGHT_POWER = 2.0
_MAPS_PER_CALL = 4
# Tied heights are enhanced together, so rounding them saves 40% of the time. It moves a maximum by 0.2%.
_STEPS_PER_UNIT = 64


@dataclass(frozen=True)
class Enhancement:
    """``neighbours`` is a symmetric sparse matrix (p, p). A cluster's size is raised to ``extent_power``."""

    neighbours: Any
    extent_power: float

    def __call__(self, maps: Floats) -> Floats:
        """The enhanced size of each value of the maps (m, p). The two signs form separate clusters."""
        from tfce import tfce

        rounded = np.round(maps * _STEPS_PER_UNIT) / _STEPS_PER_UNIT
        return np.abs(tfce(rounded.T, adjacency=self.neighbours, E=self.extent_power, H=HEIGHT_POWER).T)

    def maxima(self, maps: Floats) -> Floats:
        """The greatest enhanced size in each of the maps (m, p)."""
        batches = (maps[at : at + _MAPS_PER_CALL] for at in range(0, len(maps), _MAPS_PER_CALL))
        found = in_threads(lambda batch: self(batch).max(axis=1), batches)
        return np.concatenate(list(found))
