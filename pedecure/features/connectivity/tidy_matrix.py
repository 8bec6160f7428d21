"""A short cut for matrices exactly as pipelines write them, which parses only the upper triangle."""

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
_CHUNK_BYTES = 2**16  # stays in the processor's cache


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


def read_tidy(path: Path) -> tuple[list[str] | None, NDArray[np.float64]] | None:
    """The regions, if named, and the values of a plain matrix, or None if it needs the general reader."""
    try:
        if path.suffix not in (*_SEPARATORS, ".txt") or path.stat().st_size > _MOST_BYTES:
            return None
        with path.open("rb") as stream:
            # MRtrix puts its command in a comment.
            first = next((line for line in stream if not line.startswith(b"#")), b"")
            is_bare = first.lstrip(b"-")[:1].isdigit()
            if not (regions := None if is_bare else tidy_regions(path)) and not is_bare:
                return None
            content = b"".join([first, stream.read(), bytes(_PADDING)])
    except OSError:
        return None  # the general reader says why
    separator = next((mark for mark in (b"\t", b",") if mark in first), b" ")
    if (cells := _cells(content, separator, first.count(separator) + 1)) is None:
        return None
    starts, ends = cells
    if regions:
        down_the_side = [content[start:end] for start, end in zip(starts[1:, 0], ends[1:, 0], strict=True)]
        if down_the_side != [name.encode() for name in regions]:
            return None
        starts, ends = starts[1:, 1:], ends[1:, 1:]

    # The lower triangle must be zeros or the upper one's mirror. Comparing text is quicker than parsing it.
    if not _is_upper_triangle(content, starts, ends) and not _mirrored(content, starts, ends):
        return None
    # What lies right of the diagonal is parsed as one long column.
    size = len(starts)
    spans = zip(starts.diagonal(1).tolist(), ends[:-1, -1].tolist(), strict=True)
    right = separator.join([content[start:end] for start, end in spans])
    if (upper := parse_cells(right, separator, size * (size - 1) // 2)) is None:
        return None
    matrix, above = np.full((size, size), np.nan), ~np.tri(size, dtype=bool)
    matrix[above] = matrix.T[above] = upper
    return regions, matrix


def _cells(content: bytes, separator: bytes, size: int) -> tuple[NDArray[np.int32], NDArray[np.int32]] | None:
    """Where each cell starts and ends, as (size, size) arrays, or None unless the cells form a square."""
    if not 2 <= size <= MOST_NODES:
        return None
    characters = np.frombuffer(content, np.uint8)
    found = []
    for start in range(0, len(characters), _CHUNK_BYTES):
        chunk = characters[start : start + _CHUNK_BYTES]
        found.append(start + np.flatnonzero((chunk == ord(separator)) | (chunk == _NEWLINE)).astype(np.int32))
    marks = np.concatenate(found)
    if len(marks) != size**2 or marks[-1] != len(content) - _PADDING - 1:
        return None
    starts, ends = np.insert(marks[:-1] + 1, 0, 0).reshape(size, size), marks.reshape(size, size)
    return (starts, ends) if (characters[ends[:, -1]] == _NEWLINE).all() else None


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


def _is_upper_triangle(content: bytes, starts: NDArray[np.int32], ends: NDArray[np.int32]) -> bool:
    """Whether every cell below the diagonal is a plain 0."""
    if content[starts[1, 0] : ends[1, 0]] != b"0":
        return False
    is_zero = (ends - starts == 1) & (np.frombuffer(content, np.uint8)[starts] == ord("0"))
    return bool(is_zero[np.tri(len(starts), k=-1, dtype=bool)].all())


def _mirrored(content: bytes, starts: NDArray[np.int32], ends: NDArray[np.int32]) -> bool:
    """Whether each cell has the first 12 characters of its mirror image. Later digits differ by rounding."""
    lengths = ends - starts
    for skipped, width in ((0, 8), (8, 4)):
        # Read `width` bytes of each cell as one number, and blank those that belong to the next cell.
        numbers = np.ndarray(len(content) - 12, f"<u{width}", content, skipped, strides=(1,))
        own_bytes = np.clip(np.arange(13) - skipped, 0, width).tolist()  # by the length of the cell
        masks = np.array([256**count - 1 for count in own_bytes], numbers.dtype)
        text = numbers[starts]
        text &= masks.take(lengths, mode="clip")
        if not np.array_equal(text, text.T):
            return False
    return True
