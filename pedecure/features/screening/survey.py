"""One pass over the features, which gathers all that participants and features are judged by."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Self

import numpy as np

from pedecure.decomposition.arrays import Floats, Integers, Mask
from pedecure.decomposition.matrix import Block, FeatureMatrix
from pedecure.features.screening.gaps import MANY_PEOPLE, find_gaps
from pedecure.features.screening.norms import Norms, Zeros, find_norms

# This many evenly spaced features say as much about a whole image as all of them do.
_PROBES = 4096
_REFERENCE_VALUES, _FEWEST_REFERENCE_ROWS = 2**21, 32
_FAR = 4.0
_SKEW_BEGINS = 2.0
_MISSING_CODES = (999, 9999, 99999)


class Verdict(IntEnum):
    KEPT, ASKED, LACKED, CONSTANT, RARE_LESION = range(5)


@dataclass(frozen=True)
class Tally:
    """Figures with a value for each participant. The tallies of two blocks of features add up.

    Attributes
    ----------
    sums, maxima
        Figures by name, which are added and which are compared.
    furthest, furthest_feature, furthest_value
        The greatest deviation from a feature's centre, where it is, and the value there.
    """

    sums: dict[str, Floats]
    maxima: dict[str, Floats]
    furthest: Floats
    furthest_feature: Integers
    furthest_value: Floats

    def __add__(self, other: Self) -> Self:
        theirs = other.furthest > self.furthest
        return type(self)(
            {name: own + other.sums[name] for name, own in self.sums.items()},
            {name: np.fmax(own, other.maxima[name]) for name, own in self.maxima.items()},
            np.where(theirs, other.furthest, self.furthest),
            np.where(theirs, other.furthest_feature, self.furthest_feature),
            np.where(theirs, other.furthest_value, self.furthest_value),
        )


@dataclass(frozen=True)
class Survey:
    """``tally`` is of the participants. The rest has a value per feature; ``means`` leave gaps out."""

    tally: Tally
    norms: Norms
    verdicts: Integers
    n_gaps: Integers
    means: Floats


@dataclass(frozen=True)
class Method:
    """How to survey.

    Attributes
    ----------
    named
        Whether each feature has units of its own, as in a table, or all share theirs, as in an image.
    zeros
        How zeros are judged, unless a saved model has settled that.
    asked
        The features that the user left out.
    keep_all
        Whether every feature is needed, as it is by a saved model.
    trained
        A saved model's norms, which say what a zero means.
    against_training
        Whether they also give the centre and spread, as they must if there are too few participants.
    """

    named: bool
    zeros: Zeros
    asked: Mask
    keep_all: bool = False
    trained: Norms | None = None
    against_training: bool = False


def probe_step(n_features: int) -> int:
    return max(n_features // _PROBES, 1)


def probes_in(columns: slice, step: int) -> slice:
    """Every ``step``-th feature of the whole matrix, as positions in the block that has these columns."""
    return slice(-columns.start % step, None, step)


def small_sample_margin(n_rows: int) -> float:
    """Limits widen by this factor, since few participants give a poor estimate of the spread."""
    return 1 + 12 / n_rows


def survey(matrix: FeatureMatrix, method: Method, n_reference: int) -> Survey:
    """Survey a matrix. ``n_reference`` is the number of participants that its norms come from."""
    n_rows, n_features = matrix.shape
    count = max(_REFERENCE_VALUES // n_features, _FEWEST_REFERENCE_ROWS)
    # At random, since every other row may be a patient's.
    reference = np.sort(np.random.default_rng(0).permutation(n_rows)[:count])
    step = 1 if method.named else probe_step(n_features)
    far = _FAR * small_sample_margin(n_reference)
    function = partial(_survey_block, method=method, reference=reference, step=step, far=far)
    tally, (verdicts, n_gaps, means, *norms) = matrix.scan(function, "Checking the features")
    return Survey(tally, Norms.unstacked(np.array(norms)), verdicts.astype(int), n_gaps.astype(int), means)


@np.errstate(over="ignore", invalid="ignore")  # a wild value may overflow, and is then infinitely far out
def _survey_block(
    block: Block, columns: slice, *, method: Method, reference: Integers, step: int, far: float
) -> tuple[Tally, Floats]:
    block = block.astype(np.result_type(block, np.float32), copy=False)
    n_rows, probes = len(block), probes_in(columns, step)
    norms = _norms(block, columns, method, reference, probes)

    # 1. Gaps and zeros, in the few features that have any.
    low, high = block.min(axis=0), block.max(axis=0)
    odd = np.flatnonzero(~(((low > 0) | (high < 0) | block.all(axis=0)) & np.isfinite(high - low)))
    values = block[:, odd]
    gaps, zeros = find_gaps(values, norms.zero_is_gap[odd]), values == 0
    n_gaps, means = np.zeros((2, block.shape[1]))
    n_gaps[odd] = gaps.sum(axis=0)
    means[odd] = values.sum(axis=0, where=~gaps, dtype=np.float64) / np.maximum(n_rows - n_gaps[odd], 1)
    low[odd] = values.min(axis=0, where=~gaps, initial=np.inf)
    high[odd] = values.max(axis=0, where=~gaps, initial=-np.inf)

    # 2. Which features can be used.
    verdicts = np.zeros(block.shape[1])
    if not method.keep_all:
        lacked = n_gaps > max(MANY_PEOPLE * n_rows, 1)
        verdicts = np.select(
            [method.asked[columns], lacked, low >= high], [Verdict.ASKED, Verdict.LACKED, Verdict.CONSTANT]
        )
    kept = verdicts == Verdict.KEPT
    most_have = kept | ((verdicts == Verdict.LACKED) & (n_gaps <= n_rows / 2))
    sums = {
        "gaps": gaps[:, kept[odd]].sum(axis=1),
        "gaps where most have values": gaps[:, most_have[odd]].sum(axis=1),
        "features that most have": np.full(n_rows, most_have.sum()),
        "rare zeros": (zeros & (norms.rarely_zero & kept)[odd]).sum(axis=1),
    }

    # 3. Deviations from the centre. A gap has none, and nor has a zero, which is judged above.
    deviations = block - norms.centre.astype(block.dtype)
    deviations[:, odd] = np.where(gaps | zeros, 0, deviations[:, odd])
    deviations[:, ~kept] = 0
    distances = _distances(deviations[:, probes], norms[probes])
    judged = (kept & (norms.spread > 0))[probes]
    sums["far"] = np.count_nonzero(distances > far, axis=1)
    sums["judged"] = np.full(n_rows, judged.sum())
    sums |= _likeness(deviations[:, probes][:, kept[probes]], norms.centre[probes][kept[probes]])

    # 4. The furthest single value, and the range of the values.
    if method.named:  # a code for "missing" need not be very far out to be certain
        rows, features = np.nonzero(distances > _FAR)
        is_code = np.isin(np.abs(block[rows, features]), _MISSING_CODES)
        distances[rows[is_code], features[is_code]] += 1000
    else:
        distances = np.abs(deviations, out=deviations)
    sums["squared distance"] = np.vecdot(distances, distances)
    rows, furthest = np.arange(n_rows), distances.argmax(axis=1)
    probed = block[:, probes][:, ~method.asked[columns][probes]]
    is_value = (probed != 0) & np.isfinite(probed)
    sums["values"] = np.count_nonzero(is_value, axis=1)
    maxima = {
        "highest": probed.max(axis=1, where=is_value, initial=-np.inf),
        "lowest, negated": -probed.min(axis=1, where=is_value, initial=np.inf),
    }
    tally = Tally(
        {name: figure.astype(np.float64) for name, figure in sums.items()},
        maxima,
        distances[rows, furthest].astype(np.float64),
        columns.start + furthest,
        block[rows, furthest],
    )
    return tally, np.vstack([verdicts, n_gaps, means, norms.stacked()])


def _norms(block: Block, columns: slice, method: Method, reference: Integers, probes: slice) -> Norms:
    if not method.trained:
        return find_norms(block, reference, probes, method.zeros)
    trained = method.trained[columns]
    if method.against_training:
        return trained
    own = find_norms(block, reference, probes, "data")
    return Norms(own.centre, own.spread, trained.zero_is_gap, trained.rarely_zero, own.variety)


def _distances(deviations: Block, norms: Norms) -> Block:
    """Distances from the centre in standard deviations, and 0 where the spread is unknown.

    Positive measures such as ventricle volume have a long upper tail, so there the scale turns logarithmic.
    """
    scores = deviations / np.where(norms.spread > 0, norms.spread, np.inf).astype(deviations.dtype)
    rows, columns = np.nonzero((scores > _SKEW_BEGINS) & (norms.centre > 0))
    start = norms.centre[columns] / norms.spread[columns] + _SKEW_BEGINS  # in standard deviations from zero
    scores[rows, columns] = _SKEW_BEGINS + start * np.log1p((scores[rows, columns] - _SKEW_BEGINS) / start)
    return np.abs(scores, out=scores)


def _likeness(deviations: Block, centre: Floats) -> dict[str, Floats]:
    """Sums for each row's size, and its correlations with the centre and with the first row."""
    centre = centre.astype(np.float64)
    values, n_rows = deviations + centre, len(deviations)
    return {
        "probes": np.full(n_rows, len(centre)),
        "x": values.sum(axis=1),
        "|x|": np.abs(values).sum(axis=1),
        "x x": np.vecdot(values, values),
        "x first": values @ values[0],
        "x centre": values @ centre,
        "centre": np.full(n_rows, centre.sum()),
        "centre centre": np.full(n_rows, centre @ centre),
    }
