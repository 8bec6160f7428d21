"""External validation: the evidence about a saved model's scores in a cohort that it never saw."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers
from pedecure.decomposition.design import Design
from pedecure.decomposition.folds import assign_folds, members
from pedecure.decomposition.terms import as_categories
from pedecure.errors import DataError
from pedecure.evaluation.calibration import PREDICTED, Calibration, observed
from pedecure.evaluation.evidence import Evidence
from pedecure.evaluation.performance import Performance, Predictions, assess

log = logging.getLogger(__name__)

N_FOLDS = 10


@dataclass(frozen=True)
class Validation:
    """``shift`` compares the cohort with the training sample, which had ``n_trained`` rows."""

    evidence: Evidence
    performance: Performance
    shift: pd.DataFrame
    n_trained: int | None


@dataclass(frozen=True)
class Counterpart:
    """How a cohort's outcome stands to the one that a model predicts.

    ``truth`` has its values in the model's coding, or is None if it is not known to be the same variable.
    ``signed`` says whether the scores should rise with it as it is coded here.
    """

    truth: Floats | None
    signed: bool
    remark: str | None = None


def counterpart(design: Design, line: Calibration, levels_were_given: bool) -> Counterpart:
    """Match the outcome by its name or by its levels' names. Codes such as 1 and 2 are never guessed at."""
    term = as_categories(design.outcome[0])
    same_name = term.name.casefold() == line.outcome.casefold()
    own, trained = ([level.casefold() for level in levels] for levels in (term.levels, line.levels))
    if design.k == 1 and len(own) == len(trained):
        are_words = any(level[:1].isalpha() for level in own)
        if sorted(own) == sorted(trained) and (same_name or are_words):
            truth = observed(term) if own == trained else 1 - observed(term)
            return Counterpart(truth, own == trained)
        if own:
            pairs = " and ".join(map("{} for {}".format, term.levels, line.levels))
            if levels_were_given:
                remark = f"By the order of --outcome-levels, {term.name} was matched with training: {pairs}."
                return Counterpart(observed(term), True, remark)
            remark = (
                f"The model predicts {line.outcome} as {' or '.join(line.levels)}, and here {term.name} is "
                f"{' or '.join(term.levels)}. So its probabilities were not judged, and the AUC takes the "
                "better direction. If it is the same outcome, give --outcome-levels, starting with the one "
                f"that means {line.levels[0]}."
            )
            return Counterpart(None, False, remark)
    remark = (
        f"The model predicts {line.outcome}, so its predictions were not judged against {term.name}. If that "
        "is the same outcome, give it the same name and coding."
    )
    return Counterpart(None, False, remark)


def external_performance(
    evidence: Evidence,
    groups: Integers | None,
    calibrations: Mapping[str, Calibration],
    outcome: Counterpart,
    *,
    sites: Collection[str] = (),
    row_means: Floats | None = None,
    seed: int = 0,
) -> Performance:
    """The scores are fixed. Folds serve only the regressions on them, and on the nuisance terms."""
    design, scores = evidence.design, evidence.scores
    training = None
    try:
        training = ~members(assign_folds(design, N_FOLDS, groups, np.random.default_rng(seed)))
    except DataError as error:
        log.warning("Skipped the tables of prediction and added value. %s", error)
    predictions = None
    if outcome.truth is not None and calibrations:
        usable = {name: line for name, line in calibrations.items() if name in scores}
        predictions = Predictions(usable, predicted_columns(scores, usable), outcome.truth)
    return assess(
        evidence,
        groups,
        training,
        signed=outcome.signed,
        row_means=row_means,
        sites=[(term, scores) for term in design.nuisance if term.name in sites],
        predictions=predictions,
    )


def predicted_columns(scores: pd.DataFrame, calibrations: Mapping[str, Calibration]) -> pd.DataFrame:
    """What each score that has a calibration predicts."""
    usable = {name: line for name, line in calibrations.items() if name in scores}
    return pd.DataFrame(
        {PREDICTED[name]: line.predict(scores[name].to_numpy()) for name, line in usable.items()}
    )
