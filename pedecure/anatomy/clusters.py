"""The table for a paper: clusters of the voxels or vertices that survive correction, with their peaks."""

from typing import Any

import numpy as np
import pandas as pd

from pedecure.anatomy.naming import Naming, region_names
from pedecure.anatomy.places import Places
from pedecure.decomposition.arrays import Floats, Integers
from pedecure.evaluation.featurewise.effects import Effects

MOST_PEAKS, PEAKS_APART_MM = 5, 16
_MOST_REGIONS, _LEAST_SHARE = 5, 0.01


def cluster_table(effects: Effects, places: Places, naming: Naming | None) -> pd.DataFrame:
    """A row for each peak of each cluster, the largest cluster first.

    Parameters
    ----------
    effects : Effects
        A cluster is a connected set of its surviving features, all of one sign.
    places : Places
    naming : Naming or None
        Adds the ``region`` of each peak, and the regions that each cluster ``covers``.

    Returns
    -------
    DataFrame
        ``cluster`` and ``peak`` count from 1. ``size`` (in features, and in mm² or mm³) and ``covers``
        describe the cluster, and the other columns the peak.
    """
    # 1. Clusters and their local maxima. From here on, positions count among the surviving features.
    features = np.flatnonzero(effects.surviving)
    heights = np.abs(effects.statistic[features])
    cluster, is_summit = np.zeros(len(features), np.intp), np.zeros(len(features), dtype=bool)
    for side in (effects.statistic[features] > 0, effects.statistic[features] <= 0):
        if side.any():
            numbers, is_summit[side] = _connected(places.neighbours(features[side]), heights[side])
            cluster[side] = cluster.max() + 1 + numbers

    # 2. The peaks of each.
    described, coordinates = places.describe(features), places.coordinates(features)
    summits = np.flatnonzero(is_summit)
    summits = summits[np.lexsort((-heights[summits], -np.bincount(cluster)[cluster[summits]]))]
    rows = [
        (number, rank, peak)
        for number, (_, own) in enumerate(pd.Series(summits).groupby(cluster[summits], sort=False), 1)
        for rank, peak in enumerate(_well_apart(own.to_numpy(), coordinates), 1)
    ]
    table = pd.DataFrame(rows, columns=["cluster", "peak", "at"], dtype=np.intp)
    peaks = table.pop("at").to_numpy()

    # 3. What there is to say of them.
    table["size"] = np.bincount(cluster)[cluster[peaks]]
    for column in described.columns.intersection(["size_mm2", "size_mm3"]):
        table[column] = np.bincount(cluster, described.pop(column))[cluster[peaks]].round(1)
    table = table.join(described.iloc[peaks].round(1).reset_index(drop=True))
    table = table.assign(**effects.table(features[peaks]))
    if naming:
        table["region"] = pd.Series(region_names(naming, features[peaks]), dtype=object)
        covered = _covered(cluster, naming.labels_of(features), naming)
        table["covers"] = pd.Series([covered.get(own) for own in cluster[peaks]], dtype=object)
    return table


def _connected(neighbours: Any, heights: Floats) -> tuple[Integers, Any]:
    """Each feature's cluster, and whether no neighbour is higher."""
    from scipy.sparse.csgraph import connected_components

    one, other = neighbours.nonzero()
    is_summit = np.ones(len(heights), dtype=bool)
    is_summit[one[heights[other] > heights[one]]] = False
    return connected_components(neighbours, directed=False)[1], is_summit


def _well_apart(summits: Integers, coordinates: Floats) -> list[int]:
    """The highest summit, then each next highest that is far from those chosen."""
    chosen: list[int] = []
    while len(summits) and len(chosen) < MOST_PEAKS:
        chosen.append(int(summits[0]))
        distances = np.linalg.norm(coordinates[summits] - coordinates[summits[0]], axis=1)
        summits = summits[distances >= PEAKS_APART_MM]
    return chosen


def _covered(cluster: Integers, labels: Integers, naming: Naming) -> dict[int, str]:
    """For each cluster, the regions that hold most of it, with their shares."""
    pairs, counts = np.unique(np.stack([cluster, labels]), axis=1, return_counts=True)
    shares = counts / np.bincount(cluster)[pairs[0]]
    words: dict[int, list[str]] = {}
    for at in np.argsort(-shares, kind="stable"):
        number, label = pairs[:, at].tolist()
        if label and shares[at] >= _LEAST_SHARE:
            words.setdefault(number, []).append(f"{naming.names[label]} ({shares[at]:.0%})")
    return {number: "; ".join(own[:_MOST_REGIONS]) for number, own in words.items()}
