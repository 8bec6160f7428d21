"""Tables that have the same columns for different people, such as two cohorts', put one below the other."""

import logging
from collections.abc import Mapping

import numpy as np

from pedecure.errors import DataError, some
from pedecure.features import freesurfer
from pedecure.features.group_table import GroupTable
from pedecure.features.region_names import match_names
from pedecure.scan import RowId
from pedecure.tables.matrix import Matrix

log = logging.getLogger(__name__)


def stacked(tables: list[GroupTable]) -> list[GroupTable]:
    """The tables, with those of different cohorts made one. What is left is to be joined side by side."""
    piles: list[list[GroupTable]] = []
    for table in tables:
        fitting = [pile for pile in piles if all(_is_another_cohort(table, other) for other in pile)]
        if len(fitting) > 1:
            raise DataError(
                f"{table.path.name} could go below any of {some(pile[0].path.name for pile in fitting)}, as "
                "they have the same column names. Give different features different names."
            )
        if fitting:
            fitting[0].append(table)
        else:
            piles.append([table])
    return [_one_table(pile) if len(pile) > 1 else pile[0] for pile in piles]


def _is_another_cohort(table: GroupTable, other: GroupTable) -> bool:
    shared = [row for row in table.lines if row in other.lines]
    if 2 * len(shared) >= min(len(table.lines), len(other.lines)):
        return False
    alike = match_names(list(table.features), list(other.features))
    if 2 * len(alike) <= min(len(table.features), len(other.features)):
        return False
    if shared:
        raise DataError(
            f"{other.path.name} and {table.path.name} have the same columns for different people, but both "
            f"have {some(shared, 3)}. Keep one row of each person, and give different people different ids."
        )
    return True


def _one_table(pile: list[GroupTable]) -> GroupTable:
    """A column that one cohort lacks is missing for its people."""
    log.info("Stacked the rows of %s.", some(table.path.name for table in pile))
    names: dict[str, int] = {}  # each column's position, under its first spelling
    placed = [_place(table.features | table.totals, names) for table in pile]
    values = np.full((sum(len(table.matrix.values) for table in pile), len(names)), np.nan)
    lines: dict[RowId, list[int]] = {}
    features: dict[str, int] = {}
    totals: dict[str, int] = {}
    left_out: dict[str, str] = {}
    strays: dict[tuple[int, int], str] = {}
    headings, start = list(names), 0
    for table, places in zip(pile, placed, strict=True):
        own = table.matrix
        values[start : start + len(own.values), list(places.values())] = own.values[:, list(places)]
        lines |= {row: [start + line for line in its_lines] for row, its_lines in table.lines.items()}
        strays |= {(start + row, places[at]): cell for (row, at), cell in own.strays.items() if at in places}
        features |= {headings[places[at]]: places[at] for at in table.features.values()}
        totals |= {name: places[at] for name, at in table.totals.items()}
        left_out |= table.left_out
        start += len(own.values)
    path = pile[0].path.with_name(" + ".join(table.path.name for table in pile))
    return GroupTable(path, Matrix(headings, values, {}, {}, strays), lines, features, totals, left_out)


def _place(columns: Mapping[str, int], names: dict[str, int]) -> dict[int, int]:
    """Where each of a table's columns goes. Those that are new are added to ``names``."""
    known = match_names(list(columns), list(names))
    # Head size has a name in each tool, and is one column all the same.
    head_size = next(filter(freesurfer.is_head_size, names), None)
    known |= {name: head_size for name in columns if head_size and freesurfer.is_head_size(name)}
    return {column: names.setdefault(known.get(name, name), len(names)) for name, column in columns.items()}
