"""The seam for kinds of input: a feature space turns files into a row, and a vector into maps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.scan import UNKNOWN_SPACE
from pedecure.storage.reading import Reading


@dataclass(frozen=True)
class BrainMap:
    """The content of one output file, with the entities (``hemi``, ``den``) that its name needs."""

    content: bytes
    extension: str
    entities: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SpaceState:
    """A feature space as JSON values and plain numeric arrays: what a model file stores."""

    meta: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class FeatureSpace(ABC):
    """An ordered set of features. Instances never change, and ``read`` is called from several threads."""

    kind: ClassVar[str]  # its name in model files and sidecars
    unit: ClassVar[str]  # what a feature is called in messages, in the plural
    standardize_by_default: ClassVar[bool]
    has_units: ClassVar[bool] = True  # whether a file could hold its values on another scale

    template: str = UNKNOWN_SPACE  # the standard space that its maps are in
    names: Sequence[str] | None = None  # None where features are too many to list, such as voxels

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def read(self, files: Sequence[Path]) -> Reading:
        """The row of one acquisition, matched by name, label or position in space."""

    @abstractmethod
    def subset(self, keep: NDArray[np.bool_]) -> Self:
        """The same space with these features only, in the same order."""

    @abstractmethod
    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        """A value per feature, in the input's own format. Empty where a table of names says it all."""

    def mask(self) -> list[BrainMap]:
        """The voxels that were used, where BIDS has a mask file for them."""
        return []

    @abstractmethod
    def state(self) -> SpaceState:
        """All that ``from_state`` needs to read new files in the same way, and no participant's data."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        """Rebuild the space. ``resample`` lets it read files on another grid."""

    def strongest(self, values: NDArray[np.floating], count: int) -> pd.DataFrame:
        """The features of greatest magnitude: ``feature`` (a position), ``name``, and where they lie."""
        order = np.argsort(-np.abs(values), kind="stable")[:count]
        return pd.DataFrame(
            {"feature": order, "name": [self.names[i] if self.names else str(i) for i in order]}
        )


@dataclass(frozen=True)
class Definition:
    """A feature space fitted to a study, with what defining it brought to light.

    ``left_out`` gives the reason for each named feature that is in the files and not in the space.
    ``mask_rule`` says what a feature needed, if the participants' own values decided the mask.
    """

    space: FeatureSpace
    left_out: Mapping[str, str] = field(default_factory=dict)
    mask_rule: str | None = None
