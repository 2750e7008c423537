"""Writing one shard of a pack.

A shard's name holds a digest of everything that goes into it. Finding the name is thus all it takes to resume, a
changed input can never be mistaken for a finished shard, and the old pack stays whole until the new header is in.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.errors import Problem
from wavefeed.storage.files import atomic_write
from wavefeed.storage.folders import Folder, Listed, mapped_file
from wavefeed.stores import pack_format
from wavefeed.stores.clips import Clips
from wavefeed.stores.pack_payloads import Payload
from wavefeed.stores.store import BadRowsError


@dataclasses.dataclass(frozen=True)
class Shard:
    file: Listed
    index: pa.Table
    problems: list[Problem]


@dataclasses.dataclass(frozen=True)
class ShardWriter:
    """`known_checksums` are those of the pack that is being replaced."""

    folder: Folder
    payload_of: Callable[[Clips], Payload]
    skipping: bool
    known_checksums: dict[str, str]
    record_batch_bytes: int

    def __call__(self, job: tuple[int, Clips]) -> Shard:
        number, clips = job
        payload, rows = self.payload_of(clips), range(len(clips))
        schema = pa.schema([*payload.table.schema, *payload.fields])
        stamps = [store.stamp(slot) for store, slot in map(clips.source, rows)]
        # In version 1 the schema tells the storages apart.
        kind = payload.version if payload.version == 1 else (payload.version, payload.storage, payload.bitrate)
        digest = name_digest(kind, str(schema), payload.table.to_pydict(), stamps)
        with self.folder.editing(f"shard-{number:05}-{digest}.arrow") as file:
            with contextlib.suppress(OSError, pa.ArrowException):
                shard = _read_back(file, number, payload)
                intact = self.known_checksums.get(file.name) in (None, shard.file.sha256)
                if intact and (self.skipping or not shard.problems):
                    return shard
            with atomic_write(file) as out, pa.ipc.new_file(out, schema) as writer:
                for run in runs(payload.row_bytes, self.record_batch_bytes):
                    columns, problems = self._columns(payload, run)
                    batch = pa.record_batch(columns, schema=schema)
                    writer.write_batch(batch, custom_metadata={"problems": json.dumps(problems)})
            return _read_back(file, number, payload)

    def _columns(self, payload: Payload, rows: range) -> tuple[list[pa.Array], list[dict[str, Any]]]:
        kept, parts, problems = [], [], []
        for row in rows:
            try:
                parts.append(payload.stored(row))
            except BadRowsError as error:
                if not self.skipping:
                    raise
                problems.append(dataclasses.asdict(error.problems[0]))
                continue
            kept.append(row)
        table = payload.table.take(pa.array(kept, pa.int64()))
        return [*(column.combine_chunks() for column in table.columns), *payload.columns(parts)], problems


def _read_back(file: Path, number: int, payload: Payload) -> Shard:
    buffer = mapped_file(file)
    reader = pa.ipc.open_file(buffer)
    offsets: list[Integers] = []
    problems = []
    for position in range(reader.num_record_batches):
        batch, metadata = reader.get_batch_with_custom_metadata(position)
        offsets.append(payload.offsets(batch, buffer, sum(map(len, offsets))))
        problems += [Problem(**problem) for problem in json.loads(metadata["problems"])]
    bulky = [name for name, _ in payload.fields if name not in (*pack_format.INDEX_COLUMNS, pack_format.CODING_COLUMN)]
    index = reader.read_all().drop_columns(bulky)
    index = index.take(np.arange(len(index)))  # A copy, so that the shard does not stay mapped.
    index = index.append_column("audio_shard", pa.array(np.full(len(index), number, np.int64)))
    return Shard(listed(file), index.append_column("audio_offset", pa.array(np.concatenate(offsets))), problems)


def runs(row_bytes: Integers, run_bytes: int) -> list[range]:
    """The rows, cut into runs of about `run_bytes`."""
    cuts = np.flatnonzero(np.diff((np.cumsum(row_bytes) - row_bytes) // run_bytes)) + 1
    return list(itertools.starmap(range, itertools.pairwise([0, *cuts.tolist(), len(row_bytes)])))


def listed(file: Path) -> Listed:
    with file.open("rb") as opened:
        return Listed(file.name, hashlib.file_digest(opened, "sha256").hexdigest(), opened.tell())


def name_digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
