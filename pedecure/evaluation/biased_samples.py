"""Drawing a confounded training sample, and a disjoint test sample in which the groups are matched."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.errors import UsageError
from pedecure.evaluation.plan import Plan

_TRAIN, _TEST = 200, 80
# With fewer rows than this the sizes shrink, so that a biased draw still has rows to pass over.
_ROWS_FOR_FULL_SIZE = 400


@dataclass(frozen=True)
class StudySettings:
    replicates: int
    train_size: int | None = None
    test_size: int | None = None
    bias: float = 2.0


class BiasedSampler:
    """*Cases* are everyone outside the reference level, or above the median of a numeric outcome."""

    def __init__(self, plan: Plan, settings: StudySettings) -> None:
        design, n = plan.design, plan.design.n
        shrink = min(n / _ROWS_FOR_FULL_SIZE, 1)
        self.train_size = settings.train_size or round(_TRAIN * shrink)
        self.test_size = settings.test_size or 2 * round(_TEST * shrink / 2)
        if (
            not design.nuisance
            or self.train_size + self.test_size > n
            or self.test_size < len(design.terms) + 4
        ):
            raise UsageError(
                "The resampling study needs a nuisance term, and training and test samples "
                f"({self.train_size} and {self.test_size}) that fit in the {n} participants, with at least "
                f"{len(design.terms) + 4} to test. Set --study-train-size and --study-test-size."
            )
        columns = design.whole.dense()
        outcome, self._nuisance = columns[0], columns[design.k :].T
        self._cases = (
            outcome > np.median(outcome) if (outcome > np.median(outcome)).any() else outcome == outcome.max()
        )
        self._groups = np.arange(n) if plan.groups is None else plan.groups
        sides = 2.0 * self._cases - 1
        # Each term is turned the way it already leans, so that the bias adds to the study's own confounding.
        leanings = [
            _z_scored(columns[own] @ sides @ columns[own]) for own in design.slices[len(design.outcome) :]
        ]
        self._training_weights = expit(settings.bias * sides * _z_scored(np.sum(leanings, axis=0)))
        # Test pairs start from the rarer side, and from those of it who resemble the other side.
        self._rarer = self._cases if self._cases.mean() <= 0.5 else ~self._cases
        propensity = (
            self._rarer.mean() + self._nuisance @ np.linalg.lstsq(self._nuisance, 1.0 * self._rarer)[0]
        )
        self._pair_weights = (1 - propensity).clip(0.02, 1)

    def draw(self, random: np.random.Generator) -> tuple[Integers, Integers]:
        """Training rows and test rows, which share no group."""
        test = self._matched_pairs(random)
        free = np.flatnonzero(~np.isin(self._groups, self._groups[test]))
        if len(free) < self.train_size:
            raise UsageError(
                f"Only {len(free)} participants lie outside the test sample's groups, and "
                f"{self.train_size} are needed for training. Lower --study-train-size or "
                "--study-test-size, or use smaller groups."
            )
        return np.sort(_weighted(free, self._training_weights, self.train_size, random)), np.sort(test)

    def _matched_pairs(self, random: np.random.Generator) -> Integers:
        rarer, others = np.flatnonzero(self._rarer), np.flatnonzero(~self._rarer)
        if 2 * len(rarer) < self.test_size + 6:
            raise UsageError(
                f"A balanced test sample of {self.test_size} would leave too few of the {len(rarer)} "
                "in the smaller outcome group for training. Lower --study-test-size."
            )
        firsts = _weighted(rarer, self._pair_weights, self.test_size // 2, random)
        values = self._nuisance[others]
        remoteness = np.square(values).sum(axis=1) + 1e-6 * random.random(len(others))
        # Each match also makes up for what the earlier ones missed, which keeps the groups' means together.
        drift, partners = np.zeros(values.shape[1]), []
        for row in [*firsts, *firsts[: self.test_size % 2]]:
            nearest = np.argmin(remoteness - 2 * values @ (self._nuisance[row] + drift))
            drift += self._nuisance[row] - values[nearest]
            remoteness[nearest] = np.inf
            partners.append(others[nearest])
        return np.concatenate([firsts, partners])


def _weighted(rows: Integers, weights: Floats, count: int, random: np.random.Generator) -> Integers:
    own = weights[rows] + 1e-12
    return random.choice(rows, count, replace=False, p=own / own.sum())


def _z_scored(values: Floats) -> Floats:
    return ratio(values - values.mean(), values.std())
