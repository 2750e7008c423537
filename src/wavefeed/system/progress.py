"""Progress on a terminal."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

_drawing = threading.Lock()  # A terminal takes one bar at a time.


@contextlib.contextmanager
def progress_bar(title: str, *, is_wanted: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). It draws only on a terminal or in a notebook."""
    is_seen = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_wanted and is_seen and _drawing.acquire(blocking=False)):
        yield lambda done, total: None
        return
    try:
        from rich.console import Console  # Slow to import.
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        _drawing.release()
