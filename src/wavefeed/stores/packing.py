"""Writing a pack: its shards, then its index, then its header."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.errors import OptionError, Problem, WavefeedError
from wavefeed.stores import pack_format
from wavefeed.stores.clips import Clips
from wavefeed.stores.encoded_payloads import Flac, Opus, Originals, by_file
from wavefeed.stores.pack_payloads import NoSamples, NoteLists, Payload, PlainSamples
from wavefeed.stores.packed_frames import frame_bytes
from wavefeed.stores.replacing import refuse_other_pack
from wavefeed.stores.shard_writer import Shard, ShardWriter, name_digest, receipt_name, runs
from wavefeed.stores.shards import xxh3_of
from wavefeed.stores.tables.tables import integers
from wavefeed.system.engines import Engine
from wavefeed.system.files import PARTIAL_SUFFIX, atomic_write
from wavefeed.system.folders import Folder, listed, mapped_file
from wavefeed.system.headers import NewerFormatError, write_header
from wavefeed.system.threads import usable_cores

_SHARD_BYTES = 128 << 20
_RECORD_BATCH_BYTES = 8 << 20  # About what a thread holds at a time.

Progress = Callable[[int, int], None]


def write_pack(
    clips: Clips,
    earlier_problems: Sequence[Problem],
    folder: Folder,
    *,
    rate: int | None,
    channels: int | None,
    storage: str,
    bitrate: int | None,
    skipping: bool,
    replace: bool,
    engine: Engine,
    progress: Progress | None,
) -> None:
    _check(clips, rate, channels, storage, bitrate)
    make_payload = functools.partial(
        _payload_of,
        rate=checks.optional_whole("rate", rate),
        channels=checks.optional_whole("channels", channels),
        storage=storage,
        bitrate=checks.optional_whole("bitrate", bitrate),
    )
    ids = clips.table["id"]
    clips = by_file(clips) if storage == "original" else clips
    payload = make_payload(clips)
    if taken := set(clips.names) & {*dict(payload.fields), *pack_format.INDEX_COLUMNS}:
        raise WavefeedError(f"A pack needs the column name {min(taken)!r} for itself. Give yours another name.")
    _receipts(folder)  # Refuses another's folder, before a lock is left in it.
    with folder.locked():  # Ranks that pack to one place take turns, and the later ones find the shards done.
        if not checks.flag("replace", replace):
            refuse_other_pack(clips, payload, folder)
        writer = ShardWriter(folder, make_payload, skipping, _receipts(folder), _RECORD_BATCH_BYTES)
        rows = runs(payload.row_bytes + frame_bytes(clips), _SHARD_BYTES)
        shards = []
        with engine.map(writer, enumerate(map(clips.part, rows)), threads=usable_cores()) as finished:
            for shard, run in zip(finished, rows, strict=True):
                shards.append(shard)
                if progress:
                    progress(run.stop, len(clips))
        _finish(folder, shards, earlier_problems, payload, ids)


def _check(clips: Clips, rate: int | None, channels: int | None, storage: str, bitrate: int | None) -> None:
    checks.choice("storage", storage, (*pack_format.PLAIN_STORAGES, *pack_format.ENCODED_STORAGES))
    if bitrate is not None and storage != "opus":
        raise OptionError("bitrate", f"goes with the storage opus, not {storage}. Choose that, or leave it out.")
    if len(clips) and (clips.holds_notes().all() or clips.lacks_audio().all()):
        if rate or channels or storage in pack_format.ENCODED_STORAGES:
            kind = "Notes" if clips.holds_notes().all() else "Rows without audio"
            raise WavefeedError(f"{kind} have no rate and no channels, and no codec. Pack them without those options.")
    elif not (len(clips) and integers(clips.table, "rate").all()):
        raise WavefeedError("A pack holds audio or notes, but the corpus is empty, mixes them or lists .npy features.")
    elif storage == "original" and (rate, channels) != (None, None):
        raise WavefeedError(
            "The storage original copies files, so it cannot change their rate or channels. "
            "Leave those options out, or choose the storage flac or opus."
        )


def _payload_of(clips: Clips, rate: int | None, channels: int | None, storage: str, bitrate: int | None) -> Payload:
    if clips.holds_notes().all():
        return NoteLists(clips)
    if clips.lacks_audio().all():
        return NoSamples(clips)
    if storage == "original":
        return Originals(clips)
    if storage == "opus":
        return Opus(clips, rate, channels, bitrate)
    return Flac(clips, rate, channels) if storage == "flac" else PlainSamples(clips, rate, channels, storage)


def _finish(
    folder: Folder, shards: list[Shard], earlier_problems: Sequence[Problem], payload: Payload, ids: pa.ChunkedArray
) -> None:
    """`ids` are in the corpus's order."""
    problems = [*earlier_problems, *(problem for shard in shards for problem in shard.problems)]
    index = pa.concat_tables(shard.index for shard in shards).combine_chunks()
    if len(index) == 0:
        raise WavefeedError(f"No clip could be packed. The first problem: {problems[0]}")
    contents = [shard.file.sha256 for shard in shards]
    if isinstance(payload, Originals):  # Its shards hold the rows by file.
        order = pc.sort_indices(pc.index_in(index["id"], ids))
        index = index.take(order)
        contents.append(hashlib.sha256(order.to_numpy()).hexdigest())
    with folder.editing(f"index-{name_digest(contents)}.ipc") as file:
        with atomic_write(file) as out, pa.ipc.new_file(out, index.schema) as writer:
            writer.write_table(index)
        index_file = described_index(file)
    header = {
        "storage": payload.storage,
        "index": index_file,
        "shards": [shard.file._asdict() | {"blocks": shard.blocks} for shard in shards],
        "problems": [dataclasses.asdict(problem) for problem in problems],
    }
    with folder.editing(pack_format.HEADER_NAME) as file:
        write_header(file, pack_format.NEWEST_VERSION, header, checksum=True)
    for name in folder.sizes().keys() - {index_file["name"], *(shard.file.name for shard in shards)}:
        if pack_format.PART_NAME.fullmatch(name) or name.endswith(PARTIAL_SUFFIX):
            folder.remove(name)


def described_index(file: Path) -> dict[str, Any]:
    return listed(file)._asdict() | {"xxh3": xxh3_of(mapped_file(file))}


def _receipts(folder: Folder) -> frozenset[str]:
    """Those of the pack that is being replaced or resumed. Refuses a folder that is in use for something else."""
    names = folder.sizes()
    if pack_format.HEADER_NAME in names or any(map(pack_format.PART_NAME.fullmatch, names)):
        receipts = frozenset(name for name in names if name.endswith(PARTIAL_SUFFIX))
        try:
            shards = pack_format.read_pack_header(folder)["shards"]
            return receipts | {receipt_name(shard["name"], shard["sha256"]) for shard in shards}
        except NewerFormatError:
            raise
        except (WavefeedError, LookupError, TypeError):  # Packing again mends a lost header.
            return receipts
    if any(not name.startswith(".") for name in names):
        raise WavefeedError(f"{folder}: exists and is not a pack. Pack into a new or an empty folder.")
    return frozenset()
