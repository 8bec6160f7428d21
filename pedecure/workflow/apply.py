"""Scoring a new cohort with a saved model."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from pedecure.dataset.phenotypes import Sample
from pedecure.errors import OutputError
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.evidence import weigh
from pedecure.outputs.formats import label
from pedecure.outputs.model_file import Model, load_model, model_name
from pedecure.outputs.provenance import identity, resolved_settings, versions
from pedecure.outputs.publish import publish, require_replaceable
from pedecure.outputs.tree import applied_files
from pedecure.report.findings import grid
from pedecure.settings import Settings
from pedecure.workflow.adjusting import scores_of
from pedecure.workflow.cohort import preview_cohort, read_cohort
from pedecure.workflow.sample import dependent_rows, design_of
from pedecure.workflow.transcript import Transcript

log = logging.getLogger(__name__)

_FROM_THE_MODEL = ("Method", "Tuning", "PositiveDirection", "ComponentKinds", "Standardized")


def apply_model(settings: Settings, transcript: Transcript) -> None:
    model_path = settings.apply
    assert model_path
    model = load_model(model_path, resample=settings.resample)
    name = label(settings.name or str(model.description["Settings"].get("name")))
    options = identity(settings)
    settings = _coded_as_in_training(settings, model)
    log.info("The model's positive direction: %s.", model.description.get("PositiveDirection"))
    if settings.dry_run:
        preview_cohort(settings, model)
        return
    _require_model_kept(model_path, settings.output_dir, name)
    require_replaceable(settings.output_dir, name, options, settings.overwrite)

    with ExitStack() as scratch:
        cohort = read_cohort(settings, scratch, model)
        scores = scores_of(cohort, model, settings)
    study = cohort.described(settings, name, model.description["Standardized"])

    associations = None
    if sample := cohort.sample:
        position = {row: index for index, row in enumerate(study.rows)}
        associations = _associations(
            model, scores.iloc[[position[row] for row in sample.rows]], sample, cohort.in_sample
        )

    shared = {key: model.description.get(key) for key in _FROM_THE_MODEL}
    shared |= {
        "Settings": resolved_settings(study, None),
        "ModelSettings": model.description["Settings"],
        "Versions": versions(),
    }
    files = chain(applied_files(study, shared, scores, associations), [transcript.file(name)])
    publish(settings.output_dir, name, files, options, settings.overwrite)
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


def _associations(model: Model, scores: pd.DataFrame, sample: Sample, recognised: bool) -> pd.DataFrame:
    design = design_of(sample)
    design.check()
    # Only the training sample has the training mean.
    components = scores[component_names(len(model.components_))]
    is_training = recognised or (
        design.n == model.description.get("TrainingRows")
        and bool((components.mean().abs() < 1e-5 * components.std()).all())
    )
    kind = "insample" if is_training else "applied"
    # An adjusted score is missing for whoever lacks a nuisance value of training.
    scores = scores.dropna(axis=1)
    table = weigh(
        scores, ["PC1"], design, dependent_rows(sample), model.description["Method"], kind
    ).associations
    if is_training:
        log.warning(
            "These are the model's own training data, so the associations are in-sample: no "
            "evidence, and no p-values."
        )
        return table
    log.info("\nPartial correlations in this cohort (n = %d):\n%s\n", design.n, grid(table, "component"))
    log.info(
        "Their p-values, valid if nobody here was in the training sample:\n%s\n",
        grid(table, "component", "p"),
    )
    return table
