"""A short cut for tables exactly as pipelines write them, of which a study has thousands."""

from pathlib import Path

_MOST_BYTES = 2**26


def tidy_lines(path: Path) -> list[bytes] | None:
    """The lines of a plain, full, tab-separated table, or None if it needs the general reader."""
    try:
        content = path.read_bytes() if path.suffix == ".tsv" and path.stat().st_size < _MOST_BYTES else b""
    except OSError:
        return None  # the general reader says why
    if not content.isascii() or any(mark in content for mark in (b" ", b'"', b",", b"\r", b"\0")):
        return None
    header, *rows = lines = content.removesuffix(b"\n").split(b"\n")
    names = header.split(b"\t")
    if not rows or len(names) < 2 or not all(names) or len(set(names)) < len(names) or header in rows:
        return None
    return lines if all(row.count(b"\t") == len(names) - 1 and row[:1] != b"\t" for row in rows) else None
