"""Text cells as numbers."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError

# These are missing among numbers. Among words some may name a group: no medication, North America.
WORDS_FOR_MISSING = frozenset(["na", "n.a.", "none", "null", "-", "--", "–", "—", "?"])
_BLANKS = frozenset(["", "n/a", "nan", "<na>", ".", "#n/a", "#div/0!", "#value!", "#num!", "#null!"])

_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_TWO_POINTS = re.compile(r"\.[0-9]{3}\.")
_SPACED = re.compile(r"(?<=[0-9])[ \u202f'’](?=[0-9]{3}(?![0-9]))")
# Spreadsheets show a negative number as (0.15) or 0.15-, and people add units.
_DECORATED = re.compile(
    r"\( ?{0} ?\)|{0} ?-|-?{0} ?(%|([mc]m|ml|cc)\^?[23²³]?)".format("[0-9.,]*[0-9]"), re.I
)
_SWAP_MARKS = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Notation:
    """How numbers are written. If ``grouped``, the mark that is not the decimal one separates thousands."""

    decimal_comma: bool = False
    grouped: bool = False

    def number(self, cell: str) -> float:
        """The finite number that a cell spells, or NaN."""
        if self.decimal_comma or not _PLAIN.fullmatch(cell):
            cell = _SPACED.sub("", cell.replace("−", "-"))
            cell = cell.translate(_SWAP_MARKS) if self.decimal_comma else cell
            cell = cell.replace(",", "") if self.grouped and _GROUPED.fullmatch(cell) else cell
            if not _PLAIN.fullmatch(cell):
                return math.nan
        value = float(cell)
        return value if math.isfinite(value) else math.nan

    def reads(self, cell: str) -> bool:
        return not math.isnan(self.number(cell))


_POINT, _COMMA = Notation(), Notation(decimal_comma=True)
_GROUPED_POINT, _GROUPED_COMMA = Notation(grouped=True), Notation(decimal_comma=True, grouped=True)


def is_number(cell: str) -> bool:
    """Whether a cell spells a number in any notation."""
    return _GROUPED_POINT.reads(cell) or _GROUPED_COMMA.reads(cell)


def is_numberlike(cell: str) -> bool:
    """Whether a cell is a number, or one with marks around it. Its column is then no column of words."""
    return is_number(cell) or bool(_DECORATED.fullmatch(cell))


def is_missing(cell: str, na_values: Collection[str] = ()) -> bool:
    """Whether a cell that should hold a number says that there is none."""
    key = cell.casefold()
    return key in _BLANKS or key in WORDS_FOR_MISSING or is_declared_missing(cell, na_values)


def is_declared_missing(cell: str, na_values: Collection[str]) -> bool:
    """Whether a cell is one of ``na_values``, in any case or, for a number, any spelling."""
    return any(
        cell.casefold() == value.strip().casefold()
        or any(_POINT.number(value) == notation.number(cell) for notation in (_GROUPED_POINT, _COMMA))
        for value in na_values
    )


def notation_of(cells: Iterable[str], where: str, *, comma_expected: bool = False) -> Notation:
    """The notation that these cells prove. 1,234 proves none, so it needs ``comma_expected``."""
    cells = list(cells)
    text = "\t".join(cells)
    has_two_points = bool(_TWO_POINTS.search(text))
    if "," not in text and not has_two_points:  # nearly every table
        return _POINT
    marked = [cell for cell in cells if "," in cell or "." in cell]
    with_comma = [cell for cell in marked if "," in cell and is_number(cell)]
    if not with_comma and not has_two_points:
        return _POINT
    points = [cell for cell in marked if _GROUPED_POINT.reads(cell) and not _GROUPED_COMMA.reads(cell)]
    commas = [cell for cell in marked if _GROUPED_COMMA.reads(cell) and not _GROUPED_POINT.reads(cell)]
    if with_comma and not points and not commas:
        if comma_expected:
            return _COMMA
        raise _ambiguous(where, with_comma[0])
    plain, proof = (_COMMA, commas) if len(commas) > len(points) else (_POINT, points)
    return Notation(plain.decimal_comma, grouped=not all(map(plain.reads, proof)))


def to_numbers(cells: pd.Series, where: str, na_values: Collection[str] = ()) -> NDArray[np.float64]:
    """Cells as floats, NaN where missing. A stray cell is refused by ``where`` and its index label."""
    codes, spellings = pd.factorize(cells.to_numpy(dtype=object))
    present = np.array([not is_missing(cell, na_values) for cell in spellings], dtype=bool)
    notation = notation_of(spellings[present], where)
    values = np.full(len(spellings), np.nan)
    values[present] = [notation.number(cell) for cell in spellings[present]]
    if (strays := np.isnan(values) & present).any():
        first = int(np.argmax(strays[codes]))
        raise stray_cell(where, cells.index[first], cells.iloc[first])
    return values[codes]


def stray_cell(where: str, row: object, cell: str) -> DataError:
    """The error for a cell that is not a number like the others."""
    if is_number(cell):
        return _ambiguous(f"{where} ({row})", cell)
    if is_numberlike(cell):
        return DataError(
            f"{where}: '{cell}' ({row}) is not a plain number. Write a negative one with a minus sign in "
            "front, and leave out units."
        )
    return DataError(
        f"{where}: '{cell[:60]}' ({row}) is not a number. Correct it or, if it means missing, add it to "
        "--na-values."
    )


def _ambiguous(where: str, cell: str) -> DataError:
    return DataError(
        f"{where}: it is unclear whether '{cell}' has a decimal mark or a thousands separator. "
        "Save all numbers with a decimal point and no thousands separator."
    )
