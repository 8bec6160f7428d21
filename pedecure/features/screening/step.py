"""The screening step: exclude participants, leave out features, fill what gaps remain, and say so."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.errors import DataError, by_reason, some, suggestion
from pedecure.features.coverage import fewest_lesions
from pedecure.features.dropping import dropped, is_dropped
from pedecure.features.extraction import Features
from pedecure.features.screening.baseline import Baseline
from pedecure.features.screening.gaps import MANY_PEOPLE, FilledMatrix
from pedecure.features.screening.lesions import holds_lesions, lesion_verdicts, not_lesions
from pedecure.features.screening.norms import Zeros
from pedecure.features.screening.outliers import (
    FEWEST_TO_COMPARE,
    OUTLIER,
    Judge,
    refuse_camps,
    row_figures,
    usual_figures,
)
from pedecure.features.screening.sketches import Sketches
from pedecure.features.screening.survey import Method, Verdict, survey
from pedecure.scan import Exclusion, RowId
from pedecure.settings import Settings

log = logging.getLogger(__name__)

# A new cohort of this size is compared with itself, so that a new scanner makes nobody an outlier.
_OWN_NORMS = 10
_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Trained:
    """What screening needs of a saved model. The first format has no ``baseline``."""

    mean: Floats
    baseline: Baseline | None


@dataclass(frozen=True)
class Screened:
    """The features that can be used, with what was done to get them.

    Attributes
    ----------
    features
        They have no gaps.
    excluded
        Why each of the other rows is out.
    checks
        Each row's ``mean``, ``correlation`` with the group's means, number of gaps that were ``filled``,
        and whether it is an ``outlier`` that was kept on request.
    copies
        Each set of rows that hold the same scan.
    seen_in_training
        The rows whose scans a saved model was trained on.
    baseline
        What a model that is trained on these features keeps of them.
    """

    features: Features
    excluded: dict[RowId, Exclusion]
    checks: pd.DataFrame
    copies: list[list[RowId]]
    seen_in_training: list[RowId]
    baseline: Baseline


def screen(features: Features, settings: Settings, trained: Trained | None = None) -> Screened:
    """Screen a cohort's features, for training or for a saved model."""
    lesions, baseline = holds_lesions(features.space), trained.baseline if trained else None
    norms, usual = None, {}
    if lesions:
        features, excluded, outliers = _screen_lesions(features, settings, trained)
        volumes = features.derived.get("image_volume")
        sketches = Sketches.of_lesions(features.matrix, None if volumes is None else volumes.to_numpy())
        filled: Floats = np.zeros(len(features.rows))
    else:
        features, excluded, outliers, judge = screen_rows(features, settings, trained)
        found, usual = judge.survey, dict(judge.usual)
        if (affected := found.n_gaps > 0).any():
            fill = trained.mean if trained else found.means
            matrix = FilledMatrix(features.matrix, found.norms.zero_is_gap, affected, fill)
            features = replace(features, matrix=matrix)
        features = _usable_features(features, found.verdicts, settings)
        norms, filled = found.norms[found.verdicts == Verdict.KEPT], found.tally.sums["gaps"]
        # Sketches match only if they are made with the same norms.
        norms = baseline.norms if baseline and baseline.norms else norms
        sketches = Sketches.of_measures(features.matrix, norms, bool(features.space.names))

    rows = features.rows
    checks = pd.DataFrame({"mean": sketches.mean, "correlation": sketches.correlation})
    checks = checks.assign(outlier=[row in outliers for row in rows], filled=filled.astype(int))
    _say_what_was_kept(features, checks, outliers, sketches.is_empty)

    copies = [
        [rows[row] for row in same]
        for same in sketches.copies()
        if not sketches.could_be_chance(same, features.space.n_features)
    ]
    spacing = baseline.spacing if baseline else sketches.spacing()
    digests = sketches.digests(spacing)
    is_known = np.isin(digests, baseline.digests if baseline else digests[:0]).sum(axis=1) > 0
    own = Baseline(len(rows), norms, usual, np.unique(digests[sketches.is_telling]), spacing)
    return Screened(features, excluded, checks, copies, list(compress(rows, is_known)), own)


def screen_rows(
    features: Features, settings: Settings, trained: Trained | None
) -> tuple[Features, dict[RowId, Exclusion], dict[RowId, Exclusion], Judge]:
    """Exclude rows until all who remain pass.

    Returns
    -------
    features : Features
        The remaining rows, with all their features and gaps.
    excluded, outliers : dict
        Who was excluded, and who is an outlier but was kept.
    judge : Judge
        The survey of the remaining rows.
    """
    excluded: dict[RowId, Exclusion] = {}
    asked, rounds = _asked(features, settings, trained), 0
    while True:
        rows, rounds = features.rows, rounds + 1
        judge = _judge(features, settings, trained, asked)
        incomplete, outliers = judge.incomplete(allowance=not trained), {}
        # A model of the first format scores everyone who is complete, as it always has.
        if judge.n_reference >= FEWEST_TO_COMPARE and (not trained or trained.baseline):
            outliers = judge.outliers()
        gone = incomplete
        if not settings.keep_outliers and rounds <= _MOST_ROUNDS and (not trained or trained.baseline):
            if not judge.against_training and len(rows) >= FEWEST_TO_COMPARE:
                refuse_camps(judge, {row: why for row, why in outliers.items() if row not in gone}, rows)
            # An outlier can make others' zeros look like gaps, so outliers go first.
            is_mask = judge.single_valued()
            reasons = {row: why if is_mask[row] else gone.get(row, why) for row, why in outliers.items()}
            gone = reasons or incomplete
        if not gone:
            _refuse_other_units(judge, settings, trained)
            return features, excluded, {rows[row]: why for row, why in outliers.items()}, judge
        excluded |= {rows[row]: why for row, why in gone.items()}
        features = without(features, excluded)


def without(features: Features, excluded: Mapping[RowId, Exclusion]) -> Features:
    """The features of everyone else, who must be somebody."""
    if remaining := [row for row in features.rows if row not in excluded]:
        return features.of_rows(remaining)
    has_outliers = any(why.reason.startswith(OUTLIER) for why in excluded.values())
    raise DataError(
        f"Nobody is left after screening: {some(f'{row}, {why}' for row, why in excluded.items())}. "
        "Check that the files are complete, and of the right kind and units."
        + " If they are, add --keep-outliers."
        * has_outliers
    )


def _judge(features: Features, settings: Settings, trained: Trained | None, asked: Mask) -> Judge:
    space, n_rows = features.space, len(features.rows)
    baseline = trained.baseline if trained else None
    is_small = bool(trained) and n_rows < _OWN_NORMS
    reference = baseline if is_small else None
    method = Method(
        named=bool(space.names),
        zeros="data" if is_small else _zeros(features, settings),
        asked=asked,
        keep_all=bool(trained),
        trained=baseline.norms if baseline else None,
        against_training=bool(reference),
    )
    n_reference = reference.n_rows if reference else n_rows
    found = survey(features.matrix, method, n_reference)
    figures = row_figures(found, features.derived)
    usual = reference.usual if reference else usual_figures(figures)
    return Judge(found, space, figures, usual, n_reference, against_training=bool(reference))


def _zeros(features: Features, settings: Settings) -> Zeros:
    # No tract, no change, and maps that the user says are mostly zero.
    if features.space.unit == "connections" or features.are_changes or (settings.min_coverage or 1) < 0.5:
        return "data"
    return "table" if features.space.names else "image"


def _refuse_other_units(judge: Judge, settings: Settings, trained: Trained | None) -> None:
    """A new cohort that is compared with itself may still be in other units than the training sample."""
    if not trained or not trained.baseline or settings.keep_outliers:
        return
    trained_size, spread = trained.baseline.usual["log size"][:2]
    if abs(shift := judge.usual["log size"][0] - trained_size) > max(np.log(4), 5 * spread):
        raise DataError(
            f"These values are {np.exp(shift):.3g} times the size of those that the model was trained on. "
            "Convert them to its units or, if the difference is real, add --keep-outliers."
        )


def _screen_lesions(
    features: Features, settings: Settings, trained: Trained | None
) -> tuple[Features, dict[RowId, Exclusion], dict[RowId, Exclusion]]:
    """The usable features, who was excluded, and who is an outlier but was kept."""
    outliers, space = {}, features.space
    if "image_volume" in features.derived and (not trained or trained.baseline):
        grid = space.reader.grid  # type: ignore[attr-defined]
        found = not_lesions(
            features.derived["image_volume"].to_numpy(), np.prod(grid.shape) * grid.voxel_mm3 / 1e3
        )
        outliers = {features.rows[row]: why for row, why in found.items()}
    excluded = {} if settings.keep_outliers else outliers
    features = without(features, excluded)
    if not trained:
        people = pd.factorize(np.array([row.participant for row in features.rows]))[0]
        fewest = fewest_lesions(settings.min_coverage)
        asked = _asked(features, settings, trained)
        verdicts = lesion_verdicts(features.matrix, people, asked, fewest, bool(space.names))
        features = _usable_features(features, verdicts, settings)
    return features, excluded, outliers if settings.keep_outliers else {}


def _asked(features: Features, settings: Settings, trained: Trained | None) -> Mask:
    """The features that ``--drop-features`` names."""
    space, patterns = features.space, () if trained else settings.drop_features
    for pattern in patterns:
        is_out = any(is_dropped(name, [pattern]) for name in features.left_out)
        if not dropped(space, [pattern]).any() and not is_out:
            nearest = suggestion(pattern, space.names or ())
            log.warning("--drop-features '%s' matches no feature. %s", pattern, nearest)
    return dropped(space, patterns)


def _usable_features(features: Features, verdicts: Integers, settings: Settings) -> Features:
    """Leave out the others, and list them."""
    space, left_out = features.space, dict(features.left_out)
    reasons = {
        Verdict.ASKED: "named in --drop-features",
        Verdict.LACKED: f"missing in more than {MANY_PEOPLE:.0%} of the participants",
        Verdict.CONSTANT: "constant",
        Verdict.RARE_LESION: f"lesioned in fewer than {fewest_lesions(settings.min_coverage)} participants",
    }
    for verdict, reason in reasons.items():
        lost = np.flatnonzero(verdicts == verdict).tolist()
        if space.names:
            left_out |= {space.names[index]: reason for index in lost}
        elif lost:
            entry = f"{len(lost)} {space.unit}"
            left_out[f"another {entry}" if entry in left_out else entry] = reason
            log.info("Left out %s of the %s, %s.", f"{len(lost):,}", space.unit, reason)
    for reason in dict.fromkeys(left_out.values()) if space.names else ():
        names = [name for name in left_out if left_out[name] == reason]
        log.info("Left out %s of the %s, %s: %s.", f"{len(names):,}", space.unit, reason, some(names, 4))
    keep = verdicts == Verdict.KEPT
    if not keep.any():
        causes = " or ".join(reason for reason, _ in by_reason(left_out))
        raise DataError(f"None of the {space.unit} is left: all are {causes}. Check the files and any mask.")
    if not keep.all():
        matrix = features.matrix.select(np.ones(len(features.rows), dtype=bool), keep)
        features = replace(features, matrix=matrix, space=space.subset(keep))
    return replace(features, left_out=left_out)


def _say_what_was_kept(
    features: Features, checks: pd.DataFrame, outliers: Mapping[RowId, Exclusion], is_empty: Mask
) -> None:
    unit = features.space.unit
    if (filled := checks["filled"]).any():
        log.info(
            "Filled %s gaps in %d participants with their features' means; most in %s (%s).",
            f"{filled.sum():,}", (filled > 0).sum(), features.rows[filled.argmax()], f"{filled.max():,}",
        )  # fmt: skip
    if (counts := features.derived.get("nan_voxels")) is not None and counts.any():
        log.info(
            "%s NaN voxels in %d images were left out of their regions' means; most in %s.",
            f"{counts.sum():,.0f}", (counts > 0).sum(), counts.idxmax(),
        )  # fmt: skip
    if is_empty.any():
        log.info("%d participants are zero in all the %s used. They are kept.", is_empty.sum(), unit)
    if outliers:
        log.warning(
            "Kept, but far from the rest: %s.", some(f"{row}, {why}" for row, why in outliers.items())
        )
