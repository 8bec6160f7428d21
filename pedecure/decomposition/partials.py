"""Partial correlations of scores with terms, from sums of products alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask, ratio
from pedecure.decomposition.design import Design


@dataclass(frozen=True)
class Regression:
    """c scores regressed on a design of m columns.

    Tuning makes many regressions at once, and then every array has more axes in front.
    """

    inverse: Floats  # (D'D)⁻¹, (m, m)
    cross: Floats  # each score's products with the columns, (c, m)
    energy: Floats  # each score's sum of squares about its mean, (c,)
    present: Mask  # which columns are not all zero, (m,)
    n: int | Integers

    @classmethod
    def of_scores(cls, design: Design, scores: Floats) -> "Regression":
        """For scores (c, n)."""
        scores, columns = scores - scores.mean(axis=1, keepdims=True), design.columns
        inverse = np.linalg.inv(columns @ columns.T + np.diag(~design.present))
        return cls(inverse, scores @ columns.T, np.square(scores).sum(axis=1), design.present, design.n)

    @property
    def df(self) -> Integers:
        """Residual degrees of freedom."""
        return self.n - self.present.sum(axis=-1) - 1

    @cached_property
    def slopes(self) -> Floats:
        return self.cross @ self.inverse

    @cached_property
    def unexplained(self) -> Floats:
        return np.maximum(self.energy - (self.slopes * self.cross).sum(axis=-1), 0)

    def width(self, columns: slice) -> Integers:
        """How many of these columns are present."""
        return self.present[..., columns].sum(axis=-1)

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
        plain, width, df = self.r_squared(columns), self.width(columns), self.df
        return np.where(width > 1, np.maximum(1 - (1 - plain) * (df + width) / np.maximum(df, 1), 0), plain)

    def r(self, columns: slice) -> Floats:
        """The signed partial correlation of one column, or the adjusted partial R of several."""
        size = np.sqrt(self.adjusted_r_squared(columns))
        return size * np.sign(self.slopes[..., columns.start]) if columns.stop - columns.start == 1 else size
