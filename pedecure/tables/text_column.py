"""A column of text that is read in blocks, with each distinct spelling handled once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class TextColumn(NamedTuple):
    """Each row's cell is ``spellings[code]``. Codes count up from 0 in order of appearance."""

    codes: NDArray[np.intp]
    spellings: NDArray[np.object_]

    def cells(self) -> list[str]:
        return self.spellings[self.codes].tolist()


def text_column(cells: Sequence[str] | NDArray[np.object_]) -> TextColumn:
    """The column of these cells."""
    return TextColumn(*pd.factorize(np.asarray(cells, dtype=object)))


def joined(blocks: Sequence[TextColumn]) -> TextColumn:
    """The blocks one below the other, with the spaces around each cell removed."""
    common = text_column([cell.strip() for block in blocks for cell in block.spellings])
    starts = np.cumsum([0, *(len(block.spellings) for block in blocks)])
    codes = [common.codes[start + block.codes] for start, block in zip(starts, blocks, strict=False)]
    return TextColumn(np.concatenate([np.empty(0, np.intp), *codes]), common.spellings)


def first_of_each(codes: NDArray[np.intp]) -> NDArray[np.intp]:
    """The row in which each code first appears, for codes that count up in that order."""
    return np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max(initial=-1) + 1))
