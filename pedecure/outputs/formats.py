"""Tables and JSON as BIDS wants them, and labels that are safe in file names."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pedecure.scan import RowId

# A path inside the output folder, and its content.
File = tuple[str, bytes]

_LONGEST_LABEL = 60
# Finds, in a whole column at once, any cell that _as_text would change.
_UNSAFE = re.compile(r"[\t\r\n]|\0\s*[=+@-]")


def label(text: str, fallback: str = "analysis") -> str:
    """A valid BIDS label as it is. Of other text, the letters and digits, with accents removed."""
    if re.fullmatch("[A-Za-z0-9][A-Za-z0-9+]*", text):
        return text[:_LONGEST_LABEL]
    return re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", text))[:_LONGEST_LABEL] or fallback


def tsv(table: pd.DataFrame) -> bytes:
    table = table.rename(columns=_as_text)
    for name, column in table.items():
        if column.dtype.kind == "b":
            table[name] = column.map({True: "true", False: "false"})
        elif column.dtype.kind == "O" and _UNSAFE.search("\0" + "\0".join(map(str, column.tolist()))):
            table[name] = column.map(_as_text)
    return table.to_csv(
        sep="\t", index=False, na_rep="n/a", float_format="%.12g", lineterminator="\n"
    ).encode(errors="replace")


def as_json(value: Any) -> bytes:
    return (json.dumps(plain(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode(
        errors="replace"
    )


def plain(value: Any) -> Any:
    """The value in JSON's types, which have no infinity (it becomes ``"inf"``) and no NaN (null)."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, np.generic):
        return plain(value.item())
    return str(value) if isinstance(value, PurePath) else value


def id_columns(rows: Sequence[RowId]) -> pd.DataFrame:
    """``participant_id``, with ``session_id`` and ``source_id`` where any row has one."""
    columns: dict[str, list[Any]] = {"participant_id": [row.participant for row in rows]}
    if any(row.session for row in rows):
        columns["session_id"] = [row.session for row in rows]
    if any(row.source for row in rows):
        columns["source_id"] = [row.source or row.participant for row in rows]
    return pd.DataFrame(columns, dtype=object)


def _as_text(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    cell = re.sub(r"[\t\r\n]", " ", cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
