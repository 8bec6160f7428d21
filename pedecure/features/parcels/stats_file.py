"""FreeSurfer's own ``aseg.stats`` and ``?h.aparc.stats``, named as its table tools name them."""

import re
from collections.abc import Sequence
from pathlib import Path

from pedecure.errors import DataError, MissingInputError
from pedecure.features.parcels.measures import Measures, pick_columns
from pedecure.scan import hemisphere_of

MAX_BYTES = 2**24

# Some releases omit the comma after the short name.
_TOTAL = re.compile(r"^# Measure \S+, ([\w-]+)[, ].*, +(-?[\d.]+(?:e[+-]?\d+)?), ", re.MULTILINE)
_HEADER = re.compile(r"^# ColHeaders(.*)$", re.MULTILINE)
_ROW_COUNT = re.compile(r"^# NRows +(\d+)", re.MULTILINE)
_PER_HEMISPHERE = ("NumVert", "WhiteSurfArea", "PialSurfArea", "MeanThickness")
_USUAL_NAMES = {
    "ThickAvg": "thickness",
    "ThickStd": "thicknessstd",
    "SurfArea": "area",
    "GrayVol": "volume",
    "Volume_mm3": "volume",
}


def read_stats(path: Path, measures: Sequence[str], into: Measures) -> None:
    """Add a file's regions. By default these are its thicknesses, or its volumes if it has none."""
    text = _text(path)
    header, rows = _table(text, path)
    side = {"L": "lh_", "R": "rh_", "": ""}[hemisphere_of(path.name)]
    for name, value in _TOTAL.findall(text):
        name = {"ICV": "eTIV"}.get(name, side + name if name in _PER_HEMISPHERE else name)
        into.totals[name] = float(value)

    usual = {column: _USUAL_NAMES.get(column, column.lower()) for column in header}
    offered = {usual[column]: column for column in header if column not in ("Index", "SegId", "StructName")}
    into.columns += [*offered, *offered.values()]
    default = ["thickness" if "thickness" in offered else "volume"]
    picked = pick_columns(offered | {column: column for column in offered.values()}, measures or default)
    into.implied = "volume"  # every other measure is added to its region's name
    regions = [row[header.index("StructName")] for row in rows]
    for column in dict.fromkeys(picked.values()):
        ending = "" if column == "Volume_mm3" else f"_{usual[column]}"
        names = [f"{side}{region}{ending}" for region in regions]
        position = header.index(column)
        into.add(names, [row[position] for row in rows], path, ())
        into.thickness.update(names if column == "ThickAvg" else ())


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is past the limit of {MAX_BYTES >> 20} MB for a FreeSurfer stats file.")
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise MissingInputError(f"Cannot read {path}: {error.strerror}.") from None


def _table(text: str, path: Path) -> tuple[list[str], list[list[str]]]:
    found = _HEADER.search(text)
    header = found[1].split() if found else []
    lines = text[found.end() :].splitlines() if found else []
    rows = [row for line in lines if not line.startswith("#") and (row := line.split())]
    stated = _ROW_COUNT.search(text)
    if (
        "StructName" not in header
        or not rows
        or any(len(row) != len(header) for row in rows)
        or (stated and int(stated[1]) > len(rows))
    ):
        raise DataError(f"{path} is not a whole FreeSurfer stats file. Check that recon-all finished.")
    return header, rows
