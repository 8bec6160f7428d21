"""What scores are good for: predicting, adding to the nuisance terms, and working at each site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.terms import Term, as_categories
from pedecure.evaluation.calibration import (
    PREDICTED,
    Calibration,
    error_table,
    held_out_predictions,
    observed,
)
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.intervals import Sampling
from pedecure.evaluation.plan import Plan
from pedecure.evaluation.prediction import (
    ADDED_VALUE,
    PREDICTION,
    Predictor,
    added_value_table,
    prediction_table,
)
from pedecure.evaluation.sites import BY_SITE, by_site_table


@dataclass(frozen=True)
class Predictions:
    """The ``values`` that each score's calibration predicts, by column name, beside the ``truth``."""

    calibrations: Mapping[str, Calibration]
    values: pd.DataFrame
    truth: Floats


@dataclass(frozen=True)
class Performance:
    """Tables with 95% intervals. One that does not apply is empty.

    ``signed`` says whether the scores were fitted to rise with this outcome as it is coded here.
    """

    signed: bool
    prediction: pd.DataFrame
    added_value: pd.DataFrame
    by_site: pd.DataFrame
    errors: pd.DataFrame
    predictions: Predictions | None


def cross_validated_predictions(scores: pd.DataFrame, plan: Plan) -> Predictions | None:
    """From held-out scores, with calibrations fitted to all of them. None for several outcome columns."""
    if plan.design.k > 1 or plan.design.outcome[0].is_product:
        return None
    term = as_categories(plan.design.outcome[0])
    usable = {name: scores[name].to_numpy() for name in PREDICTED if name in scores}
    values = {PREDICTED[name]: held_out_predictions(one, term, plan.training) for name, one in usable.items()}
    lines = {name: Calibration.fit(one, term) for name, one in usable.items()}
    return Predictions(lines, pd.DataFrame(values), observed(term))


def assess(
    evidence: Evidence,
    groups: Integers | None,
    training: Mask | None,
    *,
    signed: bool,
    row_means: Floats | None = None,
    rivals: Mapping[tuple[str, str], Predictor] | None = None,
    sites: Sequence[tuple[Term, pd.DataFrame]] = (),
    predictions: Predictions | None = None,
) -> Performance:
    """Judge the scores of the ``evidence``, whether they are held out or come from a saved model.

    Parameters
    ----------
    training : (folds, n) array or None
        The rows outside each fold, on which any regression on the scores or the nuisance terms is fitted.
    row_means : (n,) array, optional
        Each participant's plain mean of the features, for a baseline.
    rivals : mapping, optional
        Other methods' scores, by method and name.
    sites : sequence of (term, scores)
        Each term that names sites, with scores from fits that saw nobody of the scored site.
    """
    design, scores = evidence.design, evidence.scores
    sampling, rises = Sampling(groups, evidence.sample == "heldout"), signed and design.k == 1
    own = {name: Predictor(scores[[name]].to_numpy(), rises) for name in evidence.leading}
    firsts = {(evidence.method, name): own[name] for name in own if name == "PC1" or name.startswith("ADJ")}
    by_site = [by_site_table(site_scores, site, design, groups) for site, site_scores in sites]
    errors = pd.DataFrame()
    if predictions:
        errors = error_table(predictions.values, predictions.truth, predictions.calibrations, sampling)
    prediction, added_value = pd.DataFrame(columns=PREDICTION), pd.DataFrame(columns=ADDED_VALUE)
    # Nobody predicts a product such as group by time, which its factors among the nuisance terms nearly fix.
    if training is not None and not any(term.is_product for term in design.outcome):
        prediction = prediction_table({**firsts, **(rivals or {})}, row_means, design, training, sampling)
        added_value = added_value_table(own, design, training, sampling)
    each_site = pd.concat(by_site, ignore_index=True) if by_site else pd.DataFrame(columns=BY_SITE)
    return Performance(signed, prediction, added_value, each_site, errors, predictions)
