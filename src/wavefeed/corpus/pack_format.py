"""The pack format, and opening a pack. docs/packs.md describes the files."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.corpus.headers import read_header
from wavefeed.corpus.stores import Store
from wavefeed.corpus.tables import column, integers
from wavefeed.dsp.spans import SPAN
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import PCM16_SCALE
from wavefeed.media.midi.note_lists import lists_of
from wavefeed.media.midi.piece import NOTE, PEDAL, Piece, records

FORMAT_VERSION = 1
HEADER_NAME = "wavefeed-pack.json"
PART_NAME = re.compile(r"shard-\d+-[0-9a-f]{16}\.arrow|index-[0-9a-f]{16}\.ipc")
STORAGES = ("int16", "float32")
NOTES = "notes"  # The storage of a pack of pieces.
INDEX_COLUMNS = ("audio_shard", "audio_offset", "audio_gain")

_REMEDY = "Copy the pack again, or pack again to mend it."


def is_pack(path: Path) -> bool:
    """Whether `path` is a pack, finished or not."""
    return (path / HEADER_NAME).is_file() or any(PART_NAME.fullmatch(file.name) for file in path.glob("shard-*"))


def read_pack_header(folder: Path) -> dict[str, Any]:
    if not (folder / HEADER_NAME).exists():
        raise WavefeedError(f"{folder}: is not a finished pack. Run the same packing again; it resumes where it was.")
    return read_header(folder / HEADER_NAME, FORMAT_VERSION, ("storage", "index", "shards", "problems"), remedy=_REMEDY)


def mapped(file: Path) -> pa.Buffer:
    with pa.memory_map(str(file)) as opened:  # The mapping outlives the descriptor, of which there are few.
        return opened.read_buffer()


def open_pack(folder: Path) -> tuple[pa.Table, "_Mapped", list[Problem]]:
    header = read_pack_header(folder)
    file = folder / HEADER_NAME
    try:
        shards = []
        for part in [header["index"], *header["shards"]]:
            if not PART_NAME.fullmatch(part["name"]):
                raise ValueError(f"{part['name']!r} is no part of a pack")
            file = folder / part["name"]
            shards.append(mapped(file))
            if shards[-1].size != part["bytes"]:
                raise ValueError(f"it has {shards[-1].size} of {part['bytes']} bytes")
        file = folder / header["index"]["name"]
        index = pa.ipc.open_file(shards.pop(0)).read_all()
        store = (NoteStore if header["storage"] == NOTES else PackStore)(
            folder.absolute(), index, shards, [shard["sha256"] for shard in header["shards"]], header["storage"]
        )
        return (
            index.drop_columns([name for name in INDEX_COLUMNS if name in index.column_names]),
            store,
            [Problem(**problem) for problem in header["problems"]],
        )
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise WavefeedError(f"{file}: is missing or damaged ({error}). {_REMEDY}") from error


def _reopened(folder: Path, checksums: list[str]) -> "_Mapped":
    store = open_pack(folder)[1]
    if store._checksums != checksums:
        raise WavefeedError(f"{folder}: was packed anew since this corpus was opened. Open it again.")
    return store


class _Mapped(Store):
    def __init__(
        self, folder: Path, index: pa.Table, shards: list[pa.Buffer], checksums: list[str], storage: str
    ) -> None:
        self._folder, self._shards, self._checksums = folder, shards, checksums
        self._shard_numbers, self._offsets = integers(index, "audio_shard"), integers(index, "audio_offset")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy cannot use our addresses, and must not hold the audio."""
        return _reopened, (self._folder, self._checksums)

    def damage(self) -> list[Problem]:
        header = read_pack_header(self._folder)
        return [
            Problem(str(self._folder / part["name"]), None, f"does not match its checksum. {_REMEDY}")
            for part in [header["index"], *header["shards"]]
            if hashlib.sha256(mapped(self._folder / part["name"])).hexdigest() != part.get("sha256")
        ]

    def stamp(self, slot: int) -> str:
        return f"{self._checksums[self._shard_numbers[slot]]} {self._offsets[slot]}"


class NoteStore(_Mapped):
    def __init__(
        self, folder: Path, index: pa.Table, shards: list[pa.Buffer], checksums: list[str], storage: str
    ) -> None:
        super().__init__(folder, index, shards, checksums, storage)
        self._tables = [pa.ipc.open_file(shard).read_all() for shard in shards]
        for table in self._tables:
            table.validate(full=True)

    def piece(self, slot: int) -> Piece:
        table = self._tables[self._shard_numbers[slot]]
        notes, pedals = (lists_of(table[name][self._offsets[slot]]) for name in ("notes", "pedals"))
        return Piece(records(NOTE, **notes), records(PEDAL, **pedals))


class PackStore(_Mapped):
    def __init__(
        self, folder: Path, index: pa.Table, shards: list[pa.Buffer], checksums: list[str], storage: str
    ) -> None:
        super().__init__(folder, index, shards, checksums, storage)
        self._dtype = np.dtype(STORAGES[STORAGES.index(storage)])
        self._unit = np.float32(1 / PCM16_SCALE if storage == "int16" else 1)
        self._addresses = np.array([shard.address for shard in shards], np.int64)
        self._channels, self._frames = integers(index, "channels"), integers(index, "frames")
        self._gains = column(index, "audio_gain").to_numpy()
        # Kernels read these addresses unchecked. In floating point, a damaged count cannot wrap round.
        ends = self._offsets + self._channels * (self._frames * float(self._dtype.itemsize))
        limits = np.array([shard.size for shard in shards], np.int64)[self._shard_numbers]
        if ((ends > limits) | (self._offsets < 0) | (self._frames < 0) | (self._channels < 1)).any():
            raise ValueError("it points outside the shards")

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        channels, frames = self._channels[slot], self._frames[slot]
        stored = np.frombuffer(
            self._shards[self._shard_numbers[slot]], self._dtype, channels * frames, self._offsets[slot]
        )
        window: NDArray[Any] = stored.reshape(channels, frames)[:, start : start + count]
        return window if self._gains[slot] == 1 else window * (self._gains[slot] * self._unit)

    def spans(self, slots: Integers) -> NDArray[np.void]:
        spans = np.empty(len(slots), SPAN)
        spans["address"] = self._addresses[self._shard_numbers[slots]] + self._offsets[slots]
        spans["count"] = spans["channel_step"] = self._frames[slots]
        spans["channels"] = self._channels[slots]
        spans["frame_step"] = 1
        spans["sample_bytes"] = self._dtype.itemsize
        spans["scale"] = self._gains[slots] * self._unit
        return spans
