"""A large table of numbers, parsed in blocks without making a Python object of each cell."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, filterfalse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.resources import in_threads
from pedecure.tables.layout import Layout, open_table
from pedecure.tables.numbers import Notation, is_missing, is_number, notation_of
from pedecure.tables.source import MAX_NUMERIC_CELLS, MAX_NUMERIC_CHARACTERS, MAX_TEXT_CELLS, require_cells

_BLOCK_CHARACTERS = 2**20
_USUAL_MISSING = ["", "n/a", "N/A", "NA", "NaN", "nan", "#N/A", "NULL", "None", "."]


@dataclass(frozen=True)
class Matrix:
    """``values`` has a column for each of ``names``, NaN where a cell is missing or is not a number.

    ``labels`` holds the columns kept as text, ``words`` the positions of other columns that hold no numbers,
    and ``strays`` the cells that are not numbers elsewhere, by row and column.
    """

    names: list[str]
    values: NDArray[np.float64]
    labels: dict[str, list[str]]
    words: frozenset[int]
    strays: dict[tuple[int, int], str]


@dataclass(frozen=True)
class _Plan:
    layout: Layout
    text: list[int]  # the columns that are not parsed, in order
    notation: Notation
    na_values: Collection[str]


_Block = tuple[list[list[str]], NDArray[np.float64], dict[tuple[int, int], str]]


def read_matrix(
    path: Path, label_columns: Callable[[list[str]], Collection[str]], na_values: Collection[str] = ()
) -> Matrix:
    """Read a table as floats, but for the columns that ``label_columns`` picks from its header."""
    with open_table(path, MAX_NUMERIC_CHARACTERS) as (layout, lines):
        names = layout.headings
        labelled = [names.index(name) for name in label_columns(names)]
        plan = _plan(layout, labelled, na_values)
        values = np.empty((0, len(names)))
        text: list[list[str]] = []
        strays: dict[tuple[int, int], str] = {}
        for cells, block, block_strays in in_threads(partial(_parse, plan), _blocks(lines)):
            start = len(values)
            require_cells(values.size + block.size, MAX_NUMERIC_CELLS, path)
            require_cells(len(text) * len(plan.text) + len(strays), MAX_TEXT_CELLS, path)
            values.resize((start + len(block), len(names)), refcheck=False)  # grows in place
            values[start:] = block
            text += cells
            strays |= {(start + row, column): cell for (row, column), cell in block_strays.items()}
    columns = {column: [row[at] for row in text] for at, column in enumerate(plan.text)}
    for column in columns.keys() - labelled:  # these began with a word, which may have been a stray
        values[:, column], odd = _numbers(np.array(columns[column], dtype=object), plan)
        strays |= {(int(row), column): columns[column][row] for row in np.flatnonzero(odd)}
    for declared in filter(Notation().reads, na_values):
        values[values == Notation().number(declared)] = np.nan
    counts = Counter(column for (_, column), cell in strays.items() if not is_number(cell))
    words = frozenset(
        column for column, count in counts.items() if count >= np.isfinite(values[:, column]).sum()
    )
    unnamed = (column for column, name in enumerate(layout.names) if not name)
    words |= {column for column in unnamed if np.isnan(values[:, column]).all()}
    strays = {place: cell for place, cell in strays.items() if place[1] not in words}
    return Matrix(names, values, {names[at]: columns[at] for at in labelled}, words, strays)


def _plan(layout: Layout, labelled: list[int], na_values: Collection[str]) -> _Plan:
    """Setting aside the columns that begin with a word lets the rest be parsed the quick way."""
    first = layout.first_rows[0] if layout.first_rows else []
    words = (at for at, cell in enumerate(first) if not is_number(cell) and not is_missing(cell, na_values))
    text = {*labelled, *words}
    numeric = [at not in text for at in range(len(layout.names))]
    cells = chain.from_iterable(compress(row, numeric) for row in layout.first_rows)
    notation = notation_of(cells, str(layout.path), comma_expected=layout.separator == ";")
    return _Plan(layout, sorted(text), notation, na_values)


def _blocks(lines: Iterator[str]) -> Iterator[list[str]]:
    block, size, quotes = [], 0, 0
    for line in filterfalse(str.isspace, lines):
        block.append(line)
        size += len(line)
        quotes += line.count('"') if '"' in line else 0
        if size > _BLOCK_CHARACTERS and quotes % 2 == 0:
            yield block
            block, size = [], 0
    yield block


def _parse(plan: _Plan, lines: list[str]) -> _Block:
    try:
        return _parse_tidy(plan, lines)
    except ValueError:
        return _parse_any(plan, lines)


def _parse_tidy(plan: _Plan, lines: list[str]) -> _Block:
    """Parse all the numbers of a block as one long column, which is fast however wide the table is."""
    separator, width = plan.layout.separator, len(plan.layout.names)
    leading = next((at for at, column in enumerate(plan.text) if at != column), len(plan.text))
    trailing = width - plan.text[leading] if leading < len(plan.text) else 0
    text, numbers = [], []
    for line in lines:
        if line.count(separator) != width - 1 or leading == width:
            raise ValueError("not a plain row")
        cells = line.rstrip("\r\n").split(separator, leading)
        cells[leading:] = cells[leading].rsplit(separator, min(trailing, width - leading - 1))
        shift = width - len(cells)
        row = []
        for column in plan.text:
            at = column if column < leading else column - shift
            row.append(_unquoted(cells[at]))
            cells[at] = ""
        text.append(row)
        numbers.append(separator.join(cells))
    column = pd.read_csv(
        io.BytesIO((separator.join(numbers) + separator).encode()),
        sep="\0",
        lineterminator=separator,
        names=["value"],
        dtype=np.float64,
        decimal="," if plan.notation.decimal_comma else ".",
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        na_values=[*_USUAL_MISSING, *plan.na_values],
        keep_default_na=False,
        low_memory=False,
    )
    values = column.to_numpy().reshape(len(lines), width)
    if np.isinf(values).any() or not all(map(any, text)):
        raise ValueError("not plain numbers")
    return text, values, {}


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    inner = cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
    if '"' in inner:
        raise ValueError("not a plain cell")
    return inner.strip()


def _parse_any(plan: _Plan, lines: list[str]) -> _Block:
    rows = list(plan.layout.rows(lines, complete=True))
    cells = np.array(rows, dtype=object).reshape(len(rows), len(plan.layout.names))
    text = cells[:, plan.text].tolist()
    cells[:, plan.text] = ""
    values, odd = _numbers(cells, plan)
    return text, values, {(int(row), int(column)): cells[row, column] for row, column in np.argwhere(odd)}


def _numbers(cells: NDArray[np.object_], plan: _Plan) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as floats, and which of them are neither numbers nor missing."""
    codes, spellings = pd.factorize(cells.ravel())
    values = np.array([plan.notation.number(cell) for cell in spellings], dtype=float)
    odd = np.isnan(values)
    odd[odd] = [not is_missing(cell, plan.na_values) for cell in spellings[odd]]
    return values[codes].reshape(cells.shape), odd[codes].reshape(cells.shape)
