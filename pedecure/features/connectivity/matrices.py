"""Ready-made connectivity matrices, a square table per participant."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.connectivity.edges import MOST_NODES, EdgeSpace
from pedecure.features.space import Definition, SpaceState
from pedecure.features.tidy_tables import tidy_lines
from pedecure.progress import tracked
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.workplace import Workplace
from pedecure.tables.ids import plain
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
    first = selection.scans[0].acquisitions[0][0]
    return selection.entities.get("suffix") in _SUFFIXES or bool(_naming_column(first))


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
    workplace.read_ahead |= {files: space.as_reading(*kept.pop(files)) for files in list(kept)}
    return Definition(space)


def read_square(
    files: Sequence[Path], na_values: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """A file's regions, and their symmetric matrix."""
    path, *others = files
    if others:
        raise DataError(
            f"{path} is one of a matrix per hemisphere. Choose one with --select hemi=L or hemi=R."
        )
    nodes, matrix = (not na_values and _read_tidy(path)) or _read_any(path, na_values)
    return tuple(nodes), _symmetric(matrix, path)


def _read_tidy(path: Path) -> tuple[list[str], NDArray[np.float64]] | None:
    """XCP-D's layout, parsed as one long column, which is twice as quick as a column per region."""
    header, *rows = [line.partition(b"\t") for line in tidy_lines(path) or [b""]]
    nodes = header[2].split(b"\t")
    if header[0] != b"Node" or [name for name, _, _ in rows] != nodes:
        return None
    cells = io.BytesIO(b"".join(values + b"\t" for _, _, values in rows))
    try:
        column = pd.read_csv(
            cells, header=None, lineterminator="\t", dtype=np.float64, skip_blank_lines=False
        )
        matrix = column.to_numpy().reshape(len(nodes), len(nodes))
    except ValueError:
        return None
    return None if np.isinf(matrix).any() else ([node.decode() for node in nodes], matrix)


def _read_any(path: Path, na_values: Sequence[str]) -> tuple[list[str], NDArray[np.float64]]:
    naming = _naming_column(path)

    def label_columns(header: list[str]) -> list[str]:
        if len(header) - len(naming) > MOST_NODES:
            raise DataError(f"{path} is past the limit of {MOST_NODES:,} regions. Use a coarser atlas.")
        return naming

    table = read_matrix(path, label_columns, na_values)
    columns = [at for at, name in enumerate(table.names) if name not in naming and at not in table.words]
    names = [table.names[at] for at in columns]
    require_distinct(names, path)
    nodes = table.labels[naming[0]] if naming else names
    by_name = dict(zip(map(plain, names), columns, strict=True)) | dict(zip(names, columns, strict=True))
    order = [by_name.get(node, by_name.get(plain(node), -1)) for node in nodes]
    if len(table.values) != len(nodes) or sorted(order) != columns:
        raise DataError(
            f"{path} is not a square matrix with named regions: it has {len(table.values)} rows, and "
            f"{len(columns)} columns of numbers ({some(names, 3)}). Name each row's region in the header."
        )
    for (row, column), cell in table.strays.items():
        raise stray_cell(f"Column '{table.names[column]}' of {path}", nodes[row], cell)
    return nodes, table.values[:, order]


def _naming_column(path: Path) -> list[str]:
    """The heading, if any, of the column that repeats the header down the side."""
    with open_table(path, _MOST_CHARACTERS) as (layout, _):
        known = set(map(plain, layout.names))
        for at, cells in enumerate(zip(*layout.first_rows, strict=True)):
            # In a symmetric matrix with no header, the first row and column look like matching label ids.
            corner = layout.names[at]
            is_heading = not corner or not (is_number(corner) or is_missing(corner))
            if is_heading and (at == 0 or not is_number(cells[0])) and set(map(plain, cells)) <= known - {""}:
                return [layout.headings[at]] if len(cells) > 1 else []
    return []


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
