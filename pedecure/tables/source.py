"""A table file as lines of text, whatever its compression, encoding or spreadsheet format."""

import csv
import gzip
import io
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from bs4.dammit import UnicodeDammit
from isal import igzip, isal_zlib

from pedecure.errors import DataError, MissingInputError
from pedecure.tables.stat_packages import READERS, package_text
from pedecure.tables.workbook import workbook_text

MAX_NUMERIC_CHARACTERS = 2**34
MAX_NUMERIC_CELLS = 1_000_000_000
MAX_TEXT_CHARACTERS = 2**28
MAX_TEXT_CELLS = 30_000_000
MAX_LINE_CHARACTERS = 2**26
_CHUNK_CHARACTERS = 2**16
_DAMAGE: tuple[Any, ...] = (EOFError, gzip.BadGzipFile, isal_zlib.error)
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # with no byte-order mark, the first that fits is taken
_BYTES_THAT_SHOW_THE_ENCODING = 2**22


class Lines(Iterator[str]):
    """The lines of a text that arrives in chunks of whole lines."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._waiting: Iterator[str] = iter(())

    def __next__(self) -> str:
        while (line := next(self._waiting, None)) is None:
            self._waiting = iter(split_lines(next(self._chunks)))
        return line

    def put_back(self, lines: list[str]) -> None:
        """Make these the next lines."""
        self._waiting = chain(lines, self._waiting)

    def chunks(self) -> Iterator[str]:
        """The remaining text, for a reader that has no need of single lines."""
        return chain(["".join(self._waiting)], self._chunks)


@contextmanager
def open_lines(path: Path, max_characters: int) -> Iterator[Lines]:
    """The lines of a table, refused past ``max_characters``. A workbook's cells come separated by tabs."""
    try:
        with _as_text(path) as text:
            yield Lines(_limited(text, path, max_characters))
    except UnicodeError:
        raise DataError(f"{path} mixes text encodings. Save it as UTF-8.") from None
    except csv.Error as error:
        raise DataError(f"{path} cannot be split into cells ({error}). Check its quotation marks.") from None
    except _DAMAGE as error:
        raise DataError(f"{path} is damaged or cut short ({error}). Copy or save it again.") from None
    except OSError as error:
        remedy = "Fetch it with `datalad get`." if path.is_symlink() else "Check the path."
        raise MissingInputError(f"Cannot read {path}: {error.strerror or error}. {remedy}") from None


def require_cells(count: int, limit: int, path: Path) -> None:
    """Refuse a table that has grown past a limit while it is read."""
    if count > limit:
        raise DataError(f"{path} is past the limit of {limit:,} cells. Keep only the columns you need.")


def _as_text(path: Path) -> IO[str]:
    if path.suffix.lower() in _WORKBOOKS:
        return workbook_text(path)
    if path.suffix.lower() in READERS:
        return package_text(path, MAX_TEXT_CELLS)
    return _decoded(path)


def _binary(path: Path) -> IO[bytes]:
    return igzip.open(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb")


def _decoded(path: Path) -> IO[str]:
    with _binary(path) as stream:
        start = stream.read(_BYTES_THAT_SHOW_THE_ENCODING)
        if stream.read(1):  # the sample must not end inside a character
            start = start[: (max(start.rfind(b"\n"), start.rfind(b"\r")) + 1) & ~1]
    encoding = UnicodeDammit(start, user_encodings=_ENCODINGS).original_encoding
    return io.TextIOWrapper(_binary(path), encoding=encoding)


def _limited(text: IO[str], path: Path, max_characters: int) -> Iterator[str]:
    """Whole lines, many at a time, as checking each short line on its own is slow."""
    total = 0
    while chunk := text.read(min(_CHUNK_CHARACTERS, MAX_LINE_CHARACTERS)):
        rest = text.readline(MAX_LINE_CHARACTERS)
        last_line = len(chunk) - chunk.rfind("\n") - 1 + len(rest)
        chunk += rest
        total += len(chunk)
        if total > max_characters or last_line >= MAX_LINE_CHARACTERS:
            raise DataError(
                f"{path} is past the limit of {max_characters >> 20} MB of text, or "
                f"{MAX_LINE_CHARACTERS >> 20} MB a line. Keep only the rows and columns you need."
            )
        if "\0" in chunk:
            raise DataError(f"{path} is not a text table. Save it as UTF-8 TSV or CSV, or as xlsx.")
        if not chunk.isascii():
            chunk = unicodedata.normalize("NFC", chunk.replace("\ufeff", "").replace("\xa0", " "))
        yield chunk


def split_lines(chunk: str) -> list[str]:
    """The lines of a text, each with its line break."""
    # splitlines is the quickest way, but it also cuts at characters that a cell may hold.
    lines = chunk.splitlines(keepends=True)
    is_sound = len(lines) == chunk.count("\n") + (not chunk.endswith("\n"))
    return lines if is_sound else io.StringIO(chunk).readlines()
