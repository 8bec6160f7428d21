"""Scoring a new cohort with a saved model."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes import Sample
from pedecure.decomposition.arrays import Floats
from pedecure.errors import DataError, OutputError, UsageError, some
from pedecure.evaluation.correlations import association_table
from pedecure.features.screening import require_complete
from pedecure.features.templates import require_same_space
from pedecure.outputs.formats import label
from pedecure.outputs.model_file import Model, load_model, model_name
from pedecure.outputs.provenance import identity, resolved_settings, versions
from pedecure.outputs.publish import publish, require_replaceable
from pedecure.outputs.study import Study
from pedecure.outputs.tree import applied_files
from pedecure.report.findings import grid
from pedecure.settings import Settings
from pedecure.workflow.sample import dependent_rows, design_of, say_files, say_who
from pedecure.workflow.sources import Source, open_source
from pedecure.workflow.transcript import Transcript

log = logging.getLogger(__name__)

_FROM_THE_MODEL = ("Method", "Tuning", "PositiveDirection", "ComponentKinds", "Standardized")


def apply_model(settings: Settings, transcript: Transcript) -> None:
    assert settings.apply
    model = load_model(settings.apply, resample=settings.resample)
    name = label(settings.name or str(model.description["Settings"].get("name")))
    options = identity(settings)
    if not settings.dry_run:
        _require_model_kept(settings.apply, settings.output_dir, name)
        require_replaceable(settings.output_dir, name, options, settings.overwrite)

    settings = _coded_as_in_training(settings, model)
    source = _open_like_training(settings, model)
    log.info("The model's positive direction: %s.", model.description.get("PositiveDirection"))
    rows, excluded = source.rows, dict(source.excluded)
    condition = replace(settings, outcome=(), nuisance=(), outcome_levels=(), groups=None)
    where = source.phenotypes(condition, rows) if settings.where else None
    if where:
        passed = where.sample(source.derived, pending=source.pending)
        rows, excluded = passed.rows, passed.excluded | excluded
    phenotypes = source.phenotypes(replace(settings, where=None), rows) if settings.outcome else None
    say_who(
        rows, excluded, phenotypes.sample(source.derived, pending=source.pending).coding if phenotypes else {}
    )
    if settings.dry_run:
        say_files(source.selection, rows, settings)
        return

    with ExitStack() as cleanup:
        features = source.read(rows, (), cleanup)
        if len(features.failures) == len(rows):
            raise DataError(
                f"Nobody can be scored: {some(f'{row}, {why}' for row, why in features.failures.items())}."
            )
        lost = dict(features.failures)
        if where:  # it may name a figure that only reading yields
            passed = where.sample(features.derived, without=lost)
            lost |= {row: passed.excluded[row] for row in {*rows} - {*passed.rows} - {*lost}}
        if lost:
            excluded |= lost
            features = features.of_rows([row for row in rows if row not in lost])
            say_who(features.rows, lost, {})
        require_complete(features)
        scores = model.projection.scores(features.matrix)

    associations, coding = None, {}
    if phenotypes:
        sample = phenotypes.sample(features.derived, without={*rows} - {*features.rows})
        position = {row: index for index, row in enumerate(features.rows)}
        unused = {
            row: f"scored, but not in the associations: {why}"
            for row, why in sample.excluded.items()
            if row in position
        }
        excluded, coding = sample.excluded | excluded | unused, sample.coding
        associations = _associations(model, scores[[position[row] for row in sample.rows]], sample)

    study = Study(
        settings,
        name,
        features.rows,
        model.space,
        source.selection,
        model.description["Standardized"],
        coding,
        excluded,
        features.left_out,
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


def _open_like_training(settings: Settings, model: Model) -> Source:
    trained = model.description["Selection"]
    if trained is None and not (settings.table or settings.select or settings.pattern):
        raise UsageError("The model was trained on group tables. Name this cohort's with --table.")
    source = open_source(settings, model)
    if selection := source.selection:
        require_same_space("The model", model.space.template, selection.space, settings.allow_space_mismatch)
        for key, value in selection.content.items():
            if (trained or {}).get(key, value) != value:
                log.warning(
                    "The model was trained on %s-%s, and these files are %s-%s.",
                    key,
                    trained[key],
                    key,
                    value,
                )
    return source


def _require_model_kept(model: Path, folder: Path, name: str) -> None:
    if (own := folder / model_name(name)).exists() and own.samefile(model):
        raise OutputError(
            f"Scores named '{name}' in {folder} would replace the model itself. Give them another --name, "
            "or another output folder."
        )


def _associations(model: Model, scores: Floats, sample: Sample) -> pd.DataFrame:
    design = design_of(sample)
    design.check()
    # Only the training sample has the training mean.
    is_training = design.n == model.description.get("TrainingRows") and bool(
        (np.abs(scores.mean(axis=0)) < 1e-5 * scores.std(axis=0)).all()
    )
    tested = not is_training and dependent_rows(sample) is None
    table = association_table(
        scores, design, model.description["Method"], "insample" if is_training else "applied", tested=tested
    )
    if is_training:
        log.warning(
            "These are the model's own training data, so the associations are in-sample: no "
            "evidence, and no p-values."
        )
        return table
    log.info("\nPartial correlations in this cohort (n = %d):\n%s\n", design.n, grid(table, "component"))
    if tested:
        log.info(
            "Their p-values, valid if nobody here was in the training sample:\n%s\n",
            grid(table, "component", "p"),
        )
    else:
        log.info("Rows are not independent (sessions or --groups), so no t test was made.")
    return table
