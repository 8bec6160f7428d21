"""What a saved model keeps of its training sample, so that new participants are screened in the same way."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pedecure.decomposition.arrays import Floats
from pedecure.errors import DataError
from pedecure.features.screening.gaps import MANY_FEATURES, find_gaps
from pedecure.features.screening.norms import Norms
from pedecure.features.screening.outliers import Usual

log = logging.getLogger(__name__)

# The rows of the array "usual". Saved models rely on this order.
_FIGURES = ("rare zeros", "blank share", "log size", "log distance", "log furthest", "correlation")


@dataclass(frozen=True)
class Baseline:
    """The training sample in summary. Lesion masks have no ``norms`` and no ``usual`` figures.

    Attributes
    ----------
    n_rows
        The size of the sample.
    digests, spacing
        Sorted one-way hashes that recognise its scans, and the scale at which they were rounded.
    """

    n_rows: int
    norms: Norms | None
    usual: Usual
    digests: NDArray[np.uint64]
    spacing: float

    def filled(self, values: Floats, mean: Floats, source: object) -> Floats:
        """One participant's values with their few gaps set to the training mean. Many gaps are refused."""
        gaps = find_gaps(values, self.norms.zero_is_gap) if self.norms else ~np.isfinite(values)
        if (count := gaps.sum()) > max(MANY_FEATURES * len(values), 1):
            raise DataError(
                f"{source} lacks {count:,} of the model's {len(values):,} features. Leave it out."
            )
        if count:
            log.warning("Filled %d gaps in %s with the training means.", count, source)
        return np.where(gaps, mean, values) if count else values

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {
            "rows": np.array(self.n_rows),
            "digests": self.digests,
            "spacing": np.array(self.spacing),
        }
        if self.norms:
            arrays |= {"norms": self.norms.stacked(), "usual": np.array([self.usual[n] for n in _FIGURES])}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], n_features: int) -> Self:
        """Raises ``ValueError`` or ``KeyError`` if the arrays are not a baseline of so many features."""
        norms, usual = None, {}
        if "norms" in arrays:
            stacked = arrays["norms"].astype(np.float64).reshape(5, n_features)
            if not np.isfinite(stacked).all():
                raise ValueError("its norms are not finite")
            norms = Norms.unstacked(stacked)
            usual = dict(zip(_FIGURES, arrays["usual"].astype(float).reshape(-1, 4).tolist(), strict=True))
        digests = arrays["digests"].astype(np.uint64, casting="safe")
        return cls(max(int(arrays["rows"]), 1), norms, usual, digests, float(arrays["spacing"]))
