"""Reading a cohort: who is in it, their files, features and phenotypes, and who was excluded and why.

Training, ``--apply`` and the participant level all start here. ``enrol`` goes by names and phenotypes alone,
and ``read_cohort`` goes on to read and screen the features.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pandas as pd

from pedecure.dataset.phenotypes import Phenotypes, Sample
from pedecure.errors import DataError, UsageError, some
from pedecure.features.extraction import Features
from pedecure.features.screening.baseline import Baseline
from pedecure.features.screening.step import Trained, screen
from pedecure.outputs.model_file import Model
from pedecure.outputs.study import Study
from pedecure.scan import Exclusion, RowId, Selection
from pedecure.settings import Settings
from pedecure.workflow.change import ChangeSource
from pedecure.workflow.columns import choose_columns
from pedecure.workflow.sample import dependent_rows, design_of, say_files, say_who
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
        Those of the excluded whose features are unusable, and whose phenotypes are therefore never judged.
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
        that can serve as evidence: their terms are all known, and the model was not trained on them. It is
        None without ``--outcome``, or if no such sample is left.
    excluded
        Why each of the others is out.
    selection
        The files, or None for group tables.
    checks
        What screening found in each row, as in ``Screened``.
    baseline
        What a model keeps of this cohort, to screen new participants by.
    in_sample
        Whether ``sample`` is a saved model's own training sample, whole, which is described but not tested.
    """

    features: Features
    sample: Sample | None
    excluded: Mapping[RowId, Exclusion]
    selection: Selection | None
    checks: pd.DataFrame
    baseline: Baseline
    in_sample: bool = False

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
            baseline=self.baseline,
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
    source = _open(settings, model)
    features, roster = _read_features(source, enrol(source, check), scratch)
    selection = source.selection
    del source  # group tables take as much memory as the matrix

    if not model and roster.sample:
        features = choose_columns(features, roster.sample, settings)
    screened = screen(features, settings, Trained(model.mean_, model.baseline) if model else None)
    if screened.excluded:
        roster = _after_reading(roster, replace(features, failures=screened.excluded))
        log.info("After screening:")
        say_who(roster.rows, screened.excluded, {})
    cohort = Cohort(
        screened.features, roster.sample, roster.excluded, selection, screened.checks, screened.baseline
    )
    if model:
        cohort = _with_tested_terms(cohort, roster.tested, screened.seen_in_training, model)
    _refuse_copies(screened.copies, cohort.sample)
    return _by_participant(cohort) if features.are_changes else cohort


def preview_cohort(settings: Settings, model: Model | None = None, check: SampleCheck | None = None) -> None:
    """A dry run of ``read_cohort``: say who and which files would be read."""
    source = _open(settings, model)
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


def _open(settings: Settings, model: Model | None) -> Source:
    of_changes = settings.repeated_scans == "change"
    needs_changes = model and model.description["Settings"].get("repeated_scans") == "change"
    if needs_changes and not of_changes and not settings.table:  # a table may hold changes already
        raise UsageError("The model was trained on changes between sessions. Add --repeated-scans change.")
    return ChangeSource(settings, model) if of_changes else open_source(settings, model)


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


def _with_tested_terms(
    cohort: Cohort, tested: Phenotypes | None, recognised: Collection[RowId], model: Model
) -> Cohort:
    """Add the terms that a saved model's scores are tested against, and list whoever cannot be tested."""
    scored = cohort.features.rows
    # Another session of someone whom the model knows is no new evidence either.
    known = {row.participant for row in recognised}
    trained_on = [row for row in scored if row.participant in known]
    if trained_on:
        log.warning(
            "The model was trained on %d of these %d (%s). Their scores are no evidence.",
            len(trained_on), len(scored), some(trained_on, 3),
        )  # fmt: skip
    if not tested:
        return replace(cohort, sample=None)
    everyone = tested.sample(cohort.features.derived, without=cohort.excluded)
    untested = {row: everyone.excluded[row] for row in scored if row in everyone.excluded}
    is_all_known = all(row.participant in known for row in everyone.rows)
    in_sample = is_all_known and len(everyone.rows) == model.description.get("TrainingRows")
    sample: Sample | None = everyone
    if trained_on and not in_sample:
        untested |= dict.fromkeys(trained_on, Exclusion("in the model's training sample"))
        sample = None if is_all_known else _testable(tested, cohort, trained_on)
    excluded = {**everyone.excluded, **cohort.excluded} | {
        row: why._replace(reason=f"scored, but not in the associations: {why.reason}")
        for row, why in untested.items()
    }
    return replace(cohort, sample=sample, excluded=excluded, in_sample=in_sample)


def _testable(tested: Phenotypes, cohort: Cohort, trained_on: Collection[RowId]) -> Sample | None:
    """The sample without the training participants, or None if too few remain to test anything."""
    try:
        sample = tested.sample(cohort.features.derived, without={*cohort.excluded, *trained_on})
        design_of(sample).check()
    except DataError as error:
        log.warning("Without them no association can be tested. %s", error)
        return None
    return sample


def _refuse_copies(copies: Sequence[Sequence[RowId]], sample: Sample | None) -> None:
    """The same scan in two folds would be predicted from itself, and in a test it would count twice."""
    rows, groups = (sample.rows, dependent_rows(sample)) if sample else ((), None)
    group_of = dict(zip(rows, range(len(rows)) if groups is None else groups.tolist(), strict=True))
    apart = [same for same in copies if len({group_of[row] for row in same if row in group_of}) > 1]
    listed = some((" = ".join(map(str, same)) for same in apart or copies), 10)
    if apart:
        raise DataError(
            f"The same scan appears under several ids: {listed}. Keep one of each, with --where or "
            "--participant-label, or name a column that keeps them together with --groups."
        )
    if copies:
        log.warning("The same scan appears under several ids: %s.", listed)


def _by_participant(cohort: Cohort) -> Cohort:
    """A change belongs to a participant, not to the earlier session that has stood for it so far."""

    def people(rows: Collection[RowId]) -> tuple[RowId, ...]:
        return tuple(replace(row, session=None) for row in rows)

    rows, sample = people(cohort.features.rows), cohort.sample
    derived = cohort.features.derived.set_axis([str(row) for row in rows])
    earlier, included = set(cohort.features.rows), set(rows)
    excluded = {
        person: why
        for person, (row, why) in zip(people(cohort.excluded), cohort.excluded.items(), strict=True)
        if person not in included or row in earlier
    }
    return replace(
        cohort,
        features=replace(cohort.features, rows=rows, derived=derived),
        sample=replace(sample, rows=people(sample.rows)) if sample else None,
        excluded=excluded,
    )
