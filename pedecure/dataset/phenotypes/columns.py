"""Every column that a term can name, looked up in order of precedence."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pedecure.dataset.phenotypes import sources
from pedecure.dataset.phenotypes.sheet import Roster, Sheet
from pedecure.errors import DataError, MissingInputError, PedecureError, UsageError, some, suggestion
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import ids
from pedecure.tables.stat_packages import READERS, package_columns
from pedecure.tables.text import read_columns, read_headings, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    """The cells of one name. A row may have several, from repeated lines or from several tables."""

    name: str
    origin: str
    cells: Callable[[RowId], list[tuple[str, str]]]  # each cell with the name of its file
    sheets: Sequence[Sheet] = ()
    description: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Tier:
    """Columns of equal precedence. A column that is yet to be derived is only a name."""

    names: Collection[str]
    column: Callable[[str], Column | str]


class Tables:
    """The phenotype tables of a run. Those of lower precedence are read only if a column is not found."""

    def __init__(self, settings: Settings, rows: Sequence[RowId]) -> None:
        self._settings = settings
        self._roster = Roster(rows, settings)
        self._roots = sources.dataset_roots(settings.bids_dir)
        by_session = self._roster.session_labels or any(row.session for row in rows)
        self._sessions_first = bool(by_session) and not settings.phenotypes
        self._sheets = [self._join(path) for path in settings.phenotypes] or self._found(
            sources.default_tables
        )
        self._main = self._tier(self._sheets)

    def find(self, name: str, derived: pd.DataFrame, pending: Collection[str]) -> Column | str | None:
        """The column of this name, or else of this name in another case. A pending one is only a name."""
        for fold in (str, str.casefold):
            for tier in self._tiers(derived, pending):
                names = [known for known in tier.names if fold(known) == fold(name)]
                if len(names) > 1:
                    raise UsageError(f"'{name}' could be any of {some(names)}. Type it in the column's case.")
                if names:
                    return tier.column(names[0])
        return None

    @property
    def headings(self) -> dict[Path, tuple[str, ...]]:
        """The columns of each given or default table."""
        return {sheet.path: tuple(sheet.cells.columns) for sheet in self._sheets}

    def unknown(self, name: str, derived: pd.DataFrame, pending: Collection[str]) -> PedecureError:
        """The error for a name that no table has."""
        advice = suggestion(name, [known for tier in self._tiers(derived, pending) for known in tier.names])
        if not self._sheets:
            nearest = f" {advice}" if advice.endswith("?") else ""
            return MissingInputError(
                f"No table has a column '{name}': {self._settings.bids_dir} and its raw dataset have no "
                f"participants.tsv. Give your table with --phenotypes.{nearest}"
            )
        files = some((sheet.path.name for sheet in self._sheets), 3)
        return UsageError(f"There is no column '{name}' in {files}. {advice}")

    def _tiers(self, derived: pd.DataFrame, pending: Collection[str]) -> Iterator[_Tier]:
        yield self._sessions if self._sessions_first else self._main
        yield self._main if self._sessions_first else self._sessions
        yield _Tier(list(derived.columns), lambda name: _derived_column(derived[name]))
        yield _Tier(pending, str)
        yield _Tier(
            dict.fromkeys(name for names in self._feature_headings.values() for name in names),
            lambda name: self._tier(self._feature_sheets).column(name),
        )

    def _tier(self, sheets: list[Sheet]) -> _Tier:
        holders: dict[str, list[Sheet]] = defaultdict(list)
        for sheet in sheets:
            for name in dict.fromkeys(sheet.cells.columns):
                holders[name].append(sheet)
        return _Tier(list(holders), cache(lambda name: self._column(name, holders[name])))

    def _column(self, name: str, sheets: list[Sheet]) -> Column:
        if not any(sheet.lines for sheet in sheets):
            others = some((row.source or row.participant for row in sheets[0].unmatched), 3)
            problem = (
                f"its ids are {others}" if others else "no row has the id and session of a selected scan"
            )
            advice = self._roster.advice(sheets[0].cells) if others else ""
            raise DataError(f"Cannot take {name} from {sheets[0].path}: {problem}. {advice}")
        found: dict[RowId, list[tuple[str, str]]] = defaultdict(list)
        for sheet in sheets:
            cells, file = sheet.cells.loc[:, sheet.cells.columns == name].to_numpy().tolist(), sheet.path.name
            for row, lines in sheet.lines.items():
                found[row] += [(cell, file) for line in lines for cell in cells[line]]
        entries = (sheet.descriptions.get(name.casefold()) for sheet in sheets)
        origin = some((sheet.path.name for sheet in sheets), 2)
        return Column(name, origin, lambda row: found.get(row, []), sheets, next(filter(None, entries), {}))

    def _found(self, search: Callable[[Path], list[Path]]) -> list[Sheet]:
        """The tables of the nearest dataset that has any. One that nobody asked for may be unusable."""
        sheets = []
        for path in next(filter(None, map(search, self._roots)), ()):
            try:
                sheets.append(self._join(path))
            except PedecureError as error:
                if path.name == "participants.tsv":
                    raise
                log.warning("Skipping a table. %s", error)
        return sheets

    def _join(self, path: Path) -> Sheet:
        if path.suffix.lower() in READERS:
            cells = package_columns(path, self._needed)
        else:
            cells = read_table(path, allow_repeated_names=True)
        if (
            path.name.startswith("sub-")
            and path.name.endswith("_sessions.tsv")
            and "participant_id" not in cells
        ):
            cells = cells.assign(participant_id=path.name.removesuffix("_sessions.tsv"))
        named = ids.named_id_columns(cells.columns, self._settings.id_column)
        if named:
            return self._roster.join(path, cells, named)
        # Under any other heading, a first column of numbers may be row numbers, and not ids.
        if not all(map(str.isdigit, filter(None, cells.iloc[:, :1].to_numpy().ravel()))):
            sheet = self._roster.join(path, cells, cells.columns[:1].tolist())
            if sheet.lines:
                return sheet
        raise DataError(f"{path} has no participant_id column. {self._roster.advice(cells)}")

    @cached_property
    def _sessions(self) -> _Tier:
        return self._tier(self._found(sources.session_tables))

    @cached_property
    def _feature_headings(self) -> dict[Path, list[str]]:
        return {path: read_headings(path) for path in self._settings.table}

    @cached_property
    def _feature_sheets(self) -> list[Sheet]:
        """All that any term may need from the feature tables, read in one pass over each."""
        sheets = []
        for path, names in self._feature_headings.items():
            if self._named_in_terms(names):
                id_column = ids.feature_id_column(names, self._settings.id_column)
                sheets.append(self._roster.join(path, read_columns(path, self._needed(names)), [id_column]))
        return sheets

    def _needed(self, names: list[str]) -> set[str]:
        """The columns of a large table that may hold its ids or a term."""
        id_columns = ids.named_id_columns(names, self._settings.id_column) or names[:1]
        return {*id_columns, ids.session_column(names) or id_columns[0], *self._named_in_terms(names)}

    def _named_in_terms(self, names: list[str]) -> list[str]:
        settings = self._settings
        typed = [
            *settings.outcome,
            *settings.nuisance,
            settings.where,
            settings.groups,
            settings.permute_within,
        ]
        text = " ".join(filter(None, typed)).casefold()
        return [name for name in names if name.casefold() in text]


def _derived_column(values: pd.Series) -> Column:
    cells = {row: repr(float(value)) for row, value in values.items()}
    return Column(str(values.name), "the features", lambda row: [(cells.get(str(row), ""), "the features")])
