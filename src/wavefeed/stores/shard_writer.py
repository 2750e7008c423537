"""Writing one shard of a pack.

A shard's name holds a digest of everything that goes into it. Finding the name is thus all it takes to resume, a
changed input can never be mistaken for a finished shard, and the old pack stays whole until the new header is in.
A shard is kept only if it has a receipt: its name and checksum, from the old header or, until there is a header, as the
name of an empty file.
"""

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
from wavefeed.stores import pack_format
from wavefeed.stores.block_sums import append_sums, block_count
from wavefeed.stores.clips import Clips
from wavefeed.stores.pack_payloads import Payload
from wavefeed.stores.packed_frames import contents_of, frame_bytes, with_contents, with_offsets
from wavefeed.stores.store import BadRowsError
from wavefeed.system.files import PARTIAL_SUFFIX, atomic_write
from wavefeed.system.folders import Folder, Listed, listed, mapped_file


@dataclasses.dataclass(frozen=True)
class Shard:
    file: Listed
    index: pa.Table
    problems: list[Problem]
    blocks: int


@dataclasses.dataclass(frozen=True)
class ShardWriter:
    folder: Folder
    payload_of: Callable[[Clips], Payload]
    skipping: bool
    receipts: frozenset[str]
    record_batch_bytes: int

    def __call__(self, job: tuple[int, Clips]) -> Shard:
        number, clips = job
        payload = self.payload_of(clips)
        rows = range(len(clips))
        schema = pa.schema([*payload.table.schema, *payload.fields])
        stamps = [store.stamp(slot) for store, slot in map(clips.source, rows)]
        kind = pack_format.NEWEST_VERSION, payload.storage, payload.bitrate
        digest = name_digest(kind, str(schema), payload.table.to_pydict(), stamps)
        with self.folder.editing(f"shard-{number:05}-{digest}.arrow") as file:
            # Checked before it is parsed, since Arrow crashes on some damage.
            if file.is_file() and receipt_name((found := listed(file)).name, found.sha256) in self.receipts:
                shard = _read_back(file, found, number, payload)
                if self.skipping or not shard.problems:
                    return shard
            with atomic_write(file) as out:
                with pa.ipc.new_file(out, schema) as writer:
                    for run in runs(payload.row_bytes + frame_bytes(clips), self.record_batch_bytes):
                        columns, problems = self._columns(clips, payload, run)
                        batch = pa.record_batch(columns, schema=schema)
                        writer.write_batch(batch, custom_metadata={"problems": json.dumps(problems)})
                if payload.has_block_sums:
                    append_sums(out, file.name)
            shard = _read_back(file, listed(file), number, payload)
        with self.folder.editing(receipt_name(file.name, shard.file.sha256)) as receipt, atomic_write(receipt):
            return shard

    def _columns(self, clips: Clips, payload: Payload, rows: range) -> tuple[list[pa.Array], list[dict[str, Any]]]:
        kept, parts, contents, problems = [], [], [], []
        for row in rows:
            try:
                part = payload.stored(row)
                frames = contents_of(clips, row)
            except BadRowsError as error:
                if not self.skipping:
                    raise
                problems.append(dataclasses.asdict(error.problems[0]))
                continue
            kept.append(row)
            parts.append(part)
            contents.append(frames)
        table = with_contents(payload.table.take(pa.array(kept, pa.int64())), contents)
        return [*(column.combine_chunks() for column in table.columns), *payload.columns(parts)], problems


def receipt_name(shard_name: str, sha256: str) -> str:
    return f".{shard_name}.{sha256}{PARTIAL_SUFFIX}"


def _read_back(file: Path, found: Listed, number: int, payload: Payload) -> Shard:
    buffer = mapped_file(file)
    reader = pa.ipc.open_file(buffer)
    offsets: list[Integers] = []
    problems = []
    for position in range(reader.num_record_batches):
        batch, metadata = reader.get_batch_with_custom_metadata(position)
        offsets.append(payload.offsets(batch, buffer, sum(map(len, offsets))))
        problems += [Problem(**problem) for problem in json.loads(metadata["problems"])]
    bulky = [name for name, _ in payload.fields if name not in (*pack_format.INDEX_COLUMNS, pack_format.CODING_COLUMN)]
    index = with_offsets(reader.read_all().drop_columns(bulky), buffer)
    index = index.take(np.arange(len(index)))  # A copy, so that the shard does not stay mapped.
    index = index.append_column("audio_shard", pa.array(np.full(len(index), number, np.int64)))
    index = index.append_column("audio_offset", pa.array(np.concatenate(offsets)))
    return Shard(found, index, problems, block_count(buffer) if payload.has_block_sums else 0)


def runs(row_bytes: Integers, run_bytes: int) -> list[range]:
    """The rows, cut into runs of about `run_bytes`."""
    cuts = np.flatnonzero(np.diff((np.cumsum(row_bytes) - row_bytes) // run_bytes)) + 1
    return list(itertools.starmap(range, itertools.pairwise([0, *cuts.tolist(), len(row_bytes)])))


def name_digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
