"""A short cut for tables exactly as pipelines write them, of which a study has thousands."""

from collections.abc import Sequence
from pathlib import Path

_MOST_BYTES = 2**26
_SEPARATORS = {".tsv": "\t", ".csv": ","}


def tidy_columns(path: Path) -> dict[str, Sequence[str]] | None:
    """The cells of a plain, full table by column, or None if it needs the general reader."""
    separator = _SEPARATORS.get(path.suffix)
    try:
        content = path.read_bytes() if separator and path.stat().st_size < _MOST_BYTES else b""
    except OSError:
        return None  # the general reader says why
    if not separator or not content.isascii():
        return None
    text = content.decode().removesuffix("\n")
    if any(mark in text for mark in '\t,;|"\r\0' if mark != separator):
        return None
    # Each line break becomes a cell of its own, so one split cuts the whole table.
    text = text.replace("\n", f"{separator}\n{separator}")
    if " " in text and any(
        pad in f"{separator}{text}{separator}" for pad in (f" {separator}", f"{separator} ")
    ):
        return None
    cells = text.split(separator)
    width = cells.index("\n") if "\n" in text else 0
    names, step = cells[:width], width + 1
    breaks = cells[width::step]
    is_full = (len(cells) + 1) % step == 0 and breaks.count("\n") == len(breaks) == text.count("\n")
    if width < 2 or not is_full or not all(names) or len(set(names)) < width:
        return None
    columns: dict[str, Sequence[str]] = {name: cells[step + at :: step] for at, name in enumerate(names)}
    first = columns[names[0]]
    return None if "" in first or names[0] in first else columns  # an empty row, or the header again
