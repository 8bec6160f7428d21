"""Variables as model terms: numbers stay numbers, and text or categories become indicator columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.errors import DataError

MOST_LEVELS = 500


class Kind(Enum):
    """What a term is, which decides whether its effect may be a curve."""

    NUMBER = auto()  # one quantity
    STRAIGHT = auto()  # one quantity that the fit is to keep straight, named as in linear(age)
    CATEGORY = auto()
    COLUMNS = auto()  # several numeric columns that were given together, such as a polynomial


@dataclass(frozen=True)
class Term:
    """One variable, as ``columns`` (n, width).

    A category also has ``codes`` into its ``levels``. ``sources`` names the phenotype columns that the term
    was computed from: ``age`` for ``scale(age)``. A product such as ``age:sex``, or a polynomial, also has
    those columns as ``ingredients``, and ``labels`` for its own.
    """

    name: str
    columns: Floats
    kind: Kind = Kind.COLUMNS
    codes: Integers | None = None
    levels: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    ingredients: tuple["Term", ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    def take(self, rows: Integers) -> "Term":
        codes = None if self.codes is None else self.codes[rows]
        ingredients = tuple(part.take(rows) for part in self.ingredients)
        return replace(self, columns=self.columns[rows], codes=codes, ingredients=ingredients)

    @property
    def is_product(self) -> bool:
        return len(self.ingredients) > 1

    @property
    def ingredient_levels(self) -> tuple[str, ...]:
        """The levels that give a product's columns their meaning."""
        return tuple(level for part in self.ingredients for level in part.levels)

    def directions(self) -> list[str]:
        """For each column, in words, who gets a higher score if that is fitted to the column."""
        if not self.levels:
            names = self.labels or [self.name] * self.width
            return [f"higher {name} scores higher" for name in names]
        # Each later column is orthogonal to the earlier ones, which leaves this contrast.
        reference, first, *later = self.levels
        pairs = [([first, *later], [reference])]
        pairs += [([level], [first, *later[at + 1 :]]) for at, level in enumerate(later)]
        return [
            f"{self.name}: {' or '.join(high)} scores higher than {' or '.join(low)}" for high, low in pairs
        ]


def with_ingredients(terms: Sequence[Term]) -> list[Term]:
    """The terms, and then each number that is only an ingredient of one, since it needs a curve too."""
    found = list(terms)
    for part in (part for term in terms for part in term.ingredients if part.kind is Kind.NUMBER):
        alone = (term for term in found if term.kind is not Kind.COLUMNS and len(term.sources) == 1)
        if all(term.sources[0].casefold() != part.name.casefold() for term in alone):
            found.append(part)
    return found


def as_terms(variables: Any, default_name: str) -> tuple[Term, ...]:
    """Terms from an array, a series, a data frame, or a mapping whose values may have several columns."""
    if variables is None:
        return ()
    if isinstance(variables, Mapping | pd.DataFrame):
        return tuple(_term(str(name), values) for name, values in variables.items())
    if isinstance(variables, pd.Series | pd.Categorical):
        name = getattr(variables, "name", None)
        return (_term(default_name if name is None else str(name), variables),)
    # A list of mixed rows would otherwise turn its numbers into text.
    array = (
        np.array(variables, dtype=object) if isinstance(variables, list | tuple) else np.asarray(variables)
    )
    if array.ndim not in (1, 2):
        raise DataError(f"{default_name} must have one or two dimensions, not {array.ndim}.")
    if array.ndim == 1 or array.shape[1] == 1:
        return (_term(default_name, array.ravel()),)
    return tuple(_term(f"{default_name}{index}", column) for index, column in enumerate(array.T))


def as_categories(term: Term) -> Term:
    """A numeric term with only two values, as two levels. Any other term stays as it is."""
    values, codes = np.unique(term.columns[:, 0], return_inverse=True)
    if term.levels or term.width > 1 or len(values) > 2:
        return term
    return replace(term, codes=codes, levels=tuple(f"{value:g}" for value in values))


def _term(name: str, values: Any) -> Term:
    if np.ndim(values) == 2 or getattr(values, "dtype", np.dtype(object)).kind in "fiu":
        return _numeric(name, values)
    codes, levels = pd.factorize(
        values if hasattr(values, "dtype") else np.array(values, dtype=object), sort=True
    )
    kind, count = infer_dtype(levels), len(levels)
    if codes.min(initial=0) < 0:
        raise _missing(name)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return _numeric(name, values)
    if kind.startswith(("date", "time", "period")):
        raise DataError(f"'{name}' holds dates or durations. Convert them to numbers, such as years.")
    if kind.startswith("mixed"):
        raise DataError(f"'{name}' mixes numbers and text. Correct the stray values, or make it a category.")
    if count > MOST_LEVELS:
        raise DataError(
            f"'{name}' has {count} levels; the limit is {MOST_LEVELS}. Merge levels or use numbers."
        )
    # The first column sets every other level against the reference, which gives components their sign.
    columns = np.column_stack([codes != 0, *(codes == level for level in range(2, count))])
    return Term(name, columns.astype(np.float64), Kind.CATEGORY, codes, tuple(map(str, levels)), (name,))


def _numeric(name: str, values: Any) -> Term:
    labels = tuple(map(str, getattr(values, "columns", ())))
    if hasattr(values, "to_numpy"):
        values = values.to_numpy(dtype=np.float64, na_value=np.nan)
    columns = np.asarray(values, dtype=np.float64).reshape(len(values), -1)
    if not np.isfinite(columns).all():
        raise _missing(name)
    kind = Kind.STRAIGHT if name.replace(" ", "").startswith("linear(") else Kind.NUMBER
    return Term(
        name, columns, kind if columns.shape[1] == 1 else Kind.COLUMNS, sources=(name,), labels=labels
    )


def _missing(name: str) -> DataError:
    return DataError(f"'{name}' holds missing (NaN) or infinite values. Leave out those participants.")
