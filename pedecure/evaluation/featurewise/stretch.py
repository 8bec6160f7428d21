"""A correction to the flipped statistics, for when a few people are far more variable than the rest.

When such people make a large r by chance, the nuisance terms absorb part of their deviation, and the
estimated spread falls short by some number times r². Flipping residuals does not reproduce that, so the
tail of the flipped statistics is stretched to match. The number is zero if everyone is equally variable.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.evaluation.featurewise.versions import Residuals


@dataclass(frozen=True)
class Stretch:
    amount: float

    @classmethod
    def estimate(cls, outcome: Floats, energies: Floats, residuals: Residuals, units: Integers) -> Self:
        """From the outcome's orthonormal residuals (k, n), and each row's ``energies`` over all features."""
        shortfalls = [0.0]
        for column in outcome:
            # The feature to be expected, given that its product with the outcome is 1.
            typical = ratio(energies * column, energies @ np.square(column))
            before, after = (
                np.square(np.bincount(units, column * feature)).sum()
                for feature in (typical, residuals(typical))
            )
            shortfalls.append(float(before - after))
        return cls(max(shortfalls))

    def undone(self, statistics: Floats) -> Floats:
        """The flipped statistic s that reaches each of these once it is stretched to s(1 + amount · s)."""
        return np.asarray(2 * statistics / (1 + np.sqrt(1 + 4 * self.amount * statistics)))

    def of_heights(self, heights: Floats) -> Floats:
        """Stretch values that are on the scale of t."""
        return np.asarray(heights * np.sqrt(1 + self.amount * np.square(heights)))
