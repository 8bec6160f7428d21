"""The seam for where features live: in memory, on disk or on a cluster, they are scanned in column blocks.

A block holds every participant, so it can be centred and scaled on its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.progress import tracked
from pedecure.resources import in_threads

Block = NDArray[Any]
# From a block and its columns: a term to add up over blocks, and values whose last axis is those columns.
BlockFunction = Callable[[Block, slice], tuple[Any, Block]]

_BLOCK_BYTES, _MOST_BLOCK_BYTES = 8 * 2**20, 48 * 2**20
_RUN_BYTES = 4096  # memory is fetched fastest in runs of a page or more
_NARROWEST_BLOCK = 128
_PANEL_VALUES = 2**24
_PAGE_VALUES = 1024


def block_width(n_rows: int, itemsize: int) -> int:
    """Columns in a block that is near the cache's size, or wider where its rows would be slow to fetch."""
    size = min(max(_BLOCK_BYTES, n_rows * _RUN_BYTES), _MOST_BLOCK_BYTES)
    return max(size // (n_rows * itemsize), _NARROWEST_BLOCK)


def panel_width(n_rows: int) -> int:
    """Columns in a panel, the unit that is stored on disk or on a worker. Its rows fill whole disk pages."""
    return max(_PANEL_VALUES // n_rows // _PAGE_VALUES, 1) * _PAGE_VALUES


def column_slices(n_columns: int, width: int) -> list[slice]:
    return [slice(start, min(start + width, n_columns)) for start in range(0, n_columns, width)]


class FeatureMatrix(ABC):
    """Participants by features, of any real type."""

    shape: tuple[int, int]

    @abstractmethod
    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        """One pass: the sum of the function's first results, and its second results side by side."""

    @abstractmethod
    def select(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> "FeatureMatrix":
        """These rows and columns only. It may reuse this matrix's storage, which is then spent."""


def scan_in_threads(
    read: Callable[[slice], Block], panels: list[slice], function: BlockFunction, step: str
) -> tuple[Any, Block]:
    """``FeatureMatrix.scan`` for panels of columns that this process can read."""

    def work(columns: slice) -> tuple[Any, Block]:
        return scan_panel(read(columns), columns, function)

    if len(panels) == 1:
        return work(panels[0])
    return _joined(tracked(in_threads(work, panels), len(panels), step), panels)


def scan_panel(panel: Block, columns: slice, function: BlockFunction) -> tuple[Any, Block]:
    """Scan a panel that holds these columns, block by block."""
    blocks = column_slices(panel.shape[1], block_width(len(panel), panel.itemsize))
    if len(blocks) == 1:
        return function(panel, columns)
    first = columns.start
    return _joined(
        (function(panel[:, at], slice(first + at.start, first + at.stop)) for at in blocks), blocks
    )


def _joined(results: Iterable[tuple[Any, Block]], blocks: list[slice]) -> tuple[Any, Block]:
    total: Any = 0
    joined = np.empty(0)
    for columns, (term, values) in zip(blocks, results, strict=True):
        if columns.start == 0:
            joined = np.empty((*values.shape[:-1], blocks[-1].stop), values.dtype)
        total += term
        joined[..., columns] = values
    return total, joined


class MemoryMatrix(FeatureMatrix):
    """Features in a NumPy array, which ``scan`` never copies whole or changes."""

    def __init__(self, values: Block) -> None:
        self.values = values
        self.shape = (values.shape[0], values.shape[1])

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        blocks = column_slices(self.shape[1], block_width(self.shape[0], self.values.itemsize))
        return scan_in_threads(lambda columns: self.values[:, columns], blocks, function, step)

    def select(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> "MemoryMatrix":
        if rows.all() and columns.all():
            return self
        # Compacted in place, since a second copy might not fit.
        values = self.values if self.values.flags.writeable else self.values.copy()
        kept = np.flatnonzero(columns)
        for target, source in enumerate(np.flatnonzero(rows)):
            values[target, : len(kept)] = values[source].take(kept)
        return MemoryMatrix(values[: rows.sum(), : len(kept)])
