"""Where a run's features come from: each participant's files, or group tables."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from pedecure.dataset.selection import select_scans
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.errors import DataError, some
from pedecure.features.extraction import Features, extract, fingerprint
from pedecure.features.group_tables import read_group_tables
from pedecure.features.kinds import define_space, derived_columns
from pedecure.features.space import Definition, FeatureSpace
from pedecure.features.stored_rows import find_stored_rows
from pedecure.features.workplace import Workplace
from pedecure.scan import RowId, Selection
from pedecure.settings import Settings

log = logging.getLogger(__name__)

IMAGE_MEAN = "image_mean"


class Source(ABC):
    """``rows`` have features and ``excluded`` do not. Terms may name the ``derived`` columns, which are
    known now, and the ``pending`` ones, which reading yields."""

    rows: tuple[RowId, ...]
    excluded: Mapping[RowId, str]
    selection: Selection | None = None
    derived: pd.DataFrame | None = None
    pending: tuple[str, ...] = (IMAGE_MEAN,)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def read(
        self,
        rows: Sequence[RowId],
        variables: Collection[str],
        cleanup: ExitStack,
        space: FeatureSpace | None = None,
    ) -> Features:
        """The features of these rows, in a model's ``space`` if given. ``variables`` never become features.

        Scratch files last until ``cleanup`` closes.
        """

    @property
    def _needs_mean(self) -> bool:
        terms = (*self.settings.outcome, *self.settings.nuisance, self.settings.where or "")
        return any(IMAGE_MEAN in term.casefold() for term in terms)


class FileSource(Source):
    selection: Selection

    def __init__(self, settings: Settings, fallback: Mapping[str, str] | None) -> None:
        super().__init__(settings)
        self.selection = select_scans(settings, fallback=fallback)
        self.rows, self.excluded = tuple(scan.row for scan in self.selection.scans), self.selection.excluded
        self.pending += tuple(derived_columns(self.selection, settings))

    def read(
        self,
        rows: Sequence[RowId],
        variables: Collection[str],
        cleanup: ExitStack,
        space: FeatureSpace | None = None,
    ) -> Features:
        wanted = set(rows)
        selection = replace(
            self.selection, scans=tuple(scan for scan in self.selection.scans if scan.row in wanted)
        )
        workplace = cleanup.enter_context(Workplace(self.settings, fingerprint(selection, self.settings)))
        definition = Definition(space) if space else define_space(selection, self.settings, workplace)
        stored = find_stored_rows(definition.space, self.settings)
        return extract(definition, selection.scans, workplace, with_mean=self._needs_mean, stored=stored)


class TableSource(Source):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._tables = read_group_tables(settings)
        self.rows, self.excluded, self.derived = (
            self._tables.rows,
            self._tables.excluded,
            self._tables.derived,
        )

    def read(
        self,
        rows: Sequence[RowId],
        variables: Collection[str],
        cleanup: ExitStack,
        space: FeatureSpace | None = None,
    ) -> Features:
        values, own_space, left_out = self._tables.take(rows, () if space else variables)
        derived = self._tables.derived.loc[[str(row) for row in rows]]
        del self._tables  # as large as the matrix
        if space:
            columns = pd.Index(own_space.names).get_indexer(space.names or ())
            if not space.names or columns.min() < 0:
                absent = [name for name, column in zip(space.names or (), columns, strict=True) if column < 0]
                raise DataError(
                    f"The tables lack the model's {some(absent) or space.unit}. "
                    "Give input of the kind it was trained on."
                )
            values, left_out = (
                values[:, columns],
                dict.fromkeys(sorted(set(own_space.names) - set(space.names)), "not in the model"),
            )
        if self._needs_mean:
            derived = derived.assign(**{IMAGE_MEAN: np.nanmean(values, axis=1)})
        return Features(MemoryMatrix(values), space or own_space, tuple(rows), derived, left_out=left_out)


def open_source(settings: Settings, fallback: Mapping[str, str] | None = None) -> Source:
    return TableSource(settings) if settings.table else FileSource(settings, fallback)
