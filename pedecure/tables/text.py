"""A table with every cell as text."""

from collections import Counter
from collections.abc import Collection
from itertools import chain
from pathlib import Path

import pandas as pd

from pedecure.errors import DataError, some
from pedecure.tables.layout import open_table
from pedecure.tables.source import MAX_NUMERIC_CHARACTERS, MAX_TEXT_CELLS, MAX_TEXT_CHARACTERS, require_cells


def read_table(path: Path, *, allow_repeated_names: bool = False) -> pd.DataFrame:
    """Read TSV, CSV or a workbook, plain or gzipped. Cells are stripped text, and ``""`` where empty.

    A column with no heading is named by its position, as in ``column 1``, or dropped if it is empty.
    """
    rows = []
    with open_table(path, MAX_TEXT_CHARACTERS) as (layout, lines):
        for row in layout.rows(lines):
            rows.append(row)
            require_cells(len(rows) * len(row), MAX_TEXT_CELLS, path)
    names = layout.headings
    filled = [bool(name) or any(row[i] for row in rows) for i, name in enumerate(layout.names)]
    table = pd.DataFrame(rows, columns=pd.Index(names, dtype=object), dtype=object)
    if not allow_repeated_names:
        require_distinct(names, path)
    return table if all(filled) else table.loc[:, filled]


def read_headings(path: Path) -> list[str]:
    """The column names alone."""
    with open_table(path, MAX_NUMERIC_CHARACTERS) as (layout, _):
        return layout.headings


def read_columns(path: Path, names: Collection[str]) -> pd.DataFrame:
    """As ``read_table``, for a few columns of a large table."""
    with open_table(path, MAX_NUMERIC_CHARACTERS) as (layout, lines):
        positions = [at for at, name in enumerate(layout.headings) if name in names]
        rows = []
        for line in lines:
            # Splitting only as far as the last wanted column is what makes this quick.
            if '"' in line or layout.separator == " " or line.count(layout.separator) < positions[-1]:
                rows += [[row[at] for at in positions] for row in layout.rows(chain([line], lines))]
            else:
                cells = line.split(layout.separator, positions[-1] + 1)
                rows.append([cells[at].strip() for at in positions])
        header = [layout.names[at] for at in positions]
        rows = [row for row in rows if any(row) and row != header]
    return pd.DataFrame(rows, columns=pd.Index(layout.headings, dtype=object)[positions], dtype=object)


def require_distinct(names: list[str], path: Path) -> None:
    """Refuse a header that gives two columns one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{path} has more than one column named {some(repeated)}. Rename or remove one.")
