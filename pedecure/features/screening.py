"""Leaving out features that cannot be used, and checking each row against the group."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.decomposition.matrix import Block
from pedecure.errors import DataError, some, suggestion
from pedecure.features.dropping import dropped
from pedecure.features.extraction import Features

log = logging.getLogger(__name__)

_KEPT, _ASKED, _MISSING, _CONSTANT = range(4)
_REASONS = {
    _ASKED: "named in --drop-features",
    _MISSING: "missing (NaN) in some participants",
    _CONSTANT: "constant",
}
_FEW = 5


def screen(features: Features, drop_patterns: Sequence[str]) -> tuple[Features, pd.DataFrame]:
    """The usable features, and each row's ``mean``, ``correlation`` with the group and ``outlier`` flag."""
    space = features.space
    function = partial(_inspect, asked=dropped(space, drop_patterns))
    for pattern in drop_patterns:
        if not dropped(space, [pattern]).any():
            nearest = suggestion(pattern, space.names or ())
            log.warning("--drop-features '%s' matches no feature. %s", pattern, nearest)
    sums, (verdicts, means) = features.matrix.scan(function, "Checking the features")
    blame, row_sums = sums[0], sums[1:]
    keep, left_out = verdicts == _KEPT, dict(features.left_out)
    for verdict, reason in _REASONS.items():
        lost = np.flatnonzero(verdicts == verdict).tolist()
        if space.names:
            left_out |= {space.names[index]: reason for index in lost}
        elif lost:
            left_out[f"{len(lost)} {space.unit}"] = reason
            log.info("Left out %s of the %s, %s.", f"{len(lost):,}", space.unit, reason)
    for reason in dict.fromkeys(left_out.values()) if space.names else ():
        names = [name for name in left_out if left_out[name] == reason]
        log.info("Left out %s of the %s, %s: %s.", f"{len(names):,}", space.unit, reason, some(names, 4))
    culprits = _culprits(features, blame)
    if not keep.any():
        raise DataError(
            f"None of the {space.unit} is left: all are constant, missing in someone or dropped. {culprits}"
        )
    if culprits:
        log.warning(culprits)
    report_partly_missing(features)
    checks = _row_checks(features, row_sums, means[keep])
    if not keep.all():
        matrix = features.matrix.select(np.ones(len(features.rows), dtype=bool), keep)
        features = replace(features, matrix=matrix, space=space.subset(keep))
    return replace(features, left_out=left_out), checks


def require_complete(features: Features) -> None:
    """Refuse rows that lack one of a model's features."""
    per_row, per_feature = features.matrix.scan(_count_missing, "Checking the features")
    if per_feature.any():
        space, lost = features.space, np.flatnonzero(per_feature).tolist()
        listed = f" ({some(space.names[index] for index in lost)})" if space.names else ""
        raise DataError(
            f"{len(lost)} of the model's {space.unit}{listed} are missing or NaN in "
            f"{some(features.rows[index] for index in np.flatnonzero(per_row))}. A model needs all "
            "its features: leave those participants out, or train again without those features."
        )
    report_partly_missing(features)


def report_partly_missing(features: Features) -> None:
    if (counts := features.derived.get("nan_voxels")) is not None and counts.any():
        log.info(
            "%s NaN voxels in %d images were left out of their regions' means; most in %s.",
            f"{counts.sum():,.0f}", (counts > 0).sum(), counts.idxmax(),
        )  # fmt: skip


def _count_missing(block: Block, _: slice) -> tuple[NDArray[Any], NDArray[Any]]:
    missing = ~np.isfinite(block)
    return missing.sum(axis=1), missing.sum(axis=0)


def _inspect(block: Block, columns: slice, *, asked: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Per row: its share of the blame for missing features, Σx, Σx² and Σx·mean.

    Per feature: verdict and mean.
    """
    low, high = block.min(axis=0), block.max(axis=0)
    complete = np.isfinite(low) & np.isfinite(high)
    verdicts = np.select([asked[columns], ~complete, low == high], [_ASKED, _MISSING, _CONSTANT], _KEPT)
    sums = np.zeros((4, len(block)))
    missing = ~np.isfinite(block[:, verdicts == _MISSING])
    sums[0] = missing @ (1 / missing.sum(axis=0))

    kept = verdicts == _KEPT
    is_byte = block.dtype == np.uint8  # mostly empty lesion masks, whose sums single precision holds well
    active = np.flatnonzero(block.max(axis=1)) if is_byte else slice(None)
    values = block[active].astype(np.float32 if is_byte else np.float64)
    values[:, ~kept] = 0
    means = np.ones(len(values), values.dtype) @ values / len(block)
    sums[1, active], sums[3, active] = values @ np.ones_like(means), values @ means
    sums[2, active] = np.vecdot(values, values)
    return sums, np.stack([verdicts, means])


def _culprits(features: Features, blame: NDArray[np.float64]) -> str:
    """Name the few participants who account for most of the missing features, if there are such."""
    order = np.argsort(-blame, kind="stable")[: min(_FEW, max(len(blame) // 4, 1))]
    order = order[blame[order] > 0.05 * blame.sum()]
    if blame[order].sum() <= blame.sum() / 2:
        return ""
    return (
        f"Most of the missing {features.space.unit} are missing in {some(features.rows[i] for i in order)}. "
        "Leaving them out (--where or --participant-label) would keep those."
    )


def _row_checks(features: Features, sums: NDArray[np.float64], means: NDArray[np.float64]) -> pd.DataFrame:
    total, squares, with_mean = sums
    count, unit = len(means), features.space.unit
    spread = np.maximum(squares - total**2 / count, 0) * np.square(means - means.mean()).sum()
    correlation = ((with_mean - total * means.mean()) / np.sqrt(np.where(spread > 0, spread, np.nan))).clip(
        -1, 1
    )
    checks = pd.DataFrame({"mean": total / count, "correlation": correlation, "outlier": False})
    if (empty := squares == 0).any():
        log.info("%d participants are zero in all the %s used. They are kept.", empty.sum(), unit)
    # Where people do not resemble the mean anyway, as with lesions, a low correlation means nothing.
    known = checks["correlation"].dropna()
    if len(known) and count >= 10 and (typical := known.median()) >= 0.5:
        margin = max(5 * 1.4826 * (known - typical).abs().median(), 0.2)
        checks["outlier"] = checks["correlation"].fillna(0) < typical - margin
    if checks["outlier"].any():
        flagged = (
            f"{features.rows[i]} (r = {np.nan_to_num(correlation[i]):.2f})"
            for i in np.flatnonzero(checks["outlier"])
        )
        log.warning(
            "Unlike the group mean, with which the median correlation is %.2f: %s. They are kept; "
            "check their files.",
            known.median(), some(flagged),
        )  # fmt: skip
    return checks
