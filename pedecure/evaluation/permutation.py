"""Is there an outcome pattern beyond the nuisance terms? The test of held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import log

import numpy as np
from scipy.special import chdtrc, ndtr

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.folds import members
from pedecure.errors import DataError
from pedecure.evaluation.correlations import adjusted_names, component_names
from pedecure.evaluation.heldout import Validated
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.rearrangements import Shuffler
from pedecure.evaluation.statistic import studentised
from pedecure.progress import tracked
from pedecure.resources import in_threads

LEVEL = 0.05
DEFAULT_PERMUTATIONS, MOST_FLIPS = 1000, 250
# Beyond both of these, permuting takes minutes to hours.
MOST_ROWS_PERMUTED, MOST_VALUES_PERMUTED = 3000, 5 * 10**6
_MOST_PER_BATCH, _VALUES_PER_BATCH, _VALUES_PER_PASS = 625, 2**20, 2**15


@dataclass(frozen=True)
class OutcomeTest:
    """One-sided tests of the adjusted scores and the outcome components, each by its name.

    ``kind`` is ``permutation`` or ``large-sample``. With several outcome columns, each of the ``p_values``
    allows for the other scores of its kind. ``null`` holds the permutations' statistics for the ``headline``.
    """

    kind: str
    headline: str
    statistics: dict[str, float]
    p_values: dict[str, float]
    n: int
    null: Floats
    is_within_units: bool = False  # whether the outcome varies within most sets of dependent rows

    @property
    def statistic(self) -> float:
        return self.statistics[self.headline]

    @property
    def p(self) -> float:
        return self.p_values[self.headline]


def outcome_test(fits: Sequence[Validated], plan: Plan, n_permutations: int | None) -> OutcomeTest:
    """Test the components of the first of the ``fits``, and the adjusted scores of the last.

    Unless a number of permutations is given, a very large study gets the statistic's limiting distribution.
    """
    shuffler, gram = Shuffler(plan), fits[0].gram
    if shuffler.log_count < -log(LEVEL):
        raise DataError(
            f"The groups and blocks allow too few rearrangements to reach p = {LEVEL}. If --groups names "
            "sites, add that column to --nuisance or --permute-within; otherwise use larger blocks."
        )
    is_small = plan.design.n <= MOST_ROWS_PERMUTED or gram.factor.size <= MOST_VALUES_PERMUTED
    if n_permutations is None and not (gram.complete and is_small):
        return large_sample_test(fits, plan)
    statistics, k = _Statistics(fits, plan), plan.design.k
    count = n_permutations or DEFAULT_PERMUTATIONS
    null, flipped = np.split(_rearranged(statistics, shuffler, count, min(count, MOST_FLIPS)), [count])
    # Shuffles assume equal spreads, and flips symmetric errors, so the larger p-value stands. The flips are
    # fewer, and do not count the observed outcome among them, which would put a floor under p.
    p_values = np.maximum(
        _p_values(null, statistics.observed, k, 1), _p_values(flipped, statistics.observed, k, 0)
    )
    components, adjusted = np.split(p_values, [k])
    headline_null = null[:, k:].max(axis=1) if len(adjusted) else null[:, 0]
    return statistics.result("permutation", components, adjusted, headline_null)


def large_sample_test(fits: Sequence[Validated], plan: Plan) -> OutcomeTest:
    """The same statistics, against their limiting distribution. It errs a little on the safe side."""
    statistics = _Statistics(fits, plan)
    components, adjusted = np.split(statistics.observed, [plan.design.k])
    return statistics.result(
        "large-sample", _limiting_in_turn(components), _limiting_side_by_side(adjusted), np.empty(0)
    )


class _Statistics:
    """From versions of the outcome (v, k, n) to a statistic for each component, then each adjusted score.

    With several outcome columns, the first component's statistic is that of the combination of columns that
    is predicted best, the second's that of the best combination orthogonal to it, and so on. For a permuted
    outcome, the observed earlier combinations are set aside likewise.
    """

    def __init__(self, fits: Sequence[Validated], plan: Plan) -> None:
        self.fits, self.plan, k = fits, plan, plan.design.k
        outcome = plan.design.columns[None, :k]
        if k == 1:
            scores = np.hstack([fits[0].held_out[:, :1], fits[-1].adjusted_held_out]).T[None]
        else:
            scores = self._scores(outcome)
        scores, outcome = plan.design.basis.residuals(scores), plan.design.basis.residuals(outcome)
        self._axes = np.linalg.svd(scores[0, :k] @ outcome[0].T)[2].T  # of the outcome, the strongest first
        self.observed = self._of_residuals(scores, outcome)[0]

    def __call__(self, versions: Floats) -> Floats:
        basis = self.plan.design.basis
        return self._of_residuals(basis.residuals(self._scores(versions)), basis.residuals(versions))

    def result(self, kind: str, components: Floats, adjusted: Floats, null: Floats) -> OutcomeTest:
        """The test that gave these p-values to the components and the adjusted scores."""
        k = len(components)
        names = component_names(k) + adjusted_names(len(adjusted))
        return OutcomeTest(
            kind,
            names[k + int(self.observed[k:].argmax())] if len(adjusted) else names[0],
            dict(zip(names, self.observed.tolist(), strict=True)),
            dict(zip(names, np.concatenate([components, adjusted]).tolist(), strict=True)),
            self.plan.design.n,
            null,
            self.plan.units is not None and 2 * self.plan.units_that_vary > self.plan.units.max(),
        )

    def _scores(self, versions: Floats) -> Floats:
        plan, k, each = self.plan, self.plan.design.k, []
        for fit in self.fits:
            gram = fit.gram.covering(plan.design.with_versions(versions), members(plan.folds))
            each.append(fit.method.outcome_scores(gram, plan.design, versions, plan.training, plan.folds))
        return np.concatenate([each[0][:, :k], each[-1][:, k:]], axis=1)

    def _of_residuals(self, scores: Floats, outcome: Floats) -> Floats:
        k, units = self.plan.design.k, self.plan.units
        products, found = scores[:, :k] @ outcome.mT, []
        products += products.mT.copy()
        for earlier in range(k):
            remaining = self._axes[:, earlier:]
            best = (
                np.linalg.eigh(remaining.T @ products @ remaining)[1][..., -1:].mT @ remaining.T
            )  # (v, 1, k)
            found.append(studentised(best @ scores[:, :k], best @ outcome, units))
        if scores.shape[1] > k:
            found.append(studentised(scores[:, k:], outcome, units))
        return np.hstack(found)


def _rearranged(statistics: _Statistics, shuffler: Shuffler, n_shuffles: int, n_flips: int) -> Floats:
    """Freedman-Lane: shuffle or flip what the basis leaves of the outcome, then tune and fit anew."""
    plan, count = statistics.plan, n_shuffles + n_flips
    outcome = plan.design.columns[: plan.design.k]
    residuals = plan.design.basis.residuals(outcome)
    for_shuffles, for_flips = plan.random("permutations"), plan.random("flips")
    versions = chain(
        (shuffler(residuals, for_shuffles) for _ in range(n_shuffles)),
        (shuffler.flipped(residuals, for_flips) for _ in range(n_flips)),
    )
    values = _VALUES_PER_BATCH if statistics.fits[0].gram.complete else _VALUES_PER_PASS
    batch = min(max(values // outcome.size, 1), _MOST_PER_BATCH)
    sizes = [len(part) for part in np.array_split(np.arange(count), -(-count // batch))]
    batches = (outcome - residuals + np.stack(list(islice(versions, size))) for size in sizes)
    return np.concatenate(
        list(tracked(in_threads(statistics, batches), count, "Shuffles and flips", sizes[0]))
    )


def _p_values(null: Floats, observed: Floats, k: int, itself: int) -> Floats:
    """For the k components and then the adjusted scores. The observed outcome counts ``itself`` times."""

    def share_as_large(draws: Floats, values: Floats) -> Floats:
        return (itself + np.sum(draws >= values - 1e-9, axis=0)) / (itself + len(draws))

    components = np.maximum.accumulate(share_as_large(null[:, :k], observed[:k]))
    # Westfall and Young: each adjusted score against the greatest of those observed to be no larger.
    rising = k + np.argsort(observed[k:])
    adjusted = share_as_large(np.maximum.accumulate(null[:, rising], axis=1), observed[rising])
    return np.concatenate([components, np.maximum.accumulate(adjusted[::-1])[::-1][np.argsort(rising)]])


# Two people's outcomes meet twice in T, once in each one's held-out score. So its variance is at most 2.


def _limiting_side_by_side(statistics: Floats) -> Floats:
    """Normal p-values, with Holm's correction."""
    falling = np.argsort(-statistics)
    p_values = ndtr(-statistics[falling] / np.sqrt(2)) * np.arange(len(statistics), 0, -1)
    return np.maximum.accumulate(p_values).clip(np.finfo(float).tiny, 1)[np.argsort(falling)]


def _limiting_in_turn(statistics: Floats) -> Floats:
    """Scheffé's bound for the best of all combinations of d columns, which for one is the normal p-value."""
    d = np.arange(len(statistics), 0, -1)
    tails = chdtrc(d * (d + 1) / 2, statistics**2 / 2)
    p_values = np.where(statistics > 0, np.where(d > 1, tails, tails / 2), 1 - (d == 1) * tails / 2)
    return np.maximum.accumulate(p_values).clip(np.finfo(float).tiny, 1)
