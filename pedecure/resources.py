"""The CPUs and memory that this job may use, and the threads that use them."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def available_cpus(root: Path = Path("/")) -> int:
    """The CPUs given to this process by its affinity and its cgroup's quota, not those of the node."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_1 = [_cgroup_values(root, "cpu", f"cpu.cfs_{name}_us") for name in ("quota", "period")]
    quotas = [*map(str.split, _cgroup_values(root, "", "cpu.max")), *zip(*version_1, strict=False)]
    return min([cpus, *(math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())])


def available_memory(root: Path = Path("/")) -> int:
    """Bytes of memory given to this process by its cgroup, or else the machine's."""
    limits = _cgroup_values(root, "", "memory.max") + _cgroup_values(root, "memory", "memory.limit_in_bytes")
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine, *(int(limit) for limit in limits if limit.isdigit())])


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
    """Call before NumPy is imported: BLAS and OpenMP otherwise start a thread for each core of the node."""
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
