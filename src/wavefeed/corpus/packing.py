"""Writing a pack.

A shard's name holds a digest of everything that goes into it. Finding the name on disk is thus all it takes to resume,
a changed input can never be mistaken for a finished shard, and the old pack stays whole until the new header is in.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus import pack_format
from wavefeed.corpus.clips import Clips
from wavefeed.corpus.headers import NewerFormatError, write_header
from wavefeed.corpus.pack_payloads import Payload, payload_of
from wavefeed.corpus.stores import BadRowsError
from wavefeed.errors import Problem, WavefeedError
from wavefeed.parallel import ordered_map, usable_cores
from wavefeed.storage import PARTIAL_SUFFIX, atomic_write, locked

_SHARD_BYTES = 128 << 20
_RECORD_BATCH_BYTES = 8 << 20  # About what a thread holds at a time.

Progress = Callable[[int, int], None]


def write_pack(
    clips: Clips,
    earlier_problems: Sequence[Problem],
    folder: Path,
    *,
    rate: int | None,
    channels: int | None,
    storage: str,
    on_error: str,
    progress: Progress | None = None,
) -> None:
    writer = _ShardWriter(clips, payload_of(clips, rate, channels, storage), folder, on_error)
    _known_checksums(folder)  # Refuses another's folder, before a lock is left in it.
    with locked(folder):  # Ranks that pack to one place take turns, and the later ones find the shards done.
        writer.known_checksums = _known_checksums(folder)
        _write_parts(writer, earlier_problems, folder, progress)


def refuse_unrelated_pack(table: pa.Table, folder: Path) -> None:
    with contextlib.suppress(WavefeedError):  # A damaged or unfinished pack is there to be mended.
        if not pc.any(pc.is_in(pack_format.open_pack(folder)[0]["id"], table["id"])).as_py():
            raise FileExistsError(f"{folder}: is a pack of other clips. Name a new folder last, or give --replace.")


def _write_parts(
    writer: "_ShardWriter", earlier_problems: Sequence[Problem], folder: Path, progress: Progress | None
) -> None:
    count = len(writer.row_bytes)
    runs = _runs(writer.row_bytes, range(count), _SHARD_BYTES)
    shards = []
    threads = usable_cores()
    with contextlib.closing(ordered_map(writer.shard, enumerate(runs), threads=threads, ahead=threads)) as finished:
        for shard, run in zip(finished, runs, strict=True):
            shards.append(shard)
            if progress:
                progress(run.stop, count)
    problems = [*earlier_problems, *(problem for shard in shards for problem in shard.problems)]
    index = pa.concat_tables(shard.index for shard in shards).combine_chunks()
    if len(index) == 0:
        raise WavefeedError(f"No clip could be packed. The first problem: {problems[0]}")
    index_file = folder / f"index-{_digest([shard.file['sha256'] for shard in shards])}.ipc"
    with atomic_write(index_file) as out, pa.ipc.new_file(out, index.schema) as index_writer:
        index_writer.write_table(index)
    header = {
        "storage": writer.payload.storage,
        "index": _described(index_file),
        "shards": [shard.file for shard in shards],
        "problems": [dataclasses.asdict(problem) for problem in problems],
    }
    write_header(folder / pack_format.HEADER_NAME, pack_format.FORMAT_VERSION, header)
    current = {index_file.name, *(shard.file["name"] for shard in shards)}
    for file in folder.iterdir():
        if _is_ours(file) and file.name not in current:
            file.unlink(missing_ok=True)


@dataclasses.dataclass(frozen=True)
class _Shard:
    file: dict[str, Any]
    index: pa.Table
    problems: list[Problem]


class _ShardWriter:
    def __init__(self, clips: Clips, payload: Payload, folder: Path, on_error: str) -> None:
        self._clips, self._folder, self.payload, self._table = clips, folder, payload, payload.table
        self.known_checksums: dict[str, str] = {}
        self._skipping = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
        self.row_bytes, self._schema = payload.row_bytes, pa.schema([*self._table.schema, *payload.fields])

    def shard(self, job: tuple[int, range]) -> _Shard:
        number, rows = job
        stamps = [store.stamp(slot) for store, slot in map(self._clips.source, rows)]
        content = self._table.slice(rows.start, len(rows)).to_pydict()
        file = (
            self._folder
            / f"shard-{number:05}-{_digest(pack_format.FORMAT_VERSION, str(self._schema), content, stamps)}.arrow"
        )
        with contextlib.suppress(OSError, pa.ArrowException):
            shard = self._read_back(file, number)
            intact = self.known_checksums.get(file.name) in (None, shard.file["sha256"])
            if intact and (self._skipping or not shard.problems):
                return shard
        with atomic_write(file) as out, pa.ipc.new_file(out, self._schema) as writer:
            for run in _runs(self.row_bytes, rows, _RECORD_BATCH_BYTES):
                batch, problems = self._record_batch(run)
                writer.write_batch(batch, custom_metadata={"problems": json.dumps(problems)})
        return self._read_back(file, number)

    def _record_batch(self, rows: range) -> tuple[pa.RecordBatch, list[dict[str, Any]]]:
        kept, parts, problems = [], [], []
        for row in rows:
            try:
                parts.append(self.payload.stored(row))
            except BadRowsError as error:
                if not self._skipping:
                    raise
                problems.append(dataclasses.asdict(error.problems[0]))
                continue
            kept.append(row - rows.start)
        table = self._table.slice(rows.start, len(rows)).take(pa.array(kept, pa.int64()))
        columns = [*(column.combine_chunks() for column in table.columns), *self.payload.columns(parts)]
        return pa.record_batch(columns, schema=self._schema), problems

    def _read_back(self, file: Path, number: int) -> _Shard:
        buffer = pack_format.mapped(file)
        reader = pa.ipc.open_file(buffer)
        offsets: list[Integers] = []
        problems = []
        for position in range(reader.num_record_batches):
            batch, metadata = reader.get_batch_with_custom_metadata(position)
            offsets.append(self.payload.offsets(batch, buffer, sum(map(len, offsets))))
            problems += [Problem(**problem) for problem in json.loads(metadata["problems"])]
        index = reader.read_all().drop_columns(
            [name for name, _ in self.payload.fields if name not in pack_format.INDEX_COLUMNS]
        )
        index = index.append_column("audio_shard", pa.array(np.full(len(index), number, np.int64)))
        return _Shard(
            _described(file), index.append_column("audio_offset", pa.array(np.concatenate(offsets))), problems
        )


def _runs(row_bytes: Integers, rows: range, run_bytes: int) -> list[range]:
    """`rows` cut into runs of about `run_bytes`."""
    sizes = row_bytes[rows.start : rows.stop]
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // run_bytes)) + 1
    return [rows[first:end] for first, end in itertools.pairwise([0, *cuts.tolist(), len(rows)])]


def _known_checksums(folder: Path) -> dict[str, str]:
    """Those of the pack that is being replaced. Refuses a folder that is in use for something else."""
    if pack_format.is_pack(folder):
        try:
            return {shard["name"]: shard["sha256"] for shard in pack_format.read_pack_header(folder)["shards"]}
        except NewerFormatError:
            raise
        except (WavefeedError, LookupError, TypeError):  # Packing again mends a lost header.
            return {}
    if folder.is_file() or any(not file.name.startswith(".") for file in folder.glob("*")):
        raise WavefeedError(f"{folder}: exists and is not a pack. Pack into a new or an empty folder.")
    return {}


def _is_ours(file: Path) -> bool:
    return bool(pack_format.PART_NAME.fullmatch(file.name)) or file.name.endswith(PARTIAL_SUFFIX)


def _described(file: Path) -> dict[str, Any]:
    with file.open("rb") as opened:
        return {"name": file.name, "sha256": hashlib.file_digest(opened, "sha256").hexdigest(), "bytes": opened.tell()}


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
