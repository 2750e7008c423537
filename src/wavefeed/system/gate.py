"""Holding back threads that are ahead, before they take room on a device."""

import contextlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar

from wavefeed.system.forking import allowing_forks

_CURRENT: ContextVar[tuple["Gate", int] | None] = ContextVar("gate", default=None)


class Gate:
    """Jobs are numbered from 0. One may pass once fewer than `room` of those before it have yet to be taken."""

    def __init__(self, room: int) -> None:
        self._open_below = room
        self._is_closed = False
        self._changed = threading.Condition()
        self._process = os.getpid()

    @contextlib.contextmanager
    def job(self, number: int) -> Iterator[None]:
        token = _CURRENT.set((self, number))
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def note_taken(self) -> None:
        with self._changed:
            self._open_below += 1
            self._changed.notify_all()

    def close(self) -> None:
        """Those that wait give up."""
        if os.getpid() != self._process:  # A forked child has none of them, and may have got the lock shut.
            return
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def wait(self, number: int) -> None:
        if number >= self._open_below:
            with allowing_forks(), self._changed:
                self._changed.wait_for(lambda: self._is_closed or number < self._open_below)
            if self._is_closed:
                raise CancelledError


def wait_for_room() -> None:
    """Call it with no lock held, since an earlier job may need that lock."""
    if current := _CURRENT.get():
        current[0].wait(current[1])
