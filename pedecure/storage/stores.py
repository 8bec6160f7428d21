"""Rows of features as they arrive, in memory or on disk. The type widens when a row needs it."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from pedecure.decomposition.matrix import (
    Block,
    BlockFunction,
    FeatureMatrix,
    MemoryMatrix,
    column_slices,
    panel_width,
    scan_in_threads,
)
from pedecure.errors import InputOutputError, OutputError
from pedecure.storage.reading import Notes, Reading, failure_from_json


class MemoryRows:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.notes: dict[int, Notes] = {}
        self._values: Block = np.empty((0, shape[1]), np.uint8)

    def bytes_with(self, reading: Reading) -> int:
        return self.shape[0] * self.shape[1] * np.result_type(self._values, reading.values).itemsize

    def put(self, index: int, reading: Reading) -> None:
        """Rows come in order."""
        if not index or not np.can_cast(reading.values.dtype, self._values.dtype):
            earlier = self._values[:index]
            self._values = np.empty(self.shape, np.result_type(earlier, reading.values))
            self._values[:index] = earlier
        self._values[index] = reading.values
        self.notes[index] = Notes(reading.derived, reading.failure)

    def moved_to(self, disk: "DiskRows") -> "DiskRows":
        for index, notes in self.notes.items():
            disk.put(index, Reading(self._values[index], *notes))
        return disk

    def matrix(self) -> FeatureMatrix:
        return MemoryMatrix(self._values)


class _PanelFile:
    """A matrix in panels of whole columns, so that a pass reads the file straight through."""

    def __init__(self, path: Path, shape: tuple[int, int], dtype: np.dtype[Any]) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype
        self.panels = column_slices(shape[1], panel_width(shape[0]))
        needed, free = shape[0] * shape[1] * dtype.itemsize, shutil.disk_usage(path.parent).free
        if needed > free + (path.stat().st_size if path.exists() else 0):
            raise OutputError(
                f"The features need {needed / 2**20:,.0f} MB of disk, and {path.parent.parent} has "
                f"{free / 2**20:,.0f} MB free. Give a --work-dir with more room, or a smaller mask."
            )
        path.touch(0o600)
        self.writer = path.open("r+b", buffering=0)
        self.writer.truncate(needed)

    def write_row(self, index: int, values: Block) -> None:
        for panel in self.panels:
            self.writer.seek(self._offset(panel, index))
            if self.writer.write(values[panel].data) < values[panel].nbytes:
                raise InputOutputError(f"The disk that holds {self.path.parent} is full. Free some space.")

    def read_row(self, index: int) -> Block:
        return np.concatenate([self.read(panel, index, 1)[0] for panel in self.panels])

    def read(self, panel: slice, first: int, rows: int) -> Block:
        values = np.empty((rows, panel.stop - panel.start), self.dtype)
        with self.path.open("rb") as stream:  # each thread needs a position of its own
            stream.seek(self._offset(panel, first))
            if stream.readinto(values.data) < values.nbytes:
                raise InputOutputError(f"{self.path} was cut short while in use. Run again.")
        return values

    def _offset(self, panel: slice, row: int) -> int:
        return (panel.start * self.shape[0] + row * (panel.stop - panel.start)) * self.dtype.itemsize


class DiskRows:
    """Each finished row gets a line in a journal, with a checksum, from which a killed run resumes."""

    def __init__(self, shape: tuple[int, int], folder: Path) -> None:
        self.shape, self._folder = shape, folder
        self.notes: dict[int, Notes] = {}
        self._file: _PanelFile | None = None
        self._journal = (folder / "journal").open("a+", buffering=1, encoding="utf-8", newline="\n")
        self._resume()

    def put(self, index: int, reading: Reading) -> None:
        if self._file is None or not np.can_cast(reading.values.dtype, self._file.dtype):
            earlier = self._file
            self._file = self._open(np.result_type(earlier.dtype if earlier else np.uint8, reading.values))
            if earlier:
                for done, notes in self.notes.items():
                    self.put(done, Reading(earlier.read_row(done), *notes))
                earlier.writer.close()
                earlier.path.unlink()
        values = np.ascontiguousarray(reading.values, self._file.dtype)
        self._file.write_row(index, values)
        self.notes[index] = Notes(dict(reading.derived), reading.failure)
        print(
            json.dumps([index, values.dtype.name, crc32(values.data), *self.notes[index]]), file=self._journal
        )

    def matrix(self) -> FeatureMatrix:
        assert self._file
        return DiskMatrix(self._file, np.arange(self.shape[0]), np.ones(self.shape[1], dtype=bool))

    def close(self) -> None:
        if self._file:
            self._file.writer.close()
        self._journal.close()

    def _open(self, dtype: np.dtype[Any]) -> _PanelFile:
        return _PanelFile(self._folder / f"features.{dtype.name}", self.shape, dtype)

    def _resume(self) -> None:
        self._journal.seek(0)
        lines = self._journal.readlines()
        self._journal.truncate(sum(len(line) for line in lines if line.endswith("\n")))
        entries = [json.loads(line) for line in lines if line.endswith("\n")]
        if entries:
            self._file = self._open(np.dtype(entries[-1][1]))
            for index, _, checksum, derived, failure in entries:
                if crc32(self._file.read_row(index).data) == checksum:
                    self.notes[index] = Notes(derived, failure_from_json(failure))


class DiskMatrix(FeatureMatrix):
    """Some rows (positions) and columns (a mask) of a panel file."""

    def __init__(self, file: _PanelFile, rows: NDArray[np.intp], columns: NDArray[np.bool_]) -> None:
        self._file, self._rows, self._columns = file, rows, columns
        self.shape = (len(rows), int(columns.sum()))

    def select(self, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> "DiskMatrix":
        kept = self._columns.copy()
        kept[self._columns] = columns
        return DiskMatrix(self._file, self._rows[rows], kept)

    def scan(self, function: BlockFunction, step: str) -> tuple[Any, Block]:
        before = np.concatenate([[0], np.cumsum(self._columns)]).tolist()
        panels = {before[panel.start]: panel for panel in self._file.panels if self._columns[panel].any()}

        def read(columns: slice) -> Block:
            panel = panels[columns.start]
            values = self._file.read(panel, 0, self._file.shape[0])
            values = values if len(self._rows) == len(values) else values[self._rows]
            return values if self._columns[panel].all() else values.compress(self._columns[panel], axis=1)

        return scan_in_threads(
            read, [slice(start, before[panel.stop]) for start, panel in panels.items()], function, step
        )
