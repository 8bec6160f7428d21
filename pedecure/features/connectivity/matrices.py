"""Ready-made connectivity matrices, a square table per participant."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.connectivity.edges import MOST_NODES, EdgeSpace
from pedecure.features.space import Definition, Reading, SpaceState
from pedecure.features.workplace import Workplace
from pedecure.progress import tracked
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.tables.layout import open_table
from pedecure.tables.matrix import read_matrix
from pedecure.tables.numbers import is_missing, is_number, stray_cell
from pedecure.tables.text import require_distinct

_MOST_CHARACTERS = 30 * MOST_NODES**2
_SUFFIXES = ("relmat", "conmat", "connectivity", "connectome")


class MatrixSpace(EdgeSpace):
    """Edges are matched by the names of their regions, in whatever order a file lists them."""

    kind = "matrices"

    def __init__(
        self, nodes: Sequence[str], kept: NDArray[np.bool_] | None = None, na_values: Sequence[str] = ()
    ) -> None:
        super().__init__(nodes, kept)
        self.na_values = tuple(na_values)

    def read(self, files: Sequence[Path]) -> Reading:
        return self.as_reading(*read_square(files, self.na_values))

    def as_reading(self, nodes: tuple[str, ...], matrix: NDArray[np.float64]) -> Reading:
        if nodes != self.nodes:
            order = pd.Index(nodes).get_indexer(pd.Index(self.nodes))  # -1, if absent, is the added NaN
            matrix = np.pad(matrix, (0, 1), constant_values=np.nan)[np.ix_(order, order)]
        return Reading(matrix[self.rows, self.columns])

    def state(self) -> SpaceState:
        return SpaceState({"nodes": list(self.nodes), "na_values": list(self.na_values)}, {"kept": self.kept})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(state.meta["nodes"], state.arrays["kept"].astype(bool), state.meta["na_values"])


def holds_matrices(selection: Selection) -> bool:
    """Whether the files are named as matrices, or the first has its columns' names down its side too."""
    if selection.entities.get("suffix") in _SUFFIXES:
        return True
    with open_table(selection.scans[0].acquisitions[0][0], _MOST_CHARACTERS) as (layout, _):
        side = [row[0] for row in layout.first_rows]
    return len(side) > 1 and set(side) <= set(layout.names[1:])


def define_matrices(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """Every region that anyone has, so that the edges which someone lacks are seen to be missing."""
    acquisitions = [files for scan in selection.scans for files in scan.acquisitions]
    squares = workplace.map(partial(read_square, na_values=settings.na_values), acquisitions)
    everyones: dict[str, None] = {}
    kept = {}
    for files, (nodes, matrix) in zip(
        acquisitions, tracked(squares, len(acquisitions), "Reading matrices"), strict=True
    ):
        everyones |= dict.fromkeys(nodes)
        if 2 * len(acquisitions) * matrix.nbytes <= workplace.spare_memory:
            kept[files] = nodes, matrix
    space = MatrixSpace(list(everyones), na_values=settings.na_values)
    return Definition(space, {files: space.as_reading(*kept.pop(files)) for files in list(kept)})


def read_square(
    files: Sequence[Path], na_values: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """A file's regions, and their symmetric matrix."""
    path, *others = files
    if others:
        raise DataError(
            f"{path} is one of a matrix per hemisphere. Choose one with --select hemi=L or hemi=R."
        )
    table = read_matrix(path, lambda names: names[:1], na_values)
    ((heading, side),) = table.labels.items()
    if len(side) == len(table.names):  # the rows are not named, so the first column is one of values
        table, side = read_matrix(path, lambda _: (), na_values), table.names
    nodes, first = table.names[len(table.labels) :], len(table.labels)
    # In a symmetric matrix with no header, the first row and column look like matching names.
    headless = (
        bool(table.labels) and (is_number(heading) or is_missing(heading)) and all(map(is_number, nodes))
    )
    if headless or len(side) != len(nodes) or set(side) != set(nodes):
        raise DataError(
            f"{path} is not a square matrix with named regions: it has {len(side)} rows "
            f"({some(side, 2)}) and the columns {some([heading, *nodes], 3)}. Name each in the header."
        )
    require_distinct(nodes, path)
    for (row, column), cell in table.strays.items():
        raise stray_cell(f"Column '{table.names[column]}' of {path}", side[row], cell)
    for column in table.words:
        raise DataError(f"Column '{table.names[column]}' of {path} holds words. Add them to --na-values.")
    matrix = table.values[:, first:]
    return tuple(nodes), _symmetric(
        matrix if side == nodes else matrix[pd.Index(side).get_indexer(nodes)], path
    )


def _symmetric(matrix: NDArray[np.float64], path: Path) -> NDArray[np.float64]:
    """Some tools fill one triangle only, and leave the other empty or zero."""
    if np.array_equal(matrix, matrix.T, equal_nan=True):
        return matrix
    above = np.triu(np.ones(matrix.shape, dtype=bool), 1)
    for whole, other in ((matrix, matrix.T), (matrix.T, matrix)):
        if not (np.abs(other[above]) > 0).any():
            return np.where(above, whole, whole.T)
    if not np.allclose(matrix, matrix.T, rtol=1e-4, atol=1e-6 * np.nanmax(np.abs(matrix)), equal_nan=True):
        raise DataError(
            f"{path} is not symmetric, and only one triangle of a matrix is analysed. "
            "Average it with its transpose, or give all its cells as a --table."
        )
    return (matrix + matrix.T) / 2
