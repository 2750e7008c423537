"""Mapping a function over jobs on threads."""

import contextlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from wavefeed.system.forking import delaying_forks

Item = TypeVar("Item")
Result = TypeVar("Result")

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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], jobs: Iterable[Item], *, threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Results in the order of the jobs, with at most `ahead` jobs begun beyond the one last handed out.

    Threads start at the first `next()`, and have ended once the generator is closed, dropped or has raised.
    With no threads, each job runs in the caller when its result is asked for.
    """
    if threads == 0:
        yield from map(function, jobs)
        return
    remaining = iter(jobs)
    with thread_pool(threads) as pool:
        pending = deque(pool.submit(function, job) for job in itertools.islice(remaining, ahead))
        while pending:
            pending[0].exception()  # Wait first, so that no more than `ahead` jobs are ever under way.
            pending.extend(pool.submit(function, job) for job in itertools.islice(remaining, 1))
            yield pending.popleft().result()


@contextlib.contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """On leaving, jobs that have begun are waited for, and the others are dropped."""
    pool, process = _Pool(threads, _THREAD_PREFIX), os.getpid()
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
