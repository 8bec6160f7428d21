"""Figures with 95% intervals, in closed form.

A figure's error is close to a sum with one part for each row: that row's *influence*. Summing the influences
within each group, and then squaring, gives a variance that holds when rows of one group are dependent.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from pedecure.decomposition.arrays import NEGLIGIBLE, Floats, Integers, Mask
from pedecure.evaluation.statistic import unit_sums

# Two people's outcomes meet twice in a pooled figure, once in each one's held-out score. That can double the
# variance which the same figure would have in an independent sample. The rest is for the folds' tuning, and
# for their being trained on fewer people than the final model is.
SHARED_TRAINING = 2.5
# In a new cohort the scores are fixed, but the folds of any regression on them still share their rows.
SHARED_REGRESSION = 1.5
_FEWEST_DF = 3
_ALMOST_ONE = 1 - 1e-12


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A figure, and each row's ``influence`` (n,) on it.

    ``df`` limits the degrees of freedom, for a figure that an outcome's rare extremes can sway.
    """

    value: float
    influence: Floats
    df: float = np.inf

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence, min(self.df, other.df))


def mean_of(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), (values - values.mean()) / len(values))


def auc_of(scores: Floats, positive: Mask) -> Estimate:
    """The chance that a positive row outscores a negative one, with the influences of DeLong et al."""
    influence, area = np.empty(len(scores)), 0.0
    for side, sign in ((~positive, -1), (positive, 1)):
        others = np.sort(scores[~side])
        beaten = np.searchsorted(others, scores[side], "left") + np.searchsorted(
            others, scores[side], "right"
        )
        shares = beaten / (2 * len(others))
        area = float(shares.mean())
        influence[side] = sign * (shares - area) / len(shares)
    return Estimate(area, influence)


def r_squared_of(predicted: Floats, observed: Floats) -> Estimate:
    """One less the squared error over the variance, averaged over the columns of (n, w)."""
    variance = observed.var(axis=0) + NEGLIGIBLE**2 * (np.ptp(observed, axis=0) == 0)
    errors = np.square(observed - predicted) / variance
    spreads = np.square(observed - observed.mean(axis=0)) / variance
    unexplained = errors.mean(axis=0)
    # As for a correlation, this is the change from leaving each row out.
    influence = ((unexplained * spreads - errors) / np.maximum(len(errors) - spreads, 1)).mean(axis=1)
    return Estimate(float(1 - unexplained.mean()), influence, _effective_df(spreads.mean(axis=1) - 1))


def _effective_df(parts: Floats) -> float:
    """Satterthwaite's degrees of freedom for the sum of their squares: few, if a few parts dominate it."""
    squares = np.square(parts)
    unevenness = squares.var() * len(squares)
    return max(2 * squares.sum() ** 2 / unevenness, _FEWEST_DF) if unevenness else np.inf


@dataclass(frozen=True)
class Sampling:
    """How the rows were drawn and scored.

    Rows of one of the ``groups`` are dependent. ``held_out`` scores come from folds that share training data.
    A ``regressed`` figure comes from a regression that is cross-validated in these rows.
    """

    groups: Integers | None = None
    held_out: bool = False
    regressed: bool = False

    def of_rows(self, rows: Mask) -> "Sampling":
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        return replace(self, groups=groups)

    def plain(self, estimate: Estimate) -> Interval:
        margin = self._reach(estimate) * np.sqrt(self._variance(estimate))
        return Interval(estimate.value, estimate.value - margin, estimate.value + margin)

    def loss(self, estimate: Estimate) -> Interval:
        """For a mean error, which is positive and skewed: the interval is made on the log scale."""
        value, _, high = self.plain(estimate)
        factor = np.exp((high - value) / value) if value else 1
        return Interval(value, value / factor, value * factor)

    def gain(self, estimate: Estimate) -> Interval:
        """For the gain from a fitted slope.

        A slope near 0 leaves no influence to measure, so the margin includes what chance alone can gain.
        """
        by_chance = chdtri(1, 0.05) * self._shared / len(estimate.influence)
        margin = np.hypot(self.plain(estimate).high - estimate.value, by_chance)
        return Interval(estimate.value, estimate.value - margin, estimate.value + margin)

    def r_squared(self, estimate: Estimate) -> Interval:
        """Made for the logarithm of the unexplained share, so that it stays below 1."""
        unexplained = max(1 - estimate.value, NEGLIGIBLE)
        factor = np.exp(self.gain(Estimate(0, estimate.influence / unexplained, estimate.df)).high)
        return Interval(estimate.value, 1 - unexplained * factor, 1 - unexplained / factor)

    def auc(self, estimate: Estimate, sizes: tuple[int, int]) -> Interval:
        """Wilson's interval, for a share of as many trials as would give this variance.

        Near 1 the influences vanish, so the classes' ``sizes`` cap the trials (after Hanley and McNeil).
        """
        area, variance = estimate.value, self._variance(estimate)
        overlap = (1 - area) / (2 - area) + area / (1 + area)
        trials = sizes[0] * sizes[1] / (1 + (sum(sizes) / 2 - 1) * overlap)
        if variance > 0:
            trials = min(trials, area * (1 - area) / variance)
        pull = self._reach(estimate) ** 2 / trials
        centre, margin = area + pull / 2, np.sqrt(pull * area * (1 - area) + pull**2 / 4)
        return Interval(area, (centre - margin) / (1 + pull), (centre + margin) / (1 + pull))

    def correlation(self, first: Floats, second: Floats, df: int, width: int = 1) -> Interval:
        """Of two sets of residuals (n,) that have ``df`` degrees of freedom, on Fisher's scale.

        If ``second`` is the best combination of ``width`` columns, the margin is Scheffé's.
        """
        if not (first.any() and second.any()) or df < 3:
            return Interval(np.nan, np.nan, np.nan)
        first, second = first / np.linalg.norm(first), second / np.linalg.norm(second)
        r = float(np.clip(first @ second, -_ALMOST_ONE, _ALMOST_ONE))
        # What leaving each row out would change, which for an extreme row is more than its slope suggests.
        without = (r - first * second) / np.sqrt(np.maximum((1 - first**2) * (1 - second**2), NEGLIGIBLE))
        influence = np.arctanh(r) - np.arctanh(without.clip(-_ALMOST_ONE, _ALMOST_ONE))
        fisher = Estimate(np.arctanh(r), influence, _effective_df(second))
        # Influences understate the variance in a small sample, where normal theory is the better guide.
        variance = max(self._variance(fisher) * (len(first) / df) ** 2, 1 / (df - 2))
        margin = self._reach(fisher) * np.sqrt(variance * chdtri(width, 0.05) / chdtri(1, 0.05))
        return Interval(r, np.tanh(fisher.value - margin), np.tanh(fisher.value + margin))

    @property
    def _shared(self) -> float:
        if self.held_out:
            return SHARED_TRAINING
        return SHARED_REGRESSION if self.regressed else 1

    def _count(self, estimate: Estimate) -> int:
        """How many independent units there are."""
        return len(estimate.influence) if self.groups is None else int(self.groups.max()) + 1

    def _variance(self, estimate: Estimate) -> float:
        count = self._count(estimate)
        return float(np.square(unit_sums(estimate.influence, self.groups)).sum() * count / max(count - 1, 1))

    def _reach(self, estimate: Estimate) -> float:
        """How many standard errors an interval reaches to each side. NaN if there is only one unit."""
        df = min(
            self._count(estimate) - 1, estimate.df, _effective_df(unit_sums(estimate.influence, self.groups))
        )
        return float(stdtrit(df, 0.975) * np.sqrt(self._shared))
