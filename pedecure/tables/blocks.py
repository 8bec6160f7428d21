"""Parsing one block of a large table's lines, without making a Python object of each number."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, filterfalse

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.tables.layout import Layout
from pedecure.tables.numbers import Notation, is_missing, is_numberlike
from pedecure.tables.source import split_lines
from pedecure.tables.text_column import TextColumn, text_column

_NARROW = 64  # columns, and the fewest rows for which parsing by column pays
_INNER_SEPARATOR = "\ue000"  # a private character, which stands for the separator inside a quoted cell
_USUAL_MISSING = ["", "n/a", "N/A", "NA", "NaN", "nan", "#N/A", "NULL", "None", "."]


@dataclass(frozen=True)
class Plan:
    """How the cells of a table are to be read."""

    layout: Layout
    text: list[int]  # the columns that are not parsed, in order
    notation: Notation
    na_values: Collection[str]


# A block's text cells by column, its values, and its strays by row and column.
Block = tuple[list[TextColumn], NDArray[np.float64], dict[tuple[int, int], str]]


def parse_block(plan: Plan, text: str) -> Block:
    """Parse a text of whole rows."""
    if len(plan.layout.names) <= _NARROW and (parsed := _parse_narrow(plan, text)):
        return parsed
    return _parse_any(plan, list(filterfalse(str.isspace, split_lines(text))))


def _parse_narrow(plan: Plan, text: str) -> Block | None:
    """Many short rows, with no step for each. None if any is not full, plain and of the columns' types."""
    separator, width = plan.layout.separator, len(plan.layout.names)
    numeric = [column for column in range(width) if column not in plan.text]
    content = text.encode()
    characters = np.frombuffer(content, np.uint8)
    n_lines = np.count_nonzero(characters == ord("\n")) + (not text.endswith("\n"))
    # pandas refuses a row that is longer than the first, so with this total none is shorter either.
    is_full = text.count(separator, 0, text.find("\n")) == width - 1
    is_full = is_full and np.count_nonzero(characters == ord(separator)) == n_lines * (width - 1)
    if not (is_full and numeric and plan.text) or separator == " " or n_lines <= _NARROW:
        return None
    try:
        table = pd.read_csv(
            io.BytesIO(content),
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
    if table.shape != (n_lines, width):
        return None
    values = np.full(table.shape, np.nan)
    for column in numeric:
        values[:, column] = table[column].to_numpy()
    cells = [text_column(table[column].to_numpy()) for column in plan.text]
    may_hold_empty_rows = not all(map(str.strip, cells[0].spellings))
    return None if may_hold_empty_rows or np.isinf(values).any() else (cells, values, {})


def _parse_any(plan: Plan, lines: list[str]) -> Block:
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
    values, odd, _ = as_numbers(cells, plan)
    return text, values, {(int(row), int(at)): cells[row, at] for row, at in np.argwhere(odd)}


def _split_rows(plan: Plan, block: list[str]) -> tuple[list[list[str]], list[str]]:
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


def as_numbers(
    cells: NDArray[np.object_], plan: Plan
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
