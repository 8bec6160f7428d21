"""Judging a saved model's scores in a new cohort, and saying where that is unlike the training sample."""

import logging
from collections.abc import Sequence

import pandas as pd

from pedecure.dataset.phenotypes import Sample
from pedecure.decomposition.terms import Term, as_terms
from pedecure.errors import some
from pedecure.evaluation.calibration import PREDICTED
from pedecure.evaluation.correlations import component_names
from pedecure.evaluation.evidence import Evidence, weigh
from pedecure.evaluation.external import Counterpart, counterpart, external_performance
from pedecure.evaluation.performance import Performance
from pedecure.evaluation.shift import shift_table
from pedecure.outputs.model_file import Model
from pedecure.outputs.model_summaries import stored_summaries
from pedecure.workflow.cohort import Cohort
from pedecure.workflow.sample import dependent_rows, design_of

log = logging.getLogger(__name__)


def compare_with_training(
    model: Model, sample: Sample | None, scores: pd.DataFrame, nuisance: Sequence[Term]
) -> pd.DataFrame:
    """A table of the variables and scores that both samples have. Each notable difference gets a warning."""
    first_scores = as_terms({name: scores[name].dropna() for name in PREDICTED if name in scores}, "")
    terms = [*(design_of(sample).terms if sample else ()), *nuisance, *first_scores]
    table = shift_table(stored_summaries(model.description), terms)
    outcomes = sample.outcome if sample else {}
    for row in table[table["notable"]].itertuples():
        if row.variable in PREDICTED:
            meaning = "If a scanner or pipeline has shifted it, its predictions are biased."
        elif row.variable in outcomes:
            meaning = "Predictions there are extrapolations."
        else:
            meaning = "The model was not fitted for such people, so more may leak than it showed in training."
        log.warning(
            "%s of this cohort lies outside the training sample's range of %s (here %s; in training %s). %s",
            f"{row.outside:.0%}", row.variable, row.cohort, row.training, meaning,
        )  # fmt: skip
    return table


def weigh_cohort(model: Model, cohort: Cohort, scores: pd.DataFrame) -> Evidence | None:
    """The evidence from those whose terms are known. None if there are no such people."""
    if not (sample := cohort.sample):
        return None
    design, scores = design_of(sample), scores.iloc[_positions(cohort, sample)].reset_index(drop=True)
    design.check()
    is_training = cohort.in_sample or _has_training_mean(model, scores)
    if is_training:
        log.warning(
            "These are the model's own training data, so the associations are in-sample: no "
            "evidence, and no p-values."
        )
    elif not model.baseline:
        log.warning("These figures are valid only if nobody here was in this older model's training sample.")
    if len(partial := scores.columns[scores.isna().any()]):
        log.warning("%s is not judged, as some lack it. Give --nuisance as in training.", some(partial))
        scores = scores.drop(columns=partial)
    trained = model.description["Settings"].get("nuisance") or ()
    if trained and not design.nuisance:
        log.warning("Training allowed for %s, but these figures do not. Add --nuisance.", some(trained))

    kinds = model.description["ComponentKinds"]
    leading = [name for name in scores.columns if name == "PC1" or kinds.get(name, "outcome") == "outcome"]
    kind = "insample" if is_training else "applied"
    return weigh(scores, leading, design, dependent_rows(sample), model.description["Method"], kind)


def assess_cohort(
    model: Model, cohort: Cohort, evidence: Evidence, levels_were_given: bool, seed: int
) -> Performance:
    sample, lines = cohort.sample, model.calibrations
    assert sample
    if lines:
        outcome = counterpart(evidence.design, next(iter(lines.values())), levels_were_given)
    else:
        direction = evidence.design.outcome[0].directions()[0]
        outcome = Counterpart(None, direction == model.description.get("PositiveDirection"))
    if outcome.remark:
        log.warning("%s", outcome.remark)
    row_means = cohort.checks["mean"].to_numpy()[_positions(cohort, sample)]
    return external_performance(
        evidence, dependent_rows(sample), lines, outcome, sites=sample.sites, row_means=row_means, seed=seed
    )


def _positions(cohort: Cohort, sample: Sample) -> list[int]:
    position = {row: index for index, row in enumerate(cohort.features.rows)}
    return [position[row] for row in sample.rows]


def _has_training_mean(model: Model, scores: pd.DataFrame) -> bool:
    """Only the training sample has. It is all that a model of format 1 can recognise that sample by."""
    components = scores[component_names(len(model.components_))]
    is_centred = (components.mean().abs() < 1e-5 * components.std()).all()
    return len(scores) == model.description.get("TrainingRows") and bool(is_centred)
