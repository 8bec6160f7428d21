"""One table with a row per participant: whose rows it holds, and which columns are features."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import STACK_ADVICE, DataError, SelectionError, UsageError, some
from pedecure.features import freesurfer
from pedecure.features.dropping import is_dropped
from pedecure.features.long_tables import widened
from pedecure.features.odd_columns import COVERAGE, is_coverage, odd_columns
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings
from pedecure.tables import ids
from pedecure.tables.matrix import Matrix, read_matrix
from pedecure.tables.text import require_distinct
from pedecure.tables.text_column import first_of_each

log = logging.getLogger(__name__)

_ROW_NUMBERS = re.compile(r"Unnamed: \d+|column 1|index|X")


@dataclass(frozen=True)
class GroupTable:
    """``features`` and ``totals`` give column positions by name, and ``lines`` each row's lines."""

    path: Path
    matrix: Matrix
    lines: dict[RowId, list[int]]
    features: dict[str, int]
    totals: dict[str, int]
    left_out: dict[str, str]

    def values(self, rows: list[RowId], columns: list[int]) -> NDArray[np.float64]:
        """A copy of these cells. The lines of a row with several sessions are averaged."""
        if not columns:
            return np.empty((len(rows), 0))
        lines = [self.lines[row] for row in rows]
        values = self.matrix.values[[repeats[0] for repeats in lines]].take(columns, axis=1)
        for position, repeats in enumerate(lines):
            if len(repeats) > 1:
                values[position] = self.matrix.values[np.ix_(repeats, columns)].mean(axis=0)
        return values

    def failures(self, headings: Iterable[str], *, all_measured: bool) -> dict[RowId, Exclusion]:
        """Rows that are empty, or have a thickness of 0 under one of these headings.

        A column of zeros is a label that the parcellation never assigns, unless ``all_measured`` says not.
        """
        values = self.matrix.values
        regions = [
            name
            for name in filter(freesurfer.is_thickness, headings)
            if all_measured or values[:, self.features[name]].any()
        ]
        thickness = values[:, [self.features[name] for name in regions]]
        failed = freesurfer.thickness_failures(thickness, regions, self.path.name)
        columns = list(self.features.values())
        suspects = np.flatnonzero(np.isnan(values[:, columns[:1]]).any(axis=1))
        failed |= {
            int(line): Exclusion(f"the row is empty in {self.path.name}")
            for line in suspects
            if np.isnan(values[line, columns]).all()
        }
        return {row: failed[line] for row, lines in self.lines.items() for line in lines if line in failed}


def read_group_table(path: Path, settings: Settings, model_features: Collection[str] = ()) -> GroupTable:
    """Read a table, and sort its columns into features, whole-brain totals and the rest.

    A saved model has already settled what is a feature, so ``model_features`` are always kept.
    """
    if path.name.lower().removesuffix(".gz").endswith((".nii", ".mgh", ".mgz")):
        raise UsageError(f"--table {path} is an image. {STACK_ADVICE}")
    matrix = read_matrix(path, lambda names: _label_columns(names, settings), settings.na_values)
    require_distinct(matrix.names, path)
    as_read = _participants_rows(matrix, path)
    matrix, left_out = widened(as_read, path, settings.measure)
    is_long = matrix is not as_read
    if is_long:
        require_distinct(matrix.names, path)
    id_column = next(iter(matrix.labels))
    lines = _lines_by_row(path, matrix, id_column, settings)
    features, totals, doubtful = {}, {}, {}
    for column, name in enumerate(matrix.names):
        if name in matrix.labels or name in left_out:
            continue
        if column in matrix.words:
            left_out[name] = "holds no numbers"
        elif ids.is_id_heading(name) or _ROW_NUMBERS.fullmatch(name):
            left_out[name] = "holds ids or row numbers"
        else:
            features[name] = column
            if reason := freesurfer.why_not_a_region(name):
                doubtful[name], totals[name] = reason, column
    if is_long:
        doubtful |= dict.fromkeys(filter(is_coverage, features), COVERAGE)
    elif not model_features:
        doubtful |= odd_columns([name for name in features if name not in totals])
    for name, reason in doubtful.items():
        if name not in model_features and not is_dropped(name, settings.keep_features):
            left_out[name] = reason
            del features[name]
    if not features and not totals:
        raise DataError(f"{path} has no column of numbers. It needs ids, then a column per feature.")
    return GroupTable(path, matrix, lines, features, totals, left_out)


def _label_columns(names: list[str], settings: Settings) -> list[str]:
    session = ids.session_column(names)
    return [ids.feature_id_column(names, settings.id_column), *([session] if session else [])]


def _participants_rows(matrix: Matrix, path: Path) -> Matrix:
    """The table without its rows of totals, units and notes."""
    id_column, cells = next(iter(matrix.labels.items()))
    codes = matrix.codes[matrix.names.index(id_column)]
    distinct = [cells[line] for line in first_of_each(codes)]
    is_person = [bool(ids.row_id(cell)) and not ids.is_summary(cell) for cell in distinct]
    if not any(is_person):
        raise DataError(f"{path} has no row with an id in '{id_column}'. Name the ids with --id-column.")
    keep = np.array(is_person)[codes]
    skipped = np.flatnonzero(~keep).tolist()
    if summaries := [cells[line] for line in skipped if ids.is_summary(cells[line])]:
        log.info("Skipped the summary rows of %s: %s.", path.name, some(summaries))
    if nameless := [line + 1 for line in skipped if not ids.is_summary(cells[line])]:
        log.warning("Skipped the rows of %s that have no id: row %s.", path.name, some(nameless))
    return matrix.of_rows(keep) if skipped else matrix


def _lines_by_row(path: Path, matrix: Matrix, id_column: str, settings: Settings) -> dict[RowId, list[int]]:
    cells, *session_cells = matrix.labels.values()
    if _ROW_NUMBERS.fullmatch(id_column) and cells[:3] == [str(int(cells[0] == "1") + i) for i in range(3)]:
        raise DataError(f"The first column of {path} counts its rows. Name the ids with --id-column.")
    if sum(bool(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*(E\+\d+)?", cell)) for cell in cells) > len(cells) / 2:
        raise DataError(
            f"Column '{id_column}' of {path} holds {some(cells, 2)}, which are not ids. Name the ids with "
            "--id-column, and store long ones as text."
        )
    scans: dict[RowId, list[int]] = defaultdict(list)
    found = list(map(ids.row_id, cells, *session_cells))
    ids.require_no_collision(filter(None, found), path)
    for line, scan in enumerate(found):
        if scan and ids.is_selected(scan, settings.participant_label, settings.session_label):
            scans[scan].append(line)
    for scan, lines in scans.items():
        if len(lines) > 1:  # exact copies of a row count once
            scans[scan] = list({matrix.values[line].tobytes(): line for line in lines}.values())
    if not scans:
        raise SelectionError(
            f"No row of {path} is selected. Its ids are {some(dict.fromkeys(filter(None, found)), 3)}. "
            "Check --participant-label, --session-label and --id-column."
        )
    return _merge_repeats(path, scans, settings)


def _merge_repeats(path: Path, scans: dict[RowId, list[int]], settings: Settings) -> dict[RowId, list[int]]:
    rows: dict[RowId, list[int]] = defaultdict(list)
    for scan, lines in scans.items():
        row = (
            scan if settings.repeated_scans == "sessions" or not scan.session else replace(scan, session=None)
        )
        if row in rows and settings.repeated_scans == "stop":
            sessions = [other.session or "none" for other in scans if other.participant == row.participant]
            raise DataError(
                f"In {path}, {row.source or row} has a row for each of {some(sessions)}. Select one with "
                "--session-label, or give --repeated-scans average, sessions or change."
            )
        rows[row] += lines
    return dict(rows)
