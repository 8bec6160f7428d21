"""The optional parts of a model's description: its calibrations, and its training sample in summary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pedecure.evaluation.analysis import Fit
from pedecure.evaluation.calibration import PREDICTED, Calibration
from pedecure.evaluation.shift import Summary

_NUMBER_KEYS = ("Mean", "SD", "Low", "High")


def describe_summaries(fit: Fit) -> dict[str, Any]:
    calibrations = {
        score: {
            "Outcome": line.outcome,
            "Levels": line.levels,
            "Intercept": line.intercept,
            "Slope": line.slope,
            "Mean": line.mean,
        }
        for score, line in fit.calibrations.items()
    }
    sample = {name: _described(summary) for name, summary in fit.summaries.items()}
    return {"Calibration": calibrations, "TrainingSample": sample}


def stored_calibrations(description: Mapping[str, Any]) -> dict[str, Calibration]:
    """By the score's name. Raises one of Python's own errors if they are damaged."""
    return {
        score: Calibration(
            str(stored["Outcome"]),
            tuple(map(str, stored["Levels"])),
            *_finite(stored, ("Intercept", "Slope", "Mean")),
        )
        for score, stored in description.get("Calibration", {}).items()
        if score in PREDICTED
    }


def stored_summaries(description: Mapping[str, Any]) -> dict[str, Summary]:
    """By the variable's name. Raises one of Python's own errors if they are damaged."""
    summaries = {}
    for name, stored in description.get("TrainingSample", {}).items():
        (outside,) = _finite(stored, ("Outside",))
        if shares := stored.get("Shares"):
            summaries[name] = Summary(outside, dict(zip(shares, _finite(shares, tuple(shares)), strict=True)))
        else:
            summaries[name] = Summary(outside, {}, *_finite(stored, _NUMBER_KEYS))
            if summaries[name].sd <= 0:
                raise ValueError("its training summaries are not valid")
    return summaries


def _described(summary: Summary) -> dict[str, Any]:
    if summary.shares:
        return {"Shares": summary.shares, "Outside": summary.outside}
    figures = (summary.mean, summary.sd, summary.low, summary.high)
    return dict(zip(_NUMBER_KEYS, figures, strict=True)) | {"Outside": summary.outside}


def _finite(stored: Mapping[str, Any], keys: tuple[str, ...]) -> list[float]:
    values = [float(stored[key]) for key in keys]
    if not np.isfinite(values).all():
        raise ValueError("its calibration or summaries are not finite")
    return values
