"""Where a table's header is, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pedecure.errors import DataError
from pedecure.tables.source import Lines, open_lines

_SEPARATORS = "\t;,| "  # a tie goes to the earlier
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**17
_ID_HEADING = re.compile(r"(participant|subject)[ _]?id|bids_name", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


@dataclass(frozen=True)
class Layout:
    """The column names of a table (``""`` where it gives none), and its first rows."""

    path: Path
    separator: str
    names: list[str]
    first_rows: list[list[str]]

    @property
    def headings(self) -> list[str]:
        """The names, with its position for a column that has none, as in ``column 1``."""
        return [name or f"column {position}" for position, name in enumerate(self.names, start=1)]

    def rows(self, lines: Iterable[str], *, complete: bool = False) -> Iterator[list[str]]:
        """Stripped cells, one for each name. Empty rows and repeats of the header are skipped.

        Editors trim empty cells from a row's end, so a short row is filled unless it must be ``complete``.
        """
        width, named = len(self.names), _extent(self.names)
        for cells in csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True):
            row = [cell.strip() for cell in cells]
            if any(row[width:]) or (complete and len(row) < named and any(row[1:])):
                raise DataError(
                    f"In {self.path}, the row that starts with '{row[0][:40]}' has {len(row)} cells and the "
                    f"header has {width}. Give each row a cell per column; quote cells that hold a separator."
                )
            row = row[:width] + [""] * (width - len(row))
            if any(row) and row != self.names:
                yield row


@contextmanager
def open_table(path: Path, max_characters: int) -> Iterator[tuple[Layout, Lines]]:
    """A table's layout, and the lines below its header."""
    with open_lines(path, max_characters) as lines:
        sample = _sample(lines)
        if not sample:
            raise DataError(f"{path} is empty. A table needs a header row, and rows below it.")
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(sample, candidate))
        reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        rows, ends = [], []
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
        header = _header_position(rows)
        names, body = [" ".join(name.split()) for name in rows[header]], rows[header + 1 :]
        if body and all(len(row) == len(names) + 1 for row in body) and any(row[-1] for row in body):
            names = ["", *names]  # R's write.table gives no heading to its row names
        body = [(row + [""] * len(names))[: len(names)] for row in body]
        lines.put_back(sample[ends[header] :])
        yield Layout(path, separator, names, body), lines


def _sample(lines: Iterator[str]) -> list[str]:
    sample: list[str] = []
    size = 0
    for line in lines:
        if line.strip(_SEPARATORS + '"\r\n') or line.count('"') % 2:
            sample.append(line)
            size += len(line)
        if len(sample) == _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) > 7):
            break
    return sample


def _regularity(sample: list[str], separator: str) -> float:
    """How many lines this separator cuts into the same number of cells, if it cuts most of them."""
    if 2 * sum(separator in line for line in sample) <= len(sample):
        return 0
    try:
        widths = Counter(map(len, csv.reader(sample, delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return 0
    alike = max((count for width, count in widths.items() if width > 1), default=0)
    # Spaces also occur inside cells, so they count only when nothing else fits.
    return min(alike, 0.5) if separator == " " else alike


def _extent(row: list[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def _header_position(rows: list[list[str]]) -> int:
    """The row that names the ids, or else the first that is as wide as the data: titles are narrower."""
    extents = [_extent(row) for row in rows]
    usual = sorted(extents)[len(extents) // 2]
    for position, row in enumerate(rows):
        if extents[position] >= min(usual, 2) and any(map(_ID_HEADING.fullmatch, row[:20])):
            return position
    first = next(position for position, extent in enumerate(extents) if extent >= usual)
    under_short_header = (
        first and extents[first - 1] == usual - 1 and any(map(_NUMBER.fullmatch, rows[first]))
    )
    return first - 1 if under_short_header else first
