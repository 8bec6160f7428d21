"""Nuisance terms as columns that can follow a curve, and their effect on a score in any cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Mask, orthonormalizing
from pedecure.decomposition.terms import Kind, Term, with_ingredients
from pedecure.errors import DataError, some

SPLINE_DF = 4
_ROWS_PER_COLUMN = 5
# From these numbers of rows for each spline, a test's splines have free tails, and then more knots.
_ROWS_FOR_TAILS, _ROWS_FOR_MORE, _MORE_KNOTS = 50, 400, (0.01, 0.15, 0.85, 0.99)


def spline(values: Floats, knots: Floats) -> Floats:
    """A natural cubic spline's columns (n, knots − 1): the straight line, and then its bends.

    Each bend is cubic between the knots and straight beyond them, so nothing swings wildly in a new cohort.
    """
    values, knots = ((part - knots[0]) / (knots[-1] - knots[0]) for part in (values, knots))
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    ramps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([values, ramps[:, :-1] - ramps[:, -1:]])


def choose_knots(terms: Sequence[Term], kinds: Sequence[Kind]) -> list[Floats | None]:
    """Knots for each term of these kinds, and None for a term that enters as it is.

    Of several terms made from the same columns, such as age and its square, only the first bends. A small
    sample gets fewer knots. No rule here sees the outcome.
    """
    first_of_its_sources: dict[object, int] = {}
    for index, term in enumerate(terms):
        if term.kind in kinds and len(np.unique(term.columns)) > 2:
            first_of_its_sources.setdefault(frozenset(term.sources) or index, index)
    knots: list[Floats | None] = [None] * len(terms)
    for index in first_of_its_sources.values():
        values = terms[index].columns[:, 0]
        spare = len(values) // _ROWS_PER_COLUMN - sum(term.width for term in terms)
        df = min(1 + spare // len(first_of_its_sources), SPLINE_DF)
        knots[index] = _quantile_knots(values, df) if df > 1 else None
    return knots


def with_finer_knots(values: Floats, knots: Floats, rows_each: int) -> Floats:
    """More freedom, above all in the tails, where the few people with extreme values can fake an effect."""
    if rows_each < _ROWS_FOR_TAILS:
        return knots
    # With two knots at and beyond each end, the spline is a full cubic as far as the values go.
    low, high = values.min(), values.max()
    more = [low, high, 2 * low - knots[0], 2 * high - knots[-1]]
    for knot in [*more, *np.quantile(values, _MORE_KNOTS if rows_each >= _ROWS_FOR_MORE else [])]:
        if np.abs(knots - knot).min() > 1e-6 * np.ptp(knots):
            knots = np.sort(np.append(knots, knot))
    return knots


def _quantile_knots(values: Floats, df: int) -> Floats:
    distinct, shares = np.unique(values), np.linspace(0.05, 0.95, df + 1)
    if len(distinct) <= df + 1:
        return distinct
    knots = np.quantile(values, shares)
    # Many tied values, such as zeros, would put knots on top of each other.
    is_apart = np.diff(knots).min() > 1e-6 * np.ptp(knots)
    return knots if is_apart else np.quantile(distinct, shares)


@dataclass(frozen=True)
class Effect:
    """One term's part in k scores: its columns times ``slopes`` (columns, k), less their training ``mean``.

    A category has a column for each of its ``levels``, and a number with ``knots`` those of a spline.
    Beyond its ``bounds`` a spline stays level, since the slope at its ends is too uncertain to carry on.
    """

    name: str
    levels: tuple[str, ...]
    knots: Floats | None
    slopes: Floats
    mean: Floats
    bounds: tuple[float, float] = (-np.inf, np.inf)
    ingredient_levels: tuple[str, ...] = ()

    def columns(self, term: Term) -> Floats:
        """This effect's columns for any cohort's values. A level that it lacks has a row of zeros."""
        if term.ingredients and term.ingredient_levels != self.ingredient_levels:
            raise DataError(
                f"The columns of '{self.name}' mean something else here, as training had the levels "
                f"{some(self.ingredient_levels)}. Train with plain terms, which allow for other levels."
            )
        width = 1 if self.knots is not None else len(self.slopes)
        if bool(self.levels) != bool(term.levels) or (not self.levels and term.width != width):
            trained = (
                f"categories, such as '{self.levels[0]}'" if self.levels else f"{width} numeric column(s)"
            )
            raise DataError(
                f"In training '{self.name}' was coded as {trained}. Code it in the same way here."
            )
        if not self.levels:
            return (
                term.columns
                if self.knots is None
                else spline(term.columns[:, 0].clip(*self.bounds), self.knots)
            )
        return 1.0 * (self._positions(term)[term.codes, None] == np.arange(len(self.levels)))

    def of(self, term: Term) -> Floats:
        """The effect (n, k). A level that training never saw gets the training average, which is zero."""
        columns = self.columns(term)
        known = columns.any(axis=1, keepdims=True) if self.levels else True
        return (columns @ self.slopes - self.mean) * known

    def unseen(self, term: Term) -> list[str]:
        """The levels of a cohort that training never saw."""
        return [level for level, at in zip(term.levels, self._positions(term), strict=True) if at < 0]

    def _positions(self, term: Term) -> np.ndarray:
        folded = {level.casefold(): at for at, level in enumerate(self.levels)}
        exact = pd.Index(self.levels).get_indexer(pd.Index(term.levels))
        return np.where(exact < 0, [folded.get(level.casefold(), -1) for level in term.levels], exact)


def _bounds(term: Term, knots: Floats | None) -> tuple[float, float]:
    """A little beyond the term's range, in steps that give away nobody's value."""
    if knots is None:
        return -np.inf, np.inf
    step = np.ptp(knots) / 4
    below, above = (
        max(gap, 0) // step + 2 for gap in (knots[0] - term.columns.min(), term.columns.max() - knots[-1])
    )
    return float(knots[0] - below * step), float(knots[-1] + above * step)


def total_effect(effects: Sequence[Effect], terms: Sequence[Term]) -> Floats | float:
    """What the nuisance terms add to each adjusted score: (n, k)."""
    by_name = {term.name: term for term in with_ingredients(terms)}
    return sum((effect.of(by_name[effect.name]) for effect in effects), 0.0)


class Expansion:
    """The nuisance terms of a sample as Q: orthogonal ``columns`` (n, q) of unit variance.

    A term that has ``knots`` enters as a spline.
    """

    def __init__(self, terms: Sequence[Term], n: int, knots: Sequence[Floats | None]) -> None:
        self._blanks = [
            Effect(
                term.name,
                term.levels,
                at,
                np.zeros((term.width, 0)),
                np.zeros(0),
                _bounds(term, at),
                term.ingredient_levels,
            )
            for term, at in zip(terms, knots, strict=True)
        ]
        self._raw = [blank.columns(term) for blank, term in zip(self._blanks, terms, strict=True)]
        raw = np.hstack([np.empty((n, 0)), *self._raw])
        raw -= raw.mean(axis=0)
        self._from_raw = orthonormalizing(raw) * np.sqrt(n)
        self.columns = raw @ self._from_raw

    @property
    def curved(self) -> list[str]:
        """The names of the terms that are splines."""
        return [blank.name for blank in self._blanks if blank.knots is not None]

    def effects(self, slopes: Floats, rows: Mask) -> tuple[Effect, ...]:
        """Slopes (q, k) on Q, which were fitted on these rows, as each term's effect."""
        effects, remaining = [], self._from_raw @ slopes
        for blank, raw in zip(self._blanks, self._raw, strict=True):
            term_slopes, remaining = np.split(remaining, [raw.shape[1]])
            means = rows @ raw / rows.sum()
            effect = replace(blank, slopes=term_slopes, mean=means @ term_slopes)
            if blank.levels:
                seen = tuple(level for level, share in zip(blank.levels, means, strict=True) if share)
                effect = replace(effect, levels=seen, slopes=term_slopes[means > 0])
            effects.append(effect)
        return tuple(effects)
