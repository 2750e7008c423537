"""Manifests with a JSON object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wavefeed.layouts.layout import Row, Source


def first_object(source: Source, manifest: Path) -> Row:
    """For recognising a layout; empty if the file does not start with an object."""
    return parsed(source.first_line(manifest)) or {}


def objects(source: Source, manifest: Path) -> Iterator[tuple[int, Row]]:
    for number, line in source.lines(manifest):
        if (row := parsed(line)) is None:
            source.reject(manifest, number, "is not a JSON object. Write one whole object on each line.")
        else:
            yield number, row


def parsed(line: Any) -> Row | None:
    try:
        value = json.loads(line)
    except (TypeError, ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
