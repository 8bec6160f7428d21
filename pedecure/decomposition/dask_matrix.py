"""Features in a Dask array. Blocks are scanned where they lie, and only the results come back."""

from functools import reduce
from itertools import accumulate, pairwise
from operator import add, itemgetter
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from numpy.typing import NDArray

from pedecure.decomposition.matrix import Block, BlockFunction, FeatureMatrix, panel_width, scan_panel
from pedecure.errors import DataError

_TERMS_PER_SUM = 8


class DaskMatrix(FeatureMatrix):
    """``array`` has all the rows in every chunk."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape

    @classmethod
    def from_array(cls, array: Any) -> Self:
        array = array.compute_chunk_sizes() if np.isnan(array.shape).any() else array
        if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub":
            raise DataError(f"X must be a matrix of real numbers, not {array.dtype} of shape {array.shape}.")
        array = array.rechunk((-1, panel_width(array.shape[0])))
        # On a cluster, rearranging once serves every pass. Locally it would load the whole array.
        on_cluster = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")
        return cls(array.persist() if on_cluster else array)

    def select(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> "DaskMatrix":
        if rows.all() and columns.all():
            return self
        widths = tuple(int(columns[panel].sum()) for panel in self._panels)
        chunks = ((int(rows.sum()),), widths)
        kept = da.from_array(columns[None], chunks=((1,), self.array.chunks[1]))
        empty = np.empty((0, 0), self.array.dtype)
        return DaskMatrix(da.map_blocks(_selected, self.array, kept, rows=rows, chunks=chunks, meta=empty))

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        shared = dask.delayed([function], traverse=False)[0]  # sent once, as it may hold large arrays
        results = [
            dask.delayed(scan_panel)(chunk, columns, shared)
            for chunk, columns in zip(self.array.to_delayed().ravel(), self._panels, strict=True)
            if columns.stop > columns.start
        ]
        terms, values = ([dask.delayed(itemgetter(part))(result) for result in results] for part in (0, 1))
        while len(terms) > 1:
            terms = [
                dask.delayed(reduce)(add, terms[at : at + _TERMS_PER_SUM])
                for at in range(0, len(terms), _TERMS_PER_SUM)
            ]
        total, parts = dask.compute(terms[0], values)
        return total, np.concatenate(parts, axis=-1)

    @property
    def _panels(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.array.chunks[1], initial=0))]


def _selected(panel: Block, columns: NDArray[np.bool_], rows: NDArray[np.bool_]) -> Block:
    return panel[np.ix_(rows, columns[0])]
