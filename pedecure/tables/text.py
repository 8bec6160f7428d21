"""A table with every cell as text."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from pedecure.errors import DataError, some
from pedecure.tables.layout import open_table
from pedecure.tables.matrix import MAX_CHARACTERS

MAX_TEXT_CHARACTERS = 2**28
MAX_TEXT_CELLS = 30_000_000


def read_table(path: Path, *, allow_repeated_names: bool = False) -> pd.DataFrame:
    """Read TSV, CSV or a workbook, plain or gzipped. Cells are stripped text, and ``""`` where empty.

    A column with no heading is named by its position, as in ``column 1``, or dropped if it is empty.
    """
    rows = []
    with open_table(path, MAX_TEXT_CHARACTERS) as (layout, lines):
        for row in layout.rows(lines):
            rows.append(row)
            if len(rows) * len(row) > MAX_TEXT_CELLS:
                raise DataError(
                    f"{path} is past the limit of {MAX_TEXT_CELLS:,} cells. Keep only the columns you need."
                )
    names = layout.headings
    filled = [bool(name) or any(row[i] for row in rows) for i, name in enumerate(layout.names)]
    table = pd.DataFrame(rows, columns=pd.Index(names, dtype=object), dtype=object)
    if not allow_repeated_names:
        require_distinct(names, path)
    return table if all(filled) else table.loc[:, filled]


def read_columns(path: Path, choose: Callable[[list[str]], Collection[str]]) -> pd.DataFrame:
    """As ``read_table``, for the few columns that ``choose`` picks from the header of a large table."""
    with open_table(path, MAX_CHARACTERS) as (layout, lines):
        chosen = set(choose(layout.headings))
        positions = [at for at, name in enumerate(layout.headings) if name in chosen]
        rows = [[row[at] for at in positions] for row in layout.rows(lines)] if positions else []
    return pd.DataFrame(rows, columns=pd.Index(layout.headings, dtype=object)[positions], dtype=object)


def require_distinct(names: list[str], path: Path) -> None:
    """Refuse a header that gives two columns one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{path} has more than one column named {some(repeated)}. Rename or remove one.")
