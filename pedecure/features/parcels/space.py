"""The feature space of per-participant tables and FreeSurfer stats files."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pedecure.errors import DataError, UsageError, some, suggestion
from pedecure.features import freesurfer
from pedecure.features.dropping import is_dropped
from pedecure.features.odd_columns import COVERAGE, is_coverage, odd_columns
from pedecure.features.parcels.measures import Measures, pick_columns
from pedecure.features.parcels.region_table import plan_reading, read_columns, read_regions
from pedecure.features.parcels.stats_file import read_stats
from pedecure.features.region_names import match_names, measure_named
from pedecure.features.space import BrainMap, Definition, FeatureSpace, SpaceState
from pedecure.progress import tracked
from pedecure.scan import Selection, hemisphere_of
from pedecure.settings import Settings
from pedecure.storage.reading import Reading
from pedecure.storage.workplace import Workplace
from pedecure.tables.ids import is_summary, plain

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParcelSpace(FeatureSpace):
    """Named regions, read from the columns ``measures`` of the rows that the columns ``keys`` name.

    A value of 0 in one of ``thickness`` is a failed measurement. ``totals`` are offered as derived columns.
    """

    kind = "parcels"
    unit = "features"
    standardize_by_default = True

    names: tuple[str, ...] = field(default=())
    keys: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    thickness: tuple[str, ...] = ()
    totals: tuple[str, ...] = ()

    @property
    def n_features(self) -> int:
        return len(self.names)

    @property
    def implied_measure(self) -> str:
        """What the features measure, if that is a column's heading and so is not in their names."""
        return measure_named(self.measures[0]) if self.keys and len(self.measures) == 1 else ""

    def read(self, files: Sequence[Path]) -> Reading:
        return self.as_reading(self.measure(files))

    def measure(self, files: Sequence[Path]) -> Measures:
        """Everything in these files, whether or not it is in the space."""
        found = Measures()
        for path in files:
            if path.suffix == ".stats":
                read_stats(path, self.measures, found)
            elif side := hemisphere_of(path.name):
                read_regions(path, self.keys, self.measures, self.na_values, half := Measures())
                found.extend(tuple(f"{side}_{name}" for name in half.names), half.values, path)
                found.thickness |= {f"{side}_{name}" for name in half.thickness}
            else:
                read_regions(path, self.keys, self.measures, self.na_values, found)
        return found

    def as_reading(self, found: Measures) -> Reading:
        padded = np.append(found.values, np.nan)  # what the files lack is at position -1

        def values_of(names: tuple[str, ...]) -> NDArray[np.float64]:
            return padded[_positions(names, found.names, found.implied)]

        # With several measures, a total's own name stands for the first.
        first = f"_{self.measures[0]}" if self.measures else ""
        totals = {
            name.removesuffix(first): found.totals.get(name, value)
            for name, value in zip(self.totals, values_of(self.totals).tolist(), strict=True)
        }
        thickness = values_of(self.thickness)[None]
        failure = freesurfer.thickness_failures(thickness, self.thickness).get(0)
        return Reading(values_of(self.names), freesurfer.with_etiv_spellings(totals), failure)

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        names = tuple(compress(self.names, keep))
        kept = set(names)
        return replace(self, names=names, thickness=tuple(name for name in self.thickness if name in kept))

    def maps(self, values: NDArray[np.floating]) -> list[BrainMap]:
        return []

    def state(self) -> SpaceState:
        return SpaceState({name: list(value) for name, value in vars(self).items()})

    @classmethod
    def from_state(cls, state: SpaceState, *, resample: bool = False) -> Self:
        return cls(**{name: tuple(value) for name, value in state.meta.items()})


@lru_cache(maxsize=32)  # most participants' files have the same names
def _positions(wanted: tuple[str, ...], offered: tuple[str, ...], implied: str) -> NDArray[np.intp]:
    matches = match_names(wanted, offered, implied, implied)
    position = {name: at for at, name in enumerate(offered)}
    return np.array([position[matches[name]] if name in matches else -1 for name in wanted], dtype=np.intp)


def define_parcels(selection: Selection, settings: Settings, workplace: Workplace) -> Definition:
    """Every name that anyone has, so that those which someone lacks are seen to be missing."""
    acquisitions = [files for scan in selection.scans for files in scan.acquisitions]
    reader = _reader(acquisitions[0], settings)
    headers: dict[tuple[str, ...], tuple[str, ...]] = {}  # each stored once, as most people share one
    found, measured = [], set[str]()
    # Parsing small tables holds the interpreter's lock, so threads would only slow it.
    for files in tracked(acquisitions, len(acquisitions), "Reading tables"):
        measures = reader.measure(files)
        measures.names = headers.setdefault(measures.names, measures.names)
        if unproven := measures.thickness - measured:
            measured |= unproven.intersection(compress(measures.names, measures.values != 0))
        found.append(replace(measures, thickness=set(), columns=[]))

    implied = measures.implied
    spellings = _common_spellings(headers, implied)
    named = dict.fromkeys(spellings.values())
    measured = {spellings[name] for name in measured}
    totals = _not_regions(named, reader)
    totals |= {name: freesurfer.TOTAL for measures in found for name in measures.totals}
    odd = _odd_names([name for name in named if name not in totals], reader, acquisitions[0][0])
    doubtful = {
        name: why
        for name, why in (odd | totals).items()
        if name not in named or not is_dropped(name, settings.keep_features)
    }
    variables = _variables(settings)
    left_out = {name: "is a variable of the model" for name in named if plain(name) in variables}
    left_out |= {name: why for name, why in doubtful.items() if name in totals or name not in left_out}
    names = tuple(name for name in named if name not in left_out)
    if not names:
        raise DataError(f"{acquisitions[0][0]} holds no region. These were left out: {some(left_out)}.")
    # A thickness of 0 in everyone is a label that is never assigned.
    checked = tuple(
        name for name in names if name in measured and not is_dropped(name, settings.drop_features)
    )
    space = replace(reader, names=names, thickness=checked, totals=tuple(totals))
    workplace.read_ahead |= zip(acquisitions, map(space.as_reading, found), strict=True)
    return Definition(space, left_out)


def _common_spellings(headers: Collection[tuple[str, ...]], implied: str) -> dict[str, str]:
    """For each name in anyone's files, the first spelling of that feature."""
    first: dict[str, str] = {}
    for header in headers:
        if first.keys() >= set(header):
            continue
        known = match_names(header, list(dict.fromkeys(first.values())), implied, implied)
        first |= {name: known.get(name, name) for name in header if name not in first}
    # Two names in one participant's files are two features, however alike they look.
    for header in headers:
        uses = Counter(first[name] for name in header)
        first |= {name: name for name in header if uses[first[name]] > 1}
    if renamed := [f"{name} is {usual}" for name, usual in first.items() if name != usual]:
        log.warning(
            "Participants' files spell some regions differently, and each is read as one feature: %s. "
            "Versions of FreeSurfer or another tool are probably mixed. If so, add the version as a "
            "nuisance term.",
            some(renamed, 3),
        )
    return first


def _variables(settings: Settings) -> set[str]:
    """The columns that the model's terms may name, in the plain spelling."""
    terms = [*settings.outcome, *settings.nuisance, *filter(None, [settings.groups, settings.permute_within])]
    formulas = " ".join(term for term in terms if "(" in term)
    return set(map(plain, terms + re.findall(r"(?<=`)[^`]+(?=`)|\b[^\W\d]\w*\b(?!\()", formulas)))


def parcel_totals(selection: Selection) -> list[str]:
    """The whole-brain figures that can be named as terms, judged by the first participant's files."""
    files = selection.scans[0].acquisitions[0]
    if files[0].suffix == ".stats":
        return list(freesurfer.with_etiv_spellings(ParcelSpace().measure(files).totals))
    columns = read_columns(files[0])
    names = filter(freesurfer.why_not_a_region, chain(columns, *columns.values()))
    return list(freesurfer.with_etiv_spellings(dict.fromkeys(names)))


def _not_regions(names: Iterable[str], reader: ParcelSpace) -> dict[str, str]:
    def reason(name: str) -> str | None:
        regions = {name, *(name.removesuffix(f"_{measure}") for measure in reader.measures)}
        if any(map(is_summary, regions)):
            return "a summary of the other regions"
        return next(filter(None, map(freesurfer.why_not_a_region, regions)), None)

    return {name: why for name in names if (why := reason(name))}


def _odd_names(names: list[str], reader: ParcelSpace, example: Path) -> dict[str, str]:
    """Only a table of one row can have phenotypes among its regions."""
    if reader.keys or example.suffix == ".stats":
        return dict.fromkeys(filter(is_coverage, names), COVERAGE)
    return odd_columns(names)


def _reader(files: Sequence[Path], settings: Settings) -> ParcelSpace:
    """A space with no features yet, which knows how to read files like these."""
    if files[0].suffix != ".stats":
        keys, measures = plan_reading(files[0], settings.measure)
        return ParcelSpace(keys=tuple(keys), measures=tuple(measures), na_values=settings.na_values)
    reader = ParcelSpace(measures=settings.measure)
    offered = {name: name for name in reader.measure(files).columns}
    for measure in set(settings.measure) - set(pick_columns(offered, settings.measure)):
        raise UsageError(f"The FreeSurfer files have no measure '{measure}'. {suggestion(measure, offered)}")
    return reader


def names_in_files(files: Sequence[Path], settings: Settings) -> list[str]:
    """The features that one participant's files hold."""
    return list(_reader(files, settings).measure(files).names)
