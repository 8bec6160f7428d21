"""The group level: choose the sample, read its features, fit, evaluate and write."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from pedecure.anatomy.whereabouts import locate
from pedecure.dataset.phenotypes import Sample
from pedecure.decomposition.methods import METHODS, Method
from pedecure.evaluation.analysis import Analysis, Request, analyse
from pedecure.evaluation.biased_samples import BiasedSampler, StudySettings
from pedecure.outputs.formats import File, label
from pedecure.outputs.provenance import identity
from pedecure.outputs.publish import publish, require_replaceable
from pedecure.outputs.study import Study
from pedecure.outputs.tree import fitted_files
from pedecure.report.files import report_files
from pedecure.report.guard import optional
from pedecure.report.summary import printed_summary
from pedecure.report.where import Where
from pedecure.settings import Settings
from pedecure.workflow.cohort import preview_cohort, read_cohort
from pedecure.workflow.sample import plan_for
from pedecure.workflow.transcript import Transcript

log = logging.getLogger(__name__)


def analyse_group(settings: Settings, transcript: Transcript) -> None:
    name, method = label(settings.name or "".join(settings.outcome).replace("+", "")), _method(settings)
    check = partial(_refuse_hopeless, method=method, settings=settings)
    if settings.dry_run:
        preview_cohort(settings, check=check)
        return
    require_replaceable(settings.output_dir, name, identity(settings), settings.overwrite)

    with ExitStack() as scratch:
        cohort = read_cohort(settings, scratch, check=check)
        features, sample, checks = cohort.features, cohort.sample, cohort.checks
        assert sample is not None  # only a saved model does without one
        space = features.space
        standardize = {"yes": True, "no": False, "auto": space.standardize_by_default}[settings.standardize]
        log.info(
            "Features: %s %s, %s.",
            f"{space.n_features:,}",
            space.unit,
            "z-scored" if standardize else "centred",
        )
        whereabouts = locate(space, settings)
        request = replace(
            _request(settings, method, standardize, sample), enhancement=whereabouts.enhancement
        )
        analysis = analyse(features.matrix, plan_for(sample, settings), request, checks["mean"].to_numpy())
        study = replace(cohort.described(settings, name, standardize), whereabouts=whereabouts)
        del cohort, features  # drawing the maps need not share memory with the matrix

    log.info("%s", printed_summary(analysis))
    with optional("the account of where the effect is"):
        if where := Where.of(study, analysis):
            log.info("%s\n", where.sentences)
    publish(
        settings.output_dir, name, _files(study, analysis, transcript), identity(settings), settings.overwrite
    )
    log.info("Wrote desc-%s to %s.", name, settings.output_dir)


def _refuse_hopeless(sample: Sample, method: Method, settings: Settings) -> None:
    """Judge the design before reading any image, as far as its terms are known."""
    if not sample.outcome:
        return
    plan = plan_for(sample, settings)
    if sample.nuisance or not settings.nuisance:
        method.check(plan.design)
        if study_settings := _study_settings(settings):
            BiasedSampler(plan, study_settings)


def _files(study: Study, analysis: Analysis, transcript: Transcript) -> Iterator[File]:
    yield from fitted_files(study, analysis)
    yield from report_files(study, analysis, transcript.records)
    yield transcript.file(study.name)


def _method(settings: Settings) -> Method:
    given = {name: getattr(settings, name) for name in ("penalty", "correction")}
    changed = {name: value for name, value in given.items() if value != getattr(Settings, name)}
    return METHODS[settings.method].from_options(**changed)


def _request(settings: Settings, method: Method, standardize: bool, sample: Sample) -> Request:
    return Request(
        method,
        standardize,
        settings.n_components,
        settings.n_permutations,
        settings.n_bootstraps,
        sample.sites,
        _study_settings(settings),
    )


def _study_settings(settings: Settings) -> StudySettings | None:
    if not settings.resampling_study:
        return None
    return StudySettings(
        settings.resampling_study, settings.study_train_size, settings.study_test_size, settings.study_bias
    )
