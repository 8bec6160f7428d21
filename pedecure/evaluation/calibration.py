"""From a score to a predicted value or probability, and how far such predictions are from the truth."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.decomposition.terms import Term
from pedecure.evaluation.intervals import Interval, Sampling, mean_of, r_squared_of

# The column of predictions that each score gives.
PREDICTED = {"PC1": "predicted", "ADJ1": "predicted_adjusted"}
_MOST_STEPS = 50


@dataclass(frozen=True)
class Calibration:
    """A line from a score to an ``outcome`` or, if that has two ``levels``, to the second one's log odds.

    ``mean`` is the outcome's in training: the prediction to beat.
    """

    outcome: str
    levels: tuple[str, ...]
    intercept: float
    slope: float
    mean: float

    @classmethod
    def fit(cls, scores: Floats, term: Term) -> Self:
        """For scores (n,) from fits that did not see these people. Two classes must come as categories."""
        values, centre, spread = observed(term), scores.mean(), scores.std() or 1
        line = _logistic_line if term.levels else _straight_line
        intercept, slope = line((scores - centre) / spread, values)
        if slope < 0:  # the score was fitted to rise with the outcome, so this is chance
            intercept, slope = line(np.zeros_like(scores), values)
        return cls(term.name, term.levels, intercept - slope * centre / spread, slope / spread, values.mean())

    def for_scores_over(self, gain: float) -> Self:
        """The same predictions from scores that are smaller by this factor."""
        return replace(self, slope=self.slope * gain)

    def predict(self, scores: Floats) -> Floats:
        linear = self.intercept + self.slope * scores
        return np.asarray(expit(linear)) if self.levels else linear


def observed(term: Term) -> Floats:
    """What is to be predicted: a number as it is, or 1 for the second of two levels."""
    return term.columns[:, 0] if term.codes is None else 1.0 * term.codes


def held_out_predictions(scores: Floats, term: Term, training: Mask) -> Floats:
    """Each fold's predictions, from a line that was fitted to the other folds."""
    predicted = np.empty_like(scores)
    for rows in training:
        line = Calibration.fit(scores[rows], term.take(np.flatnonzero(rows)))
        predicted[~rows] = line.predict(scores[~rows])
    return predicted


def error_table(
    predicted: pd.DataFrame, truth: Floats, calibrations: Mapping[str, Calibration], sampling: Sampling
) -> pd.DataFrame:
    """The errors of each score's predictions, beside those of predicting the training mean for everyone."""
    rows = []
    for score, line in calibrations.items():
        found = _errors(predicted[PREDICTED[score]].to_numpy(), truth, line, sampling)
        baseline = _errors(np.full_like(truth, line.mean), truth, line, sampling)
        rows += [(score, line.outcome, metric, *found[metric], baseline[metric].value) for metric in found]
    return pd.DataFrame(rows, columns=["component", "variable", "metric", *Interval._fields, "baseline"])


def _errors(predicted: Floats, truth: Floats, line: Calibration, sampling: Sampling) -> dict[str, Interval]:
    errors = predicted - truth
    bias = sampling.plain(mean_of(errors))
    if line.levels:
        return {"brier": sampling.loss(mean_of(errors**2)), "mean_error": bias}
    explained = sampling.r_squared(r_squared_of(predicted[:, None], truth[:, None]))
    return {"mae": sampling.loss(mean_of(np.abs(errors))), "r2": explained, "mean_error": bias}


def _straight_line(scores: Floats, values: Floats) -> tuple[float, float]:
    """For scores of mean 0 and variance 1, or all 0."""
    return float(values.mean()), float(np.mean(scores * (values - values.mean())))


def _logistic_line(scores: Floats, values: Floats) -> tuple[float, float]:
    """By Newton's method. Platt's targets, just inside 0 and 1, keep it finite if classes do not overlap."""
    positives, negatives = values.sum(), len(values) - values.sum()
    targets = np.where(values == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    columns, weights = np.column_stack([np.ones_like(scores), scores]), np.zeros(2)
    for _ in range(_MOST_STEPS):
        chances = expit(columns @ weights)
        curvature = (columns.T * chances * (1 - chances)) @ columns
        step = np.linalg.lstsq(curvature, columns.T @ (targets - chances))[0]
        weights += step / max(np.abs(step).max(), 1)  # a long step could overshoot
        if np.abs(step).max() < 1e-10:
            break
    return float(weights[0]), float(weights[1])
