"""The CPUs and memory that this job may use, and the threads that use them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def available_cpus() -> int:
    """The CPUs given to this process by its affinity and its container's quota, not those of the node."""
    if not hasattr(os, "sched_getaffinity"):  # only Linux confines a job so
        return os.cpu_count() or 1
    import joblib  # loads NumPy, which --help should not wait for

    return int(joblib.cpu_count())


def available_memory(root: Path = Path("/")) -> int:
    """Bytes of memory given to this process by its cgroup, or else the machine's."""
    import psutil

    stated = _cgroup_values(root, "", "memory.max") + _cgroup_values(root, "memory", "memory.limit_in_bytes")
    limits = [int(limit) for limit in stated if limit.isdigit()]
    with suppress(OSError):  # a sandbox may not say
        limits.append(psutil.virtual_memory().total)
    return min(limits, default=4 * 2**30)  # too low a guess only sends features to disk sooner


def _cgroup_values(root: Path, controller: str, name: str) -> list[str]:
    """A setting of this process's cgroup and its ancestors. Version 2 has the controller ``""``."""
    membership = root / "proc/self/cgroup"
    values = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            inside = Path(group.lstrip("/"))
            files = (
                root / "sys/fs/cgroup" / controller / folder / name for folder in (inside, *inside.parents)
            )
            values += [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return values


def start_native_pools_with(count: int) -> None:
    """Bound the BLAS and OpenMP libraries not yet loaded, which would start a thread for each core."""
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM", "NUMEXPR_NUM"):
        os.environ[f"{library}_THREADS"] = str(count)


@cache
def _native_pools() -> ThreadpoolController:
    # NumPy and SciPy each ship a BLAS, and the controller sees only those already loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Bound this package's threads and BLAS together."""
    token = _threads.set(count)
    try:
        with _native_pools().limit(limits=count):
            yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    """How many threads may work now: the bound in force, else what BLAS was told and the job was given."""
    if count := _threads.get():
        return count
    blas = [pool["num_threads"] for pool in _native_pools().select(user_api="blas").info()]
    return min([available_cpus(), *blas])


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order over the allowed threads, with few results waiting at a time.

    BLAS has one thread meanwhile, so the bound holds and results do not depend on the number of threads.
    """
    count = thread_count()
    with _native_pools().limit(limits=1):
        if count == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(count, initializer=_threads.set, initargs=(1,)) as pool:
            waiting: deque[Future[Result]] = deque()
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > count + 1:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
