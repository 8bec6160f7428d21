"""Whose maps a stack holds, in its order."""

import re
from pathlib import Path

from pedecure.errors import DataError
from pedecure.scan import RowId
from pedecure.settings import Settings
from pedecure.tables import ids, read_table
from pedecure.tables.source import open_lines

_MOST_CHARACTERS = 2**26
# What FSL's TBSS and VBM add to the name of each participant's image.
_FILE_ENDING = re.compile(r"((_FA)+(_to_target)?|_struc(_GM\w*)?)?(\.(nii|img|hdr|mgh|mgz)(\.gz)?)?$")


def read_stack_ids(path: Path, settings: Settings) -> list[RowId]:
    """The id of each map, from a list of ids or file names, a table, or FreeSurfer's FSGD file."""
    with open_lines(path, _MOST_CHARACTERS) as text:
        lines = [line for raw in text if (line := raw.strip(' \t,;"\r\n')) and not line.startswith("#")]
    first_cells = [cell.strip(' "') for line in lines[:10] for cell in re.split(r"[\t,;|]", line)]
    if lines and lines[0].casefold().startswith("groupdescriptorfile"):
        rows = (line.split() for line in lines)
        cells = [(row[1], "") for row in rows if len(row) > 1 and row[0].casefold() == "input"]
    elif headings := ids.named_id_columns(first_cells, settings.id_column):
        cells = _from_table(path, lines, headings[0])
    elif crowded := [line for line in lines if re.search(r"[\t,;| ]", _name_in(line))]:
        raise DataError(
            f"{path} has more than an id on the line '{crowded[0][:60]}'. Write one id a line, or head the "
            "column of ids participant_id."
        )
    else:
        cells = [(line, "") for line in lines]

    found = []
    for number, (cell, session) in enumerate(cells, start=1):
        if not (row := ids.row_id(_name_in(cell), session)):
            raise DataError(f"Entry {number} of {path} has no id. Give one for each map of the stack.")
        found.append(row)
    ids.require_no_collision(found, path)
    return found


def _from_table(path: Path, lines: list[str], heading: str) -> list[tuple[str, str]]:
    if heading in lines:  # the only column
        return [(line, "") for line in lines[lines.index(heading) + 1 :] if line != heading]
    table = read_table(path)
    if heading not in table:
        raise DataError(f"The header of {path} is unclear. Make its first line the names of the columns.")
    session = ids.session_column(table.columns)
    return list(zip(table[heading], table[session] if session else [""] * len(table), strict=True))


def _name_in(cell: str) -> str:
    """The id in a cell that may be the path of a participant's image."""
    parts = re.split(r"[/\\]", cell) if cell.casefold() not in ("n/a", "#n/a") else [""]
    name = next((part for part in reversed(parts) if part.startswith("sub-")), parts[-1])
    stem = _FILE_ENDING.sub("", name, count=1)
    # The name of a BIDS file goes on after its entities.
    entities = re.match(r"sub-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*(?=_[A-Za-z0-9]+$)", stem)
    return entities[0] if entities and stem != name else stem
