"""Arrow files that carry their own checksum, since Arrow parses damaged ones into wrong values or a crash.

The checksum is the XXH3-128 of all other bytes. It lies just before the footer, where Arrow's readers do not look.
"""

from pathlib import Path

import pyarrow as pa
import xxhash

from wavefeed.system.files import atomic_write

_CHECKSUM_BYTES = 16
_TAIL_BYTES = 10  # The footer's length in four bytes, and "ARROW1".


def write_sealed(file: Path, table: pa.Table, *, compression: str | None = None, durable: bool = False) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with atomic_write(file, durable=durable) as out:
        with pa.ipc.new_file(out, table.schema, options=options) as writer:
            writer.write_table(table)
        out.flush()
        with pa.memory_map(out.name) as written:
            start = footer_start(content := written.read_buffer())
            ending = xxhash.xxh3_128_digest(content) + content[start:].to_pybytes()
        out.seek(start)
        out.write(ending)


def read_sealed(content: pa.Buffer) -> pa.Table:
    """Raises ValueError if it is damaged."""
    view = memoryview(content)
    end = footer_start(content)
    hashed = xxhash.xxh3_128(view[: end - _CHECKSUM_BYTES])
    hashed.update(view[end:])
    if hashed.digest() != bytes(view[end - _CHECKSUM_BYTES : end]):
        raise ValueError("it does not match its checksum")
    return pa.ipc.open_file(content).read_all()


def footer_start(content: pa.Buffer) -> int:
    return len(content) - _TAIL_BYTES - int.from_bytes(memoryview(content)[-_TAIL_BYTES:][:4], "little")
