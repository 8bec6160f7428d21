"""Features from tables with a row per participant, joined by id."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, SelectionError, some
from pedecure.features import freesurfer
from pedecure.features.cohort_tables import stacked
from pedecure.features.dropping import is_dropped
from pedecure.features.group_table import GroupTable, read_group_table
from pedecure.features.matching import model_columns
from pedecure.features.odd_columns import LIKE_A_PHENOTYPE, NOT_A_REGION
from pedecure.features.region_names import match_names
from pedecure.features.space import FeatureSpace
from pedecure.features.table_space import TableSpace
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings
from pedecure.tables import ids
from pedecure.tables.numbers import stray_cell

__all__ = ["GroupTables", "TableSpace", "read_group_tables"]

log = logging.getLogger(__name__)

_CELLS_AT_A_TIME = 2**17  # what stays in the processor's cache


@dataclass(frozen=True)
class GroupTables:
    """The rows that every table has, sorted by id. ``derived`` holds FreeSurfer's totals for them."""

    rows: tuple[RowId, ...]
    excluded: dict[RowId, Exclusion]
    derived: pd.DataFrame
    left_out: dict[str, str]
    _tables: Sequence[GroupTable]
    _names: Sequence[dict[str, str]]  # for each table, its features' names by column heading
    _used: Collection[str]  # the names of the features in which a fault matters
    _settings: Settings

    def take(
        self, rows: Sequence[RowId], without_columns: Collection[str], model: FeatureSpace | None = None
    ) -> tuple[NDArray[np.float64], TableSpace, dict[str, str]]:
        """A new matrix for these rows, NaN where missing, with its space and every feature left out.

        Given the space of a saved ``model``, it has exactly that model's features, in its order.
        """
        variables = set() if model else {ids.plain(name) for name in without_columns}
        left_out, kept = dict(self.left_out), []
        for name, reason in self.left_out.items():
            if reason in (NOT_A_REGION, LIKE_A_PHENOTYPE) and ids.plain(name) in variables:
                left_out[name] = "is a variable of the model"
        for table, names in zip(self._tables, self._names, strict=True):
            used = {heading for heading in names if ids.plain(heading) in variables}
            left_out |= {names[heading]: "is a variable of the model" for heading in names if heading in used}
            kept.append({table.features[heading]: names[heading] for heading in names if heading not in used})
            self._refuse_faults(table, rows, kept[-1])
        space = TableSpace([name for columns in kept for name in columns.values()])
        if not space.names:
            raise DataError(f"No feature is left in the tables. These were left out: {some(left_out)}.")
        step = max(1, _CELLS_AT_A_TIME // space.n_features)
        order: slice | NDArray[np.intp] = slice(None)
        if model:
            order = _columns_of(model, space)
            unused = {*space.names} - {space.names[column] for column in order}
            left_out = dict.fromkeys(sorted(unused), "not in the model")
            space = TableSpace(model.names or ())
        values = np.empty((len(rows), space.n_features))
        for start in range(0, len(rows), step):
            part = list(rows[start : start + step])
            blocks = [
                table.values(part, list(columns)) for table, columns in zip(self._tables, kept, strict=True)
            ]
            values[start : start + step] = np.concatenate(blocks, axis=1)[:, order]
        return values, space, left_out

    def _refuse_faults(self, table: GroupTable, rows: Sequence[RowId], columns: dict[int, str]) -> None:
        """Conflicting rows and stray cells matter only where they are used."""
        repeated = [row.source or row for row in rows if len(table.lines[row]) > 1]
        if repeated and self._settings.repeated_scans != "average":
            raise DataError(
                f"{table.path} has several rows that differ for {some(repeated)}. If they are different "
                "regions, say which in a column named region. If they are repeated scans, keep one of each, "
                "or give --repeated-scans average."
            )
        owners = {line: row for row in rows for line in table.lines[row]} if table.matrix.strays else {}
        for (line, column), cell in table.matrix.strays.items():
            if line in owners and columns.get(column) in self._used:
                raise stray_cell(f"Column '{table.matrix.names[column]}' of {table.path}", owners[line], cell)


def read_group_tables(settings: Settings, model_features: Collection[str] | None = None) -> GroupTables:
    """Read and join the tables of ``--table``. Their order makes no difference.

    Only the features of a saved model are judged, if there is one.
    """
    paths = sorted({path.absolute(): path for path in settings.table}.values(), key=lambda p: (p.name, p))
    tables = [read_group_table(path, settings, model_features or ()) for path in paths]
    tables = stacked(_with_common_ids(tables))
    everyone = sorted(dict.fromkeys(row for table in tables for row in table.lines), key=str)
    known = {ids.loose_id(row.participant) for row in everyone} if settings.participant_label else set()
    if absent := [label for label in settings.participant_label if ids.loose_label(label) not in known]:
        raise SelectionError(f"The tables have no row for {some(absent)}. Check --participant-label.")
    names = _feature_names(tables, [row for row in everyone if all(row in table.lines for table in tables)])
    offered = [name for own in names for name in own.values()]
    if model_features:
        used = set(match_names(list(model_features), offered).values())
    else:
        used = {name for name in offered if not is_dropped(name, settings.drop_features)}
    excluded: dict[RowId, Exclusion] = {}
    for table, by_heading in zip(reversed(tables), reversed(names), strict=True):
        judged = [heading for heading, name in by_heading.items() if name in used]
        excluded |= {
            row: Exclusion(f"no row in {table.path.name}") for row in everyone if row not in table.lines
        }
        excluded |= table.failures(judged, all_measured=bool(model_features))
    rows = [row for row in everyone if row not in excluded]
    if not rows:
        raise DataError(
            f"No participant has a usable row in every table ({everyone[0]}: {excluded[everyone[0]]}). "
            "Tables with different columns are joined side by side, so each needs the same participants "
            "under the same ids."
        )
    totals: dict[str, NDArray[np.float64]] = {}
    for table in reversed(tables):
        totals |= zip(table.totals, table.values(rows, list(table.totals.values())).T, strict=True)
    return GroupTables(
        rows=tuple(rows),
        excluded={row: excluded[row] for row in everyone if row in excluded},
        derived=pd.DataFrame(freesurfer.with_etiv_spellings(totals), index=[str(row) for row in rows]),
        left_out={name: reason for table in tables for name, reason in table.left_out.items()},
        _tables=tables,
        _names=names,
        _used=used,
        _settings=settings,
    )


def _columns_of(model: FeatureSpace, tables: TableSpace) -> NDArray[np.intp]:
    """Where the tables hold a model's features."""
    positions = {name: position for position, name in enumerate(tables.names)}
    return np.array([positions[name] for name in model_columns(model, tables.names, "--table")])


def _with_common_ids(tables: list[GroupTable]) -> list[GroupTable]:
    """The tables, with each participant's id spelled as in the table that has kept its leading zeros."""
    if len(tables) == 1:
        return tables
    known: dict[str, RowId] = {}
    renamed = {}
    for table in sorted(tables, key=lambda table: -np.mean([len(row.participant) for row in table.lines])):
        own = {row.participant: row for row in table.lines}
        same = {
            ours: known[theirs]
            for ours, theirs in ids.match_ids(own.keys(), known.keys(), "the other tables").items()
        }
        if loose := [f"{ours} is {row.participant}" for ours, row in same.items() if ours != row.participant]:
            log.info(
                "Ids in %s are joined without leading zeros or case: %s.", table.path.name, some(loose, 2)
            )
        known |= {name: row for name, row in own.items() if name not in same}
        rows = {row: replace(same.get(row.participant, row), session=row.session) for row in table.lines}
        renamed[table.path] = replace(table, lines={rows[row]: lines for row, lines in table.lines.items()})
    return [renamed[table.path] for table in tables]


def _feature_names(tables: list[GroupTable], rows: list[RowId]) -> list[dict[str, str]]:
    """A heading that repeats is kept once if its values repeat too, and otherwise gains its file's stem."""
    copies = defaultdict(list)
    for position, table in enumerate(tables):
        for heading in table.features:
            copies[heading].append(position)
    repeated = [heading for heading, holders in copies.items() if len(holders) > 1]
    differing = set()
    for holders in {tuple(copies[heading]) for heading in repeated}:
        headings = [heading for heading in repeated if tuple(copies[heading]) == holders]
        first, *others = (
            tables[at].values(rows, [tables[at].features[h] for h in headings]) for at in holders
        )
        for other in others:
            same = ((first == other) | (np.isnan(first) & np.isnan(other))).all(axis=0)
            differing |= {headings[at] for at in np.flatnonzero(~same)}
    if differing:
        log.info(
            "Several tables give the same ids other values of %s, so each is a feature, named after its "
            "file. If those tables hold different people, give them different ids.",
            some(sorted(differing), 2),
        )
    names = [
        {
            heading: f"{prefix}_{heading}" if heading in differing else heading
            for heading in table.features
            if heading in differing or copies[heading][0] == position
        }
        for position, (table, prefix) in enumerate(zip(tables, _stems([t.path for t in tables]), strict=True))
    ]
    counts = Counter(name for own in names for name in own.values())
    if clashes := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"Several tables have a feature called {some(clashes)}. Give the files other names.")
    return names


def _stems(paths: list[Path]) -> list[str]:
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    return [
        f"{path.absolute().parent.name}_{stem}" if stems.count(stem) > 1 else stem
        for path, stem in zip(paths, stems, strict=True)
    ]
