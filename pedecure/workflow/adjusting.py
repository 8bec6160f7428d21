"""A saved model's scores for a cohort, with adjusted ones wherever its nuisance values are known."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from pedecure.dataset.phenotypes import load_phenotypes
from pedecure.dataset.phenotypes.expression import depends_on_the_sample
from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.model import Adjustment, Projection
from pedecure.decomposition.terms import Term, with_ingredients
from pedecure.errors import DataError, PedecureError, some
from pedecure.evaluation.correlations import score_frame
from pedecure.outputs.model_file import Model
from pedecure.settings import Settings
from pedecure.workflow.cohort import Cohort
from pedecure.workflow.sample import terms_of

log = logging.getLogger(__name__)


def scores_of(cohort: Cohort, model: Model, settings: Settings) -> tuple[pd.DataFrame, tuple[Term, ...]]:
    """Each component and, if the cohort has the nuisance terms of training, each adjusted score.

    Those terms are returned too, for whoever has them all.
    """
    count, weights = len(model.components_), [model.components_]
    if model.adjustment:
        weights.append(model.adjustment.projection.components)
    scores = Projection(model.mean_, model.scale_, np.vstack(weights)).scores(cohort.features.matrix)
    adjusted = scores[:, count:]
    terms: tuple[Term, ...] = ()
    if model.adjustment and model.adjustment.effects:
        try:
            nuisance = tuple(model.description["Settings"].get("nuisance") or ())
            adjusted, terms = _adjusted(adjusted, model.adjustment, nuisance, cohort, settings)
        except PedecureError as error:
            adjusted, names = adjusted[:, :0], [effect.name for effect in model.adjustment.effects]
            say = log.warning if settings.nuisance else log.info
            say("No adjusted score is written: it needs %s, as in training. %s", some(names, 12), error)
    return score_frame(scores[:, :count], adjusted), terms


def _adjusted(
    plain: Floats, adjustment: Adjustment, nuisance: tuple[str, ...], cohort: Cohort, settings: Settings
) -> tuple[Floats, tuple[Term, ...]]:
    """NaN for whoever lacks a nuisance value. ``nuisance`` has the terms as they were given in training."""
    rows = cohort.features.rows
    if relative := [name for name in nuisance if depends_on_the_sample(name)]:
        raise DataError(
            f"{some(relative)} has other values in another sample. Train with the plain column, which gets a "
            "curve of its own."
        )
    wanted = replace(settings, outcome=(), outcome_levels=(), nuisance=nuisance, where=None, groups=None)
    if cohort.selection and (session := cohort.selection.entities.get("ses")):
        wanted = replace(wanted, session_label=(session,))
    sample = load_phenotypes(wanted, rows).sample(cohort.features.derived, to_fit=False)
    terms = tuple(adjustment.terms_among(with_ingredients(terms_of(sample, sample.nuisance))))
    known = pd.Index(rows).get_indexer(pd.Index(sample.rows))
    adjusted = np.full_like(plain, np.nan)
    adjusted[known] = adjustment.adjusted(plain[known], terms)
    for sentence in adjustment.unseen(terms):
        log.warning("%s", sentence)
    if lacking := sorted({*rows} - {*sample.rows}, key=str):
        log.warning("%d lack a nuisance value, and so an adjusted score: %s.", len(lacking), some(lacking))
    return adjusted, terms
