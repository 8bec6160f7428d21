"""Text cells as numbers."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError

# These never name a group.
BLANKS = frozenset(["", "n/a", "nan", "#n/a", "<na>", "."])
# These are missing among numbers, but may name a group among words: no medication, North America.
WORDS_FOR_MISSING = frozenset(
    ["na", "n.a.", "none", "null", "-", "--", "–", "—", "?", "#div/0!", "#value!", "#num!", "#null!"]
)
_MISSING = BLANKS | WORDS_FOR_MISSING

_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_SPACED = re.compile(r"(?<=[0-9])[ \u00a0\u202f'’](?=[0-9]{3}(?![0-9]))")
_SWAP_MARKS = str.maketrans(",.", ".,")


def is_missing(cell: str, na_values: Collection[str] = ()) -> bool:
    """Whether a cell that should hold a number says that there is none."""
    return cell.casefold() in _MISSING or is_declared_missing(cell, na_values)


def is_declared_missing(cell: str, na_values: Collection[str]) -> bool:
    """Whether a cell is one of ``na_values``, in any case or, for a number, any spelling."""
    return any(
        cell.casefold() == value.strip().casefold()
        or number(value) in (number(cell), number(cell, decimal_comma=True))
        for value in na_values
    )


def number(cell: str, *, decimal_comma: bool = False) -> float:
    """The finite number that a cell spells, or NaN."""
    if not _PLAIN.fullmatch(cell) or decimal_comma:
        cell = _SPACED.sub("", cell.replace("−", "-"))
        cell = cell.translate(_SWAP_MARKS) if decimal_comma else cell
        cell = cell.replace(",", "") if _GROUPED.fullmatch(cell) else cell
        if not _PLAIN.fullmatch(cell):
            return float("nan")
    value = float(cell)
    return value if abs(value) != np.inf else float("nan")


def is_number(cell: str) -> bool:
    """Whether a cell spells a number, with either decimal mark."""
    return not np.isnan(number(cell)) or not np.isnan(number(cell, decimal_comma=True))


def has_decimal_commas(cells: Iterable[str], where: str) -> bool:
    """Whether these cells write 1,5 for one and a half. Refuses if a comma could also mark thousands."""
    cells = list(cells)
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if not with_comma:
        return False
    marked = with_comma + [cell for cell in cells if "." in cell]
    only_comma = sum(np.isnan(number(cell)) and is_number(cell) for cell in marked)
    only_point = sum(np.isnan(number(cell, decimal_comma=True)) and is_number(cell) for cell in marked)
    if not only_comma and not only_point:
        raise DataError(
            f"{where}: the comma in '{with_comma[0]}' may mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return bool(only_comma > only_point)


def to_numbers(cells: pd.Series, where: str, na_values: Collection[str] = ()) -> NDArray[np.float64]:
    """Cells as floats, NaN where missing. A stray cell is refused by ``where`` and its index label."""
    codes, spellings = pd.factorize(cells.to_numpy(dtype=object))
    present = [not is_missing(cell, na_values) for cell in spellings]
    comma = has_decimal_commas(spellings[present], where)
    values = np.full(len(spellings), np.nan)
    values[present] = [number(cell, decimal_comma=comma) for cell in spellings[present]]
    if (strays := np.isnan(values) & present).any():
        first = np.argmax(strays[codes])
        raise stray_cell(where, cells.index[first], cells.iloc[first])
    return values[codes]


def stray_cell(where: str, row: object, cell: str) -> DataError:
    """The error for a word among numbers."""
    problem = "has another decimal mark than the rest" if is_number(cell) else "is not a number"
    return DataError(
        f"{where}: '{cell[:60]}' ({row}) {problem}. Correct it or, if it means missing, add it to --na-values."
    )
