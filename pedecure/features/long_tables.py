"""Long tables, which have a row for each participant and region, rearranged to a row per participant.

The *keys* are the columns that say what a row is about, such as a tract and a node along it.
"""

import logging
import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.errors import DataError, UsageError, some, suggestion
from pedecure.features import freesurfer
from pedecure.features.odd_columns import is_brain_measure
from pedecure.features.parcels.measures import pick_columns
from pedecure.tables.ids import is_summary, plain
from pedecure.tables.matrix import Matrix
from pedecure.tables.source import MAX_NUMERIC_CELLS, require_cells
from pedecure.tables.text_column import first_of_each

log = logging.getLogger(__name__)

Codes = NDArray[np.intp]

# These match headings without their case and punctuation.
_KEY_HEADING = re.compile(
    "(brain)?(region|roi|parcel|label|node|seg|segment|struct|structure|bundle|tract|vertex|edge|network|point"
    "|position|hemi|hemisphere|side|variable|measure|metric|scalar|feature|name|index)"
    "(id|name|index|number|label|[12ab])?"
)
_MEASURE_HEADING = re.compile("variable|measure|metric|scalar")
_REPEAT_HEADING = re.compile("run|visit|wave|time|date|scan|acq|rep|event|file|path|source")
_FIRST_ROWS = 20_000
_ANY_VALUE = ("value", "values", "val")
_FEWEST_UNNAMED = 8  # rows a person, for a column with an unknown heading to be a key and not a visit


def widened(matrix: Matrix, path: Path, measures: Sequence[str]) -> tuple[Matrix, dict[str, str]]:
    """The table with a column for each combination of keys and measure, and why others are left out.

    A table that is not long comes back as it is. A participant whose keys repeat gets a row for each repeat.
    """
    people = _combined([_codes(matrix, matrix.names.index(name)) for name in matrix.labels])
    keys, places = _key_columns(matrix, people) if len(people) >= 1.5 * _count(people) else ([], people)
    if not keys:
        if measures:
            raise UsageError(f"--measure does not apply: {path} has a column for each feature.")
        return matrix, {}
    measured, totals, left_out = _sort_columns(matrix, keys, people, places)
    measured = _chosen(matrix, measured, measures, path)
    lines = _lines(people, places)
    line_starts = first_of_each(lines)
    regions = ["_".join(_spelled(matrix, key, row) for key in keys) for row in first_of_each(places)]
    require_cells(len(line_starts) * len(regions) * len(measured), MAX_NUMERIC_CELLS, path)

    # The long table's row for each line and region. A repeat of only some rows borrows the others.
    sources = np.full((len(line_starts), len(regions)), -1)
    sources[lines, places] = np.arange(len(lines))
    if len(sources) > _count(people):
        first_lines = lines[first_of_each(people)][people[line_starts]]
        sources = np.where(sources < 0, sources[first_lines], sources)

    names = [*matrix.labels, *(matrix.names[column] for column in totals)]
    blocks = [np.full((len(line_starts), len(matrix.labels)), np.nan), matrix.values[line_starts][:, totals]]
    starts = {}  # of each measure's block of columns
    for column in measured:
        starts[column], heading = len(names), matrix.names[column]
        names += [region if plain(heading) in _ANY_VALUE else f"{region}_{heading}" for region in regions]
        summaries = compress(names[starts[column] :], map(is_summary, regions))
        left_out |= dict.fromkeys(summaries, "a summary of the other regions")
        blocks.append(np.where(sources < 0, np.nan, matrix.values[:, column].take(sources)))
    strays = {
        (int(lines[row]), starts[column] + int(places[row])): cell
        for (row, column), cell in matrix.strays.items()
        if column in starts
    }
    log.info(
        "%s is a long table: each %s is a feature, for %s.",
        path.name,
        " and ".join(matrix.names[key] for key in keys),
        some(matrix.names[column] for column in measured),
    )
    labels = {name: [cells[row] for row in line_starts] for name, cells in matrix.labels.items()}
    return Matrix(names, np.hstack(blocks), labels, {}, strays), left_out


def _key_columns(matrix: Matrix, people: Codes) -> tuple[list[int], Codes]:
    """The columns that tell everyone's rows apart in the same way, and each row's combination of them."""
    others = [column for column, name in enumerate(matrix.names) if name not in matrix.labels]
    named = [column for column in others if _KEY_HEADING.fullmatch(plain(matrix.names[column]))]
    rows_each = len(people) / _count(people)
    is_narrow = rows_each >= max(_FEWEST_UNNAMED, len(others))
    unnamed = [
        column
        for column in others
        if column not in named
        and not _REPEAT_HEADING.match(plain(matrix.names[column]))
        and (is_narrow or (column in matrix.words and all(map(is_brain_measure, set(matrix.words[column])))))
    ]
    keys: list[int] = []
    places, n_cells = np.zeros_like(people), _count(people)
    # A region's name is a better key than its number, which says the same.
    for column in sorted(named + unnamed, key=lambda at: (at not in named, at not in matrix.words)):
        if n_cells == len(people):
            break
        finer = _combined([places, _codes(matrix, column)]) if keys else _codes(matrix, column)
        n_finer = _distinct_pairs(people, finer)
        # Nearly everyone has each value of a key, which is not so of a measure.
        people_each, before = n_finer / _count(finer), n_cells / _count(places)
        is_shared = people_each >= (0.5 if column in named else 0.8) * before
        if n_finer > n_cells and (is_shared or (column in named and column in matrix.words)):
            keys.append(column)
            places, n_cells = finer, n_finer

    def place_in_name(column: int) -> tuple[bool, bool, int]:
        """The region comes first, then a number along it, then the measure, in any order of columns."""
        return bool(_MEASURE_HEADING.match(plain(matrix.names[column]))), column not in matrix.words, column

    return sorted(keys, key=place_in_name), places


def _sort_columns(
    matrix: Matrix, keys: list[int], people: Codes, places: Codes
) -> tuple[list[int], list[int], dict[str, str]]:
    """The measures, the whole-brain totals beside them, and the reason to leave out each other column."""
    measured, totals, left_out = [], [], {}
    for column, name in enumerate(matrix.names):
        if name in matrix.labels or column in keys:
            continue
        values = matrix.values[:, column]
        if column in matrix.words:
            left_out[name] = "holds no numbers"
        elif _is_set_by(people, values):
            if freesurfer.why_not_a_region(name):
                totals.append(column)
            else:
                left_out[name] = "the same in all of a participant's rows"
        elif (
            _REPEAT_HEADING.fullmatch(plain(name).removesuffix("id"))
            or (np.diff(values[:_FIRST_ROWS]) == 1).all()
        ):
            left_out[name] = "holds ids or row numbers"
        elif _count(people) > 1 and _is_set_by(places, values):
            left_out[name] = "the same for every participant"
        else:
            measured.append(column)
    return measured, totals, left_out


def _is_set_by(codes: Codes, values: NDArray[np.float64]) -> bool:
    """Whether rows with one code have one value. The first rows nearly always settle that they do not."""
    return all(
        np.array_equal(values[:end], values[first_of_each(codes[:end])[codes[:end]]], equal_nan=True)
        for end in (_FIRST_ROWS, len(codes))
    )


def _chosen(matrix: Matrix, measured: list[int], measures: Sequence[str], path: Path) -> list[int]:
    if not measured:
        raise DataError(f"{path} has a row for each participant and region, but no column of measurements.")
    offered = [matrix.names[column] for column in measured]
    picked = pick_columns({name: name for name in offered}, measures or offered)
    for measure in set(measures) - set(picked):
        raise UsageError(f"{path.name} has no measure '{measure}'. {suggestion(measure, offered)}")
    return [column for column in measured if matrix.names[column] in picked.values()]


def _lines(people: Codes, places: Codes) -> Codes:
    """Each row's line in the wide table: a participant's first, unless their keys came before."""
    if _distinct_pairs(people, places) == len(people):
        return people
    cells = pd.Series(people * _count(places) + places)
    return _combined([people, cells.groupby(cells).cumcount().to_numpy()])


def _spelled(matrix: Matrix, column: int, row: int) -> str:
    return matrix.words[column][row] if column in matrix.words else f"{matrix.values[row, column]:.12g}"


def _codes(matrix: Matrix, column: int) -> Codes:
    """A number from 0 for each distinct cell, in order of appearance."""
    if column in matrix.codes:
        return matrix.codes[column]
    return pd.factorize(matrix.values[:, column], use_na_sentinel=False)[0]


def _distinct_pairs(first: Codes, second: Codes) -> int:
    pairs, possible = first * _count(second) + second, _count(first) * _count(second)
    if possible > 8 * len(pairs):
        return len(pd.unique(pairs))
    seen = np.zeros(possible, dtype=bool)  # much quicker than hashing, where it fits
    seen[pairs] = True
    return int(np.count_nonzero(seen))


def _combined(columns: list[Codes]) -> Codes:
    """A code for each distinct combination of codes."""
    combined = columns[0]
    for codes in columns[1:]:
        combined = pd.factorize(combined * _count(codes) + codes)[0]
    return combined


def _count(codes: Codes) -> int:
    return int(codes.max(initial=0)) + 1
