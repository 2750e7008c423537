"""Mapping a function over jobs on threads."""

import contextlib
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from wavefeed.system.forking import delaying_forks

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUP = Path("/sys/fs/cgroup")
_THREAD_PREFIX = "wavefeed"
_WATCHER: ContextVar[Callable[[str], object] | None] = ContextVar("watcher", default=None)


def working_on(file: str) -> None:
    """Say what is about to be decoded, in case it kills the process."""
    if watcher := _WATCHER.get():
        watcher(file)


@contextlib.contextmanager
def watching_work(watcher: Callable[[str], object] | None) -> Iterator[None]:
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, quota_cores() or cores)


def quota_cores() -> int | None:
    """A container may see all cores of its host, and be allowed the time of only a few."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # Versions 2 and 1 of cgroups.
        with contextlib.suppress(OSError, ValueError):  # Without a limit it reads "max" or −1.
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def ordered_map(
    function: Callable[[Item], Result],
    jobs: Iterable[Item],
    *,
    threads: int,
    ahead: int,
    on_end: Callable[[], object] = bool,
) -> Generator[Result, None, None]:
    """Results in the order of the jobs, with at most `ahead` jobs begun beyond the one last handed out.

    Threads start at the first `next()`, and have ended once the generator is closed, dropped or has raised.
    With no threads, each job runs in the caller when its result is asked for.
    `on_end` runs before the threads are waited for, to release any that are held back.
    """
    if threads == 0:
        yield from map(function, jobs)
        return
    remaining = iter(jobs)
    with thread_pool(threads) as pool, contextlib.ExitStack() as ending:
        ending.callback(on_end)
        pending = deque(pool.submit(function, job) for job in itertools.islice(remaining, ahead))
        while pending:
            pending[0].exception()  # Wait first, so that no more than `ahead` jobs are ever under way.
            pending.extend(pool.submit(function, job) for job in itertools.islice(remaining, 1))
            yield pending.popleft().result()


@contextlib.contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """On leaving, jobs that have begun are waited for, and the others are dropped."""
    pool = _Pool(threads, _THREAD_PREFIX)
    process = os.getpid()
    try:
        yield pool
    finally:
        if os.getpid() == process:  # A forked child has none of its threads.
            # The garbage collector may close us on one of our own threads, which cannot wait for itself.
            pool.shutdown(wait=not threading.current_thread().name.startswith(_THREAD_PREFIX), cancel_futures=True)


class _Pool(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Result], /, *arguments: Any, **options: Any) -> Future[Result]:
        def job() -> Result:
            with delaying_forks():
                return function(*arguments, **options)

        return super().submit(job)
