"""Ready-made connectivity matrices, a file per participant."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, UsageError, some
from pedecure.features.atlas_labels import names_in_order
from pedecure.features.connectivity.edges import MOST_NODES, EdgeSpace
from pedecure.features.connectivity.matrix_files import BINARY_ENDINGS, Square, looks_square, read_square
from pedecure.features.connectivity.tidy_matrix import tidy_regions
from pedecure.features.space import Definition, SpaceState
from pedecure.progress import tracked
from pedecure.scan import Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.workplace import Workplace
from pedecure.tables.numbers import stray_cell

_SUFFIXES = ("relmat", "conmat", "connectivity", "connectome")
_DENSE_SHARE = 0.9
_ROUNDING = 1e-6


class MatrixSpace(EdgeSpace):
    """Edges are matched by the names of their regions, in whatever order a file lists them.

    If the study's files name no regions (``by_position``), each must have them all, in one order.
    """

    kind = "matrices"

    def __init__(
        self,
        nodes: Sequence[str],
        kept: NDArray[np.bool_] | None = None,
        na_values: Sequence[str] = (),
        by_position: bool = False,
    ) -> None:
        super().__init__(nodes, kept)
        self.na_values, self.by_position = tuple(na_values), by_position

    def read(self, files: Sequence[Path]) -> Reading:
        return self.as_reading(read_square(_only(files), self.na_values), files[0])

    def as_reading(self, square: Square, path: Path) -> Reading:
        square = self._in_own_order(square, path)
        upper, lower = (square.values.take(places).astype(np.float64, copy=False) for places in self._places)
        # Most matrices are symmetric up to rounding, with no gap or zero, which their edges alone show.
        with np.errstate(invalid="ignore", over="ignore"):
            lower -= upper
            asymmetry = max(lower.max(), -lower.min())
            if not square.strays and asymmetry <= _ROUNDING * upper.max() < np.inf and upper.all():
                return Reading(upper)
        return Reading(_without_silent_regions(_symmetric(square, path))[self.rows, self.columns])

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        super()._keep(kept)
        size = len(self.nodes)
        # Where each edge lies in a flattened matrix, above the diagonal and below it.
        self._places = self.rows * size + self.columns, self.columns * size + self.rows

    def _in_own_order(self, square: Square, path: Path) -> Square:
        """The cells of this space's regions alone, NaN for a region that the file lacks."""
        if square.regions is None:
            if not self.by_position:
                raise DataError(
                    f"{path} names no regions, unlike the matrices that it is compared with. Give it a "
                    "header."
                )
            if len(square.values) != len(self.nodes):
                raise DataError(
                    f"{path} has {len(square.values)} regions, where {len(self.nodes)} are expected, and no "
                    "header to say which they are. Compute every matrix with the same atlas."
                )
        if square.regions is None or tuple(square.regions) == self.nodes:
            return Square(self.nodes, square.values, square.strays)
        order = pd.Index(square.regions).get_indexer(pd.Index(self.nodes))  # -1, if absent, is the added NaN
        if (order < 0).all():
            raise DataError(
                f"{path} has other regions ({some(square.regions, 2)}) than expected "
                f"({some(self.nodes, 2)}). Select matrices of one atlas."
            )
        # Reordering would scatter a single triangle over both, so it is mirrored first.
        whole = _mirrored(square)
        own = {int(theirs): ours for ours, theirs in enumerate(order)}
        strays = {(own[i], own[j]): cell for (i, j), cell in whole.strays.items() if i in own and j in own}
        values = np.pad(whole.values.astype(np.float64), (0, 1), constant_values=np.nan)[np.ix_(order, order)]
        return Square(self.nodes, values, strays)

    def state(self) -> SpaceState:
        meta = {"nodes": list(self.nodes), "na_values": list(self.na_values), "by_position": self.by_position}
        return SpaceState(meta, {"kept": self.kept})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        meta, kept = state.meta, state.arrays["kept"].astype(bool)
        return cls(meta["nodes"], kept, meta["na_values"], meta.get("by_position", False))


def holds_matrices(selection: Selection) -> bool:
    """Whether the files are named as matrices, or the first is laid out as one."""
    is_named = (
        selection.entities.get("suffix") in _SUFFIXES or selection.entities["extension"] in BINARY_ENDINGS
    )
    return is_named or looks_square(selection.scans[0].acquisitions[0][0])


def define_matrices(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """Every region that anyone has, so that the edges which someone lacks are seen to be missing."""
    paths = [_only(files) for scan in selection.scans for files in scan.acquisitions]
    first = read_square(paths[0], settings.na_values)
    if first.regions is None:
        what = f"rows of {paths[0].name}"
        nodes = names_in_order(len(first.values), settings.atlas_labels, what)
        return Definition(MatrixSpace(nodes, na_values=settings.na_values, by_position=True))
    if settings.atlas_labels and not settings.label_atlas:
        raise UsageError(f"{paths[0].name} names its own regions. Leave out --atlas-labels.")

    # A tidy file's first line gives its regions. Any other is read whole, and kept if there is room.
    headers = {path: tidy_regions(path) for path in paths}
    untidy = [path for path in paths if not headers[path]]
    has_room = len(untidy) * first.values.nbytes <= workplace.spare_memory
    squares = workplace.map(partial(read_square, na_values=settings.na_values), untidy)
    kept = {}
    for path, square in zip(untidy, tracked(squares, len(untidy), "Reading matrices"), strict=True):
        headers[path] = list(square.regions or ())
        if has_room:
            kept[path] = square
    everyones: dict[str, None] = {}
    for path, regions in headers.items():
        everyones |= dict.fromkeys(regions or ())
        if len(everyones) > MOST_NODES:
            raise DataError(
                f"With {path}, the matrices pass the limit of {MOST_NODES:,} regions. Name the regions alike "
                "in every file."
            )
    space = MatrixSpace(list(everyones), na_values=settings.na_values)
    workplace.read_ahead |= {(path,): space.as_reading(kept.pop(path), path) for path in list(kept)}
    return Definition(space)


def _only(files: Sequence[Path]) -> Path:
    if len(files) > 1:
        raise DataError(
            f"{files[0]} is one of a matrix per hemisphere. Choose one with --select hemi=L or hemi=R."
        )
    return files[0]


def _mirrored(square: Square) -> Square:
    """Some tools fill one triangle only, and leave the other empty or zero. That one is never analysed."""
    values, below = square.values, np.tri(len(square.values), k=-1, dtype=bool)
    filled = np.abs(values) > 0
    has_lower, has_upper = (filled & below).any(), (filled.T & below).any()
    if has_lower == has_upper:
        return square
    used = below if has_lower else below.T
    strays = {place: cell for place, cell in square.strays.items() if used[place]}
    return Square(square.regions, np.where(used, values, values.T), strays)


def _symmetric(square: Square, path: Path) -> NDArray[np.float64]:
    """The matrix with NaN on its diagonal, which is never analysed and may hold anything."""
    square, regions = _mirrored(square), square.regions or ()
    for (row, column), cell in square.strays.items():
        if row != column:
            raise stray_cell(f"Column '{regions[column]}' of {path}", regions[row], cell)
    with np.errstate(invalid="ignore"):
        matrix = square.values.astype(np.float64)
    np.fill_diagonal(matrix, np.nan)
    if np.isinf(matrix).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        raise stray_cell(f"Column '{regions[column]}' of {path}", regions[row], str(matrix[row, column]))
    if ((matrix == matrix.T) | (np.isnan(matrix) & np.isnan(matrix.T))).all():
        return matrix
    if not np.allclose(
        matrix, matrix.T, rtol=1e-4, atol=_ROUNDING * np.nanmax(np.abs(matrix)), equal_nan=True
    ):
        raise DataError(
            f"{path} is not symmetric, and only one triangle of a matrix is analysed. "
            "Average it with its transpose, or give all its cells as a --table."
        )
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _without_silent_regions(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where nearly all other pairs are connected, a region of zeros was not measured, and becomes NaN.

    In a sparse matrix, such as one of streamline counts, zeros are data.
    """
    connected = np.abs(matrix) > 0
    silent = ~connected.any(axis=1)
    others = len(matrix) - silent.sum()
    if silent.any() and others > 2 and connected.sum() >= _DENSE_SHARE * others * (others - 1):
        matrix[silent] = matrix[:, silent] = np.nan
    return matrix
