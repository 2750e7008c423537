"""Progress on a terminal, and results as text or JSON."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from wavefeed.errors import WavefeedError, printable


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). It draws only on a terminal."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(result: dict[str, Any], lines: list[str], as_json: bool) -> None:
    # Plain print, since Rich would take brackets in users' paths for markup.
    print(json.dumps(result, indent=2, default=str) if as_json else "\n".join(map(printable, lines)), flush=True)


def refuse_foreign_page(page: Path) -> None:
    """A preview replaces only an earlier preview."""
    if page.is_file() and page.stat().st_size and b"<title>wavefeed preview</title>" not in page.read_bytes():
        raise WavefeedError(f"{page}: exists and is not an earlier preview. Give another name with --output.")


def aligned(cells: list[list[str]]) -> list[str]:
    """A table's lines, with the first column to the left and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells]
