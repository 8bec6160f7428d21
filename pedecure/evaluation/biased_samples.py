"""Drawing a confounded training sample, and a disjoint test sample in which the groups are matched."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from pedecure.decomposition.arrays import Floats, Integers, Mask, ratio
from pedecure.decomposition.terms import Term
from pedecure.errors import UsageError
from pedecure.evaluation.plan import Plan

_TRAIN, _TEST = 200, 80
# With fewer rows than this the sizes shrink, so that a biased draw still has rows to pass over.
_ROWS_FOR_FULL_SIZE = 400
_DIVISIONS = 200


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
        columns = design.columns
        outcome, self._nuisance = columns[: design.k].T, columns[design.k :].T
        self._cases = _cases(design.outcome[0])
        self._groups = np.arange(n) if plan.groups is None else plan.groups
        sides = 2.0 * self._cases - 1
        # Each term is turned the way it already leans, so that the bias adds to the study's own confounding.
        leanings = [
            _z_scored(columns[at] @ sides @ columns[at]) for at in design.slices[len(design.outcome) :]
        ]
        self._training_weights = expit(settings.bias * sides * _z_scored(np.sum(leanings, axis=0)))
        # Test pairs start from the rarer side, and from those of it who resemble the other side.
        self._rarer = self._cases if self._cases.mean() <= 0.5 else ~self._cases
        propensity = (
            self._rarer.mean() + self._nuisance @ np.linalg.lstsq(self._nuisance, 1.0 * self._rarer)[0]
        )
        self._pair_weights = (1 - propensity).clip(0.02, 1)
        # Measured from where a sample with as many cases as others would have its mean.
        self._outcome = outcome - (outcome[self._cases].mean(axis=0) + outcome[~self._cases].mean(axis=0)) / 2
        if 2 * self._rarer.sum() < self.test_size + 6:
            raise UsageError(
                f"A balanced test sample of {self.test_size} would leave too few of the {self._rarer.sum()} "
                "in the smaller outcome group for training. Lower --study-test-size."
            )
        self._pool_random = plan.random("pools")
        if plan.groups is not None:  # refuse groups that cannot be divided now, not after the fit
            self.draw(plan.random("trial"))

    def draw(self, random: np.random.Generator) -> tuple[Integers, Integers]:
        """Training rows and test rows, which share no group."""
        test = self._matched_pairs(np.ones(len(self._groups), dtype=bool), random)
        if len(free := self._outside(test)) < self.train_size:  # large groups, such as sites
            test = self._matched_pairs(self._pools[random.integers(len(self._pools))], random)
            free = self._outside(test)
        return np.sort(_weighted(free, self._training_weights, self.train_size, random)), np.sort(test)

    def _outside(self, test: Integers) -> Integers:
        return np.flatnonzero(~np.isin(self._groups, self._groups[test]))

    @cached_property
    def _pools(self) -> list[Mask]:
        """Sets of whole groups that can supply a test sample, and leave enough rows for training."""
        sizes, random, pools = np.bincount(self._groups), self._pool_random, []
        for _ in range(_DIVISIONS):
            order = random.permutation(len(sizes))
            room = random.integers(self.test_size, sizes.sum() - self.train_size + 1)
            pool = np.isin(self._groups, order[sizes[order].cumsum() <= room])
            if 2 * min(np.bincount(self._rarer[pool], minlength=2)) >= self.test_size + 1:
                pools.append(pool)
        if not pools:
            raise UsageError(
                f"The groups cannot be divided into a balanced test sample of {self.test_size} and a "
                f"training sample of {self.train_size}. Lower --study-train-size or --study-test-size."
            )
        return pools

    def _matched_pairs(self, pool: Mask, random: np.random.Generator) -> Integers:
        rarer, others = np.flatnonzero(pool & self._rarer), np.flatnonzero(pool & ~self._rarer)
        firsts = _weighted(rarer, self._pair_weights, self.test_size // 2, random)
        outcome, nuisance = self._outcome[others], self._nuisance[others]
        sizes = np.square(outcome).sum(axis=1) * np.square(nuisance).sum(axis=1)
        sizes += 1e-6 * random.random(len(others))
        # Each partner brings the sums of outcome times nuisance nearest to 0. With two groups that is the
        # closest match, once it makes up for what the earlier ones missed.
        sums, partners = np.zeros((outcome.shape[1], nuisance.shape[1])), []
        for row in [*firsts, *firsts[: self.test_size % 2]]:
            sums += np.outer(self._outcome[row], self._nuisance[row])
            best = np.argmin(sizes + 2 * np.vecdot(outcome, nuisance @ sums.T))
            sums += np.outer(outcome[best], nuisance[best])
            sizes[best] = np.inf
            partners.append(others[best])
        return np.concatenate([firsts, partners])


def _cases(outcome: Term) -> Mask:
    if outcome.levels:
        return np.asarray(outcome.columns.any(axis=1))
    values = outcome.columns[:, 0]
    above = values > np.median(values)
    return above if above.any() else values == values.max()


def _weighted(rows: Integers, weights: Floats, count: int, random: np.random.Generator) -> Integers:
    chances = weights[rows] + 1e-12
    return random.choice(rows, count, replace=False, p=chances / chances.sum())


def _z_scored(values: Floats) -> Floats:
    return ratio(values - values.mean(), values.std())
