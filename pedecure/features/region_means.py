"""The mean of each region of an atlas, for images, surface maps and BOLD series alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def blank_share(values: NDArray[Any]) -> float:
    """The share of the values that are zero or NaN. Screening compares it between participants."""
    return 1 - np.count_nonzero(np.abs(values) > 0) / len(values)


class Regions:
    """The points (voxels or vertices) of an atlas, grouped by region.

    Parameters
    ----------
    labels : ndarray of shape (n_points,)
        Each point's region id, or 0 for none, in the order of a file's values.

    Attributes
    ----------
    positions : ndarray of shape (n_labelled,)
        The labelled points, one region after another. The methods take values in this order.
    ids, starts, sizes : ndarray of shape (n_regions,)
        Each region's id (ascending), where it starts in ``positions``, and its number of points.
    """

    def __init__(self, labels: NDArray[np.int32]) -> None:
        labelled = np.flatnonzero(labels)
        self.positions = labelled[np.argsort(labels[labelled], kind="stable")]
        self.ids, self.starts, self.sizes = np.unique(
            labels[self.positions], return_index=True, return_counts=True
        )

    def means(self, values: NDArray[Any], usable: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """Each region's mean over its ``usable`` points (by default all), and NaN if it has none."""
        counts = self.sizes
        if usable is not None and not usable.all():
            values, counts = np.where(usable, values, 0), np.add.reduceat(usable, self.starts, dtype=np.intp)
        return np.add.reduceat(values, self.starts, dtype=np.float64) / np.where(counts, counts, np.nan)

    def summarise(self, values: NDArray[Any], summary: str) -> tuple[NDArray[np.float64], dict[str, float]]:
        """Each region's ``mean`` or ``sum``, and figures on the points that have no value.

        A NaN point is left out of its region's mean, and the sum is that mean times the region's size.
        """
        finite = np.isfinite(values)
        means = self.means(values, finite)
        derived = {
            "nan_voxels": float(len(values) - np.count_nonzero(finite)),
            "blank_share": blank_share(values),
        }
        return (means * self.sizes if summary == "sum" else means), derived
