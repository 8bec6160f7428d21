"""What one participant's table measures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, some
from pedecure.tables.numbers import to_numbers


@dataclass
class Measures:
    """``values`` are those of the features ``names``, of which ``thickness`` are FreeSurfer's thicknesses.

    ``totals`` are the whole-brain figures beside them, and ``columns`` the measures that the files offer.
    ``implied`` is the measure of the names that state none, if it is known.
    """

    names: tuple[str, ...] = ()
    values: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    thickness: set[str] = field(default_factory=set)
    totals: dict[str, float] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    implied: str = ""

    def add(self, names: Sequence[str], cells: Sequence[str], path: Path, na_values: Sequence[str]) -> None:
        self.extend(tuple(names), _numbers(cells, names, path, na_values), path)

    def extend(self, names: tuple[str, ...], values: NDArray[np.float64], path: Path) -> None:
        self.names, self.values = self.names + names, np.concatenate([self.values, values])
        if repeated := _repeated(self.names):
            raise DataError(
                f"{path} has more than one value for {some(repeated)}. Each region needs a name of its own."
            )


@lru_cache(maxsize=16)  # most participants' files have the same names
def _repeated(names: tuple[str, ...]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _numbers(
    cells: Sequence[str], names: Sequence[str], path: Path, na_values: Sequence[str]
) -> NDArray[np.float64]:
    if not na_values and "inf" not in (text := "".join(cells).lower()) and "_" not in text:
        plain = [cell.replace("n/a", "nan") for cell in cells] if "n/a" in text else cells
        with suppress(ValueError):  # not as a program writes numbers
            return np.fromiter(map(float, plain), np.float64, len(cells))
    return to_numbers(pd.Series(cells, index=list(names), dtype=object), str(path), na_values)


def pick_columns(offered: Mapping[str, str], measures: Sequence[str]) -> dict[str, str]:
    """The column of each measure that is on offer, in any letter case."""
    folded = {name.casefold(): column for name, column in offered.items()}
    found = {measure: offered.get(measure) or folded.get(measure.casefold()) for measure in measures}
    return {measure: column for measure, column in found.items() if column}
