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
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Floats, Integers
from wavefeed.corpus import pack_format
from wavefeed.corpus.clips import Clips
from wavefeed.corpus.headers import NewerFormatError, write_header
from wavefeed.corpus.stores import BadRowsError
from wavefeed.corpus.tables import integers
from wavefeed.corpus.tracks import shared_value
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import PCM16_SCALE, as_float
from wavefeed.media.info import HDF5_SCALE
from wavefeed.media.resample import fit_channels, fit_length, resample, resampled_length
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
    writer = _ShardWriter(clips, folder, rate, channels, storage, on_error)
    _known_checksums(folder)  # Refuses another's folder, before a lock is left in it.
    with locked(folder):  # Ranks that pack to one place take turns, and the later ones find the shards done.
        writer.known_checksums = _known_checksums(folder)
        _write_parts(writer, earlier_problems, folder, storage, progress)


def refuse_unrelated_pack(table: pa.Table, folder: Path) -> None:
    with contextlib.suppress(WavefeedError):  # A damaged or unfinished pack is there to be mended.
        if not pc.any(pc.is_in(pack_format.open_pack(folder)[0]["id"], table["id"])).as_py():
            raise FileExistsError(f"{folder}: is a pack of other clips. Name a new folder last, or give --replace.")


def _write_parts(
    writer: "_ShardWriter", earlier_problems: Sequence[Problem], folder: Path, storage: str, progress: Progress | None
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
        "storage": storage,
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
    def __init__(
        self,
        clips: Clips,
        folder: Path,
        rate: int | None,
        channels: int | None,
        storage: str,
        on_error: str,
    ) -> None:
        self._clips, self._folder = clips, folder
        self.known_checksums: dict[str, str] = {}
        self._dtype = np.dtype(checks.choice("storage", storage, pack_format.STORAGES))
        self._skipping = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
        self._table = _converted(
            clips.table, checks.optional_whole("rate", rate), checks.optional_whole("channels", channels)
        )
        self.row_bytes = integers(self._table, "frames") * integers(self._table, "channels") * self._dtype.itemsize
        audio_type = pa.large_list(pa.from_numpy_dtype(self._dtype))
        self._schema = pa.schema([*self._table.schema, ("audio", audio_type), ("audio_gain", pa.float32())])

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
        kept, parts, gains, problems = [], [], [], []
        for row in rows:
            try:
                samples, gain = self._stored_form(row)
            except BadRowsError as error:
                if not self._skipping:
                    raise
                problems.append(dataclasses.asdict(error.problems[0]))
                continue
            kept.append(row - rows.start)
            parts.append(samples.ravel())
            gains.append(gain)
        offsets = np.cumsum([0, *map(len, parts)])
        audio = pa.LargeListArray.from_arrays(offsets, np.concatenate([np.empty(0, self._dtype), *parts]))
        table = self._table.slice(rows.start, len(rows)).take(pa.array(kept, pa.int64()))
        columns = [*(column.combine_chunks() for column in table.columns), audio, pa.array(gains, pa.float32())]
        return pa.record_batch(columns, schema=self._schema), problems

    def _stored_form(self, row: int) -> tuple[NDArray[Any], float]:
        own_rate, own_channels, own_frames = _shape(self._clips.table, row)
        rate, channels, frames = _shape(self._table, row)
        store, slot = self._clips.source(row)
        samples = store.read(slot, 0, own_frames)
        if (rate, channels) != (own_rate, own_channels):
            samples = fit_length(resample(fit_channels(as_float(samples), channels), own_rate, rate), frames)
        if self._dtype == np.float32:
            return as_float(samples), 1.0
        return (samples, 1.0) if samples.dtype == np.int16 else _quantised(samples)

    def _read_back(self, file: Path, number: int) -> _Shard:
        buffer = pack_format.mapped(file)
        reader = pa.ipc.open_file(buffer)
        offsets, problems = [], []
        for position in range(reader.num_record_batches):
            batch, metadata = reader.get_batch_with_custom_metadata(position)
            audio = batch["audio"]
            start = audio.values.buffers()[1].address - buffer.address if len(audio.values) else 0
            offsets.append(start + audio.offsets.to_numpy()[:-1] * self._dtype.itemsize)
            problems += [Problem(**problem) for problem in json.loads(metadata["problems"])]
        index = reader.read_all().drop_columns("audio")
        index = index.append_column("audio_shard", pa.array(np.full(len(index), number, np.int64)))
        return _Shard(
            _described(file), index.append_column("audio_offset", pa.array(np.concatenate(offsets))), problems
        )


def _shape(table: pa.Table, row: int) -> list[int]:
    return [table[name][row].as_py() for name in ("rate", "channels", "frames")]


def _converted(table: pa.Table, rate: int | None, channels: int | None) -> pa.Table:
    """The table as it will be in the pack."""
    rates = integers(table, "rate")
    if len(table) == 0 or not rates.all():
        raise WavefeedError("Only audio can be packed, but the corpus is empty or lists .npy features.")
    if taken := set(table.column_names) & {*pack_format.SHARD_COLUMNS, *pack_format.INDEX_COLUMNS}:
        raise WavefeedError(f"A pack needs the column name {min(taken)!r} for itself. Give yours another name.")
    changes: dict[str, Integers] = {}
    if rate is not None:
        changes |= {
            "rate": np.full(len(table), rate),
            "frames": resampled_length(integers(table, "frames"), rates, rate),
        }
    if channels is not None:
        changes["channels"] = np.full(len(table), shared_value(table, "channels", channels))
    for name, values in changes.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    return table


def _quantised(samples: Floats) -> tuple[NDArray[np.int16], float]:
    for part in (samples[:, :4096], samples):  # bytesep's 16-bit samples stay exact. Others fail at once.
        whole = np.rint(part.clip(-32768 / HDF5_SCALE, 1) * np.float32(HDF5_SCALE))
        if not np.array_equal(whole * np.float32(1 / HDF5_SCALE), part):
            break
    else:
        return whole.astype(np.int16), PCM16_SCALE / HDF5_SCALE
    highest = float(samples.max(initial=0)) * PCM16_SCALE / (PCM16_SCALE - 1)
    gain = float(np.float32(max(1.0, highest, -float(samples.min(initial=0)))))
    return np.rint(samples * np.float32(PCM16_SCALE / gain)).astype(np.int16), gain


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
