"""Versions of the outcome's residuals (observed, shuffled or flipped), ready to meet the features."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from pedecure.decomposition.arrays import Floats
from pedecure.evaluation.featurewise.units import Units

# Takes the nuisance terms out of (..., n) values.
Residuals = Callable[[Floats], Floats]
ColumnPair = tuple[int, int]


@dataclass(frozen=True)
class Versions:
    """m versions of an outcome that has k columns.

    Attributes
    ----------
    columns : (k, n, m) array
        Free of the nuisance terms, and orthonormal within each version.
    enlarged : (k, n, m) array
        The same, corrected for leverage.
    pairs : dict
        For each two columns a ≤ b, ``Units.outcome_pairs`` of the enlarged ones.
    mean_pairs : dict
        Their means over the rows, (m,).
    """

    columns: Floats
    enlarged: Floats
    pairs: dict[ColumnPair, Floats]
    mean_pairs: dict[ColumnPair, Floats]


def prepare(values: Floats, residuals: Residuals, units: Units, dtype: Any) -> Versions:
    """Versions from their values (m, k, n), in single precision if they are many."""
    directions, lengths, turn = np.linalg.svd(residuals(values).mT, full_matrices=False)
    # The nearest orthonormal columns. A shuffle that the nuisance terms happen to explain becomes zero.
    usable = lengths > 1e-8 * np.abs(values).max()
    columns = ((directions * usable[:, None]) @ turn).transpose(2, 1, 0)  # (k, n, m)
    enlarged = np.array([units.enlarged(column) for column in columns], dtype, order="C")
    pairs = {
        (a, b): units.outcome_pairs(enlarged[a], enlarged[b])
        for a, b in combinations_with_replacement(range(len(columns)), 2)
    }
    means = {pair: weights.sum(axis=0) / len(units.codes) for pair, weights in pairs.items()}
    return Versions(columns.astype(dtype, order="C"), enlarged, pairs, means)


def flipped(observed: Versions, signs: Floats, residuals: Residuals) -> Floats:
    """The enlarged residuals times each row of ``signs`` (m, n), as (k, n, m) in single precision."""
    values = signs[:, None] * observed.enlarged[..., 0]
    return residuals(values).transpose(1, 2, 0).astype(np.float32, order="C")
