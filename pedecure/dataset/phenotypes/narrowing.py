"""The rows that remain as each condition is applied, and the reason for each row that goes.

Cells are judged only for the rows that remain, so a fault in a row that is not used stops nothing.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes.columns import Column, Tables
from pedecure.dataset.phenotypes.expression import Expression, column_name, without_c
from pedecure.dataset.phenotypes.levels import Levels
from pedecure.dataset.phenotypes.terms import Values, categories_of, ingredients, is_categorical, term_values
from pedecure.dataset.phenotypes.variable import Variable, read_variable
from pedecure.errors import DataError, SelectionError, UsageError, some
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings

# A mistyped column name may hold hyphens, spaces and a unit in brackets, but hardly these.
_COMPUTED = re.compile(r"\w\(|[:*+<>=`]")


@dataclass(frozen=True, eq=False)
class ParsedTerm:
    """An expression with its columns, by the names it uses for them."""

    text: str
    expression: Expression
    columns: dict[str, Column]
    as_labels: bool


class Narrowing:
    """One pass from all the rows to the sample."""

    def __init__(
        self,
        rows: list[RowId],
        tables: Tables,
        derived: pd.DataFrame,
        pending: Collection[str],
        settings: Settings,
        say: Callable[[str], None],
    ) -> None:
        self.rows = rows
        self.excluded: dict[RowId, Exclusion] = {}
        self._tables, self._derived, self._pending = tables, derived, pending
        self._settings, self._say = settings, say
        self._read: dict[tuple[str, bool], Variable] = {}

    def terms(self, texts: Sequence[str], *, as_labels: bool = False) -> list[ParsedTerm]:
        """The terms whose columns are all at hand."""
        terms = []
        for text in dict.fromkeys(texts):
            expression, found = self._parse(text)
            columns = {name: column for name, column in found.items() if isinstance(column, Column)}
            if len(columns) == len(found):
                terms.append(ParsedTerm(text, expression, columns, as_labels))
            for remark in (sheet.remark for column in columns.values() for sheet in column.sheets):
                if remark:
                    self._say(remark)
        return terms

    def keep_complete(self, term: ParsedTerm, note: str = "") -> None:
        """Exclude the rows that lack a value for one of the term's columns."""
        for name, column in term.columns.items():
            if name not in term.expression.optional:
                cells = self._variable(term, name).cells
                self._exclude(
                    None if cell else _why_missing(column, row) + note
                    for row, cell in zip(self.rows, cells, strict=True)
                )

    def keep_where(self, condition: ParsedTerm) -> None:
        """Exclude the rows that do not meet a condition."""
        self.keep_complete(condition, ", which --where needs")
        met = np.asarray(condition.expression.evaluate(condition.expression.tree, self._variables(condition)))
        if met.dtype != bool or met.shape != (len(self.rows),):
            raise UsageError(f'--where "{condition.text}" is not a condition, such as "age >= 60".')
        if not met.any():
            raise SelectionError(f'Nobody meets --where "{condition.text}".')
        self._exclude(None if passes else f"does not meet --where {condition.text}" for passes in met)

    def keep_levels(self, outcomes: list[ParsedTerm]) -> dict[str, pd.Series]:
        """Keep the ``--outcome-levels`` of the first categorical outcome, and return it in their order."""
        term = next((term for term in outcomes if is_categorical(self.values(term))), outcomes[0])
        values = self.categories(term)
        name = column_name(without_c(term.expression.tree))
        levels = self._variable(term, name).levels if name else Levels(term.text, values.cat.categories, {})
        kept = list(dict.fromkeys(map(levels.label, self._settings.outcome_levels)))
        if len(kept) < 2:
            raise UsageError(f"--outcome-levels needs two or more of: {some(values.cat.categories, 12)}.")
        self._exclude(
            None if level in kept else f"{term.text} is {level}, not in --outcome-levels" for level in values
        )
        return {term.text: values.cat.set_categories(kept)}

    def remaining_levels(self, text: str, values: pd.Series) -> pd.Series:
        """What ``keep_levels`` returned, for the rows that are left."""
        values = values.loc[[str(row) for row in self.rows]]
        if lost := [level for level, count in values.value_counts().items() if not count]:
            raise DataError(f"Nobody with {text} {some(lost)} has all the nuisance terms. Leave one out.")
        return values

    def ingredients(self, term: ParsedTerm, values: Values) -> dict[str, Values]:
        return ingredients(term.expression, values, self._variables(term))

    def values(self, term: ParsedTerm, beside: Sequence[ParsedTerm] = ()) -> Values:
        """The term for the rows that are left, without what the terms ``beside`` it cover."""
        variables = self._variables(term)
        values = term_values(term.expression, variables, [other.expression for other in beside])
        for name, variable in variables.items():
            for spellings in variable.levels.merged if variable.values is None else ():
                self._say(f"{name}: {some(repr(cell) for cell in sorted(spellings))} are read as one level.")
            is_coded = variable.values is not None and is_categorical(values) and values.nunique() > 2
            if is_coded and column_name(term.expression.tree):
                self._say(
                    f'{name}: its numbers are read as categories. "I({name})" would make it a quantity.'
                )
        return values

    def quantities(self, term: ParsedTerm) -> list[Variable]:
        """The term's columns for the rows that are left, but for those that it takes as labels."""
        return [self._variable(term, name) for name in term.columns if name not in term.expression.labelled]

    def categories(self, term: ParsedTerm) -> pd.Series:
        """The term as categories, even if it is numeric."""
        if name := column_name(term.expression.tree):
            return self._variable(term, name).categories
        values = self.values(term)
        if values.ndim > 1:
            raise UsageError(f"{term.text} has several columns, so it cannot define groups.")
        return values if is_categorical(values) else categories_of(term.text, values, values.index)

    def _parse(self, text: str) -> tuple[Expression, dict[str, Column | str]]:
        context = self._derived, self._pending
        if whole := self._tables.find(text, *context):
            return Expression(text, is_column=True), {text: whole}
        is_filter = text == self._settings.where
        looks_computed = is_filter or bool(_COMPUTED.search(text))
        try:
            expression = Expression(text)
        except UsageError:
            if looks_computed:
                raise
            raise self._tables.unknown(text, *context) from None
        found = {}
        for name in expression.columns:
            if not (column := self._tables.find(name, *context)):
                raise self._tables.unknown(name if looks_computed else text, *context)
            found[name] = column
        return expression, found

    def _variables(self, term: ParsedTerm) -> dict[str, Variable]:
        return {name: self._variable(term, name) for name in term.columns}

    def _variable(self, term: ParsedTerm, name: str) -> Variable:
        as_labels = term.as_labels or name in term.expression.labelled
        if (name, as_labels) not in self._read:
            self._read[name, as_labels] = read_variable(
                term.columns[name], self.rows, self._settings, self._say, as_labels=as_labels
            )
        return self._read[name, as_labels]

    def _exclude(self, reasons: Iterable[str | None]) -> None:
        gone = {row: Exclusion(reason) for row, reason in zip(self.rows, reasons, strict=True) if reason}
        if gone:
            self.excluded |= gone
            keep = [row not in gone for row in self.rows]
            self.rows = list(compress(self.rows, keep))
            self._read = {key: variable.subset(keep) for key, variable in self._read.items()}
        if not self.rows:
            counts = Counter(self.excluded.values()).most_common()
            raise DataError(f"Nobody is left to analyse: {some((f'{why} ({n})' for why, n in counts), 3)}.")


def _why_missing(column: Column, row: RowId) -> str:
    if column.cells(row):
        return f"no value for {column.name}"
    return f"no row in {column.origin} to give {column.name}"
