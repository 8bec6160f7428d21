"""A large table of numbers, read in blocks."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.resources import in_threads
from pedecure.tables.blocks import Plan, as_numbers, parse_block
from pedecure.tables.layout import Layout, open_table
from pedecure.tables.numbers import Notation, is_missing, is_number, is_numberlike, notation_of
from pedecure.tables.source import MAX_NUMERIC_CELLS, MAX_NUMERIC_CHARACTERS, MAX_TEXT_CELLS, require_cells
from pedecure.tables.text_column import TextColumn, joined, text_column

_BLOCK_CHARACTERS = 2**20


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
        for cells, block, block_strays in in_threads(partial(parse_block, plan), _blocks(lines.chunks())):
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
        numbers, odd, is_word = as_numbers(spellings, plan)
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


def _plan(layout: Layout, labelled: list[int], na_values: Collection[str]) -> Plan:
    """Setting aside the columns that begin with a word lets the rest be parsed the quick way."""
    first = layout.first_rows[0] if layout.first_rows else []
    words = (at for at, cell in enumerate(first) if not is_number(cell) and not is_missing(cell, na_values))
    text = {*labelled, *words}
    numeric = [at not in text for at in range(len(layout.names))]
    cells = chain.from_iterable(compress(row, numeric) for row in layout.first_rows)
    notation = notation_of(cells, str(layout.path), comma_expected=layout.separator == ";")
    return Plan(layout, sorted(text), notation, na_values)


def _blocks(chunks: Iterator[str]) -> Iterator[str]:
    """Texts of whole rows. A block does not end inside a quoted cell."""
    block, size, quotes = [], 0, 0
    for chunk in chunks:
        block.append(chunk)
        size += len(chunk)
        quotes += chunk.count('"') if '"' in chunk else 0
        if size > _BLOCK_CHARACTERS and quotes % 2 == 0:
            yield "".join(block)
            block, size = [], 0
    yield "".join(block)
