"""Partial correlations of scores with terms, from sums of products alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.decomposition.design import Coded


@dataclass(frozen=True)
class Regression:
    """Scores regressed on a design, for s sets, v versions of the outcome and c scores.

    ``inverse`` is (D'D)⁻¹ (s, v, m, m), ``cross`` is D's (s, v, c, m), ``energy`` is the centred s's
    (s, v, c), ``present`` is as in ``Coded``, and ``df`` is (s, 1).
    """

    inverse: Floats
    cross: Floats
    energy: Floats
    present: np.ndarray
    df: Integers

    @classmethod
    def of_scores(cls, coded: Coded, scores: Floats) -> "Regression":
        """Scores (c, n) or (v, c, n) on the rows of a design coded for one set."""
        rows = coded.masks[0]
        scores = (scores - scores[..., rows].mean(axis=-1, keepdims=True)) * rows
        scores = scores.reshape(1, -1, *scores.shape[-2:])
        energy = np.square(scores).sum(axis=-1)
        return cls(np.linalg.inv(coded.products), coded.columns.dot(scores), energy, coded.present, coded.df)

    @cached_property
    def slopes(self) -> Floats:
        return self.cross @ self.inverse

    @cached_property
    def unexplained(self) -> Floats:
        return np.maximum(self.energy - (self.slopes * self.cross).sum(axis=-1), 0)

    def width(self, columns: slice) -> Integers:
        """How many of these columns each set has, (s, 1, 1)."""
        return self.present[:, columns].sum(axis=1)[:, None, None]

    def explained(self, columns: slice) -> Floats:
        """The sum of squares that these columns explain beyond all the others."""
        slopes, block = self.slopes[..., columns], self.inverse[..., columns, columns]
        scaled = slopes / block if block.shape[-1] == 1 else slopes @ np.linalg.inv(block)
        return np.maximum((scaled * slopes).sum(axis=-1), 0)

    def r_squared(self, columns: slice) -> Floats:
        explained = self.explained(columns)
        return ratio(explained, explained + self.unexplained)

    def adjusted_r_squared(self, columns: slice) -> Floats:
        """Partial R², less what several columns explain by chance and floored at 0. One column's is as is."""
        plain, width, df = self.r_squared(columns), self.width(columns), self.df[..., None]
        return np.where(width > 1, np.maximum(1 - (1 - plain) * (df + width) / np.maximum(df, 1), 0), plain)

    def r(self, columns: slice) -> Floats:
        """The signed partial correlation of one column, or the adjusted partial R of several."""
        size = np.sqrt(self.adjusted_r_squared(columns))
        return size * np.sign(self.slopes[..., columns.start]) if columns.stop - columns.start == 1 else size
