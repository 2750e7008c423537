"""The small JSON file that gives a stored format its version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.storage.files import atomic_write


class NewerFormatError(WavefeedError):
    """A later release wrote this file. Nothing may read or replace it."""


def write_header(file: Path, version: int, content: dict[str, Any]) -> None:
    with atomic_write(file) as out:
        out.write(json.dumps({"version": version, **content}, indent=1).encode() + b"\n")


def read_header(
    file: object, read: Callable[[], bytes], newest_version: int, keys: tuple[str, ...], *, remedy: str
) -> dict[str, Any]:
    try:
        header = json.loads(read())
        if header["version"] > newest_version:
            raise NewerFormatError(
                f"{file}: has format version {header['version']}, but this wavefeed reads up to {newest_version}. "
                "Upgrade wavefeed."
            )
        return {**header, **{key: header[key] for key in keys}}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise WavefeedError(f"{file}: is damaged ({error!r}). {remedy}") from error
