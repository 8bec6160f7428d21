"""Choosing the penalty: the published in-sample rule, and cross-validation along the corrected path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, ratio
from pedecure.decomposition.closed_form import Candidate, Fits, Solutions
from pedecure.decomposition.design import Coded
from pedecure.decomposition.folds import Split, by_training_set
from pedecure.decomposition.partials import Regression
from pedecure.errors import DataError

PUBLISHED_PATH = tuple(Candidate(step / 10) for step in range(101))
CV_PATH = (
    Candidate(0.0),
    *(Candidate(10 ** (step / 2)) for step in range(-4, 5)),
    *(Candidate(np.inf, step / 8) for step in range(9)),
)
# Criteria this close are tied, so that rounding error cannot decide between equal candidates.
_TIE = 1e-10
_VALUES_PER_BATCH = 2**22


@dataclass(frozen=True)
class Tuned:
    """The ``criterion`` (s, v, candidates) along a path, the ``choice`` (s, v) and its ``coefficients``."""

    path: Sequence[Candidate]
    criterion: Floats
    choice: Integers
    coefficients: Floats  # (s, v, k, m)


def fixed(fits: Fits, candidate: Candidate) -> Tuned:
    solutions = fits.solve([candidate])
    return _pick([candidate], solutions, np.where(solutions.valid, 0.0, -np.inf))


def published(fits: Fits) -> Tuned:
    """The R package's rule: walk the grid in pairs until the in-sample criterion stops rising."""
    solutions = fits.solve(PUBLISHED_PATH)
    coefficients = solutions.coefficients[..., 0, :]
    energy = (coefficients @ fits.score_products * coefficients).sum(axis=-1)
    training = _regression(fits.inverse, coefficients @ fits.map_products, energy, fits.coded, fits.masks)
    outcome, *nuisance = (np.sqrt(training.r_squared(columns)) for columns in fits.design.slices)
    varying = np.asarray(sum(training.width(columns) > 0 for columns in fits.design.slices[1:]))
    criterion = np.where(solutions.valid, outcome - ratio(sum(nuisance), varying), -np.inf)

    pairs = criterion[..., :100].reshape(*criterion.shape[:2], 50, 2)
    best = pairs.max(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        stops = (best[..., 2:49] - best[..., 1:48]) / best[..., 1:48] < 0.001
    pair = stops.argmax(axis=-1) + 2
    last = np.take_along_axis(pairs, pair[..., None, None], axis=-2)[..., 0, :]
    choice = np.where(stops.any(axis=-1), 2 * pair + (last[..., 1] > last[..., 0] + _TIE), 100)
    return _pick(PUBLISHED_PATH, solutions, criterion, choice)


def cross_validated(fits: Fits, splits: Sequence[Split]) -> Tuned:
    """For each training set, the candidate whose held-out scores best track the outcome and not the rest."""
    design, solutions = fits.design, fits.solve(CV_PATH)
    tested = np.zeros(fits.masks.shape, dtype=np.intp)
    for split in splits:
        tested[split.parent, split.test] += 1
    pool = _Pool(fits.coded if (tested == fits.masks).all() else design.code(tested > 0), tested, solutions)
    target = fits.orientation(solutions.coefficients)

    # Fit a batch of inner training sets along the whole path, and score the rows that each leaves out.
    uses = [same for _, same in by_training_set(splits)]
    versions = solutions.valid.shape[1]
    batch = max(_VALUES_PER_BATCH // (design.n * (design.m + versions * design.k)), 1)
    for start in range(0, len(uses), batch):
        inner = Fits(fits.gram, design, np.stack([use[0].train for use in uses[start : start + batch]]))
        found = inner.solve(CV_PATH)
        # Components of different folds may be pooled only once they point the same way.
        upright = inner.orientation(found.coefficients).mT @ found.coefficients if design.k > 1 else None
        for index, use in enumerate(uses[start : start + batch]):
            for split in use:
                coefficients = (
                    found.coefficients[index] if upright is None else target[split.parent] @ upright[index]
                )
                flat = coefficients.reshape(1, versions, -1, design.m)
                pool.add(
                    split, inner.map_scores.of_set(index).at(split.test).combine(flat), found.valid[index]
                )

    # The criterion: r with the outcome, less the root of the nuisance terms' summed R².
    held_out = pool.regression()
    leakage = sum(held_out.adjusted_r_squared(columns) for columns in design.slices[len(design.outcome) :])
    if design.entangled:
        leakage = np.maximum(leakage, held_out.adjusted_r_squared(slice(design.k, design.m)))
    merit = (held_out.r(slice(0, design.k)) - np.sqrt(leakage)).reshape(*pool.valid.shape, -1).mean(axis=-1)
    return _pick(CV_PATH, solutions, np.where(pool.valid, merit, -np.inf))


class _Pool:
    """Running sums of held-out scores. ``tested`` (s, n) counts how often each row is scored."""

    def __init__(self, coded: Coded, tested: Integers, solutions: Solutions) -> None:
        sets, versions, candidates, k, m = solutions.coefficients.shape
        self.coded, self.tested, self.valid = coded, tested, solutions.valid.copy()
        self.columns = coded.columns.centred(tested)
        self.cross = np.zeros((sets, versions, candidates * k, m))
        self.total, self.squares = np.zeros((2, *self.cross.shape[:-1]))

    def add(self, split: Split, scores: Floats, valid: np.ndarray) -> None:
        self.cross[split.parent] += self.columns.of_set(split.parent).at(split.test).dot(scores)[0]
        self.total[split.parent] += scores[0] @ np.ones(len(split.test))
        self.squares[split.parent] += np.vecdot(scores[0], scores[0])
        self.valid[split.parent] &= valid

    def regression(self) -> Regression:
        sizes, present = self.tested.sum(axis=1), self.coded.present
        products = Coded(self.coded.masks, self.columns.weighted(np.sqrt(self.tested)), present).products
        energy = self.squares - self.total**2 / sizes[:, None, None]
        return _regression(np.linalg.inv(products), self.cross, energy, self.coded, self.tested)


def _regression(inverse: Floats, cross: Floats, energy: Floats, coded: Coded, rows: np.ndarray) -> Regression:
    """One regression for each set and version. ``rows`` (s, n) counts how often each row takes part."""
    return Regression(inverse, cross, energy, coded.present[:, None, None], rows.sum(axis=1)[:, None, None])


def _pick(
    path: Sequence[Candidate], solutions: Solutions, criterion: Floats, choice: Integers | None = None
) -> Tuned:
    """Take ``choice``, or else the first of the best candidates."""
    best = criterion.max(axis=-1, keepdims=True)
    if np.isneginf(best).any():
        advice = (
            "Use a finite penalty: an infinite one needs more features than nuisance columns, and a "
            "correction needs three residual degrees of freedom."
            if path[0].penalty == np.inf
            else "They must vary between participants, in at least as many ways as the outcome has columns."
        )
        raise DataError(f"The features leave no outcome component to find. {advice}")
    if choice is None:
        choice = (criterion >= best - _TIE).argmax(axis=-1)
    chosen = np.take_along_axis(solutions.coefficients, choice[..., None, None, None], axis=2)[:, :, 0]
    return Tuned(path, criterion, choice, chosen)
