"""Files that appear whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wavefeed.errors import WavefeedError

PARTIAL_SUFFIX = ".wavefeed-partial"


@contextlib.contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write under a temporary name, then rename: overwriting a mapped file would kill its readers with SIGBUS.

    A `durable` file reaches the disk before it gets its name, so that it is whole after a power cut too.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        cause = error.strerror or error
        raise WavefeedError(f"{path}: cannot be written ({cause}). Free some space or choose another place.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
