"""A table with every cell as text."""

from collections import Counter
from pathlib import Path

import pandas as pd

from pedecure.errors import DataError, some
from pedecure.tables.layout import open_table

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
    names = [name or f"column {position}" for position, name in enumerate(layout.names, start=1)]
    filled = [bool(name) or any(row[i] for row in rows) for i, name in enumerate(layout.names)]
    table = pd.DataFrame(rows, columns=pd.Index(names, dtype=object), dtype=object)
    if not allow_repeated_names:
        require_distinct(names, path)
    return table if all(filled) else table.loc[:, filled]


def require_distinct(names: list[str], path: Path) -> None:
    """Refuse a header that gives two columns one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{path} has more than one column named {some(repeated)}. Rename or remove one.")
