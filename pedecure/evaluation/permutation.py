"""Is there an outcome pattern beyond the nuisance terms? Tests of a method's held-out scores."""

from dataclasses import dataclass
from functools import partial
from math import lgamma, log

import numpy as np
import pandas as pd
from scipy.special import stdtr

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import design_by_part, members
from pedecure.decomposition.gram import Gram
from pedecure.decomposition.methods import Method
from pedecure.errors import DataError
from pedecure.evaluation.plan import Plan
from pedecure.progress import tracked
from pedecure.resources import in_threads

LEVEL = 0.05
DEFAULT_PERMUTATIONS = 1000
# Beyond this many rows, permuting takes minutes to hours, and half the sample has power enough.
LARGEST_PERMUTED = 3000
_VALUES_PER_BATCH = 2**15
_FEWEST_TO_EXCHANGE = 10


@dataclass(frozen=True)
class OutcomeTest:
    """``kind`` is ``permutation`` or ``split-sample``; ``null`` holds the permutations' statistics."""

    kind: str
    statistic: float
    p: float
    n: int
    null: Floats


def outcome_test(method: Method, gram: Gram, plan: Plan, n_permutations: int | None) -> OutcomeTest:
    """A one-sided test. Unless a number of permutations is given, large studies get the cheaper test."""
    if n_permutations is None and (plan.design.n > LARGEST_PERMUTED or not gram.complete):
        return split_sample_test(method, gram, plan)
    return permutation_test(method, gram, plan, n_permutations or DEFAULT_PERMUTATIONS)


def permutation_test(method: Method, gram: Gram, plan: Plan, count: int) -> OutcomeTest:
    """Freedman-Lane: shuffle what the nuisance terms leave of the outcome, then tune and fit anew."""
    design = plan.design
    outcome = design.columns[: design.k]
    residuals = _beyond_nuisance(design, outcome)
    shuffler, random = Shuffler(plan), plan.random("permutations")
    if shuffler.log_count < -log(LEVEL):
        raise DataError(
            f"The groups and blocks allow too few rearrangements to reach p = {LEVEL}. If --groups names "
            "sites, add that column to --nuisance or --permute-within; otherwise use larger blocks."
        )
    batch = max(_VALUES_PER_BATCH // (design.k * (design.n + design.m**2)), 1)
    sizes = np.diff([*range(0, count, batch), count])
    batches = (
        outcome - residuals + np.stack([shuffler(residuals, random) for _ in range(size)]) for size in sizes
    )
    statistics = partial(_pooled_statistics, method, gram, plan)
    observed = float(statistics(outcome[None])[0])
    null = np.concatenate(list(tracked(in_threads(statistics, batches), count, "Permutations", batch)))
    p = (1 + np.sum(null >= observed - 1e-10)) / (1 + count)
    return OutcomeTest("permutation", observed, float(p), design.n, null)


def split_sample_test(method: Method, gram: Gram, plan: Plan) -> OutcomeTest:
    """Fit and tune on half the folds.

    The rest is an independent sample, on which a robust t test is valid.
    """
    training = plan.folds < (plan.folds.max() + 2) // 2
    tested = np.flatnonzero(~training)
    design = plan.design.take(tested)
    outcome = plan.design.columns[: design.k]
    (scores,) = method.outcome_scores(gram, plan.design, outcome[None], training[None], plan.folds)
    scores, outcome = _beyond_nuisance(design, np.stack([scores, outcome])[..., tested])
    units = np.arange(len(tested)) if plan.groups is None else pd.factorize(plan.groups[tested])[0]
    products = np.bincount(units, (scores * outcome).sum(axis=0))
    count = len(products)
    # Removing the nuisance terms shrinks the products' spread by up to this much.
    shrinkage = max(1 - (design.m + 1) / count, 0.5)
    t = ratio(products.mean() * np.sqrt((count - 1) * shrinkage), products.std())
    p = max(float(stdtr(max(count - 1, 1), -t)), np.finfo(float).tiny)
    return OutcomeTest("split-sample", float(_correlation(scores, outcome)), p, len(tested), np.empty(0))


class Shuffler:
    """Draws rearrangements of the rows that keep blocks, and groups of dependent rows, intact.

    Groups swap places with others of the same size and blocks. Those with too few such peers change sign
    at random instead.
    """

    def __init__(self, plan: Plan) -> None:
        n = plan.design.n
        blocks = np.zeros(n, dtype=np.intp) if plan.blocks is None else plan.blocks
        groups = plan.permuted_whole
        self._flips = groups is not None
        peers: dict[bytes, list[Integers]] = {}
        for rows in (
            pd.Series(blocks)
            .groupby(np.arange(n) if groups is None else pd.factorize(groups)[0])
            .indices.values()
        ):
            rows = rows[np.argsort(blocks[rows], kind="stable")]
            peers.setdefault(blocks[rows].tobytes(), []).append(rows)
        self._peers = [np.stack(rows) for rows in peers.values()]

    @property
    def log_count(self) -> float:
        """The logarithm of how many different statistics the rearrangements can give."""
        flipped = [len(rows) * self._is_flipped(rows) for rows in self._peers]
        # Changing every sign at once turns the scores too, and so changes nothing.
        return sum(lgamma(len(rows) + 1) for rows in self._peers) + log(2) * (sum(flipped) - all(flipped))

    def _is_flipped(self, peers: Integers) -> bool:
        return self._flips and len(peers) < _FEWEST_TO_EXCHANGE

    def __call__(self, values: Floats, random: np.random.Generator) -> Floats:
        shuffled = np.empty_like(values)
        for rows in self._peers:
            moved = values[:, random.permutation(rows)]
            if self._is_flipped(rows):
                moved *= random.choice([-1, 1], (len(rows), 1))
            shuffled[:, rows] = moved
        return shuffled


def _pooled_statistics(method: Method, gram: Gram, plan: Plan, versions: Floats) -> Floats:
    gram = gram.covering(lambda: design_by_part(plan.design.with_versions(versions), members(plan.folds)))
    scores = method.outcome_scores(gram, plan.design, versions, plan.training, plan.folds)
    return _correlation(_beyond_nuisance(plan.design, scores), _beyond_nuisance(plan.design, versions))


def _beyond_nuisance(design: Design, values: Floats) -> Floats:
    """Residuals (..., n) of a regression on the nuisance terms."""
    nuisance = design.columns[design.k :]
    values = values - values.mean(axis=-1, keepdims=True)
    return values - values @ np.linalg.pinv(nuisance, 1e-10) @ nuisance


def _correlation(scores: Floats, outcome: Floats) -> Floats:
    """With one outcome column, this is the partial correlation."""
    sizes = np.linalg.norm(scores, axis=(-2, -1)) * np.linalg.norm(outcome, axis=(-2, -1))
    return ratio((scores * outcome).sum(axis=(-2, -1)), sizes)
