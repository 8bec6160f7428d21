"""``--repeated-scans change``: each participant's later session less the earlier one.

Until the cohort is complete, a participant goes by their earlier session, whose phenotypes are used.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pedecure.dataset.session_order import comes_before, plain_label
from pedecure.decomposition.arrays import Integers, Mask
from pedecure.decomposition.matrix import Block, BlockFunction, FeatureMatrix
from pedecure.errors import DataError, UsageError, some
from pedecure.features.extraction import Features
from pedecure.features.screening.gaps import FilledMatrix
from pedecure.features.screening.lesions import holds_lesions
from pedecure.features.screening.step import screen_rows, without
from pedecure.outputs.model_file import Model
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings
from pedecure.workflow.sources import IMAGE_MEAN, Source, open_source

log = logging.getLogger(__name__)


class ChangeSource(Source):
    """The differences between pairs of another source's rows."""

    def __init__(self, settings: Settings, model: Model | None) -> None:
        self._sessions = open_source(replace(settings, repeated_scans="sessions"), model)
        super().__init__(self._sessions.settings, model)
        self._later, unpaired = _pairs(self._sessions.rows, settings.session_label)
        self.rows = tuple(self._later)
        self.excluded = {**unpaired, **self._sessions.excluded}
        self.selection, self.derived = self._sessions.selection, self._sessions.derived

    @property
    def pending(self) -> tuple[str, ...]:
        return self._sessions.pending

    def read(self, rows: Sequence[RowId], variables: Collection[str], scratch: ExitStack) -> Features:
        wanted = {*rows, *(self._later[row] for row in rows)}
        sessions = self._sessions.read(
            [row for row in self._sessions.rows if row in wanted], variables, scratch
        )
        sessions, failed = _screened_sessions(sessions, self.settings)

        position = {row: index for index, row in enumerate(sessions.rows)}
        earlier = np.array([position[row] for row in rows])
        later = np.array([position[self._later[row]] for row in rows])
        derived = sessions.derived.iloc[earlier]
        if IMAGE_MEAN in derived:
            means = sessions.derived[IMAGE_MEAN].to_numpy()
            derived = derived.assign(**{IMAGE_MEAN: means[later] - means[earlier]})
        failures = {
            row: why._replace(detail=", ".join(filter(None, [session.session, why.detail])))
            for row in rows
            for session in (self._later[row], row)
            if (why := failed.get(session))
        }
        matrix = _Differences(sessions.matrix, earlier, later)
        return replace(
            sessions, matrix=matrix, rows=tuple(rows), derived=derived, failures=failures, are_changes=True
        )


def _screened_sessions(sessions: Features, settings: Settings) -> tuple[Features, dict[RowId, Exclusion]]:
    """The same rows with their gaps as NaN, which a difference would hide, and the rows that are unusable."""
    if holds_lesions(sessions.space):
        return sessions, sessions.failures
    _, excluded, _, judge = screen_rows(without(sessions, sessions.failures), settings, None)
    found = judge.survey
    as_nan = np.full(len(found.means), np.nan)
    matrix = FilledMatrix(sessions.matrix, found.norms.zero_is_gap, found.n_gaps > 0, as_nan)
    return replace(sessions, matrix=matrix), sessions.failures | excluded


def _pairs(rows: Sequence[RowId], labels: Sequence[str]) -> tuple[dict[RowId, RowId], dict[RowId, Exclusion]]:
    """Each participant's later session by the earlier one, and who lacks a pair."""
    sessions = defaultdict(list)
    for row in rows:
        sessions[row.participant].append(row)
    pairs, unpaired = {}, {}
    for own in sessions.values():
        if len(own) == 1:
            unpaired[own[0]] = Exclusion("lacks a pair of sessions", f"only {own[0].session or 'one'}")
        else:
            earlier, later = _in_order(own, list(map(plain_label, labels)))
            pairs[earlier] = later
    if not pairs:
        raise DataError(
            "Nobody has two sessions, so there is no change to analyse. Check --session-label or, if the "
            "values are already changes, leave --repeated-scans out."
        )
    orders = Counter((str(earlier.session), str(later.session)) for earlier, later in pairs.items())
    log.info("Changes: %s.", some(f"{last} less {first} in {n}" for (first, last), n in orders.items()))
    for first, last in orders:
        if comes_before(last, first):
            log.warning("By the order of --session-label, %s is taken to come before %s.", first, last)
    return pairs, unpaired


def _in_order(sessions: Sequence[RowId], typed: Sequence[str]) -> Sequence[RowId]:
    labels = [row.session or "" for row in sessions]
    if len(sessions) == 2 and all(labels):
        if len(typed) == 2 and {*typed} == {*map(plain_label, labels)}:
            return sorted(sessions, key=lambda row: typed.index(plain_label(row.session or "")))
        if comes_before(*labels):
            return sessions
        if comes_before(*reversed(labels)):
            return sessions[::-1]
    doubt = "which two to compare" if len(sessions) > 2 else "which came first"
    raise UsageError(
        f"{sessions[0].participant} has the sessions {some(labels)}, whose names do not say {doubt}. Give "
        "--session-label EARLIER LATER."
    )


@dataclass
class _Differences(FeatureMatrix):
    """The rows ``later`` of the source less its rows ``earlier``."""

    source: FeatureMatrix
    earlier: Integers
    later: Integers

    def __post_init__(self) -> None:
        self.shape = len(self.earlier), self.source.shape[1]

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        return self.source.scan(partial(_on_differences, function, self.earlier, self.later), step)

    def select(self, rows: Mask, columns: Mask) -> "_Differences":
        source = self.source.select(np.ones(self.source.shape[0], dtype=bool), columns)
        return _Differences(source, self.earlier[rows], self.later[rows])


def _on_differences(
    function: BlockFunction, earlier: Integers, later: Integers, block: Block, columns: slice
) -> tuple[Any, Block]:
    with np.errstate(invalid="ignore"):
        differences = np.subtract(block[later], block[earlier], dtype=np.result_type(block, np.float32))
    return function(differences, columns)
