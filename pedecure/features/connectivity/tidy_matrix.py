"""A short cut for matrices exactly as pipelines write them, which parses only one of two equal triangles."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pedecure.features.connectivity.edges import MOST_NODES

_SEPARATORS = {".tsv": b"\t", ".csv": b","}
_MOST_BYTES = 2**27
_MOST_HEADER_BYTES = 2**20
_NEWLINE = ord("\n")
_PADDING = 16


def tidy_regions(path: Path) -> list[str] | None:
    """The regions in a plain header that starts with ``Node``, as XCP-D's does, or else None."""
    try:
        with path.open("rb") as stream:
            header = stream.readline(_MOST_HEADER_BYTES).removesuffix(b"\n")
    except OSError:
        return None  # the general reader says why
    if path.suffix not in _SEPARATORS or not header.isascii() or any(mark in header for mark in b' "\r\0'):
        return None
    corner, *names = header.split(_SEPARATORS[path.suffix])
    is_tidy = corner == b"Node" and all(names) and 2 <= len(set(names)) == len(names) <= MOST_NODES
    return [name.decode() for name in names] if is_tidy else None


def read_tidy(path: Path) -> tuple[list[str], NDArray[np.float64]] | None:
    """The regions and values of a full, symmetric matrix, or None if it needs the general reader."""
    if not (regions := tidy_regions(path)) or path.stat().st_size > _MOST_BYTES:
        return None
    separator, size = _SEPARATORS[path.suffix], len(regions)
    content = path.read_bytes() + bytes(_PADDING)

    # 1. Find where each cell starts and ends: (size + 1, size + 1), with the header and the names.
    characters = np.frombuffer(content, np.uint8)
    marks = np.flatnonzero((characters == ord(separator)) | (characters == _NEWLINE))
    if len(marks) != (size + 1) ** 2 or marks[-1] != len(content) - _PADDING - 1:
        return None
    starts = np.concatenate([[0], marks[:-1] + 1]).reshape(size + 1, -1)
    ends = marks.reshape(size + 1, -1)
    down_the_side = [content[start:end] for start, end in zip(starts[1:, 0], ends[1:, 0], strict=True)]
    if down_the_side != [name.encode() for name in regions] or (characters[ends[:, -1]] != _NEWLINE).any():
        return None

    # 2. Comparing text is far quicker than parsing it.
    if not _mirrored(content, starts[1:, 1:], ends[1:, 1:]):
        return None

    # 3. Parse what lies right of the diagonal, as one long column.
    right = [content[starts[row, row + 1] : ends[row, -1]] for row in range(1, size)]
    if (upper := parse_cells(separator.join(right), separator, size * (size - 1) // 2)) is None:
        return None
    matrix = np.full((size, size), np.nan)
    above = ~np.tri(size, dtype=bool)
    matrix[above] = matrix.T[above] = upper
    return regions, matrix


def parse_cells(text: bytes, separator: bytes, count: int) -> NDArray[np.float64] | None:
    """The numbers between separators, or None unless there are ``count`` that are finite or missing."""
    try:
        column = pd.read_csv(
            io.BytesIO(text + separator),
            sep="\0",
            lineterminator=separator.decode(),
            header=None,
            dtype=np.float64,
            skip_blank_lines=False,
            low_memory=False,
        ).to_numpy()
    except ValueError:
        return None
    return column.ravel() if column.size == count and not np.isinf(column).any() else None


def _mirrored(content: bytes, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> bool:
    """Whether each cell has the first 12 characters of its mirror image. Later digits differ by rounding."""
    # The eight bytes from each position on, as one number.
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    lengths = ends - starts
    for skipped in (0, 4):
        surplus_bits = 8 * np.clip(8 + skipped - lengths, 0, 8)  # these belong to the next cell
        text = words[starts + skipped] << surplus_bits.astype(np.uint64)
        if not np.array_equal(text, text.T):
            return False
    return True
