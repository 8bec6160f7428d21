"""What one participant's table measures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pedecure.errors import DataError, some
from pedecure.tables.numbers import to_numbers


@dataclass
class Measures:
    """``values`` are the features by name, of which ``thickness`` are FreeSurfer's thicknesses.

    ``totals`` are the whole-brain figures beside them, and ``columns`` the measures that the files offer.
    ``implied`` is the measure of the names that state none, if it is known.
    """

    values: dict[str, float] = field(default_factory=dict)
    thickness: set[str] = field(default_factory=set)
    totals: dict[str, float] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    implied: str = ""

    def add(self, names: Sequence[str], cells: Sequence[str], path: Path, na_values: Sequence[str]) -> None:
        expected = len(self.values) + len(names)
        repeated = Counter([*self.values, *names])
        self.values |= zip(names, _numbers(cells, names, path, na_values), strict=True)
        if len(self.values) < expected:
            raise DataError(
                f"{path} has more than one value for {some(name for name, n in repeated.items() if n > 1)}. "
                "Each region needs a name of its own."
            )


def _numbers(cells: Sequence[str], names: Sequence[str], path: Path, na_values: Sequence[str]) -> list[float]:
    if not na_values and "inf" not in (text := "".join(cells).lower()) and "_" not in text:
        try:
            return [np.nan if cell == "n/a" else float(cell) for cell in cells]
        except ValueError:
            pass  # not as a program writes numbers
    return to_numbers(pd.Series(cells, index=list(names), dtype=object), str(path), na_values).tolist()


def pick_columns(offered: Mapping[str, str], measures: Sequence[str]) -> dict[str, str]:
    """The column of each measure that is on offer, in any letter case."""
    folded = {name.casefold(): column for name, column in offered.items()}
    found = {measure: offered.get(measure) or folded.get(measure.casefold()) for measure in measures}
    return {measure: column for measure, column in found.items() if column}
