"""The pack format, and opening a pack. docs/packs.md describes the files."""

import functools
import itertools
import re
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.spans import SPAN, Spans
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import PCM16_SCALE
from wavefeed.media.info import BadMediaError, Decoder, MediaInfo
from wavefeed.media.midi.note_lists import lists_of
from wavefeed.media.midi.piece import NOTE, PEDAL, TEMPO_MAP, Piece, records
from wavefeed.media.sources import MappedFile, byte_range
from wavefeed.storage.folders import Folder, Listed
from wavefeed.storage.headers import read_header
from wavefeed.storage.places import pack_folder
from wavefeed.stores.encoded import EncodedClip
from wavefeed.stores.shards import MISMATCH, REMEDY, Download, Shards, checked, damaged
from wavefeed.stores.store import BadRowsError, Store
from wavefeed.tables.tables import column, integers

NEWEST_VERSION = 2
HEADER_NAME = "wavefeed-pack.json"
PART_NAME = re.compile(r"shard-\d+-[0-9a-f]{16}\.arrow|index-[0-9a-f]{16}\.ipc")
PLAIN_STORAGES = ("int16", "float32")
ENCODED_STORAGES = ("original", "flac", "opus")
NOTES = "notes"  # The storage of a pack of pieces.
INDEX_COLUMNS = ("audio_shard", "audio_offset", "audio_gain")
CODING_COLUMN = "audio_coding"
CODING = pa.struct(
    {
        "sizes": pa.list_(pa.int64()),
        "crc32": pa.list_(pa.uint32()),
        "rate": pa.int32(),
        "channels": pa.int32(),
        "frames": pa.int64(),
        "decoder": pa.string(),
        "stream": pa.int32(),
        "first_frame": pa.int64(),
        "channel": pa.int32(),
        "resampled": pa.bool_(),
    }
)

_ALWAYS_CHECKED_BYTES = 1 << 20
_SHA256 = re.compile(r"[0-9a-f]{64}")


def is_pack(path: Path) -> bool:
    """Whether `path` is a pack, finished or not."""
    return (path / HEADER_NAME).is_file() or any(PART_NAME.fullmatch(file.name) for file in path.glob("shard-*"))


def read_pack_header(folder: Folder) -> dict[str, Any]:
    def content() -> bytes:
        try:
            return folder.read(HEADER_NAME)
        except (FileNotFoundError, NotADirectoryError):
            if any(map(PART_NAME.fullmatch, folder.sizes())):
                cause = "is not a finished pack. Run the same packing again; it resumes where it was."
            else:
                cause = "is not a pack, and holds no tars. Check the name; only those open from a URL."
            raise WavefeedError(f"{folder}: {cause}") from None

    keys = ("storage", "index", "shards", "problems")
    return read_header(folder.place(HEADER_NAME), content, NEWEST_VERSION, keys, remedy=REMEDY)


def open_pack_at(place: Any) -> tuple[pa.Table, "_Packed", list[Problem]]:
    return open_pack(pack_folder(place))


def open_pack(folder: Folder) -> tuple[pa.Table, "_Packed", list[Problem]]:
    header, blamed = read_pack_header(folder), HEADER_NAME
    try:
        parts = [header["index"], *header["shards"]]
        index_file, *files = (Listed(part["name"], part["sha256"], part["bytes"]) for part in parts)
        for file in (index_file, *files):
            if not (PART_NAME.fullmatch(file.name) and _SHA256.fullmatch(file.sha256)):  # Both become file names.
                raise ValueError(f"{file.name!r} with the checksum {file.sha256!r} is no part of a pack")
        problems, shards = [Problem(**problem) for problem in header["problems"]], Shards(folder, files)
        if header["storage"] not in (*PLAIN_STORAGES, *ENCODED_STORAGES, NOTES):
            raise ValueError(f"it names the unknown storage {header['storage']!r}")
        blamed = index_file.name
        index = pa.ipc.open_file(checked(folder, index_file, header["index"].get("xxh3"))).read_all()
        kinds = {NOTES: NoteStore, **dict.fromkeys(ENCODED_STORAGES, EncodedStore)}
        store = kinds.get(header["storage"], PackStore)(index_file, index, shards, header["storage"])
        return index.drop_columns([name for name in store.own_columns if name in index.column_names]), store, problems
    except (OSError, ValueError, TypeError, LookupError, OverflowError, pa.ArrowException) as error:
        raise damaged(folder, blamed, error) from error


@functools.lru_cache(maxsize=8)  # A worker gets many jobs that read one pack.
def _reopened(folder: Folder, index_file: Listed, verifies: bool) -> "_Packed":
    store = open_pack(folder)[1]
    if store._index_file != index_file:
        raise WavefeedError(f"{folder}: was packed anew since this corpus was opened. Open it again.")
    return store.verifying() if verifies else store


class _Packed(Store):
    shard_numbers: Integers
    own_columns: tuple[str, ...] = INDEX_COLUMNS

    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        self._index_file, self._shards = index_file, shards
        self.shard_numbers, self._offsets = integers(index, "audio_shard"), integers(index, "audio_offset")
        if len(index) and not 0 <= self.shard_numbers.min() <= self.shard_numbers.max() < len(shards.files):
            raise ValueError("it points outside the shards")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as its folder, and opened again: memory addresses mean nothing in another process."""
        return _reopened, (self._shards.folder, self._index_file, self.verifies)

    def damage(self) -> list[Problem]:
        folder = self._shards.folder
        return [
            Problem(folder.place(file.name), None, f"{MISMATCH}. {REMEDY}")
            for file in [self._index_file, *self._shards.files]
            if not folder.is_intact(file)
        ]

    def stamp(self, slot: int) -> str:
        return f"{self._shards.files[self.shard_numbers[slot]].sha256} {self._offsets[slot]}"


class NoteStore(_Packed):
    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._tables = [pa.ipc.open_file(checked(shards.folder, file)).read_all() for file in shards.files]

    def piece(self, slot: int) -> Piece:
        table = self._tables[self.shard_numbers[slot]]
        notes, pedals = (lists_of(table[name][self._offsets[slot]]) for name in ("notes", "pedals"))
        tempi = table["tempo_map"][self._offsets[slot]].as_py() if "tempo_map" in table.column_names else {"time": []}
        tempo_map = records(TEMPO_MAP, **tempi) if tempi["time"] else None
        return Piece(records(NOTE, **notes), records(PEDAL, **pedals), tempo_map=tempo_map)


class _AudioStore(_Packed):
    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._channels, self._frames = integers(index, "channels"), integers(index, "frames")
        self.is_remote = not shards.folder.is_local
        self._ids, self._gains = index["id"], column(index, "audio_gain").to_numpy()

    def downloads(self, slots: Integers) -> list[Download]:
        return self._shards.downloads(self.shard_numbers[slots])

    def _verify(self, slot: int) -> None:
        if self.verifies and not self._shards.is_intact(int(self.shard_numbers[slot])):
            raise self._bad(slot, f"cannot be trusted, since this shard {MISMATCH}.")

    def _bad(self, slot: int, cause: object) -> BadRowsError:
        name, shard = self._ids[slot].as_py(), self._shards.files[self.shard_numbers[slot]]
        problem = Problem(self._shards.folder.place(shard.name), None, f"clip {name} {cause} {REMEDY}", name)
        return BadRowsError({0: problem})


class PackStore(_AudioStore):
    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._dtype = np.dtype(PLAIN_STORAGES[PLAIN_STORAGES.index(storage)])
        self._unit = np.float32(1 / PCM16_SCALE if storage == "int16" else 1)
        # Kernels read these addresses unchecked. In floating point, a damaged count cannot wrap round.
        ends = self._offsets + self._channels * (self._frames * float(self._dtype.itemsize))
        limits = shards.sizes[self.shard_numbers]
        if ((ends > limits) | (self._offsets < 0) | (self._frames < 0) | (self._channels < 1)).any():
            raise ValueError("it points outside the shards")

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        self._verify(slot)
        channels, frames = self._channels[slot], self._frames[slot]
        shard = self._shards[self.shard_numbers[slot]]
        stored = np.frombuffer(shard, self._dtype, channels * frames, self._offsets[slot])
        window: NDArray[Any] = stored.reshape(channels, frames)[:, start : start + count]
        return window if self._gains[slot] == 1 else window * (self._gains[slot] * self._unit)

    def spans(self, slots: Integers) -> Spans | None:
        if self.verifies and not all(map(self._shards.is_intact, set(self.shard_numbers[slots].tolist()))):
            return None  # `read` then names the clips.
        spans = np.empty(len(slots), SPAN)
        addresses, owners = self._shards.addresses(self.shard_numbers[slots])
        spans["address"] = addresses + self._offsets[slots]
        spans["count"] = spans["channel_step"] = self._frames[slots]
        spans["channels"] = self._channels[slots]
        spans["frame_step"] = 1
        spans["sample_bytes"] = self._dtype.itemsize
        spans["scale"] = self._gains[slots] * self._unit
        return Spans(spans, owners)


class _PackedFile(NamedTuple):
    """It opens as a file of its own."""

    shards: Shards
    number: int
    offset: int
    size: int
    crc32: int

    def content(self) -> pa.Buffer:
        return self.shards[self.number][self.offset : self.offset + self.size]

    def __call__(self) -> BinaryIO:
        shard = MappedFile(self.shards[self.number])
        shard.sha256 = self.shards.files[self.number].sha256  # So that a recording's index of packets is kept.
        return byte_range(shard, self.offset, self.size)


class EncodedStore(_AudioStore):
    own_columns = (*INDEX_COLUMNS, CODING_COLUMN)

    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._codings = column(index, CODING_COLUMN)
        self._rates = integers(index, "rate")
        self._codings.validate(full=True)
        if unknown := set(self._codings.field("decoder").unique().to_pylist()) - set(get_args(Decoder)):
            raise ValueError(f"it names the unknown decoder {unknown.pop()!r}")

    def encoded(self, slot: int) -> EncodedClip:
        coding, number = self._codings[slot].as_py(), int(self.shard_numbers[slot])
        offsets = itertools.accumulate(coding["sizes"], initial=int(self._offsets[slot]))
        places = zip(offsets, coding.pop("sizes"), coding.pop("crc32"), strict=False)
        files: list[Any] = [_PackedFile(self._shards, number, *place) for place in places]
        info = MediaInfo(*map(coding.pop, ("rate", "channels", "frames", "decoder")))
        return EncodedClip(tuple(files), info, gain=float(self._gains[slot]), **coding)

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        self._verify(slot)
        if count == 0:
            return np.empty((self._channels[slot], 0), np.float32)
        clip, rate = self.encoded(slot), int(self._rates[slot])
        try:
            for file in cast(tuple[_PackedFile, ...], clip.files):
                # Decoders miss some damage. But a short window is not worth reading a long recording for.
                is_cheap = file.size <= _ALWAYS_CHECKED_BYTES or 2 * count * clip.info.rate >= clip.info.frames * rate
                if is_cheap and zlib.crc32(file.content()) != file.crc32:
                    raise BadMediaError(f"{MISMATCH}.")
            return clip.read(rate, start, count, room)
        except BadMediaError as error:
            raise self._bad(slot, error) from error
