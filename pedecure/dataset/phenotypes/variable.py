"""A column's cells as numbers or categories, for the rows still in the sample."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pedecure.dataset.phenotypes import levels as naming
from pedecure.dataset.phenotypes.columns import Column
from pedecure.dataset.phenotypes.far_values import far_values
from pedecure.dataset.phenotypes.levels import Levels, declared_levels, spelling_key
from pedecure.dataset.phenotypes.sentinels import find_sentinels, is_declared_possible
from pedecure.errors import DataError, some
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import numbers

_CAPPED_AGE = re.compile(r"(89|90) ?\+")
_MOST_GROUP_CODES = 12
_MOST_CODES_OF_A_STATE = 4  # the mean of 0 and 1 is no diagnosis


@dataclass
class Variable:
    """``cells`` is indexed by the rows' ids, and is ``""`` where missing. ``values`` is set for numbers."""

    column: Column
    cells: pd.Series
    values: pd.Series | None

    def subset(self, keep: list[bool]) -> "Variable":
        return Variable(self.column, self.cells[keep], None if self.values is None else self.values[keep])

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
    """Clean a column. ``as_labels`` says that categories were asked for, so words may mix with numbers."""
    where = f"Column '{column.name}' of {column.origin}"
    as_labels = as_labels or naming.is_site_name(column.name)
    found = pd.DataFrame(
        [(str(row), cell, file) for row in rows for cell, file in column.cells(row)],
        columns=["row", "cell", "file"],
        dtype=object,
    ).set_index("row")
    spellings = set(found["cell"])
    present = {cell for cell in spellings if not numbers.is_missing(cell, settings.na_values)}
    if _is_numeric(column, found["cell"][found["cell"].isin(present)], as_labels):
        capped = {cell: match[1] for cell in sorted(present) if (match := _CAPPED_AGE.fullmatch(cell))}
        for cell, age in capped.items():
            say(f"{column.name}: '{cell}' marks a capped age, and is read as {age}.")
        found = found[found["cell"].isin(present)]
        found = found.assign(cell=[capped.get(cell, cell) for cell in found["cell"]])
        found = found.assign(value=numbers.to_numbers(found["cell"], where))
    else:
        found = found[found["cell"].isin(present | _levels_like_missing(column, spellings, settings, say))]
    everything = Variable(column, found["cell"], found.get("value"))
    _refuse_sentinels(everything, where, as_labels)
    if found.index.has_duplicates:
        found = _one_per_row(everything, found, settings.repeated_scans == "average" and not as_labels, say)
    found = found.reindex(pd.Index([str(row) for row in rows], dtype=object))
    return Variable(column, found["cell"].astype(object).where(found["cell"].notna(), ""), found.get("value"))


def _is_numeric(column: Column, cells: pd.Series, as_labels: bool) -> bool:
    """A few words among numbers are strays, unless they are levels."""
    words = {cell for cell in set(cells) if not numbers.is_number(cell) and not _CAPPED_AGE.fullmatch(cell)}
    declared = declared_levels(column.description)
    known = {*declared, *map(spelling_key, declared.values())}
    are_levels = as_labels or all(spelling_key(word) in known for word in words)
    plain_words = {word for word in words if not numbers.is_numberlike(word)}
    return not words or (not are_levels and cells.isin(plain_words).mean() < 0.5)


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


def _one_per_row(
    variable: Variable, found: pd.DataFrame, average: bool, say: Callable[[str], None]
) -> pd.DataFrame:
    """Repeats that agree collapse. Those that differ are averaged only as quantities of averaged scans."""
    name = variable.column.name
    meanings = variable.categories.cat.codes if variable.values is None else variable.values
    distinct = meanings.groupby(level=0, sort=False).nunique()
    differing = found.loc[distinct.index[distinct > 1]]
    across_files = differing["file"].groupby(level=0, sort=False).nunique() > 1
    single = found.sort_values("cell", kind="stable").loc[lambda frame: ~frame.index.duplicated()]
    if differing.empty:
        return single
    if (
        average
        and not across_files.any()
        and not variable.is_categorical
        and meanings.nunique() > _MOST_CODES_OF_A_STATE
    ):
        say(f"{name}: values that differ between a participant's rows are averaged, as the scans are.")
        return single.assign(value=meanings.groupby(level=0).mean())
    row = across_files.idxmax()
    listed = some(
        dict.fromkeys(f"'{cell}' in {file}" for cell, file in found.loc[[row], ["cell", "file"]].values), 3
    )
    remedy = (
        "Correct one, or choose the tables with --phenotypes."
        if across_files[row]
        else "Keep one row or, for repeated scans, choose with --session-label, --select or --repeated-scans."
    )
    raise DataError(f"{row} has conflicting values of {name}: {listed}. {remedy}")


def _refuse_sentinels(variable: Variable, where: str, as_labels: bool) -> None:
    if not variable.column.sheets:  # computed here, not typed by someone
        return
    values = variable.cells.map(numbers.Notation().number) if variable.values is None else variable.values
    # A site or a family may well be numbered 999.
    checked = values.where(values < 0) if as_labels or variable.values is None else values
    if codes := find_sentinels(checked.to_numpy(dtype=float), variable.column.description):
        typed = [f"{code:.0f}" for code in codes]
        raise DataError(
            f"{where} holds {some(typed)} for {some(values.index[values.isin(codes)], 3)}, which looks "
            f"like a code for missing. If it is, add --na-values {' '.join(typed)}. If it is real, give the "
            f"column a {'Minimum' if codes[0] < 0 else 'Maximum'} in the table's JSON sidecar."
        )


def refuse_far_values(variable: Variable) -> None:
    """Stop at a quantity far outside all the others, as one such value can undo the adjustment for a term."""
    column = variable.column
    if variable.values is None or variable.is_categorical or not column.sheets:
        return
    is_far = far_values(variable.values.to_numpy(dtype=float))
    others = variable.values[~is_far]
    far = {
        row: value
        for row, value in variable.values[is_far].items()
        if not is_declared_possible(value, value > others.max(), column.description)
    }
    if far:
        cells = some((f"{value:g} for {row}" for row, value in far.items()), 3)
        raise DataError(
            f"Column '{column.name}' of {column.origin} holds {cells}, far outside the other values "
            f"({others.min():g} to {others.max():g}). Correct it, or leave it out with --where or "
            "--na-values. If it is real, add --keep-outliers, or give the column a Minimum and Maximum in "
            "the table's JSON sidecar."
        )
