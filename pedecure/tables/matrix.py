"""A large table of numbers, parsed in blocks without making a Python object of each cell."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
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
_INNER_SEPARATOR = "\ue000"  # a private character, which stands for the separator inside a quoted cell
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
    """A block's text cells by row, its values, and its strays by row and column.

    All the numbers are parsed as one long column, which is fast however wide the table is.
    """
    separator = plan.layout.separator
    text, numbers = _split_rows(plan, lines)
    column = separator.join([*numbers, ""])
    shape = len(text), len(plan.layout.names)
    with suppress(ValueError):
        values = pd.read_csv(
            io.BytesIO(column.encode()),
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
        ).to_numpy()
        if not np.isinf(values).any():
            return text, values.reshape(shape), {}
    # Some cell is not a plain number, so each spelling is judged as in any other table.
    spelled = [cell.replace(_INNER_SEPARATOR, separator).strip() for cell in column.split(separator)[:-1]]
    cells = np.array(spelled, dtype=object).reshape(shape)
    values, odd = _numbers(cells, plan)
    return text, values, {(int(row), int(at)): cells[row, at] for row, at in np.argwhere(odd)}


def _split_rows(plan: _Plan, block: list[str]) -> tuple[list[list[str]], list[str]]:
    """Each row's text cells, and the row without quotes and with those cells left empty."""
    layout = plan.layout
    separator, width = layout.separator, len(layout.names)
    # Text is usually at a row's two ends, so the run of numbers between them need not be cut up.
    leading = next((at for at, column in enumerate(plan.text) if at != column), len(plan.text))
    trailing = width - min(plan.text[leading:], default=width)
    places = [column if column < leading else column - width for column in plan.text]
    header = [layout.names[column] for column in plan.text]
    # Where spaces line the columns up, two in a row are not an empty cell.
    padded = separator == " " and any(line.count(" ") != width - 1 for line in block)
    texts, rows = [], []
    for line in (lines := iter(block)):
        cells = line.rstrip("\n").split(separator, leading)
        cells += cells.pop().rsplit(separator, trailing)
        text = _take(cells, places) if line.count(separator) == width - 1 else []
        if '"' in line:
            text = [cell[1:-1].strip() if cell[:1] == cell[1:][-1:] == '"' else cell for cell in text]
        row = separator.join(cells)
        # The csv module takes a line that may be empty, ragged or a repeated header, or has other quotes.
        if padded or not any(text) or text == header or '"' in row or '"' in "".join(text):
            if not (cells := next(layout.rows(chain([line], lines), complete=True), [])):
                break
            text = _take(cells, plan.text)
            row = separator.join([cell.replace(separator, _INNER_SEPARATOR) for cell in cells])
        texts.append(text)
        rows.append(row)
    return texts, rows


def _take(cells: list[str], places: list[int]) -> list[str]:
    """The cells at these places, which are left empty."""
    taken = []
    for at in places:
        taken.append(cells[at].strip())
        cells[at] = ""
    return taken


def _numbers(cells: NDArray[np.object_], plan: _Plan) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as floats, and which of them are neither numbers nor missing."""
    codes, spellings = pd.factorize(cells.ravel())
    values = np.array([plan.notation.number(cell) for cell in spellings], dtype=float)
    odd = np.isnan(values)
    odd[odd] = [not is_missing(cell, plan.na_values) for cell in spellings[odd]]
    return values[codes].reshape(cells.shape), odd[codes].reshape(cells.shape)
