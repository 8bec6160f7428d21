"""One participant's matrix, from a table with or without names, a NumPy file or a CIFTI file."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.features.connectivity.edges import MOST_NODES
from pedecure.features.connectivity.tidy_matrix import parse_cells, read_tidy
from pedecure.features.surfaces.parcellated import read_parcellated
from pedecure.tables.ids import plain
from pedecure.tables.layout import open_table
from pedecure.tables.matrix import read_matrix
from pedecure.tables.numbers import is_missing, is_number, notation_of
from pedecure.tables.source import open_lines
from pedecure.tables.text import require_distinct

BINARY_ENDINGS = (".npy", ".pconn.nii")
_MOST_CHARACTERS = 30 * MOST_NODES**2
_MOST_TITLE_LINES = 20
_SMALL_BYTES = 2**24
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+!)|```")  # but not a spreadsheet's error, such as #DIV/0!


@dataclass(frozen=True)
class Square:
    """A matrix as its file has it.

    ``regions`` is None if the file names none. ``strays`` has the text of each cell that is neither a
    number nor missing, by row and column. Whether that matters depends on which cells are analysed.
    """

    regions: Sequence[str] | None
    values: NDArray[Any]
    strays: dict[tuple[int, int], str] = field(default_factory=dict)


def read_square(path: Path, na_values: Sequence[str] = ()) -> Square:
    if path.name.lower().endswith(BINARY_ENDINGS):
        return _read_binary(path, na_values)
    if not na_values and (tidy := read_tidy(path)):
        return Square(*tidy)
    return _read_headerless(path, na_values) or _read_named(path, na_values)


def looks_square(path: Path) -> bool:
    """Whether a table has its columns' names down its side too, or is a square of bare numbers."""
    bare = _read_headerless(path, ())
    return len(bare.values) > 2 if bare else bool(_naming_column(path))


def _require_size(size: int, path: Path) -> None:
    if size > MOST_NODES:
        raise DataError(f"{path} is past the limit of {MOST_NODES:,} regions. Use a coarser atlas.")


def _read_binary(path: Path, na_values: Sequence[str]) -> Square:
    regions = None
    if path.suffix.lower() == ".npy":
        stored = _open_array(path)
    else:
        regions, stored = read_parcellated(path, dimensions=2, most=MOST_NODES)
    codes = [float(code) for code in na_values if is_number(code)]
    return Square(regions, np.where(np.isin(stored, codes), np.nan, stored) if codes else stored)


def _open_array(path: Path) -> NDArray[Any]:
    try:
        # A large array is only mapped, so that its size is judged before it is read.
        if path.stat().st_size > _SMALL_BYTES:
            array = np.lib.format.open_memmap(path, mode="r").squeeze()
        else:
            with path.open("rb") as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False).squeeze()
    except (OSError, ValueError, TypeError, SyntaxError, TokenError, MemoryError) as error:
        raise DataError(
            f"{path} is not a NumPy array of numbers ({error}). Save it with numpy.save."
        ) from error
    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.dtype.kind not in "fiub":
        raise DataError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save one square matrix of numbers."
        )
    _require_size(len(array), path)
    return array


def _read_headerless(path: Path, na_values: Sequence[str]) -> Square | None:
    """As many rows of numbers as there are columns, as MRtrix and MATLAB write them, or else None."""
    with open_lines(path, _MOST_CHARACTERS) as lines:
        filled = (line for line in lines if line.strip(' \t,;|"\r\n') and not _COMMENT.match(line))
        start = list(islice(filled, _MOST_TITLE_LINES))
        separator = next((mark for mark in "\t;|," if start and mark in start[-1]), " ")
        rows = _below_titles(_split(chain(start, filled), separator))
        if not (first := next(rows, None)) or not (second := next(rows, None)):
            return None
        if _is_header_of_ids(first) or len(first) > MOST_NODES + 1:
            return None  # the reader of named matrices takes the one and refuses the other
        width, has_comma = len(first), "," in "".join(first + second)
        texts = ["\t".join(row) for row in islice(chain([first, second], rows), width + 1)]
    # Some tools end each line with a separator.
    if len(texts) == width - 1 and all(text.endswith("\t") for text in texts):
        texts, width = [text[:-1] for text in texts], width - 1
    if len(texts) != width or any(text.count("\t") != width - 1 for text in texts):
        return None
    _require_size(width, path)
    quick = None if na_values or has_comma else parse_cells("\t".join(texts).encode(), b"\t", width**2)
    if quick is not None:
        return Square(None, quick.reshape(width, width))
    return _cell_by_cell(texts, path, na_values, comma_expected=separator == ";")


def _split(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    for line in lines:
        if '"' in line:
            yield next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            yield line.split() if separator == " " else line.rstrip("\r\n").split(separator)


def _below_titles(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The rows from the first that is mostly numbers, or none if a header lies above it."""
    widest = 0
    for row in islice(rows, _MOST_TITLE_LINES):
        cells = [cell for cell in map(str.strip, row[:50]) if cell]
        if len(row) > 1 and 2 * sum(is_number(cell) or is_missing(cell) for cell in cells) > len(cells):
            return chain([row], rows) if 2 * widest <= len(row) else iter(())
        widest = max(widest, sum(map(bool, map(str.strip, row))))
    return iter(())


def _is_header_of_ids(row: list[str]) -> bool:
    """Label ids in rising order, after a corner that is no value."""
    corner, *ids = (cell.strip() for cell in row)
    if corner and (is_number(corner) or is_missing(corner)):
        return False
    return all(map(str.isdecimal, ids)) and all(int(low) < int(high) for low, high in pairwise(ids))


def _cell_by_cell(rows: list[str], path: Path, na_values: Sequence[str], comma_expected: bool) -> Square:
    """Some cell is not a plain number, so each is judged as in any other table."""
    sample = (cell.strip() for row in rows[:60] for cell in row.split("\t"))
    notation = notation_of(sample, str(path), comma_expected=comma_expected)
    square = Square(None, np.full((len(rows), len(rows)), np.nan))
    for row, text in enumerate(rows):
        for column, cell in enumerate(map(str.strip, text.split("\t"))):
            if not is_missing(cell, na_values):
                square.values[row, column] = number = notation.number(cell)
                if number != number:
                    square.strays[row, column] = cell
    return square


def _read_named(path: Path, na_values: Sequence[str]) -> Square:
    naming = _naming_column(path)

    def label_columns(header: list[str]) -> list[str]:
        _require_size(len(header) - len(naming), path)
        return naming

    table = read_matrix(path, label_columns, na_values)
    # A region's column may be mostly words, where those fill the triangle that is not analysed.
    is_square = len(table.names) - len(naming) == len(table.values)
    columns = [
        at
        for at, name in enumerate(table.names)
        if name not in naming and (is_square or at not in table.words)
    ]
    names = [table.names[at] for at in columns]
    require_distinct(names, path)
    regions = table.labels[naming[0]] if naming else names
    by_name = dict(zip(map(plain, names), columns, strict=True)) | dict(zip(names, columns, strict=True))
    order = [by_name.get(region, by_name.get(plain(region), -1)) for region in regions]
    if len(table.values) != len(regions) or sorted(order) != columns:
        raise DataError(
            f"{path} is not a square matrix: it has {len(table.values)} rows below its first, and "
            f"{len(columns)} columns of numbers ({some(names, 3)}). Give each region a row and a column."
        )
    position = {column: at for at, column in enumerate(order)}
    strays = {(row, position[column]): cell for (row, column), cell in table.strays.items()}
    return Square(regions, table.values[:, order], strays)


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
