"""Where the checksums of a shard's blocks lie: in the shard, or in this host's cache for an older shard."""

import contextlib
import hashlib
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import xxhash

from wavefeed.dsp.checksums import BLOCK_BYTES, block_sums
from wavefeed.errors import WavefeedError
from wavefeed.system.files import atomic_write, cache_folder
from wavefeed.system.folders import Listed, mapped_file
from wavefeed.system.sealed import footer_start

SUM_BYTES = 8

_SEAL_BYTES = 16


def seed_of(shard_name: str) -> int:
    """The digest in the name. Without it, another shard of the same size would pass in this one's place."""
    return int.from_bytes(bytes.fromhex(shard_name.removesuffix(".arrow")[-16:]), signed=True)


def append_sums(out: BinaryIO, shard_name: str) -> None:
    """Put them into a finished Arrow file, before its footer, where Arrow's readers do not look."""
    out.flush()
    content = mapped_file(Path(out.name))
    start = footer_start(content)
    footer = content[start:].to_pybytes()
    out.seek(start)
    out.write(bytes(-start % BLOCK_BYTES))
    out.flush()
    sums = block_sums(mapped_file(Path(out.name))[:start], seed_of(shard_name))
    out.write(sums.tobytes() + footer)


def block_count(content: pa.Buffer) -> int:
    """Of a shard that has its sums."""
    return footer_start(content) // (BLOCK_BYTES + SUM_BYTES)


def sums_of_older(file: Listed, content: pa.Buffer) -> Path | pa.Buffer | None:
    """The file in the cache, or the sums themselves if that cannot be written. None if the shard is damaged.

    An older shard has only a SHA-256, which is slow and needs all of it. A host checks that once, and notes the sums.
    """
    note = cache_folder() / "checked" / f"{file.sha256}-{seed_of(file.name) % 2**64:016x}.sums"
    with contextlib.suppress(OSError):
        if (noted := note.read_bytes())[-_SEAL_BYTES:] == xxhash.xxh3_128_digest(noted[:-_SEAL_BYTES]):
            return note
    sums = block_sums(content, seed_of(file.name)).tobytes()
    if hashlib.sha256(content).hexdigest() != file.sha256:  # Second, so that it also catches a change meanwhile.
        return None
    with contextlib.suppress(WavefeedError):
        with atomic_write(note, durable=False) as out:
            out.write(sums + xxhash.xxh3_128_digest(sums))
        return note
    return pa.py_buffer(sums)
