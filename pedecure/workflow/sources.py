"""Where a run's features come from: each participant's files, a stack of everyone's maps, or group tables."""

import logging
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes import Phenotypes, load_phenotypes
from pedecure.dataset.selection import select_scans
from pedecure.decomposition.arrays import Mask
from pedecure.decomposition.matrix import MemoryMatrix
from pedecure.errors import UsageError
from pedecure.features.dropping import dropped
from pedecure.features.extraction import Features, extract, fingerprint, stored_rows_of
from pedecure.features.group_tables import read_group_tables
from pedecure.features.kinds import define_space, derived_columns, file_kind
from pedecure.features.painting import with_atlas
from pedecure.features.space import Definition, FeatureSpace
from pedecure.features.table_space import NEEDS_TABLES
from pedecure.features.templates import require_same_space, with_cohort
from pedecure.features.volumes.orientation import require_same_orientation
from pedecure.outputs.model_file import Model
from pedecure.scan import Exclusion, FileKind, RowId, Selection
from pedecure.settings import Settings
from pedecure.storage.workplace import Workplace
from pedecure.workflow.stacks import Stack

log = logging.getLogger(__name__)

IMAGE_MEAN = "image_mean"


class Source(ABC):
    """``rows`` have features and ``excluded`` do not. Terms may name the ``derived`` columns, which are
    known now, and the ``pending`` ones, which reading yields. A saved ``model`` sets the feature space."""

    rows: tuple[RowId, ...]
    excluded: Mapping[RowId, Exclusion]
    selection: Selection | None = None
    derived: pd.DataFrame | None = None

    def __init__(self, settings: Settings, model: Model | None) -> None:
        self.settings, self._space = settings, model.space if model else None

    @property
    def pending(self) -> tuple[str, ...]:
        return (IMAGE_MEAN,)

    @abstractmethod
    def read(self, rows: Sequence[RowId], variables: Collection[str], scratch: ExitStack) -> Features:
        """The features of these rows. ``variables`` never become features.

        Scratch files last until ``scratch`` closes.
        """

    def phenotypes(self, settings: Settings, rows: Sequence[RowId]) -> Phenotypes:
        """The phenotypes of these rows, at the session of their files if they all share one."""
        session = self.selection.entities.get("ses") if self.selection else None
        return load_phenotypes(replace(settings, session_label=(session,)) if session else settings, rows)

    def _mean_over(self, space: FeatureSpace) -> Mask | None:
        """The features of which ``image_mean`` is the mean, if a term names it."""
        terms = (*self.settings.outcome, *self.settings.nuisance, self.settings.where or "")
        named = any(IMAGE_MEAN in term.casefold() for term in terms)
        return ~dropped(space, self.settings.drop_features) if named else None


class FileSource(Source):
    selection: Selection

    def __init__(self, settings: Settings, model: Model | None) -> None:
        if model and model.description["Selection"] is None:
            raise UsageError(NEEDS_TABLES)
        if settings.dask_scheduler:  # the workers have working directories of their own
            settings = replace(settings, bids_dir=settings.bids_dir.absolute())
        super().__init__(settings, model)
        self._stack = Stack(settings) if settings.stack else None
        if self._stack:
            self.selection = self._stack.selection
        else:
            self.selection = select_scans(
                settings, fallback=model.description["Selection"] if model else None
            )
        self.rows, self.excluded = tuple(scan.row for scan in self.selection.scans), self.selection.excluded
        if model:
            _compare_with_training(self.selection, model, settings.allow_space_mismatch)

    @cached_property
    def pending(self) -> tuple[str, ...]:
        return (IMAGE_MEAN, *derived_columns(self.selection, self.settings))

    def read(self, rows: Sequence[RowId], variables: Collection[str], scratch: ExitStack) -> Features:
        wanted = set(rows)
        selection = replace(
            self.selection, scans=tuple(scan for scan in self.selection.scans if scan.row in wanted)
        )
        if file_kind(selection, self.settings) in (FileKind.VOLUMES, FileKind.BOLD):
            paths = dict.fromkeys(files[0] for scan in selection.scans for files in scan.acquisitions)
            require_same_orientation(list(paths))
        workplace = scratch.enter_context(
            _open_workplace(self.settings, fingerprint(selection, self.settings))
        )
        if not self._stack:
            return self._extract(selection, workplace)
        folder = workplace.scratch / "stack"
        try:
            return self._extract(self._stack.unpacked(selection, folder), workplace)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _extract(self, selection: Selection, workplace: Workplace) -> Features:
        definition = (
            Definition(self._space) if self._space else define_space(selection, self.settings, workplace)
        )
        stored = None
        if any(self.settings.output_dir.glob("sub-*")):  # the participant level may have run
            stored = stored_rows_of(definition.space, self.settings.output_dir, self.settings.resample)
        return extract(
            definition, selection.scans, workplace, mean_over=self._mean_over(definition.space), stored=stored
        )


class TableSource(Source):
    def __init__(self, settings: Settings, model: Model | None) -> None:
        super().__init__(settings, model)
        self._tables = read_group_tables(settings, model.space.names if model else None)
        self.rows, self.excluded, self.derived = (
            self._tables.rows,
            self._tables.excluded,
            self._tables.derived,
        )

    def read(self, rows: Sequence[RowId], variables: Collection[str], scratch: ExitStack) -> Features:
        values, columns_taken, left_out = self._tables.take(rows, variables, self._space)
        space = self._space or with_atlas(columns_taken, self.settings)
        derived = self._tables.derived.loc[[str(row) for row in rows]]
        if (columns := self._mean_over(space)) is not None:
            derived = derived.assign(**{IMAGE_MEAN: np.nanmean(values, axis=1, where=columns)})
        return Features(MemoryMatrix(values), space, tuple(rows), derived, left_out=left_out)


def open_source(settings: Settings, model: Model | None = None) -> Source:
    return (TableSource if settings.table else FileSource)(settings, model)


def _open_workplace(settings: Settings, key: str) -> Workplace:
    if not settings.dask_scheduler:
        return Workplace(key, settings.output_dir, settings.work_dir, settings.mem_mb)
    if not find_spec("distributed"):
        raise UsageError(
            "--dask-scheduler needs Dask. Install pedecure with its extra: pip install '.[dask]'."
        )
    from pedecure.storage.cluster import Cluster

    return Cluster(settings.dask_scheduler, key, settings.output_dir, settings.work_dir)


def _compare_with_training(selection: Selection, model: Model, allow_space_mismatch: bool) -> None:
    """Refuse files in another space than the model's, and warn of files that measure something else."""
    template = model.space.template
    if "+" not in template:  # version 0.1.0 kept the cohort only among the entities
        template = with_cohort(template, model.description["Selection"].get("cohort"))
    require_same_space("The model", template, selection.space, allow_space_mismatch)
    for key, value in selection.content.items():
        if (trained := model.description["Selection"].get(key, value)) != value:
            log.warning(
                "The model was trained on %s-%s, and these files are %s-%s.", key, trained, key, value
            )
