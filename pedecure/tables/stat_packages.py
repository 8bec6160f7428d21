"""The data files of Stata, SPSS and SAS as tab-separated text, and the meanings of their codes."""

import io
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from pedecure.errors import DataError, MissingInputError
from pedecure.tables.workbook import cell_text, write_cells

# pyreadstat's function for each extension.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def package_text(path: Path, max_cells: int) -> IO[str]:
    """The file's cells, with codes left as codes. What the package counts as missing is empty."""
    names = _read(path, metadataonly=True)[1].column_names
    most_rows = max_cells // max(len(names), 1)
    # A stated count of rows may be absent or wrong, so one row more than is allowed is asked for.
    columns, _ = _read(path, row_limit=most_rows + 1)
    if any(len(cells) > most_rows for cells in columns.values()):
        raise DataError(f"{path} is past the limit of {max_cells:,} cells. Keep only the columns you need.")
    text = io.StringIO(newline=None)
    write_cells(text, [list(columns)])
    write_cells(text, zip(*columns.values(), strict=True))
    text.seek(0)
    return text


def package_columns(path: Path, wanted: Callable[[list[str]], Collection[str]]) -> pd.DataFrame:
    """The file as text cells, read only in the columns that ``wanted`` picks. The others are left empty.

    Such files often hold thousands of variables, of which a run uses a few.
    """
    names = _read(path, metadataonly=True)[1].column_names
    columns, _ = _read(path, usecols=list(wanted(names)))
    cells = np.full((max(map(len, columns.values())), len(names)), "", dtype=object, order="F")
    for name, values in columns.items():
        spellings = {value: unicodedata.normalize("NFC", cell_text(value)).strip() for value in set(values)}
        cells[:, names.index(name)] = list(map(spellings.__getitem__, values))
    return pd.DataFrame(cells, columns=pd.Index(names, dtype=object), dtype=object, copy=False)


def value_labels(path: Path) -> dict[str, dict[str, str]]:
    """For each column that has them, the meaning of each code."""
    labels = _read(path, metadataonly=True)[1].variable_value_labels
    return {name: {str(code): str(label) for code, label in codes.items()} for name, codes in labels.items()}


def _read(path: Path, **options: Any) -> Any:
    import pyreadstat

    if not path.is_file():
        raise MissingInputError(f"Cannot read {path}. Check the path, or fetch it with `datalad get`.")
    try:
        return getattr(pyreadstat, READERS[path.suffix.lower()])(str(path), output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"{path} cannot be read ({error}). Save it again, or export it as CSV.") from None
