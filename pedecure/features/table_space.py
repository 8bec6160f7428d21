"""Features that are known by name alone."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import UsageError
from pedecure.features.space import BrainMap, FeatureSpace, SpaceState
from pedecure.storage.reading import Reading

NEEDS_TABLES = "The model was trained on group tables. Name this cohort's with --table."


class TableSpace(FeatureSpace):
    """The columns of group tables."""

    kind = "table"
    unit = "features"
    standardize_by_default = True
    names: tuple[str, ...]

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)

    @property
    def n_features(self) -> int:
        return len(self.names)

    def read(self, files: Sequence[Path]) -> Reading:
        raise UsageError(NEEDS_TABLES)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        return type(self)(list(compress(self.names, keep)))

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return []

    def state(self) -> SpaceState:
        return SpaceState({"names": list(self.names)})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(state.meta["names"])
