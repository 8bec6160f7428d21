"""Every column that a term can name, looked up in order of precedence."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pedecure.dataset.phenotypes import sources
from pedecure.dataset.phenotypes.sheet import Roster, Sheet
from pedecure.errors import DataError, MissingInputError, PedecureError, UsageError, some, suggestion
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import ids
from pedecure.tables.text import read_columns, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    """The cells of one name. A row may have several, from repeated lines or from several tables."""

    name: str
    origin: str
    cells: Callable[[RowId], list[tuple[str, str]]]  # each cell with the name of its file
    sheets: Sequence[Sheet] = ()
    description: Mapping[str, Any] = field(default_factory=dict)


class Tables:
    """The phenotype tables of a run. Those of lower precedence are read only if a column is not found."""

    def __init__(self, settings: Settings, rows: Sequence[RowId]) -> None:
        self._settings = settings
        self._roster = Roster(rows, settings)
        self._roots = sources.dataset_roots(settings.bids_dir)
        by_session = self._roster.session_labels or any(row.session for row in rows)
        self._sessions_first = bool(by_session) and not settings.phenotypes
        self._main = [self._join(path) for path in settings.phenotypes] or self._default_tables()

    def find(self, name: str, derived: pd.DataFrame, pending: Collection[str]) -> Column | str | None:
        """The column of this name, or else of this name in another case. A pending one is only a name."""
        for fold in (str, str.casefold):
            for tier in self._tiers(derived, pending):
                names = list(dict.fromkeys(known for known in _names(tier) if fold(known) == fold(name)))
                if len(names) > 1:
                    raise UsageError(f"'{name}' could be any of {some(names)}. Type it in the column's case.")
                if names:
                    return self._column(names[0], tier)
        return None

    def unknown(self, name: str, derived: pd.DataFrame, pending: Collection[str]) -> PedecureError:
        """The error for a name that no table has."""
        known = [known for tier in self._tiers(derived, pending) for known in _names(tier)]
        if not self._main:
            return MissingInputError(
                f"No table has a column '{name}': {self._settings.bids_dir} and its raw dataset have no "
                "participants.tsv. Give your table with --phenotypes."
            )
        files = some((sheet.path.name for sheet in self._main), 3)
        return UsageError(f"There is no column '{name}' in {files}. {suggestion(name, known)}")

    def _tiers(self, derived: pd.DataFrame, pending: Collection[str]) -> Iterator[Any]:
        yield self._sessions if self._sessions_first else self._main
        yield self._main if self._sessions_first else self._sessions
        yield derived
        yield frozenset(pending)
        yield self._feature_tables

    def _column(self, name: str, tier: Any) -> Column | str:
        if isinstance(tier, frozenset):
            return name
        if isinstance(tier, pd.DataFrame):
            values = {row: repr(float(value)) for row, value in tier[name].items()}
            return Column(name, "the features", lambda row: [(values.get(str(row), ""), "the features")])
        sheets = [sheet for sheet in tier if name in sheet.cells.columns]
        if not any(sheet.lines for sheet in sheets):
            examples = some((row.source or row.participant for row in sheets[0].unmatched), 3) or "none"
            raise DataError(
                f"No row of {sheets[0].path} matches the features by id and session (its other ids: "
                f"{examples}). {self._roster.advice(sheets[0].cells)}"
            )
        found: dict[RowId, list[tuple[str, str]]] = {}
        for sheet in sheets:
            cells, file = sheet.cells.loc[:, sheet.cells.columns == name].to_numpy().tolist(), sheet.path.name
            for row, lines in sheet.lines.items():
                found.setdefault(row, []).extend((cell, file) for line in lines for cell in cells[line])
        entries = (sheet.descriptions.get(name.casefold()) for sheet in sheets)
        origin = some((sheet.path.name for sheet in sheets), 2)
        return Column(name, origin, lambda row: found.get(row, []), sheets, next(filter(None, entries), {}))

    def _default_tables(self) -> list[Sheet]:
        sheets = []
        for path in next(filter(None, map(sources.default_tables, self._roots)), []):
            try:
                sheets.append(self._join(path))
            except PedecureError as error:
                if path.name == "participants.tsv":
                    raise
                log.warning("Skipping a table that was not asked for. %s", error)
        return sheets

    def _join(self, path: Path) -> Sheet:
        cells = read_table(path, allow_repeated_names=True)
        named = ids.named_id_columns(cells.columns, self._settings.id_column)
        if not named and path.name.endswith("_sessions.tsv"):
            cells = cells.assign(participant_id=path.name.removesuffix("_sessions.tsv"))
        # Under any other heading, a first column of numbers may be row numbers, and not ids.
        first = [name for name in cells.columns[:1] if not all(map(str.isdigit, cells.iloc[:, 0]))]
        named = ids.named_id_columns(cells.columns, self._settings.id_column)
        return self._roster.join(path, cells, named or first)

    @cached_property
    def _sessions(self) -> list[Sheet]:
        return [self._join(path) for path in next(filter(None, map(sources.session_tables, self._roots)), [])]

    @cached_property
    def _feature_tables(self) -> list[Sheet]:
        settings = self._settings
        typed = (
            *settings.outcome,
            *settings.nuisance,
            settings.where,
            settings.groups,
            settings.permute_within,
        )
        text = " ".join(filter(None, typed)).casefold()

        def needed(names: list[str]) -> list[str]:
            keys = [ids.feature_id_column(names, settings.id_column), ids.session_column(names) or ""]
            return keys + [name for name in names if name.casefold() in text]

        frames = {path: read_columns(path, needed) for path in settings.table}
        return [
            self._roster.join(path, cells, [ids.feature_id_column(list(cells.columns), settings.id_column)])
            for path, cells in frames.items()
        ]


def _names(tier: Any) -> Collection[str]:
    return [name for sheet in tier for name in sheet.cells.columns] if isinstance(tier, list) else list(tier)
