"""The sample: the rows that pass the filter and have every term, and those terms' values."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pedecure.dataset.phenotypes.columns import Tables
from pedecure.dataset.phenotypes.levels import is_site_name
from pedecure.dataset.phenotypes.narrowing import Narrowing, ParsedTerm
from pedecure.dataset.phenotypes.terms import Values, coding, is_categorical, require_usable
from pedecure.dataset.phenotypes.variable import refuse_far_values
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """Terms are keyed as typed, aligned with ``rows`` by position, and have no missing values.

    Each is a float series, a categorical series with the reference first, or a frame of floats. ``columns``
    names the columns behind them, and ``sites`` the nuisance terms that look like a site or a scanner.
    """

    rows: tuple[RowId, ...]
    outcome: dict[str, Values]
    nuisance: dict[str, Values]
    groups: pd.Series | None
    blocks: pd.Series | None
    excluded: dict[RowId, Exclusion]
    coding: dict[str, str]
    columns: frozenset[str]
    sites: tuple[str, ...]
    sources: dict[str, tuple[str, ...]]  # the columns behind each term
    ingredients: dict[str, dict[str, Values]]  # their values, for a product or a term of several columns
    headings: dict[Path, tuple[str, ...]] = field(default_factory=dict)  # every phenotype table's columns


class Phenotypes:
    """The phenotype tables, joined to the rows that have features."""

    def __init__(self, settings: Settings, rows: Sequence[RowId]) -> None:
        self._settings = settings
        self._rows = tuple(rows)
        self._tables = Tables(settings, rows)
        self._said: set[str] = set()

    def sample(
        self,
        derived: pd.DataFrame | None = None,
        *,
        pending: Collection[str] = (),
        without: Collection[RowId] = (),
        to_fit: bool = True,
    ) -> Sample:
        """Choose and code the sample.

        ``derived`` holds more columns, indexed by ``str(row)``. Terms that use a ``pending`` column, which is
        yet to be derived, are skipped. Rows ``without`` are left out; the caller gives their reason. Terms
        that are not ``to_fit``, but only to be scored, may be constant.
        """
        settings, gone = self._settings, set(without)
        narrowing = Narrowing(
            [row for row in self._rows if row not in gone],
            self._tables,
            pd.DataFrame() if derived is None else derived,
            pending,
            settings,
            self._say,
        )
        outcome, nuisance = narrowing.terms(settings.outcome), narrowing.terms(settings.nuisance)
        groups = narrowing.terms([settings.groups] if settings.groups else [], as_labels=True)
        blocks = narrowing.terms([settings.permute_within] if settings.permute_within else [], as_labels=True)
        for condition in narrowing.terms([settings.where] if settings.where else []):
            narrowing.keep_where(condition)
        for term in outcome:
            narrowing.keep_complete(term)
        chosen = narrowing.keep_levels(outcome) if settings.outcome_levels and outcome else {}
        for term in nuisance + groups + blocks:
            narrowing.keep_complete(term)

        values = {term.text: narrowing.values(term, beside=nuisance) for term in nuisance}
        values |= {term.text: narrowing.values(term) for term in outcome if term.text not in chosen}
        values |= {text: narrowing.remaining_levels(text, series) for text, series in chosen.items()}
        for text, coded in values.items() if to_fit else ():
            require_usable(text, coded)
        for term in outcome + nuisance:
            if not (settings.keep_outliers or is_categorical(values[term.text])):
                for variable in narrowing.quantities(term):
                    refuse_far_values(variable)
        labels = [
            next((_named(narrowing.categories(t), t) for t in terms), None) for terms in (groups, blocks)
        ]
        return Sample(
            rows=tuple(narrowing.rows),
            outcome={term.text: _named(values[term.text], term) for term in outcome},
            nuisance={term.text: _named(values[term.text], term) for term in nuisance},
            groups=labels[0],
            blocks=labels[1],
            excluded=narrowing.excluded | _without_features(outcome + nuisance + groups + blocks),
            coding={t.text: coding(values[t.text], is_outcome=t in outcome) for t in outcome + nuisance},
            columns=frozenset(
                c.name for t in outcome + nuisance + groups + blocks for c in t.columns.values()
            ),
            sources={t.text: tuple(c.name for c in t.columns.values()) for t in outcome + nuisance},
            ingredients={t.text: narrowing.ingredients(t, values[t.text]) for t in outcome + nuisance},
            headings=self._tables.headings,
            sites=tuple(
                term.text
                for term in nuisance
                if is_categorical(values[term.text]) and any(map(is_site_name, term.columns))
            ),
        )

    def _say(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            log.info("%s", remark)


def load_phenotypes(settings: Settings, rows: Sequence[RowId]) -> Phenotypes:
    """Find the given or default tables, and join them to ``rows`` by id."""
    return Phenotypes(settings, rows)


def _named(values: Values, term: ParsedTerm) -> Values:
    values = values.reset_index(drop=True)
    return values.rename(term.text) if isinstance(values, pd.Series) else values


def _without_features(terms: list[ParsedTerm]) -> dict[RowId, Exclusion]:
    sheets = {
        sheet.path: sheet for term in terms for column in term.columns.values() for sheet in column.sheets
    }
    listed: dict[RowId, Exclusion] = {}
    for sheet in sheets.values():
        for row, count in Counter(sheet.unmatched).items():
            times = f" {count} times" if count > 1 else ""
            listed.setdefault(row, Exclusion(f"listed{times} in {sheet.path.name}, but has no features"))
    return listed
