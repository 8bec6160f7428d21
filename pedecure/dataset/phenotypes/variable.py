"""A column's cells as numbers or categories, for the rows still in the sample."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes import levels as naming
from pedecure.dataset.phenotypes.columns import Column
from pedecure.dataset.phenotypes.levels import Levels, declared_levels, spelling_key
from pedecure.dataset.phenotypes.sentinels import find_sentinel
from pedecure.errors import DataError, some
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import numbers

_CAPPED_AGE = re.compile(r"(89|90) ?\+")
_MOST_GROUP_CODES = 12


@dataclass
class Variable:
    """``cells`` has an entry per row, by its id, and is ``""`` where missing. ``values`` is set for numbers."""

    column: Column
    cells: pd.Series
    values: pd.Series | None

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.column.name, filter(None, self.cells), declared_levels(self.column.description))

    @cached_property
    def categories(self) -> pd.Series:
        return self.levels.categorical(self.cells)

    @cached_property
    def is_categorical(self) -> bool:
        """Numbers are codes if the sidecar gives most of them a meaning, or the column's name says so."""
        if self.values is None:
            return True
        distinct = self.values.dropna().unique()
        declared = declared_levels(self.column.description)
        if 2 * sum(spelling_key(repr(float(value))) in declared for value in distinct) > len(distinct):
            return True
        if (distinct % 1).any():
            return False
        few = 2 < len(distinct) <= _MOST_GROUP_CODES
        return naming.is_site_name(self.column.name) or (few and naming.is_grouping_name(self.column.name))


def read_variable(
    column: Column, rows: Sequence[RowId], settings: Settings, say: Callable[[str], None], *, as_labels: bool
) -> Variable:
    """Clean a column. ``as_labels`` says that the user asked for categories, so words may mix with numbers."""
    where = f"Column '{column.name}' of {column.origin}"
    found = [column.cells(row) for row in rows]
    spellings = {cell for cells in found for cell, _ in cells}
    present = {cell for cell in spellings if not numbers.is_missing(cell, settings.na_values)}
    capped = {cell: match[1] for cell in present if (match := _CAPPED_AGE.fullmatch(cell))}
    words = {cell for cell in present if not numbers.is_number(cell)} - capped.keys()
    declared = declared_levels(column.description)
    as_labels = as_labels or naming.is_site_name(column.name)
    # A word in Levels is no stray: it is a code, or the label of one.
    strays = {
        word for word in words if spelling_key(word) not in {*declared, *map(spelling_key, declared.values())}
    }
    mostly_numbers = 2 * sum(cell in words for cells in found for cell, _ in cells) < sum(
        cell in present for cells in found for cell, _ in cells
    )
    numeric = not words or (mostly_numbers and bool(strays) and not as_labels)
    if numeric:
        clean = {cell: capped.get(cell, cell) for cell in present}
        for cell, age in sorted(capped.items()):
            say(f"{column.name}: '{cell}' marks a capped age, and is read as {age}.")
    else:
        clean = {cell: cell for cell in present | _levels_like_missing(column, spellings, settings, say)}
    same = Levels(column.name, clean.values(), declared) if any(len(cells) > 1 for cells in found) else None
    cells = pd.Series(
        [_one_cell(column, row, own, clean, same, settings) for row, own in zip(rows, found, strict=True)],
        index=pd.Index([str(row) for row in rows], dtype=object),
        dtype=object,
    )
    values = pd.Series(numbers.to_numbers(cells, where), index=cells.index) if numeric else None
    variable = Variable(column, cells, values)
    _refuse_sentinels(variable, where, as_labels)
    return variable


def _levels_like_missing(
    column: Column, spellings: set[str], settings: Settings, say: Callable[[str], None]
) -> set[str]:
    """The cells such as None and NA that, among words, name a level."""
    kept = set()
    declared = declared_levels(column.description)
    for cell in sorted(spellings):
        key = cell.casefold()
        if key not in numbers.WORDS_FOR_MISSING or numbers.is_declared_missing(cell, settings.na_values):
            continue
        if key in declared or (key == "-" and "+" in spellings):
            kept.add(cell)
        elif key not in ("na", "none") or naming.is_sex_name(column.name):
            say(f"{column.name}: '{cell}' is read as missing.")
        elif cell == "NA" and any(sheet.writes_na_for_missing for sheet in column.sheets):
            say(f"{column.name}: 'NA' is read as missing, as it is among this table's numbers.")
        else:
            say(f"{column.name}: '{cell}' is read as a level. If it means missing, add --na-values {cell}.")
            kept.add(cell)
    return kept


def _one_cell(
    column: Column,
    row: RowId,
    found: list[tuple[str, str]],
    clean: dict[str, str],
    same: Levels | None,
    settings: Settings,
) -> str:
    cells = sorted((clean[cell], file) for cell, file in found if cell in clean)
    if same is None or len({same.label(cell) for cell, _ in cells}) < 2:
        return cells[0][0] if cells else ""
    one_file = len({file for _, file in cells}) == 1
    repeats = np.array([numbers.number(cell) for cell, _ in cells])
    is_quantity = np.isfinite(repeats).all() and (
        (repeats % 1).any() or "age" in naming.name_words(column.name)
    )
    if settings.repeated_scans == "average" and one_file and is_quantity:
        return repr(float(repeats.mean()))
    remedy = (
        "Keep one row or, if they are repeated scans, choose with --session-label, --select or --repeated-scans."
        if one_file
        else "Correct one, or choose the tables with --phenotypes."
    )
    listed = some(dict.fromkeys(f"'{cell}' in {file}" for cell, file in cells), 3)
    raise DataError(f"{row} has conflicting values of {column.name}: {listed}. {remedy}")


def _refuse_sentinels(variable: Variable, where: str, as_labels: bool) -> None:
    if not variable.column.sheets:  # computed here, not typed by someone
        return
    values = variable.cells.map(numbers.number) if variable.values is None else variable.values
    # A site or a family may well be numbered 999.
    checked = values.where(values < 0) if as_labels or variable.values is None else values
    sentinel = find_sentinel(checked.to_numpy(dtype=float), variable.column.description)
    if sentinel is not None:
        raise DataError(
            f"{where} holds {sentinel:.0f} for {some(values.index[values == sentinel], 3)}, which looks like a "
            f"code for missing. If it is, add --na-values {sentinel:.0f}. If it is real, give the column a "
            f"{'Minimum' if sentinel < 0 else 'Maximum'} in the table's JSON sidecar."
        )
