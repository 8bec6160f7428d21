"""Scoring a new cohort with a saved model."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pedecure.errors import OutputError
from pedecure.evaluation.external import Validation, predicted_columns
from pedecure.outputs.evidence_tables import evidence_tables
from pedecure.outputs.formats import File, label
from pedecure.outputs.model_file import Model, load_model, model_name
from pedecure.outputs.provenance import identity, resolved_settings, versions
from pedecure.outputs.publish import publish, require_replaceable
from pedecure.outputs.tree import applied_files
from pedecure.report.files import report_files
from pedecure.report.summary import applied_summary
from pedecure.settings import Settings
from pedecure.workflow.adjusting import scores_of
from pedecure.workflow.cohort import preview_cohort, read_cohort
from pedecure.workflow.transcript import Transcript
from pedecure.workflow.validating import assess_cohort, compare_with_training, weigh_cohort

log = logging.getLogger(__name__)

_FROM_THE_MODEL = ("Method", "Tuning", "PositiveDirection", "ComponentKinds", "Standardized")


def apply_model(settings: Settings, transcript: Transcript) -> None:
    model_path = settings.apply
    assert model_path
    model = load_model(model_path, resample=settings.resample)
    name = label(settings.name or str(model.description["Settings"].get("name")))
    options = identity(settings)
    levels_were_given = bool(settings.outcome_levels)
    settings = _coded_as_in_training(settings, model)
    log.info("The model's positive direction: %s.", model.description.get("PositiveDirection"))
    if settings.dry_run:
        preview_cohort(settings, model)
        return
    _require_model_kept(model_path, settings.output_dir, name)
    require_replaceable(settings.output_dir, name, options, settings.overwrite)

    with ExitStack() as scratch:
        cohort = read_cohort(settings, scratch, model)
        scores, nuisance = scores_of(cohort, model, settings)
    study = cohort.described(settings, name, model.description["Standardized"])

    shift = compare_with_training(model, cohort.sample, scores, nuisance)
    tables, validation = {"cohort": shift}, None
    if evidence := weigh_cohort(model, cohort, scores):
        tables["associations"] = evidence.associations
    if evidence and evidence.sample == "applied":
        performance = assess_cohort(model, cohort, evidence, levels_were_given, settings.random_seed)
        validation = Validation(evidence, performance, shift, model.description.get("TrainingRows"))
        tables |= evidence_tables(evidence, performance)
        log.info("%s", applied_summary(validation))

    shared = {key: model.description.get(key) for key in _FROM_THE_MODEL}
    shared |= {
        "Settings": resolved_settings(study, None),
        "ModelSettings": model.description["Settings"],
        "Versions": versions(),
    }
    predicted = predicted_columns(scores, model.calibrations)

    def files() -> Iterator[File]:
        yield from applied_files(study, shared, scores, predicted, evidence, tables)
        if validation:
            yield from report_files(study, validation, transcript.records)
        yield transcript.file(name)

    publish(settings.output_dir, name, files(), options, settings.overwrite)
    log.info("Wrote desc-%s to %s.", name, settings.output_dir)


def _coded_as_in_training(settings: Settings, model: Model) -> Settings:
    """The same outcome keeps its order of levels, or the associations would change sign."""
    trained = model.description["Settings"]
    levels = tuple(trained.get("outcome_levels") or ())
    if settings.outcome_levels or not levels or list(settings.outcome) != trained.get("outcome"):
        return settings
    log.info("As in training: --outcome-levels %s.", " ".join(levels))
    return replace(settings, outcome_levels=levels)


def _require_model_kept(model: Path, folder: Path, name: str) -> None:
    if (replaced := folder / model_name(name)).exists() and replaced.samefile(model):
        raise OutputError(
            f"Scores named '{name}' in {folder} would replace the model itself. Give them another --name, "
            "or another output folder."
        )
