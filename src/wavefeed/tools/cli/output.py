"""Results as text or JSON."""

import json
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError, printable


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
