"""A large table of numbers, parsed in blocks without making a Python object of each cell."""

import csv
import io
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress, filterfalse, islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.resources import in_threads
from pedecure.tables.layout import Layout, open_table
from pedecure.tables.numbers import Notation, is_missing, is_number, is_numberlike, notation_of
from pedecure.tables.source import MAX_NUMERIC_CELLS, MAX_NUMERIC_CHARACTERS, MAX_TEXT_CELLS, require_cells
from pedecure.tables.text_column import TextColumn, joined, text_column

_BLOCK_CHARACTERS = 2**20
_MOST_LINES = 2**15
_NARROW = 64  # columns
_INNER_SEPARATOR = "\ue000"  # a private character, which stands for the separator inside a quoted cell
_USUAL_MISSING = ["", "n/a", "N/A", "NA", "NaN", "nan", "#N/A", "NULL", "None", "."]


@dataclass(frozen=True)
class Matrix:
    """``values`` has a column for each of ``names``, NaN where a cell is missing or is not a number.

    ``labels`` holds the columns kept as text, ``words`` the other columns that hold no numbers, by
    position, and ``strays`` the cells that are not numbers elsewhere, by row and column. ``codes`` numbers
    the distinct cells of text columns, in order of appearance.
    """

    names: list[str]
    values: NDArray[np.float64]
    labels: dict[str, list[str]]
    words: dict[int, list[str]]
    strays: dict[tuple[int, int], str]
    codes: dict[int, NDArray[np.intp]] = field(default_factory=dict)

    def of_rows(self, keep: NDArray[np.bool_]) -> "Matrix":
        """The same table with these rows only."""
        moved_to = np.cumsum(keep) - 1
        return Matrix(
            self.names,
            self.values[keep],
            {name: list(compress(cells, keep)) for name, cells in self.labels.items()},
            {column: list(compress(cells, keep)) for column, cells in self.words.items()},
            {(int(moved_to[row]), column): cell for (row, column), cell in self.strays.items() if keep[row]},
            {column: pd.factorize(codes[keep])[0] for column, codes in self.codes.items()},
        )


@dataclass(frozen=True)
class _Plan:
    layout: Layout
    text: list[int]  # the columns that are not parsed, in order
    notation: Notation
    na_values: Collection[str]


# A block's text cells by column, its values, and its strays by row and column.
_Block = tuple[list[TextColumn], NDArray[np.float64], dict[tuple[int, int], str]]


def read_matrix(
    path: Path, label_columns: Callable[[list[str]], Collection[str]], na_values: Collection[str] = ()
) -> Matrix:
    """Read a table as floats, but for the columns that ``label_columns`` picks from its header."""
    with open_table(path, MAX_NUMERIC_CHARACTERS) as (layout, lines):
        names = layout.headings
        labelled = [names.index(name) for name in label_columns(names)]
        plan = _plan(layout, labelled, na_values)
        values = np.empty((0, len(names)))
        text: list[list[TextColumn]] = []
        strays: dict[tuple[int, int], str] = {}
        for cells, block, block_strays in in_threads(partial(_parse, plan), _blocks(lines)):
            start = len(values)
            require_cells(values.size + block.size, MAX_NUMERIC_CELLS, path)
            require_cells(start * len(plan.text) + len(strays), MAX_TEXT_CELLS, path)
            values.resize((start + len(block), len(names)), refcheck=False)  # grows in place
            values[start:] = block
            text.append(cells)
            strays |= {(start + row, column): cell for (row, column), cell in block_strays.items()}
    columns = {column: joined([block[at] for block in text]) for at, column in enumerate(plan.text)}
    for column in columns.keys() - labelled:  # these began with a word, which may have been a stray
        codes, spellings = columns[column]
        numbers, odd, is_word = _numbers(spellings, plan)
        counts = np.bincount(codes, minlength=len(spellings))
        if counts[is_word].sum() < max(counts[np.isfinite(numbers) | (odd & ~is_word)].sum(), 1):
            values[:, column] = numbers[codes]
            strays |= {(int(row), column): spellings[codes[row]] for row in np.flatnonzero(odd[codes])}
            del columns[column]
    for declared in filter(Notation().reads, na_values):
        values[values == Notation().number(declared)] = np.nan
    for column in _later_words(layout, values, strays) - columns.keys():
        typed = ["" if math.isnan(value) else f"{value:.12g}" for value in values[:, column].tolist()]
        columns[column] = text_column([strays.get((row, column), cell) for row, cell in enumerate(typed)])
    return Matrix(
        names,
        values,
        labels={names[at]: columns[at].cells() for at in labelled},
        words={at: column.cells() for at, column in columns.items() if at not in labelled},
        strays={place: cell for place, cell in strays.items() if place[1] not in columns},
        codes={at: column.codes for at, column in columns.items()},
    )


def _later_words(layout: Layout, values: NDArray[np.float64], strays: dict[tuple[int, int], str]) -> set[int]:
    """The columns that begin with a number or a gap, but hold mostly words, or nothing under no heading."""
    counts = Counter(column for (_, column), cell in strays.items() if not is_numberlike(cell))
    marked = Counter(column for _, column in strays) - counts
    words = {at for at, count in counts.items() if count >= np.isfinite(values[:, at]).sum() + marked[at]}
    unnamed = (column for column, name in enumerate(layout.names) if not name)
    return words | {column for column in unnamed if np.isnan(values[:, column]).all()}


def _plan(layout: Layout, labelled: list[int], na_values: Collection[str]) -> _Plan:
    """Setting aside the columns that begin with a word lets the rest be parsed the quick way."""
    first = layout.first_rows[0] if layout.first_rows else []
    words = (at for at, cell in enumerate(first) if not is_number(cell) and not is_missing(cell, na_values))
    text = {*labelled, *words}
    numeric = [at not in text for at in range(len(layout.names))]
    cells = chain.from_iterable(compress(row, numeric) for row in layout.first_rows)
    notation = notation_of(cells, str(layout.path), comma_expected=layout.separator == ";")
    return _Plan(layout, sorted(text), notation, na_values)


def _blocks(lines: Iterator[str]) -> Iterator[tuple[list[str], str]]:
    """Whole rows, as lines and as one text."""
    count = 1
    while block := list(islice(lines, count)):
        text = "".join(block)
        if '"' in text and text.count('"') % 2:  # a quoted cell runs on into the next lines
            for line in lines:
                block.append(line)
                if line.count('"') % 2:
                    break
            text = "".join(block)
        count = min(max(_BLOCK_CHARACTERS * count // len(text), 1), _MOST_LINES)
        yield block, text


def _parse(plan: _Plan, block: tuple[list[str], str]) -> _Block:
    lines, text = block
    if len(plan.layout.names) <= _NARROW < len(lines) and (parsed := _parse_narrow(plan, lines, text)):
        return parsed
    return _parse_any(plan, list(filterfalse(str.isspace, lines)))


def _parse_narrow(plan: _Plan, lines: list[str], text: str) -> _Block | None:
    """Many short rows, with no step for each. None if any is not full, plain and of the columns' types."""
    layout = plan.layout
    separator, width = layout.separator, len(layout.names)
    numeric = [column for column in range(width) if column not in plan.text]
    is_full = lines[0].count(separator) == width - 1 and text.count(separator) == len(lines) * (width - 1)
    if not (is_full and numeric and plan.text) or separator == " ":
        return None
    try:
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            header=None,
            dtype=dict.fromkeys(numeric, np.float64) | dict.fromkeys(plan.text, object),
            decimal="," if plan.notation.decimal_comma else ".",
            skipinitialspace=True,
            na_values={column: [*_USUAL_MISSING, *plan.na_values] for column in numeric},
            keep_default_na=False,
            low_memory=False,
        )
    except ValueError:
        return None
    if table.shape != (len(lines), width):
        return None
    values = np.full(table.shape, np.nan)
    for column in numeric:
        values[:, column] = table[column].to_numpy()
    cells = [text_column(table[column].to_numpy()) for column in plan.text]
    may_hold_empty_rows = not all(map(str.strip, cells[0].spellings))
    return None if may_hold_empty_rows or np.isinf(values).any() else (cells, values, {})


def _parse_any(plan: _Plan, lines: list[str]) -> _Block:
    """Rows of any width and form.

    All the numbers are parsed as one long column, which is fast however wide the table is.
    """
    separator = plan.layout.separator
    by_row, numbers = _split_rows(plan, lines)
    text = [text_column([row[at] for row in by_row]) for at in range(len(plan.text))]
    column = separator.join([*numbers, ""])
    shape = len(by_row), len(plan.layout.names)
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
    values, odd, _ = _numbers(cells, plan)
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


def _numbers(
    cells: NDArray[np.object_], plan: _Plan
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """The cells as floats, which of them are neither numbers nor missing, and which of those are words."""
    codes, spellings = pd.factorize(cells.ravel())
    codes = codes.reshape(cells.shape)
    values = np.array([plan.notation.number(cell) for cell in spellings], dtype=float)
    odd = np.isnan(values)
    odd[odd] = [not is_missing(cell, plan.na_values) for cell in spellings[odd]]
    is_word = odd.copy()
    is_word[odd] = [not is_numberlike(cell) for cell in spellings[odd]]
    return values[codes], odd[codes], is_word[codes]
