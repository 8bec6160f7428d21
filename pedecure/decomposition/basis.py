"""The wide nuisance basis: all that the tests take out of the outcome and of the scores.

A nuisance effect that the basis cannot follow passes for an outcome pattern. So whatever the fit used, the
basis has a curve for each number, and lets each term's effect differ with each other term.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pedecure.decomposition.arrays import Floats, orthonormalizing
from pedecure.decomposition.curves import Expansion, choose_knots, with_finer_knots
from pedecure.decomposition.terms import Kind, Term

CURVED_KINDS = (Kind.NUMBER, Kind.STRAIGHT)
# The basis may grow to these shares of the rows: by slopes within categories, and by any other products.
_SHARE_FOR_SLOPES, _SHARE_FOR_PRODUCTS = 0.25, 0.1
_MOST_PRODUCT_COLUMNS = 500


class Basis:
    """Orthonormal ``columns`` (n, r), the first of which is constant.

    ``curved`` names the terms that have splines, and ``products`` the pairs of terms that interact.
    """

    def __init__(self, nuisance: Sequence[Term], outcome: Floats) -> None:
        """``outcome`` (k, n) matters only if it is itself a product of terms, as group by time is."""
        n = outcome.shape[1]
        knots = choose_knots(nuisance, CURVED_KINDS)
        rows_each = n // max(sum(at is not None for at in knots), 1)
        finer = [
            None if at is None else with_finer_knots(term.columns[:, 0], at, rows_each)
            for term, at in zip(nuisance, knots, strict=True)
        ]
        main = Expansion(nuisance, n, finer)
        self.columns = np.column_stack([np.ones(n), main.columns]) / np.sqrt(n)
        self.curved = main.curved
        self.products: list[tuple[str, str]] = []
        self.outcome_rank = _rank(self.residuals(outcome))
        widest = self.columns.shape[1] + _MOST_PRODUCT_COLUMNS
        for share, first, second in _pairs(nuisance):
            if self.columns.shape[1] + first.width * second.width > min(share * n, widest):
                continue
            added = self._beyond(_product(first, second))
            left = self.residuals(outcome)
            if added.size and _rank(left - left @ added @ added.T) == self.outcome_rank:
                self.columns = np.hstack([self.columns, added])
                self.products.append((first.name, second.name))

    @property
    def df(self) -> int:
        """The degrees of freedom that it leaves."""
        return self.columns.shape[0] - self.columns.shape[1]

    def residuals(self, values: Floats) -> Floats:
        """What it leaves of values (..., n)."""
        flat = values.reshape(-1, values.shape[-1])
        return (flat - flat @ self.columns @ self.columns.T).reshape(values.shape)

    def _beyond(self, columns: Floats) -> Floats:
        """Orthonormal columns that span what these (n, c) add."""
        left = self.residuals(columns.T).T
        left = left[:, np.square(left).sum(axis=0) > 1e-10 * np.square(columns).sum(axis=0)]
        added = self.residuals((left @ orthonormalizing(left)).T).T  # again, to remove rounding error
        return added @ orthonormalizing(added)


def _pairs(terms: Sequence[Term]) -> Iterator[tuple[float, Term, Term]]:
    """Pairs of terms with the share of the rows that they may fill: slopes first, and narrow ones first."""
    is_category = {
        term.name: term.kind is Kind.CATEGORY or len(np.unique(term.columns)) == 2 for term in terms
    }
    pairs = [pair for pair in combinations(terms, 2) if not set(pair[0].sources) & set(pair[1].sources)]
    pairs.sort(key=lambda pair: (pair[0].width * pair[1].width, sorted(term.name for term in pair)))
    for are_slopes, share in ((True, _SHARE_FOR_SLOPES), (False, _SHARE_FOR_PRODUCTS)):
        for first, second in pairs:
            if (is_category[first.name] != is_category[second.name]) == are_slopes:
                yield share, first, second


def _product(first: Term, second: Term) -> Floats:
    left, right = (term.columns - term.columns.mean(axis=0) for term in (first, second))
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _rank(rows: Floats) -> int:
    """Of rows that had unit variance before something was taken out of them."""
    return int((np.linalg.eigvalsh(rows @ rows.T) > 1e-8 * rows.shape[1]).sum())
