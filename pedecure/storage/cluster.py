"""Reading files and keeping their features on a Dask cluster, whose workers must see the same paths."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from distributed import Client, KilledWorker, as_completed
from distributed.comm import CommClosedError

from pedecure import __version__
from pedecure.decomposition.dask_matrix import DaskMatrix
from pedecure.decomposition.matrix import Block, FeatureMatrix
from pedecure.errors import InputOutputError, UsageError
from pedecure.progress import tracked
from pedecure.scan import Scan
from pedecure.storage.reading import Notes, Reading
from pedecure.storage.workplace import Item, Result, Workplace

log = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 5
_VALUES_PER_TASK = 2**24


class Cluster(Workplace):
    """Dask recomputes from the files whatever a lost worker held."""

    def __init__(self, address: str, key: str, output_dir: Path, work_dir: Path | None) -> None:
        super().__init__(key, output_dir, work_dir)
        self.spare_memory, self._address = 0, address

    def __enter__(self) -> Self:
        try:
            self._client = self._cleanup.enter_context(Client(self._address, timeout=_SECONDS_TO_CONNECT))
        except (OSError, ValueError) as error:
            raise InputOutputError(
                f"Cannot reach a Dask scheduler at {self._address} ({error}). Check that it runs, and "
                "its address."
            ) from error
        # Masks and weights go with the tasks, as data that is scattered cannot be recomputed.
        self._cleanup.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"})
        )
        return self

    def __exit__(self, *details: object) -> None:
        super().__exit__()
        if isinstance(error := details[1], KilledWorker | CancelledError | CommClosedError):
            raise InputOutputError(
                f"The Dask cluster at {self._address} lost its scheduler, or its workers kept dying. "
                "See their logs; they may need more memory."
            ) from error

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        ahead = 2 * self._threads()
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(self._client.submit(function, item, pure=False))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def collect(
        self, read: Callable[[Scan], Reading], scans: Sequence[Scan], width: int
    ) -> tuple[FeatureMatrix, list[Notes]]:
        size = max(min(_VALUES_PER_TASK // width, len(scans) // (4 * self._threads())), 1)
        shared = dask.delayed([read], traverse=False)[0]
        batches = [scans[start : start + size] for start in range(0, len(scans), size)]
        tasks = [dask.delayed(_read_batch)(shared, dask.delayed(batch, traverse=False)) for batch in batches]
        persisted = self._client.persist(tasks)
        summaries = self._client.compute([task[1] for task in persisted])
        for summary in tracked(as_completed(summaries), len(summaries), f"Reading, {size} at a time"):
            summary.result()  # stop at the first bad file
        types, notes = zip(*self._client.gather(summaries), strict=True)
        parts = [
            da.from_delayed(task[0], (len(batch), width), dtype).astype(np.result_type(*set(types)))
            for task, batch, dtype in zip(persisted, batches, types, strict=True)
        ]
        return DaskMatrix.from_array(da.concatenate(parts)), [note for batch in notes for note in batch]

    def _threads(self) -> int:
        """How many tasks can run at once, as soon as any can."""
        if not self._client.nthreads():
            log.info("Waiting for the first Dask worker.")
            self._client.wait_for_workers(1)
        try:
            theirs = self._client.submit(version, "pedecure", pure=False).result()
        except ImportError:
            theirs = "none"
        if theirs != __version__:
            raise UsageError(
                f"The Dask workers have pedecure {theirs}, not {__version__}. Start them from the "
                "same image or environment."
            )
        return max(sum(self._client.nthreads().values()), 1)


def _read_batch(
    read: Callable[[Scan], Reading], scans: Sequence[Scan]
) -> tuple[Block, tuple[np.dtype[Any], list[Notes]]]:
    readings = [read(scan) for scan in scans]
    values = np.stack([reading.values for reading in readings])
    return values, (values.dtype, [Notes(reading.derived, reading.failure) for reading in readings])
