"""How a new cohort differs from a model's training sample, judged from summaries that single out nobody."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats
from pedecure.decomposition.terms import Term, as_categories
from pedecure.errors import some

COLUMNS = ["variable", "training", "cohort", "shift", "outside", "notable"]
# No summary rests on fewer people than this.
_FEWEST = 5
_TAIL = 0.05
_NOTABLE_EXCESS, _FEWEST_OUTSIDE = 0.15, 3


@dataclass(frozen=True)
class Summary:
    """One variable in training: the ``shares`` of its common levels or, for a number, the other figures.

    ``low`` and ``high`` are the means of its lowest and highest values, since the extremes themselves belong
    to single people. ``outside`` is the share of the sample beyond them, or in rare levels.
    """

    outside: float
    shares: Mapping[str, float] = field(default_factory=dict)
    mean: float = 0.0
    sd: float = 0.0
    low: float = 0.0
    high: float = 0.0


def summarise(terms: Iterable[Term]) -> dict[str, Summary]:
    """By name, each category and each number of one column. A sample of under 20 gets no summary."""
    summaries = {}
    for term in map(as_categories, terms):
        if len(term.columns) < 4 * _FEWEST:
            continue
        if term.levels:
            counts = _counts(term)
            if len(common := counts[counts >= _FEWEST] / counts.sum()):
                summaries[term.name] = Summary(round(1 - common.sum(), 2), common.round(2).to_dict())
        elif term.width == 1:
            values = np.sort(term.columns[:, 0])
            count = max(_FEWEST, int(_TAIL * len(values)))
            figures = (values.mean(), values.std(), values[:count].mean(), values[-count:].mean())
            # Rounded to a hundredth of the spread, or so.
            digits = 2 - int(np.floor(np.log10(values.std())))
            mean, sd, low, high = (round(float(figure), digits) for figure in figures)
            summaries[term.name] = Summary(
                round(_beyond(values, low, high).mean(), 2), {}, mean, sd, low, high
            )
    return summaries


def shift_table(trained: Mapping[str, Summary], terms: Iterable[Term]) -> pd.DataFrame:
    """A row for each term that training summarised under the same name, in any letter case."""
    summaries = {name.casefold(): summary for name, summary in trained.items()}
    rows: dict[str, tuple[object, ...]] = {}
    for term in terms:
        summary = summaries.get(term.name.casefold())
        if summary and summary.shares and (classes := as_categories(term)).levels:
            described, outside = _of_category(summary, classes)
        elif summary and not summary.shares and not term.levels and term.width == 1:
            described, outside = _of_number(summary, term.columns[:, 0])
        else:
            continue
        count = outside * len(term.columns) + 0.5
        notable = outside > summary.outside + _NOTABLE_EXCESS and count >= _FEWEST_OUTSIDE
        rows.setdefault(term.name, (term.name, *described, outside, bool(notable)))
    return pd.DataFrame(list(rows.values()), columns=COLUMNS)


def _of_number(summary: Summary, values: Floats) -> tuple[tuple[str, str, float], float]:
    training = f"mean {summary.mean:.3g}, mostly {summary.low:.3g} to {summary.high:.3g}"
    cohort = f"mean {values.mean():.3g}, from {values.min():.3g} to {values.max():.3g}"
    shift = (values.mean() - summary.mean) / summary.sd
    return (training, cohort, shift), float(_beyond(values, summary.low, summary.high).mean())


def _of_category(summary: Summary, term: Term) -> tuple[tuple[str, str, float], float]:
    shares, known = _counts(term) / len(term.columns), {level.casefold() for level in summary.shares}
    training, cohort = (
        some(f"{level} {share:.0%}" for level, share in one.items()) for one in (summary.shares, shares)
    )
    is_known = shares.index.str.casefold().isin(known)
    if len(known) == len(shares) == 2 and not is_known.any():
        return (training, cohort, np.nan), np.nan  # most likely the same two classes under other codes
    return (training, cohort, np.nan), float(shares[~is_known].sum())


def _counts(term: Term) -> pd.Series:
    assert term.codes is not None
    return pd.Series(np.bincount(term.codes, minlength=len(term.levels)), term.levels)


def _beyond(values: Floats, low: float, high: float) -> np.ndarray:
    return (values < low) | (values > high)
