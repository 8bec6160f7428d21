"""Who lacks too much, who is far outside the rest, and whether the sample falls into two camps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pedecure.decomposition.arrays import Floats, Mask
from pedecure.errors import DataError, some
from pedecure.features.screening.gaps import MANY_FEATURES
from pedecure.features.screening.norms import MAD_TO_SD
from pedecure.features.screening.survey import Survey, Verdict, small_sample_margin
from pedecure.features.space import FeatureSpace
from pedecure.scan import Exclusion, RowId

# Each figure's median, robust standard deviation, least and greatest value over a sample.
Usual = Mapping[str, Sequence[float]]

# How the reasons for an exclusion begin.
OUTLIER, _LACKS = "outlier", "lacks many of the"
FEWEST_TO_COMPARE = 5
# More than this share of a sample are no outliers but a camp.
CAMP = 0.25
# A figure is unusual only if it is this many standard deviations from the median, whatever its own limit.
_DEVIATIONS = 5
_FEWEST_FOR_PATTERN = 20
# Disease shades into health, so an outlier must also be cut off from the rest by a gap this wide.
_GAPS = {
    "log size": np.log(1.4),
    "log distance": np.log(1.5),
    "log furthest": np.log(1.5),
    "correlation": 0.15,
}


def is_from_screening(why: Exclusion) -> bool:
    return why.reason.startswith((OUTLIER, _LACKS))


@dataclass(frozen=True)
class Judge:
    """Judges the rows of a survey against the ``usual`` figures of a sample of ``n_reference``.

    That sample is the rows themselves, unless they are judged ``against_training``.
    """

    survey: Survey
    space: FeatureSpace
    figures: dict[str, Floats]
    usual: Usual
    n_reference: int
    against_training: bool

    def incomplete(self, allowance: bool) -> dict[int, Exclusion]:
        """Who lacks much of what the others have. With ``allowance``, what most people lack is excused."""
        sums, unit = self.survey.tally.sums, self.space.unit
        reason = f"{_LACKS} {unit}"
        # Nearly empty rows go first, or enough of them would take every feature along.
        gaps, count = sums["gaps where most have values"], int(sums["features that most have"][0])
        lacking = gaps > count / 2
        if not allowance or not lacking.any():
            gaps, count = sums["gaps"], int((self.survey.verdicts == Verdict.KEPT).sum())
            lacking |= gaps > max(MANY_FEATURES * count + allowance * float(np.median(gaps)), 1)
        found = {row: Exclusion(reason, f"{gaps[row]:,.0f} of {count:,}") for row in _rows(lacking)}
        for name, where in (("rare zeros", f"of the {unit}"), ("blank share", "of the analysed area")):
            share = self.figures[name]
            for row in _rows(self._above(name, MANY_FEATURES) & (share * count > 2 * (name == "rare zeros"))):
                found.setdefault(row, Exclusion(reason, f"{share[row]:.0%} {where} empty, unlike in others"))
        return found

    def outliers(self) -> dict[int, Exclusion]:
        """Who is far outside the rest, with the most telling reason."""
        found: dict[int, Exclusion] = {}
        for row, kind, detail in self._outliers():
            found.setdefault(row, Exclusion(f"{OUTLIER}: {kind}", detail))
        return found

    def single_valued(self) -> Mask:
        """Who has one value besides zero, as a mask has, where the features take many."""
        tally = self.survey.tally
        is_varied = np.median(self.survey.norms.variety) >= min(10, max(self.n_reference / 3, 3))
        is_single = tally.maxima["highest"] == -tally.maxima["lowest, negated"]
        return is_single & (tally.sums["values"] >= 10) & is_varied

    def _outliers(self) -> Iterator[tuple[int, str, str]]:
        tally, figures, unit = self.survey.tally, self.figures, self.space.unit
        for row in _rows(self.single_valued()):
            yield row, "another kind of data", f"every value is 0 or {tally.maxima['highest'][row]:g}"

        far, judged = tally.sums["far"], tally.sums["judged"][0]
        widespread = (far > judged / 3) & (far >= min(max(judged, 2), 5))
        widespread = self._apart("log distance", widespread)
        is_wild = self._above("log furthest", np.log(6)) & ~widespread
        if self.space.names:
            is_wild &= tally.furthest > 12 * small_sample_margin(self.n_reference)
        else:  # among many voxels, one matters only if it rivals all the others together
            is_wild &= figures["log furthest"] > self.usual["log distance"][0] - np.log(2)
        for row in _rows(is_wild):
            feature = tally.furthest_feature[row]
            name = self.space.names[feature] if self.space.names else f"one of the {unit}"
            centre = self.survey.norms.centre[feature]
            yield row, "an extreme value", f"{name} is {tally.furthest_value[row]:.4g}, not near {centre:.4g}"

        factor = self.least_factor()
        is_scaled = self._above("log size", factor) | self._above("log size", factor, sign=-1)
        is_distant = self._above("log distance", np.log(6)) & (judged >= _FEWEST_FOR_PATTERN)
        spared = self._subgroup(is_scaled | widespread | is_distant)
        for row in _rows(is_scaled & ~spared):
            times = np.exp(figures["log size"][row] - self.usual["log size"][0])
            yield row, "another scale", f"values are {times:.3g} times the usual size"
        for row in _rows(widespread & ~spared):
            yield row, "far from the others", f"in {far[row] / judged:.0%} of the {unit}"
        for row in _rows(is_distant & ~spared):
            times = np.exp(figures["log distance"][row] - self.usual["log distance"][0])
            yield row, "far from the others", f"{times:.3g} times the usual distance"

        # Where people do not resemble one another anyway, a low correlation means nothing.
        if (usual := self.usual["correlation"][0]) >= 0.5:
            # Regions resemble the group's less than anatomy does, and poor but real ones by half as much.
            drop = 0.8 if self.space.names else 0.5
            for row in _rows(self._above("correlation", drop * usual, sign=-1)):
                correlation = figures["correlation"][row]
                yield row, "another pattern", f"r = {correlation:.2f} with the group, not near {usual:.2f}"

    def _subgroup(self, suspects: Mask) -> Mask:
        """Those who look ill, not faulty: several people, whose values are of about the usual size.

        A batch in other units is off by one factor. Patients are off by little, or each by their own amount.
        """
        shift = np.abs(self.figures["log size"] - self.usual["log size"][0])
        mild = suspects & (shift < np.log(2.5))
        if mild.sum() < max(0.05 * len(mild), 2):
            return np.zeros_like(mild)
        return mild & (shift[mild].max() < np.log(1.5) or np.ptp(shift[mild]) > np.log(1.2))

    def least_factor(self) -> float:
        """The logarithm of the least difference in size that suggests other units."""
        if not self.space.has_units:
            return np.inf
        # A measure that is always positive varies little in size from one person to the next.
        return float(np.log(1.7 if _is_one_signed(self.survey) else 4))

    def _above(self, name: str, limit: float, sign: int = 1) -> Mask:
        """Whose figure is beyond the median by this limit, upwards or, with a sign of -1, downwards."""
        median, spread = self.usual[name][:2]
        beyond = sign * (self.figures[name] - median) > max(limit, _DEVIATIONS * spread)
        return self._apart(name, beyond, sign) if name in _GAPS else beyond

    def _apart(self, name: str, suspects: Mask, sign: int = 1) -> Mask:
        """The suspects that no chain of small steps in this figure joins to the others."""
        values = sign * self.figures[name]
        if self.against_training:
            edge = max(sign * extreme for extreme in self.usual[name][2:])
        else:
            # Others may be further out for another reason, so the chain starts among ordinary people.
            edge = sign * self.usual[name][0] + 2 * self.usual[name][1]
            for value in np.sort(values[values > edge]):
                if value > edge + _GAPS[name]:
                    break
                edge = value
        return suspects & (values > edge + _GAPS[name])


@np.errstate(all="ignore")  # a figure that does not exist is NaN, which no rule acts on
def row_figures(survey: Survey, derived: pd.DataFrame) -> dict[str, Floats]:
    """The figures on which rows are compared. Those that vary by factors are logarithms."""
    tally, sums = survey.tally, survey.tally.sums
    count = sums["probes"]

    def correlation(products: Floats, total: Floats, squares: Floats) -> Floats:
        own, other = sums["x x"] - sums["x"] ** 2 / count, squares - total**2 / count
        found = (products - sums["x"] * total / count) / np.sqrt(own * other)
        return np.where(count >= _FEWEST_FOR_PATTERN, found, np.nan)

    blank = derived.reindex(columns=["blank_share", "blank_share_unsmoothed"]).max(axis=1)
    return {
        "rare zeros": sums["rare zeros"] / (survey.verdicts == Verdict.KEPT).sum(),
        "blank share": blank.to_numpy(dtype=float),
        "log size": np.where(
            count >= (3 if _is_one_signed(survey) else 10), np.log(sums["|x|"] / count), np.nan
        ),
        "log distance": np.log(sums["squared distance"]) / 2,
        "log furthest": np.log(tally.furthest),
        "correlation": correlation(sums["x centre"], sums["centre"], sums["centre centre"]),
        "correlation with first": correlation(sums["x first"], sums["x"][0], sums["x x"][0]),
    }


def usual_figures(figures: Mapping[str, Floats]) -> Usual:
    usual: dict[str, list[float]] = {}
    for name, values in figures.items():
        known = values[np.isfinite(values)] if np.isfinite(values).any() else np.array([np.nan])
        median = float(np.median(known))
        usual[name] = [median, MAD_TO_SD * float(np.median(np.abs(known - median))), known.min(), known.max()]
    return usual


def refuse_camps(judge: Judge, outliers: Mapping[int, Exclusion], rows: Sequence[RowId]) -> None:
    """Stop if the sample falls into two large camps, since nothing says which of them is right."""
    figures = judge.figures
    is_outlier = np.isin(np.arange(len(rows)), list(outliers))
    by_size = _split(figures["log size"], judge.least_factor())
    by_pattern = _split(figures["correlation with first"], 0.4)
    if by_pattern.any() and np.median(figures["correlation with first"][by_pattern]) < 0.8:
        by_pattern[:] = False  # a strong effect can do that much, but the same anatomy is more alike
    for camp, how in (
        (judge.single_valued(), "hold a single value besides zero, as masks do"),
        (by_size, "have much larger values, as if in other units"),
        (by_pattern, "have another pattern, as if they measured something else"),
        (is_outlier, "are far from the rest"),
    ):
        if camp.sum() > max(CAMP * len(rows), 2) and not camp.all():
            these, others = ([rows[row] for row in _rows(side)] for side in (camp, ~camp))
            raise DataError(
                f"The sample falls into two camps. {len(these)} participants ({some(these, 10)}) {how}, "
                f"unlike the other {len(others)} ({some(others, 10)}). Process them all in the same way, or "
                "choose one camp with --where or --participant-label. If the difference is real, add "
                "--keep-outliers."
            )


def _split(values: Floats, least_gap: float) -> Mask:
    """The upper camp, if the values fall into two large ones with a wide gap between them."""
    ranked = np.sort(values[np.isfinite(values)])
    fewest = max(int(CAMP * len(values)), 2) + 1
    steps = np.diff(ranked)[fewest - 1 : len(ranked) - fewest]
    if not len(steps):
        return np.zeros(len(values), dtype=bool)
    first = fewest + int(steps.argmax())
    lower, upper = ranked[:first], ranked[first:]
    within = MAD_TO_SD * max(np.median(np.abs(side - np.median(side))) for side in (lower, upper))
    is_cut = steps.max() > max(least_gap, _DEVIATIONS * within)
    # Camps that are each wide may nearly touch, and it takes more people to be sure of them.
    are_far_apart = np.median(upper) - np.median(lower) > max(2 * least_gap, _DEVIATIONS * within)
    return (values >= upper[0]) & (is_cut or (are_far_apart and len(values) >= 20))


def _is_one_signed(survey: Survey) -> bool:
    sums = survey.tally.sums
    return bool(np.median(np.abs(sums["x"]) - 0.9 * sums["|x|"]) > 0)


def _rows(chosen: Mask) -> list[int]:
    return list(np.flatnonzero(chosen).tolist())
