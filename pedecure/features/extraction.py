"""Reading every scan of a study into one matrix."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from pedecure import __version__
from pedecure.decomposition.arrays import Mask
from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.features.earlier_rows import LATER_KEYS, is_still_right
from pedecure.features.space import Definition, FeatureSpace
from pedecure.scan import Exclusion, RowId, Scan, Selection
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.stored_rows import StoredRows
from pedecure.storage.workplace import Workplace

log = logging.getLogger(__name__)

# Among a reading's derived figures, which survive a cluster and a resumed run, this marks a stored row.
_STORED = "(stored)"
# The options that decide what is read from a file.
EXTRACTION_OPTIONS = (
    "measure", "mask", "min_coverage", "atlas", "atlas_labels", "region_summary", "connectivity",
    "smoothing_fwhm", "resample", "na_values", "apply", "stack_ids", "masker",
)  # fmt: skip


@dataclass(frozen=True)
class Features:
    """A matrix with the space of its columns and the ids of its rows.

    ``derived`` has the figures that terms may name, indexed by row id as text. ``failures`` and
    ``left_out`` give the reasons for rows that cannot be used and for features that are not in the matrix.
    ``are_changes`` says that each row is a later session less an earlier one.
    """

    matrix: FeatureMatrix
    space: FeatureSpace
    rows: tuple[RowId, ...]
    derived: pd.DataFrame
    failures: dict[RowId, Exclusion] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    mask_rule: str | None = None
    are_changes: bool = False

    def of_rows(self, rows: Collection[RowId]) -> Self:
        wanted = set(rows)
        keep = np.array([row in wanted for row in self.rows])
        matrix = self.matrix.select(keep, np.ones(self.matrix.shape[1], dtype=bool))
        return replace(
            self,
            matrix=matrix,
            rows=tuple(row for row in self.rows if row in wanted),
            derived=self.derived[keep],
        )


@dataclass(frozen=True)
class ScanReader:
    """A scan's row: the mean of its acquisitions, or the row stored from them.

    A row that waits in ``read_ahead``, a workplace's queue, is taken out of it and not read again.
    With ``mean_over``, the mean of those features is derived as ``image_mean``.
    """

    space: FeatureSpace
    read_ahead: dict[tuple[Path, ...], Reading] = field(default_factory=dict)
    mean_over: Mask | None = None
    stored: StoredRows | None = None

    def __call__(self, scan: Scan) -> Reading:
        if self.stored and (reading := self.stored.load(scan)):
            reading = replace(reading, derived={**reading.derived, _STORED: 1.0})
        else:
            reading = self._averaged(scan)
        if self.mean_over is None:
            return reading
        finite = reading.values[self.mean_over & np.isfinite(reading.values)]
        mean = float(finite.mean(dtype=np.float64)) if len(finite) else np.nan
        return replace(reading, derived={**reading.derived, "image_mean": mean})

    def _averaged(self, scan: Scan) -> Reading:
        readings = [self._read(files) for files in scan.acquisitions]
        if len(readings) == 1:
            return readings[0]
        values = np.stack([one.values for one in readings]).mean(axis=0, dtype=np.float64)
        derived = pd.DataFrame([one.derived for one in readings]).mean(skipna=False).to_dict()
        return Reading(values, derived, next((one.failure for one in readings if one.failure), None))

    def _read(self, files: tuple[Path, ...]) -> Reading:
        return self.read_ahead.pop(files, None) or self.space.read(files)


def extract(
    definition: Definition,
    scans: Sequence[Scan],
    workplace: Workplace,
    *,
    mean_over: Mask | None = None,
    stored: StoredRows | None = None,
) -> Features:
    space, rows = definition.space, tuple(scan.row for scan in scans)
    reader = ScanReader(space, workplace.read_ahead, mean_over, stored)
    matrix, notes = workplace.collect(reader, scans, space.n_features)
    workplace.read_ahead.clear()  # stored rows may have been used in their place
    derived = pd.DataFrame([note.derived for note in notes], index=[str(row) for row in rows], dtype=float)
    if stored:
        used = derived.pop(_STORED).count() if _STORED in derived else 0
        log.info("Used %d stored rows of the participant level, and extracted %d.", used, len(rows) - used)
    failures = {row: note.failure for row, note in zip(rows, notes, strict=True) if note.failure}
    return Features(matrix, space, rows, derived, failures, dict(definition.left_out), definition.mask_rule)


def stored_rows_of(space: FeatureSpace, output_dir: Path, resample: bool) -> StoredRows:
    """Where the participant level keeps the rows of this space."""
    state = space.state()
    first_meta = {key: value for key, value in state.meta.items() if key not in LATER_KEYS}
    return replace(
        StoredRows.of_recipe(output_dir, [space.kind, state.meta, resample], state.arrays),
        earlier=StoredRows.of_recipe(output_dir, [space.kind, first_meta, resample], state.arrays, 1),
        is_still_right=partial(is_still_right, space),
    )


def fingerprint(selection: Selection, settings: Settings) -> str:
    """A key that changes with any file, or with any option that decides what is read from it."""
    options = [
        getattr(settings, name)
        for name in (*EXTRACTION_OPTIONS, "outcome", "nuisance", "where", "space", "drop_features")
    ]
    paths = [path for scan in selection.scans for files in scan.acquisitions for path in files]
    paths += [option for option in options if isinstance(option, Path) and option.exists()]
    stamps = [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
    rows = [str(scan.row) for scan in selection.scans]
    return hashlib.sha256(repr((__version__, options, rows, stamps)).encode()).hexdigest()[:16]
