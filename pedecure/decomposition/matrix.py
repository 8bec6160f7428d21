"""The seam for where features live: in memory, on disk or on a cluster, they are scanned in column blocks.

A block holds every participant, so it can be centred and scaled on its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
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
_GATHER_VALUES = 2**16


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
        """These rows and columns only. It shares this matrix's storage, and both stay usable."""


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
            total = copy(term)  # later terms are added in place
        else:
            total += term
        joined[..., columns] = values
    return total, joined


class MemoryMatrix(FeatureMatrix):
    """Features in a NumPy array, which is never changed or copied whole.

    ``rows`` and ``columns`` are ascending positions in the array, by default all of them.
    """

    def __init__(
        self, values: Block, rows: NDArray[np.intp] | None = None, columns: NDArray[np.intp] | None = None
    ) -> None:
        self._values = values
        self._rows = np.arange(values.shape[0]) if rows is None else rows
        self._columns = columns  # None takes no memory, where positions take 8 bytes a voxel
        self.shape = (len(self._rows), values.shape[1] if columns is None else len(columns))

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        blocks = column_slices(self.shape[1], block_width(self.shape[0], self._values.itemsize))
        return scan_in_threads(self._block, blocks, function, step)

    def select(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> "MemoryMatrix":
        kept = self._columns
        if not columns.all():
            kept = np.flatnonzero(columns) if kept is None else kept[columns]
        return MemoryMatrix(self._values, self._rows[rows], kept)

    def _block(self, columns: slice) -> Block:
        """A view where nothing in the block is left out, and otherwise a copy of the block alone."""
        wanted = np.arange(columns.start, columns.stop) if self._columns is None else self._columns[columns]
        span = self._values[:, wanted[0] : wanted[-1] + 1]
        if span.shape[1] == len(wanted):
            return span if len(span) == len(self._rows) else span[self._rows]
        # A few rows at a time, since NumPy's quick ``take`` first copies all that it takes from.
        block, offsets = np.empty((len(self._rows), len(wanted)), span.dtype), wanted - wanted[0]
        step = max(_GATHER_VALUES // span.shape[1], 1)
        for start in range(0, len(block), step):
            part = slice(start, start + step)
            span[self._rows[part]].take(offsets, axis=1, out=block[part], mode="clip")
        return block
