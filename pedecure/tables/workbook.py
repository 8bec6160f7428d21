"""A workbook's first sheet as tab-separated text."""

import csv
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from pedecure.errors import DataError

log = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 2**30
MAX_SHEET_CELLS = 100_000_000
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,7})"')


def workbook_text(path: Path) -> IO[str]:
    """The first sheet that holds more than one row and column, and so is not a cover note."""
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as stream:
        try:
            if zipfile.is_zipfile(stream):
                _require_size(zipfile.ZipFile(stream), path)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            sheet = next((sheet for sheet in sheets if min(sheet.height, sheet.width) > 1), None)
        except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise DataError(f"{path} is not a readable workbook ({error}). Save it again.") from None
    text = io.StringIO(newline=None)
    if sheet:
        if len(book.sheet_names) > 1:
            log.info("%s has several sheets. Reading '%s', the first with a table.", path.name, sheet.name)
        write_cells(text, sheet.iter_rows())
    text.seek(0)
    return text


def write_cells(text: IO[str], rows: Iterable[Iterable[object]]) -> None:
    """Write rows of any values as tab-separated text."""
    csv.writer(text, delimiter="\t").writerows(map(cell_text, row) for row in rows)


def _require_size(archive: zipfile.ZipFile, path: Path) -> None:
    """A sheet is loaded whole, out to its farthest cell, so its size is checked beforehand."""
    if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise DataError(f"{path} inflates past the limit of {MAX_WORKBOOK_BYTES >> 20} MB. Save it as TSV.")
    for name in archive.namelist():
        with archive.open(name) as part:
            last = _LAST_CELL.search(part.read(4096))
        columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(last[1]))) if last else 0
        if last and columns * int(last[2]) > MAX_SHEET_CELLS:
            raise DataError(
                f"A sheet of {path} reaches cell {(last[1] + last[2]).decode()}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete the rows and columns outside the table."
            )


def cell_text(value: object) -> str:
    """A value as a text table would hold it."""
    if value is None:
        return ""
    # Workbooks hold every number as a float, ids included.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
