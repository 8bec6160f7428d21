"""A few random sums stand for each row, so that the same scan can be recognised when it comes again."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import Block, FeatureMatrix
from pedecure.features.screening.norms import Norms
from pedecure.features.screening.survey import probe_step, probes_in

_BANDS = 4
# Shares of the usual distance to the nearest other participant.
_SAME, _CELL = 0.05, 0.2
_SPARE_BITS = 16
_FEWEST_VOXELS = 10


@dataclass(frozen=True)
class Sketches:
    """What a last pass over the screened features finds, for each row.

    Attributes
    ----------
    mean, correlation, is_empty
        The mean of its features, their correlation with the group's means, and whether all are zero.
    sums : ndarray of shape (n_rows, n_sums)
        Its randomly weighted sums.
    is_telling
        Whether it holds so much that nobody else could match it by chance.
    exact
        Whether only equal sums match, as with lesions. Otherwise a rounded copy of a scan matches too.
    """

    mean: Floats
    correlation: Floats
    is_empty: Mask
    sums: Floats
    is_telling: Mask
    exact: bool

    def spacing(self) -> float:
        """The usual distance from a row's sums to the nearest that differ from them."""
        sums = np.unique(self.sums[self.is_telling], axis=0)
        if self.exact or len(sums) < 2:
            return 0.0
        some_rows = sums[:: max(len(sums) // 50, 1)]
        nearest = [np.partition(np.linalg.norm(sums - row, axis=1), 1)[1] for row in some_rows]
        return float(np.quantile(nearest, 0.75))

    def copies(self) -> list[Integers]:
        """Each set of rows that hold the same scan."""
        rows = np.flatnonzero(self.is_telling)
        rows = rows[np.argsort(self.sums[rows, 0], kind="stable")]
        sums, reach = self.sums[rows], _SAME * self.spacing() + 1e-6 * self.exact
        # Copies are close in their first sum, so each row is compared with the next few only.
        ends = np.searchsorted(sums[:, 0], sums[:, 0] + reach / 2, side="right")
        found, seen = [], set[int]()
        for first in np.flatnonzero(ends > np.arange(len(rows)) + 1):
            if rows[first] not in seen:
                near = np.linalg.norm(sums[first : ends[first]] - sums[first], axis=1) <= reach
                if len(same := np.sort(rows[first : ends[first]][near])) > 1:
                    found.append(same)
                    seen.update(same.tolist())
        return sorted(found, key=min)

    def digests(self, spacing: float) -> NDArray[np.uint64]:
        """One-way hashes (n_rows, n_bands) of the rounded sums. Copies of a scan share at least one."""
        if self.exact:
            bands = np.rint(self.sums * 1e3)[:, None]
        else:
            cell = _CELL * (spacing or 1.0) / np.sqrt(self.sums.shape[1])
            bands = np.rint(self.sums / cell).reshape(len(self.sums), _BANDS, -1)
        rounded = (bands + 0.0).astype("<f8")  # adding 0 turns -0 into 0
        hashes = b"".join(hashlib.sha256(band.tobytes()).digest()[:8] for row in rounded for band in row)
        return np.frombuffer(hashes, "<u8").reshape(len(rounded), -1)

    @classmethod
    def of_measures(cls, matrix: FeatureMatrix, norms: Norms, named: bool) -> Self:
        n_rows, n_features = matrix.shape
        scale = (
            np.where(norms.spread > 0, norms.spread, np.abs(norms.centre)) if named else np.ones(n_features)
        )
        function = partial(
            _measures, centre=norms.centre, scale=np.where(scale > 0, scale, 1), step=probe_step(n_features)
        )
        totals, means = matrix.scan(function, "Comparing the participants")
        # Each value that could have been another adds to the odds against a chance match.
        bits = totals[:, 3] * np.log2(np.maximum(norms.variety, 1)).mean()
        is_telling = bits >= 2 * np.log2(n_rows) + _SPARE_BITS
        return cls(*_resemblance(totals, means), totals[:, 4:], is_telling, exact=False)

    @classmethod
    def of_lesions(cls, matrix: FeatureMatrix, volumes: Floats | None) -> Self:
        """``volumes`` are those of the whole lesions, part of which may lie outside the features."""
        totals, means = matrix.scan(_lesions, "Comparing the participants")
        sizes = totals[:, 0] if volumes is None else volumes
        sums = np.column_stack([totals[:, 3:], sizes])
        return cls(*_resemblance(totals, means), sums, sizes != 0, exact=True)

    def could_be_chance(self, copies: Integers, n_features: int) -> bool:
        """Whether equal lesions may be different people's: they are tiny, or of a size that many have."""
        if not self.exact:
            return False
        sizes = self.sums[:, -1]
        others = np.isclose(sizes, sizes[copies[0]], rtol=1e-9, atol=0).sum() - len(copies)
        is_tiny = 0 <= self.mean[copies[0]] * n_features < min(_FEWEST_VOXELS, n_features / 1000)
        return bool(is_tiny or others >= max(0.1 * len(sizes), 3))


def _random_bytes(features: Integers) -> NDArray[np.uint8]:
    """Eight bytes for each feature, from the SplitMix64 generator. Saved models rely on these values."""
    state = (features.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (state ^ (state >> np.uint64(31))).astype("<u8").view(np.uint8).reshape(-1, 8)


def _measures(
    block: Block, columns: slice, *, centre: Floats, scale: Floats, step: int
) -> tuple[Floats, Floats]:
    """Per row: Σx, Σx², Σx·mean, the number of probed values, and 64 sums. Per feature: the mean."""
    values, probes = block.astype(np.float64, copy=False), probes_in(columns, step)
    means = np.ones(len(values)) @ values / len(values)
    signs = 2.0 * np.unpackbits(_random_bytes(np.arange(columns.start, columns.stop)[probes]), axis=1) - 1
    probed = values[:, probes]
    sums = ((probed - centre[columns][probes]) / scale[columns][probes]) @ signs
    figures = values @ np.ones_like(means), np.vecdot(values, values), values @ means
    return np.column_stack([*figures, np.count_nonzero(probed, axis=1), sums]), means


def _lesions(block: Block, columns: slice) -> tuple[Floats, Floats]:
    """Per row: Σx, Σx², Σx·mean and 8 sums. Per feature: the mean."""
    is_byte = block.dtype == np.uint8  # mostly empty, and small whole numbers, which single precision holds
    active = np.flatnonzero(block.max(axis=1)) if is_byte else slice(None)
    values = block[active].astype(np.float32 if is_byte else np.float64)
    means = np.ones(len(values), values.dtype) @ values / len(block)
    weights = _random_bytes(np.arange(columns.start, columns.stop)).view(np.int8)
    products = values @ np.column_stack([np.ones_like(means), means, weights])
    totals = np.zeros((len(block), 11))
    totals[active] = np.insert(products, 1, np.vecdot(values, values), axis=1)
    return totals, means.astype(np.float64)


def _resemblance(totals: Floats, means: Floats) -> tuple[Floats, Floats, Mask]:
    total, squares, with_mean = totals[:, :3].T
    count = len(means)
    spread = np.maximum(squares - total**2 / count, 0) * np.square(means - means.mean()).sum()
    correlation = (with_mean - total * means.mean()) / np.sqrt(np.where(spread > 0, spread, np.nan))
    return total / count, correlation.clip(-1, 1), squares == 0
