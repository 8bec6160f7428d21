"""Where files are read and their features kept: this machine's threads, and its memory or its disk."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from pedecure.decomposition.matrix import FeatureMatrix
from pedecure.errors import OutputError
from pedecure.progress import tracked
from pedecure.resources import available_memory, in_threads
from pedecure.scan import Scan
from pedecure.storage.reading import Notes, Reading
from pedecure.storage.stores import DiskRows, MemoryRows

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")

# The libraries, the images being read and the mathematics need the rest.
_SHARE_FOR_FEATURES = 0.6


class Workplace:
    """A context whose scratch folder is removed on leaving it. Only a killed run leaves one, to resume from.

    ``key`` stands for the files and how they are read, so that no other run's work is ever resumed.

    Defining a feature space may read every file. It leaves those rows in ``read_ahead``, by their files,
    where each waits until it is moved into the matrix, so that no file is read twice and no row held twice.
    """

    def __init__(
        self, key: str, output_dir: Path, work_dir: Path | None = None, mem_mb: int | None = None
    ) -> None:
        budget = mem_mb * 2**20 if mem_mb else available_memory()
        self._resumable = work_dir is not None
        self.spare_memory = 0 if self._resumable else int(budget * _SHARE_FOR_FEATURES)
        # /tmp is often tiny on clusters, whereas the output folder is known to be writable.
        self._parent, self._key = work_dir or output_dir, key
        self.read_ahead: dict[tuple[Path, ...], Reading] = {}
        self._cleanup = ExitStack()
        self._next_checkpoint = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return in_threads(function, items)

    def collect(
        self, read: Callable[[Scan], Reading], scans: Sequence[Scan], width: int
    ) -> tuple[FeatureMatrix, list[Notes]]:
        """Read every scan into a matrix."""
        shape = (len(scans), width)
        store: MemoryRows | DiskRows = self._on_disk(shape) if self._resumable else MemoryRows(shape)
        todo = [index for index in range(len(scans)) if index not in store.notes]
        if store.notes:
            log.info("Resuming: %d of %d rows were read by an interrupted run.", len(store.notes), len(scans))
        readings = tracked(self.map(read, [scans[index] for index in todo]), len(todo), "Reading")
        for index, reading in zip(todo, readings, strict=True):
            if isinstance(store, MemoryRows) and store.bytes_with(reading) > self.spare_memory:
                log.info(
                    "The features (%.0f MB) are kept on disk, in %s.",
                    store.bytes_with(reading) / 2**20,
                    self._parent,
                )
                store = store.moved_to(self._on_disk(shape))
            store.put(index, reading)
        return store.matrix(), [store.notes[index] for index in range(len(scans))]

    def restore(self, name: str) -> dict[str, NDArray[Any]] | None:
        """What an interrupted run last saved under this name."""
        if not self._resumable or not (path := self.scratch / f"{name}.npz").exists():
            return None
        with np.load(path) as saved:
            return dict(saved)

    def checkpoint(self, name: str, arrays: Mapping[str, Any], *, force: bool) -> None:
        """Save for a later run, seldom enough that saving takes a tenth of the time at most."""
        started = time.monotonic()
        if self._resumable and (force or started > self._next_checkpoint):
            np.savez(unfinished := self.scratch / "unfinished.npz", **arrays)
            unfinished.replace(self.scratch / f"{name}.npz")
            self._next_checkpoint = started + 10 * (time.monotonic() - started)

    def _on_disk(self, shape: tuple[int, int]) -> DiskRows:
        store = DiskRows(shape, self.scratch)
        self._cleanup.callback(store.close)
        return store

    @cached_property
    def scratch(self) -> Path:
        """A folder of this run's own, made when it is first needed."""
        from filelock import FileLock

        folder = self._parent / f".pedecure-scratch-{self._key}"
        try:
            created = [parent for parent in folder.parents if not parent.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            # Windows keeps the folder for as long as its lock is open.
            self._cleanup.callback(_remove_if_empty, [folder, *created])
            try:
                self._cleanup.enter_context(FileLock(folder / "lock", blocking=False, fallback_to_soft=False))
            except (OSError, NotImplementedError):  # a run of the same files has it, or the disk has no locks
                folder = Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=self._parent))
        except OSError as error:
            raise OutputError(
                f"Cannot write to {self._parent} ({error.strerror}). Give a writable --work-dir."
            ) from error
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder


def _remove_if_empty(folders: Sequence[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
