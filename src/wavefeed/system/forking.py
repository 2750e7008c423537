"""Forking while our threads run, as PyTorch's DataLoader does for its workers.

A child gets the locks but not the threads, so a lock that a thread held stays shut for ever. Python and our libraries
have more locks than we could list. So a fork waits until our threads are between jobs, when they hold none.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

_PATIENCE_SECONDS = 5.0  # A job that takes longer is waiting for the network, or in a user's code for the fork itself.
_POLL_SECONDS = 0.001

# Threads, by their identity. Each side enters its own set before it looks at the other, so these need no lock.
_working: set[int] = set()
_forking: set[int] = set()
_user_locks: dict[int, contextlib.AbstractContextManager[object]] = {}
_compiler_lock: Any = threading.RLock()


def lock_of(shared: object) -> contextlib.AbstractContextManager[object]:
    """The lock for what is not safe on threads, such as a user's callable. A forked child finds it open."""
    return _user_locks.setdefault(id(shared), threading.RLock())


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    if (thread := threading.get_ident()) in _working:
        yield
        return
    try:
        _start_working(thread)
        yield
    finally:
        _working.discard(thread)


@contextlib.contextmanager
def allowing_forks() -> Iterator[None]:
    """For a long wait inside a job."""
    _working.discard(thread := threading.get_ident())
    try:
        yield
    finally:
        _start_working(thread)


def _start_working(thread: int) -> None:
    _working.add(thread)
    while _forking:
        _working.discard(thread)
        time.sleep(_POLL_SECONDS)
        _working.add(thread)


def never_fork_while_compiling(compiler_lock: Any) -> None:
    """Call it before the first compilation. A fork waits for this lock however long that takes."""
    global _compiler_lock
    _compiler_lock = compiler_lock


def register_hooks() -> None:
    """The latest hook runs first. So call it again after importing a library whose own hook would stall our jobs."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_start_child)


def _before_fork() -> None:
    if (thread := threading.get_ident()) in _forking:
        return
    _forking.add(thread)
    while True:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # A job that forks does not wait for the others, which may be waiting for it.
        while _working and thread not in _working and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if _compiler_lock.acquire(timeout=_POLL_SECONDS):
            return


def _after_fork() -> None:
    if (thread := threading.get_ident()) in _forking:
        _forking.discard(thread)
        _compiler_lock.release()


def _start_child() -> None:
    _after_fork()
    for inherited in (_working, _forking, _user_locks):
        inherited.clear()


register_hooks()
