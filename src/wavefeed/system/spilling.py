"""Tables that lie in a mapped file, so that they take none of the process's own memory."""

import mmap
import tempfile
from collections.abc import Iterable

import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.system.files import cache_folder


def spilled(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    """They are written one at a time. The file has no name, so it goes when the result does."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            with pa.ipc.new_stream(file, schema) as writer:
                for table in tables:
                    writer.write_table(table)
            file.flush()
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise WavefeedError(f"{folder}: cannot hold a table ({error}). Free space, or set WAVEFEED_CACHE.") from error
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()
