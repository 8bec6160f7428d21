"""The correlations that the app reports. Unlike ``partial_correlations``, they allow for curved effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers, orthonormalizing
from pedecure.decomposition.basis import CURVED_KINDS
from pedecure.decomposition.curves import choose_knots, spline
from pedecure.decomposition.design import ALL_NUISANCE, Design
from pedecure.decomposition.partials import Regression
from pedecure.decomposition.terms import Term
from pedecure.evaluation.statistic import independent_p


@dataclass(frozen=True)
class NuisanceTerm:
    """Where a term's ``straight`` columns and its ``bends`` (perhaps none) lie in the regression."""

    term: Term
    straight: slice
    bends: slice


class Dependence:
    """How scores (c, n) depend on a design's terms.

    An outcome is judged given the wide nuisance basis, and not given other outcomes. A nuisance term is
    judged given the outcomes and the other terms' curves.
    """

    def __init__(self, design: Design, scores: Floats) -> None:
        self.design, self.scores = design, scores
        knots = choose_knots(design.curvable, CURVED_KINDS)
        bent = [(term, at) for term, at in zip(design.curvable, knots, strict=True) if at is not None]
        self.wider = Design(design.outcome, (*design.nuisance, *(_bends(*pair) for pair in bent)))
        self.regression = Regression.of_scores(self.wider, scores)
        places = dict(
            zip((term.name for term, _ in bent), self.wider.slices[len(design.terms) :], strict=True)
        )
        self.nuisance = [
            NuisanceTerm(term, slice(at.start, self.wider.m), slice(0, 0))
            if term.name == ALL_NUISANCE
            else NuisanceTerm(term, at, places.get(term.name, slice(0, 0)))
            for term, at in design.reported[len(design.outcome) :]
        ]

    def outcome_r(self, at: slice) -> Floats:
        """The signed partial correlation with one outcome column, or the adjusted partial R with several."""
        basis = self.design.basis
        columns = basis.residuals(self.design.columns[at])
        products = columns @ columns.T
        regression = Regression(
            np.linalg.inv(products + 1e-12 * self.design.n * np.eye(len(products))),
            self._beyond_basis @ columns.T,
            np.square(self._beyond_basis).sum(axis=1),
            self.design.present[at],
            basis.df + 1,
        )
        return regression.r(slice(0, len(columns)))

    def curve_r(self, place: NuisanceTerm) -> Floats:
        """The adjusted partial R of a term's bends, beyond its straight line."""
        if place.bends.start == place.bends.stop:
            return np.zeros(len(self.scores))
        return np.sqrt(self.regression.adjusted_r_squared(place.bends))

    def nuisance_r(self, place: NuisanceTerm) -> Floats:
        """The size of the dependence on a term, line and curve together, with the sign of the line."""
        return with_curve(self.regression.r(place.straight), self.curve_r(place))

    def p_values(self, units: Integers | None) -> list[Floats]:
        """For each outcome and then each nuisance term. They hold only if no fit has seen these rows."""
        design, basis, found = self.design, self.design.basis, []
        for at in design.slices[: len(design.outcome)]:
            found.append(
                independent_p(self._beyond_basis, basis.residuals(design.columns[at]), units, basis.df)
            )
        centred = self.scores - self.scores.mean(axis=1, keepdims=True)
        for place in self.nuisance:
            tested = np.r_[place.straight, place.bends]
            others = np.delete(self.wider.columns, tested, axis=0).T
            others = others @ orthonormalizing(others)
            scores, columns = (
                rows - rows @ others @ others.T for rows in (centred, self.wider.columns[tested])
            )
            found.append(independent_p(scores, columns, units, design.n - 1 - others.shape[1]))
        return found

    @cached_property
    def _beyond_basis(self) -> Floats:
        return self.design.basis.residuals(self.scores)


def with_curve(line: Floats, curve: Floats) -> Floats:
    """A signed partial correlation, enlarged by the partial R of a curve beyond it."""
    return np.copysign(np.sqrt(line**2 + curve**2 * (1 - line**2)), line)


def association_table(scores: pd.DataFrame, design: Design, method: str, sample: str) -> pd.DataFrame:
    """Rows of the associations file, one for each score and term, with no p-values yet."""
    dependence = Dependence(design, scores.to_numpy().T)
    partial = [dependence.outcome_r(at) for at in design.slices[: len(design.outcome)]]
    partial += [dependence.nuisance_r(place) for place in dependence.nuisance]
    terms = [term for term, _ in design.reported]
    marginal = [
        Regression.of_scores(Design((term,), ()), dependence.scores).r(slice(0, term.width)) for term in terms
    ]
    columns = {
        "method": method,
        "component": np.repeat(scores.columns, len(terms)),
        "variable": [term.name for term in terms] * scores.shape[1],
        "sample": sample,
        "n": design.n,
        "partial_r": np.transpose(partial).ravel(),
        "marginal_r": np.transpose(marginal).ravel(),
        "p": np.nan,
    }
    return pd.DataFrame(columns)


def _bends(term: Term, knots: Floats) -> Term:
    """What a spline adds to the term's best straight line."""
    columns = spline(term.columns[:, 0], knots)
    line, bends = np.split(columns - columns.mean(axis=0), [1], axis=1)
    return Term(f"bends of {term.name}", bends - line @ (line.T @ bends) / (line.T @ line))
