"""One phenotype table, joined by id to the rows that have features."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pedecure.dataset.phenotypes.sources import column_descriptions
from pedecure.errors import some
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import ids
from pedecure.tables.numbers import is_number


@dataclass(frozen=True)
class Sheet:
    """``lines`` gives each row's lines in ``cells``, and ``unmatched`` the table's other ids."""

    path: Path
    cells: pd.DataFrame
    lines: dict[RowId, list[int]]
    unmatched: list[RowId]
    remark: str | None

    @cached_property
    def descriptions(self) -> dict[str, Mapping[str, Any]]:
        return column_descriptions(self.path)

    @cached_property
    def writes_na_for_missing(self) -> bool:
        """Whether NA stands among numbers somewhere, as in a file that R wrote."""
        columns = (set(column) for column in self.cells.to_numpy().T)
        return any(
            "NA" in cells and len(cells) > 1 and all(map(is_number, cells - {"NA"})) for cells in columns
        )


class Roster:
    """The rows that have features, which any number of tables can be joined to."""

    def __init__(self, rows: Sequence[RowId], settings: Settings) -> None:
        self._settings = settings
        self._rows: dict[str, list[RowId]] = defaultdict(list)
        for row in rows:
            self._rows[row.participant].append(row)
        self._entities = dict(pair.partition("=")[::2] for pair in settings.select)
        session = self._entities.pop("ses", None) or self._entities.pop("session", None)
        self.session_labels = settings.session_label or ((session,) if session and session != "none" else ())

    def join(self, path: Path, cells: pd.DataFrame, id_columns: Sequence[str]) -> Sheet:
        """Join on whichever of ``id_columns`` matches the most participants."""
        trials = [self._matches(path, cells, column) for column in id_columns]
        typed, found, matches = max(trials, key=lambda trial: len(trial[2]))
        owner = {theirs: ours for ours, theirs in matches.items()}
        ids.require_no_collision((row for row in found if row and row.participant in owner), path)
        lines, unmatched = defaultdict(list), []
        for line, scan in enumerate(found):
            if scan is None or not self._is_selected(scan, typed[line]):
                continue
            candidates = self._rows[owner[scan.participant]] if scan.participant in owner else []
            for row in candidates:
                if not (row.session and scan.session) or ids.loose_id(row.session) == ids.loose_id(
                    scan.session
                ):
                    lines[row].append(line)
            if not candidates and not ids.is_summary(typed[line]):
                unmatched.append(replace(scan, session=None))
        loose = [f"{theirs[4:]} is {ours}" for ours, theirs in sorted(matches.items()) if ours != theirs]
        remark = f"Ids in {path.name} are joined without leading zeros or case: {some(loose, 2)}."
        return Sheet(path, cells, dict(lines), unmatched, remark if loose else None)

    def advice(self, cells: pd.DataFrame) -> str:
        """What to do about a table that joins to nobody."""
        ours = set(map(ids.loose_id, self._rows))
        for name, column in cells.items():
            # Small whole numbers would match by chance, as row numbers and ages do.
            shared = {cell for cell in set(column) if ids.loose_label(cell) in ours}
            if len(shared) > len(ours) / 2 and not all(cell.isdigit() and len(cell) < 4 for cell in shared):
                return f"Its column '{name}' matches the features' ids: add --id-column '{name}'."
        examples = some((rows[0].source or name for name, rows in self._rows.items()), 3)
        return f"The features' ids are {examples}. Name the column that holds them with --id-column."

    def _matches(
        self, path: Path, cells: pd.DataFrame, id_column: str
    ) -> tuple[list[str], list[RowId | None], dict[str, str]]:
        names = list(cells.columns)
        typed = cells.iloc[:, names.index(id_column)].tolist()
        session = ids.session_column(names)
        sessions = cells.iloc[:, names.index(session)].tolist() if session else [""] * len(typed)
        found = list(map(ids.row_id, typed, sessions))
        return typed, found, ids.match_ids(self._rows.keys(), {row.participant for row in found if row}, path)

    def _is_selected(self, scan: RowId, typed: str) -> bool:
        """A table with a row per scan, such as MRIQC's, follows the selection of files."""
        entities = ids.scan_entities(typed) if self._entities else {}
        return ids.is_selected(scan, self._settings.participant_label, self.session_labels) and all(
            ids.loose_id(value) == ids.loose_id(self._entities.get(key, value))
            for key, value in entities.items()
        )
