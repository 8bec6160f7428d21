"""Missing values: finding them, who lacks too many, and filling the rest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.matrix import Block, BlockFunction, FeatureMatrix

# A feature is left out if more than this share of the participants lack it.
MANY_PEOPLE = 0.2
# A participant is excluded who lacks this share of the features more than the typical participant does.
MANY_FEATURES = 0.1


def find_gaps(block: Block, zero_is_gap: Mask) -> Mask:
    """Which values are missing: NaN, infinite, or a zero that stands for no value."""
    return ~np.isfinite(block) | ((block == 0) & zero_is_gap)


@dataclass
class FilledMatrix(FeatureMatrix):
    """A matrix whose gaps read as ``fill``. Only the features that are ``affected`` have any."""

    source: FeatureMatrix
    zero_is_gap: Mask
    affected: Mask
    fill: Floats

    def __post_init__(self) -> None:
        self.shape = self.source.shape

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        # The source stays out of this function, which may be sent to a cluster.
        filled = partial(_on_filled, function, self.zero_is_gap, self.affected, self.fill)
        return self.source.scan(filled, step)

    def select(self, rows: Mask, columns: Mask) -> "FilledMatrix":
        return replace(
            self,
            source=self.source.select(rows, columns),
            zero_is_gap=self.zero_is_gap[columns],
            affected=self.affected[columns],
            fill=self.fill[columns],
        )


def _on_filled(
    function: BlockFunction, zero_is_gap: Mask, affected: Mask, fill: Floats, block: Block, columns: slice
) -> tuple[Any, Block]:
    if (at := np.flatnonzero(affected[columns])).size:
        block = block.astype(np.result_type(block, np.float32))  # a copy: the source is never changed
        rows, among = np.nonzero(find_gaps(block[:, at], zero_is_gap[columns][at]))
        block[rows, at[among]] = fill[columns][at[among]]
    return function(block, columns)
