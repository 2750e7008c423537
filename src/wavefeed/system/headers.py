"""The small JSON file that gives a stored format its version."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.system.files import atomic_write


class NewerFormatError(WavefeedError):
    """A later release wrote this file. Nothing may read or replace it."""


def write_header(file: Path, version: int, content: dict[str, Any], *, checksum: bool = False) -> None:
    header = {"version": version, **content}
    if checksum:
        header["checksum"] = _checksum(header)
    with atomic_write(file) as out:
        out.write(json.dumps(header, indent=1).encode() + b"\n")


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
        if "checksum" in header and header.pop("checksum") != _checksum(header):
            raise ValueError("it does not match its checksum")
        return {**header, **{key: header[key] for key in keys}}
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise WavefeedError(f"{file}: is damaged ({error!r}). {remedy}") from error


def _checksum(header: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(header, sort_keys=True).encode()).hexdigest()
