"""One participant's table: a single row with a column per region, or a row per region."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from pedecure.errors import DataError, UsageError, some, suggestion
from pedecure.features import freesurfer
from pedecure.features.parcels.measures import Measures, pick_columns
from pedecure.features.region_names import measure_named
from pedecure.features.tidy_tables import tidy_columns
from pedecure.tables import ids
from pedecure.tables.layout import open_table
from pedecure.tables.numbers import is_missing, is_number

MAX_CHARACTERS = 2**26

_NAME_HEADING = re.compile(r"(struct(ure)?|region|roi|parcel|label|node|bundle|tract)?[\W_]?(name)?", re.I)
_ID_HEADING = re.compile(
    r"(region|roi|parcel|label|node|seg|segment|tract|bundle|vertex|point|position)?[\W_]?(id|index|number)?",
    re.I,
)
_ROW_NUMBERS = re.compile(r"Unnamed: \d+|column \d+|X")

Columns = dict[str, Sequence[str]]


def read_columns(path: Path) -> Columns:
    if tidy := tidy_columns(path):
        return tidy
    with open_table(path, MAX_CHARACTERS) as (layout, lines):
        rows = list(layout.rows(lines))
    if not rows:
        raise DataError(f"{path} has no rows below its header.")
    headings = layout.headings
    if len(set(headings)) < len(headings):
        repeated = sorted({name for name in headings if headings.count(name) > 1})
        raise DataError(f"{path} has more than one column named {some(repeated)}. Rename or remove one.")
    columns = zip(headings, layout.names, zip(*rows, strict=True), strict=True)
    return {heading: cells for heading, name, cells in columns if name or any(cells)}


def plan_reading(path: Path, measures: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that name a region and those that measure it. Both are empty for a single row."""
    columns = {name: cells for name, cells in read_columns(path).items() if not _is_about_the_scan(name)}
    if all(len(cells) == 1 for cells in columns.values()):
        if measures:
            raise UsageError(f"--measure does not apply: {path} is one row, with a column per region.")
        return [], []
    words = [name for name, cells in columns.items() if _holds_words(cells)]
    labels = [name for name in columns if _ID_HEADING.fullmatch(name) and name not in words]
    numeric = [name for name in columns if name not in words + labels and not _ROW_NUMBERS.fullmatch(name)]
    keys = _naming_columns(columns, words, labels) or labels[:1]
    if not keys or not numeric:
        raise DataError(
            f"{path} is not a table of regions. It needs one row with a column per region, a row per region "
            "with a column of names (or 'index') and one of numbers, or a square matrix with named columns."
        )
    if not measures and len(numeric) > 1:
        raise UsageError(f"{path.name} has several measures. Choose with --measure: {some(numeric, 20)}.")
    picked = pick_columns({name: name for name in numeric + words if name not in keys}, measures or numeric)
    for measure in set(measures) - set(picked):
        raise UsageError(f"{path.name} has no measure '{measure}'. {suggestion(measure, numeric)}")
    return keys, list(dict.fromkeys(picked.values()))


def read_regions(
    path: Path, keys: Sequence[str], measures: Sequence[str], na_values: Sequence[str], into: Measures
) -> None:
    """Add a table's features, as ``plan_reading`` laid out."""
    columns = read_columns(path)
    if not keys:
        if len(next(iter(columns.values()))) > 1:
            raise DataError(f"{path} has several rows, where the other tables have one.")
        names = _region_headings(tuple(columns))
        into.add(names, [columns[name][0] for name in names], path, na_values)
        into.thickness.update(_thicknesses(names))
        return
    picked = pick_columns({name: name for name in columns}, [*keys, *measures])
    if absent := [name for name in (*keys, *measures) if name not in picked]:
        raise DataError(f"{path} has no column {some(absent)}, which the other tables have.")
    regions = _region_names(*("\0".join(columns[picked[key]]) for key in keys))
    if "" in regions:
        raise DataError(f"Row {regions.index('') + 1} of {path} has no {keys[0]}. Name it or remove it.")
    for measure in measures:
        names = tuple(f"{region}_{measure}" for region in regions) if len(measures) > 1 else regions
        into.add(names, columns[picked[measure]], path, na_values)
        is_thickness = measure_named(measure) == "thickness"
        into.thickness.update(names if is_thickness else _thicknesses(names))


@lru_cache(maxsize=4)  # most participants' files have the same names
def _region_names(*key_columns: str) -> tuple[str, ...]:
    """Each column's cells come as one text, which is quick to look up."""
    rows = zip(*(column.split("\0") for column in key_columns), strict=True)
    return tuple("_".join(filter(None, cells)) for cells in rows)


@lru_cache(maxsize=4)
def _region_headings(headings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in headings if not (_is_about_the_scan(name) or _ROW_NUMBERS.fullmatch(name)))


@lru_cache(maxsize=4)
def _thicknesses(names: tuple[str, ...]) -> list[str]:
    return list(filter(freesurfer.is_thickness, names))


def _is_about_the_scan(heading: str) -> bool:
    if heading.casefold() in ("comment", "comments", "note", "notes", "remarks"):
        return True
    return bool(ids.is_id_heading(heading) or ids.session_column([heading]))


def _holds_words(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) < len(present)


def _naming_columns(columns: Columns, words: list[str], labels: list[str]) -> list[str]:
    """The fewest columns that tell the rows apart, such as a bundle and a node. Text comes before numbers."""

    def distinct(keys: list[str]) -> int:
        return len(set(zip(*(columns[key] for key in keys), strict=True)))

    def merit(name: str) -> tuple[int, bool, int]:
        # Of columns that say the same, the shortest is a name and the others are paths or descriptions.
        return distinct([*keys, name]), bool(_NAME_HEADING.fullmatch(name)), -len("".join(columns[name]))

    keys: list[str] = []
    while words and distinct([*keys, best := max(words, key=merit)]) > distinct(keys):
        keys.append(best)
    for label in labels:
        if distinct([*keys, label]) > distinct(keys):
            keys.append(label)
    return keys
