"""Reading a cohort: who is in it, their files, features and phenotypes, and who was excluded and why.

Training, ``--apply`` and the participant level all start here. ``enrol`` goes by names and phenotypes alone,
and ``read_cohort`` goes on to read and screen the features.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pandas as pd

from pedecure.dataset.phenotypes import Phenotypes, Sample
from pedecure.errors import DataError, some
from pedecure.features.extraction import Features
from pedecure.features.screening import require_complete, screen
from pedecure.outputs.model_file import Model
from pedecure.outputs.study import Study
from pedecure.scan import Exclusion, RowId, Selection
from pedecure.settings import Settings
from pedecure.workflow.sample import say_files, say_who
from pedecure.workflow.sources import Source, open_source

log = logging.getLogger(__name__)

# Raises if a sample cannot be analysed, so that a hopeless run stops before any image is read.
SampleCheck = Callable[[Sample], None]


@dataclass(frozen=True)
class Roster:
    """Who is included so far.

    Attributes
    ----------
    rows, excluded
        Who is in, and why each of the others is out.
    criteria, sample
        The phenotypes that decide who is in, and their values for ``rows``. None if no phenotype decides.
    tested
        The phenotypes that a saved model's scores are tested against. Whoever lacks them is still scored.
    failed
        Those of the excluded whose measurement failed, and whose phenotypes are therefore never judged.
    """

    rows: tuple[RowId, ...]
    excluded: Mapping[RowId, Exclusion]
    criteria: Phenotypes | None = None
    sample: Sample | None = None
    tested: Phenotypes | None = None
    failed: frozenset[RowId] = frozenset()

    @property
    def coding(self) -> Mapping[str, str]:
        """How each term of the criteria was coded, in words."""
        return self.sample.coding if self.sample else {}


@dataclass(frozen=True)
class Cohort:
    """The usable features of everyone who is included, with what is known of them.

    Attributes
    ----------
    features
        A row for each included participant or session.
    sample
        The coded terms. In training it has every row of ``features``. With a saved model it has the rows
        whose terms are all known, and is None without ``--outcome``.
    excluded
        Why each of the others is out.
    selection
        The files, or None for group tables.
    checks
        Each row's ``mean``, ``correlation`` with the group and ``outlier`` flag, or None with a saved model.
    """

    features: Features
    sample: Sample | None
    excluded: Mapping[RowId, Exclusion]
    selection: Selection | None
    checks: pd.DataFrame | None = None

    def described(self, settings: Settings, name: str, standardized: bool) -> Study:
        """What the outputs say of this cohort. It does not keep the matrix in memory."""
        return Study(
            settings=settings,
            name=name,
            rows=self.features.rows,
            space=self.features.space,
            selection=self.selection,
            standardized=standardized,
            coding=self.sample.coding if self.sample else {},
            excluded=self.excluded,
            left_out=self.features.left_out,
            checks=self.checks,
            mask_rule=self.features.mask_rule,
        )


def read_cohort(
    settings: Settings, scratch: ExitStack, model: Model | None = None, check: SampleCheck | None = None
) -> Cohort:
    """Choose a cohort, and read and screen its features.

    Parameters
    ----------
    settings : Settings
        The run's options.
    scratch : ExitStack
        An empty stack. Features that are kept on disk or on a cluster last until it closes.
    model : Model, optional
        A saved model, which sets the features to read. Without one, the cohort defines them.
    check : callable, optional
        Called with the sample before any feature is read.
    """
    source = open_source(settings, model)
    features, roster = _read_features(source, enrol(source, check), scratch)
    selection = source.selection
    del source  # group tables take as much memory as the matrix

    if model:
        require_complete(features)
        return _with_tested_terms(Cohort(features, None, roster.excluded, selection), roster.tested)
    features, checks = screen(features, settings.drop_features)
    return Cohort(features, roster.sample, roster.excluded, selection, checks)


def preview_cohort(settings: Settings, model: Model | None = None, check: SampleCheck | None = None) -> None:
    """A dry run of ``read_cohort``: say who and which files would be read."""
    source = open_source(settings, model)
    say_files(source.selection, enrol(source, check).rows, settings.verbose)


def enrol(source: Source, check: SampleCheck | None = None) -> Roster:
    """Decide and say who is included, as far as that is known before any feature is read."""
    settings, roster = source.settings, Roster(source.rows, source.excluded)
    if conditions := _conditions(settings):
        criteria = source.phenotypes(conditions, source.rows)
        sample = criteria.sample(source.derived, pending=source.pending)
        roster = Roster(sample.rows, {**sample.excluded, **source.excluded}, criteria, sample)
    coding = roster.coding
    if settings.apply and settings.outcome and settings.analysis_level == "group":
        tested = source.phenotypes(replace(settings, where=None), roster.rows)
        coding = tested.sample(source.derived, pending=source.pending).coding
        roster = replace(roster, tested=tested)
    say_who(roster.rows, roster.excluded, coding)
    if check and roster.sample:
        check(roster.sample)
    return roster


def _conditions(settings: Settings) -> Settings | None:
    """The settings whose phenotypes decide who is included, or None if everyone with features is."""
    if settings.analysis_level == "participant":
        return None
    if not settings.apply:
        return settings  # training needs every term of everyone
    if settings.where:
        return replace(settings, outcome=(), nuisance=(), outcome_levels=(), groups=None)
    return None


def _read_features(source: Source, enrolled: Roster, scratch: ExitStack) -> tuple[Features, Roster]:
    """The features of those who remain once reading has shown whose measurement failed."""
    variables = enrolled.sample.columns if enrolled.sample else ()
    features = source.read(enrolled.rows, variables, scratch)
    roster = _after_reading(enrolled, features)
    while features.mask_rule and len(roster.rows) < len(features.rows):
        log.info("The default mask depends on who is included, so it is found again.")
        del features  # two matrices might not fit
        scratch.close()
        features = source.read(roster.rows, variables, scratch)
        roster = _after_reading(roster, features)
    if (roster.rows, roster.coding) != (enrolled.rows, enrolled.coding):
        log.info("After reading the features:")
        say_who(roster.rows, roster.excluded, roster.coding)
    return features.of_rows(roster.rows), roster


def _after_reading(roster: Roster, features: Features) -> Roster:
    """Exclude failed measurements, and apply the criteria that need a derived figure such as ``mean_fd``."""
    rows = tuple(row for row in features.rows if row not in features.failures)
    if not rows:
        reasons = some(f"{row}, {why}" for row, why in features.failures.items())
        raise DataError(f"Nobody can be scored: {reasons}.")
    excluded = {**roster.excluded, **features.failures}
    if not roster.criteria:
        return replace(roster, rows=rows, excluded=excluded)
    failed = roster.failed | set(features.failures)
    sample = roster.criteria.sample(features.derived, without=failed)
    return replace(
        roster, rows=sample.rows, excluded=sample.excluded | excluded, sample=sample, failed=failed
    )


def _with_tested_terms(cohort: Cohort, tested: Phenotypes | None) -> Cohort:
    """Add the terms that a saved model's scores are tested against, and list whoever lacks them."""
    if not tested:
        return cohort
    sample = tested.sample(cohort.features.derived, without=cohort.excluded)
    scored = set(cohort.features.rows)
    untested = {
        row: why._replace(reason=f"scored, but not in the associations: {why.reason}")
        for row, why in sample.excluded.items()
        if row in scored
    }
    return replace(cohort, sample=sample, excluded={**sample.excluded, **cohort.excluded, **untested})
