"""The pack format, and opening a pack. docs/formats.md describes the files."""

import contextlib
import functools
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.spans import SPAN, Spans, narrow
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import PCM16_SCALE
from wavefeed.media.info import DECODERS, BadMediaError, MediaInfo
from wavefeed.media.midi.note_lists import lists_of
from wavefeed.media.midi.piece import NOTE, PEDAL, TEMPO_MAP, Piece, records
from wavefeed.media.request import new_requests
from wavefeed.stores.encoded import EncodedClip
from wavefeed.stores.entries import decoder_numbers
from wavefeed.stores.no_audio import NoAudio
from wavefeed.stores.packed_file import LONG_BYTES, MARK_BYTES, PackedFile, are_intact
from wavefeed.stores.shards import MISMATCH, REMEDY, Download, Shards, checked, damaged
from wavefeed.stores.store import BadRowsError, FileRequests, Store
from wavefeed.stores.tables.tables import column, integers
from wavefeed.stores.watching import GONE, Watch
from wavefeed.system.folders import Folder, Listed
from wavefeed.system.headers import read_header
from wavefeed.system.places import pack_folder

NEWEST_VERSION = 3
HEADER_NAME = "wavefeed-pack.json"
PART_NAME = re.compile(r"shard-\d+-[0-9a-f]{16}\.arrow|index-[0-9a-f]{16}\.ipc")
PLAIN_STORAGES = ("int16", "float32")
ENCODED_STORAGES = ("original", "flac", "opus")
NO_AUDIO = "none"  # The storage of a pack of columns and frames alone.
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

_COPIED_INDEX_BYTES = 16 << 20  # A larger index stays mapped, so that ranks share it.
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
    header = read_pack_header(folder)
    with _blaming(folder, HEADER_NAME):
        index_file = _listed(header["index"])
        files = [*map(_listed, header["shards"])]
        block_counts = [int(part["blocks"]) for part in header["shards"]] if header["version"] >= 3 else None
        problems = [Problem(**problem) for problem in header["problems"]]
        shards = Shards(folder, files, block_counts)
        if header["storage"] not in (*PLAIN_STORAGES, *ENCODED_STORAGES, NOTES, NO_AUDIO):
            raise ValueError(f"it names the unknown storage {header['storage']!r}")
    index = read_index(folder, header)
    with _blaming(folder, index_file.name):
        kinds = {NOTES: NoteStore, NO_AUDIO: SilentStore, **dict.fromkeys(ENCODED_STORAGES, EncodedStore)}
        store = kinds.get(header["storage"], PackStore)(index_file, index, shards, header["storage"])
        return index.drop_columns([name for name in store.own_columns if name in index.column_names]), store, problems


def read_index(folder: Folder, header: dict[str, Any]) -> pa.Table:
    with _blaming(folder, HEADER_NAME):
        file = _listed(header["index"])
    with _blaming(folder, file.name):
        content = checked(folder, file, header["index"].get("xxh3"))
        if content.size <= _COPIED_INDEX_BYTES:  # Then nothing that happens to the file can reach the table.
            content = pa.py_buffer(content.to_pybytes())
        return pa.ipc.open_file(content).read_all()


def lies_in(store: Store, folder: Folder) -> bool:
    if not isinstance(store, _Packed):
        return False
    own = store._shards.folder
    return Path(own.location).resolve() == Path(folder.location).resolve() if own.is_local else own == folder


def _listed(part: dict[str, Any]) -> Listed:
    file = Listed(part["name"], part["sha256"], part["bytes"])
    if not (PART_NAME.fullmatch(file.name) and _SHA256.fullmatch(file.sha256)):  # Both become file names.
        raise ValueError(f"{file.name!r} with the checksum {file.sha256!r} is no part of a pack")
    return file


@contextlib.contextmanager
def _blaming(folder: Folder, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, LookupError, OverflowError, pa.ArrowException) as error:
        raise damaged(folder, name, error) from error


@functools.lru_cache(maxsize=8)  # A worker gets many jobs that read one pack.
def _reopened(folder: Folder, index_file: Listed) -> "_Packed":
    store = open_pack(folder)[1]
    if store._index_file != index_file:
        raise WavefeedError(f"{folder}: was packed anew since this corpus was opened. Open it again.")
    return store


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
        return _reopened, (self._shards.folder, self._index_file)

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
    """Its shards are checked whole, since Arrow parses them and a task reads all of its pieces as it starts."""

    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._watch = Watch([shards.folder.place(file.name) for file in shards.files])
        self._tables = [self._parsed(file) for file in shards.files]

    def _parsed(self, file: Listed) -> pa.Table:
        return pa.ipc.open_file(checked(self._shards.folder, file)).read_all()

    def piece(self, slot: int) -> Piece:
        for number, state in self._watch.changed(self.shard_numbers[[slot]]).items():
            if state != GONE or self._tables[number] is None:
                self._tables[number] = None  # Its mapping may have been cut short.
                self._tables[number] = self._parsed(self._shards.files[number])
            self._watch.note(number, state)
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
        self._ids = index["id"]
        self._gains = column(index, "audio_gain").to_numpy()

    def downloads(self, slots: Integers) -> list[Download]:
        return self._shards.downloads(self.shard_numbers[slots])

    def place(self, slots: Integers, spans: NDArray[np.void], *, lazily: bool = False) -> list[Any]:
        is_intact, owners = self._shards.place(self.shard_numbers[slots], spans, lazily=lazily)
        if not is_intact.all():
            raise BadRowsError({place: self._problem(slots[place]) for place in np.flatnonzero(~is_intact).tolist()})
        return owners

    def _problem(self, slot: int, cause: object = None) -> Problem:
        name = self._ids[slot].as_py()
        number = int(self.shard_numbers[slot])
        cause = cause or f"cannot be trusted, since this shard {self._shards.fault(number)}."
        shard = self._shards.folder.place(self._shards.files[number].name)
        return Problem(shard, None, f"clip {name} {cause} {REMEDY}", name)


class SilentStore(_AudioStore, NoAudio):
    pass


class PackStore(_AudioStore):
    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._dtype = np.dtype(PLAIN_STORAGES[PLAIN_STORAGES.index(storage)])
        self.is_mapped = not self.is_remote
        self._unit = np.float32(1 / PCM16_SCALE if storage == "int16" else 1)
        # Kernels read these addresses unchecked. In floating point, a damaged count cannot wrap round.
        ends = self._offsets + self._channels * (self._frames * float(self._dtype.itemsize))
        limits = shards.sizes[self.shard_numbers]
        if ((ends > limits) | (self._offsets < 0) | (self._frames < 0) | (self._channels < 1)).any():
            raise ValueError("it points outside the shards")

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        (span,), owners = self.spans(np.array([slot]), np.array([start]), np.array([count]))
        channels = int(span["channels"])
        frames = int(span["channel_step"])
        size = self._dtype.itemsize
        if count == 0:
            return np.empty((channels, 0), self._dtype)
        stored = pa.foreign_buffer(int(span["address"]), ((channels - 1) * frames + int(count)) * size, owners)
        window = np.ndarray((channels, count), self._dtype, stored, strides=(frames * size, size))
        window.flags.writeable = False
        return window if self._gains[slot] == 1 else window * (self._gains[slot] * self._unit)

    def spans(self, slots: Integers, starts: Integers, counts: Integers, *, lazily: bool = False) -> Spans:
        spans = np.zeros(len(slots), SPAN)
        spans["address"] = self._offsets[slots]
        spans["count"] = spans["channel_step"] = self._frames[slots]
        spans["channels"] = self._channels[slots]
        spans["frame_step"] = 1
        spans["sample_bytes"] = self._dtype.itemsize
        spans["scale"] = self._gains[slots] * self._unit
        return Spans(spans, self.place(slots, narrow(spans, starts, counts), lazily=lazily))


class EncodedStore(_AudioStore):
    own_columns = (*INDEX_COLUMNS, CODING_COLUMN)

    def __init__(self, index_file: Listed, index: pa.Table, shards: Shards, storage: str) -> None:
        super().__init__(index_file, index, shards, storage)
        self._codings = column(index, CODING_COLUMN)
        self._rates = integers(index, "rate")
        self._codings.validate(full=True)
        if unknown := set(self._codings.field("decoder").unique().to_pylist()) - set(DECODERS):
            raise ValueError(f"it names the unknown decoder {unknown.pop()!r}")

    def encoded(self, slot: int) -> EncodedClip:
        coding = self._codings[slot].as_py()
        number = int(self.shard_numbers[slot])
        offsets = itertools.accumulate(coding["sizes"], initial=int(self._offsets[slot]))
        places = zip(offsets, coding.pop("sizes"), coding.pop("crc32"), strict=False)
        files: list[Any] = [PackedFile(self._shards, number, *place) for place in places]
        info = MediaInfo(*map(coding.pop, ("rate", "channels", "frames", "decoder")))
        return EncodedClip(tuple(files), info, gain=float(self._gains[slot]), **coding)

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        if not self._shards.is_whole(int(self.shard_numbers[slot])):
            raise BadRowsError({0: self._problem(slot)})
        # The blocks of a clip that is intact may hold another's damage.
        if not (self._blocks_pass(slot) or all(map(self._matches_crc, self._files(slot)))):
            raise BadRowsError({0: self._problem(slot, f"{MISMATCH}.")})
        if count == 0:
            return np.empty((self._channels[slot], 0), np.float32)
        try:
            return self.encoded(slot).read(int(self._rates[slot]), start, count, room)
        except BadMediaError as error:
            raise BadRowsError({0: self._problem(slot, error)}) from error

    def requests(self, slots: Integers) -> FileRequests:
        numbers = self.shard_numbers[slots]
        requests = new_requests(len(slots))
        for name, values in self._request_columns.items():
            requests[name] = values[slots]
        addresses, owners = self._shards.addresses_of(numbers)
        requests["memory"], requests["ledger"] = addresses.T
        requests["identity"] = self._shards.identities[numbers]
        return FileRequests(requests, owners)

    @functools.cached_property
    def _request_columns(self) -> dict[str, NDArray[Any]]:
        """A clip with a file for each channel gets the size 0, and so is declined."""
        field = self._codings.field
        sizes = self._codings.field("sizes")
        bounds = sizes.offsets.to_numpy()
        return {
            "offset": self._offsets,
            "size": np.append(sizes.values.to_numpy(), 0)[bounds[:-1]] * (np.diff(bounds) == 1),
            "decoder": decoder_numbers(field("decoder")),
            "stream": field("stream").fill_null(0).to_numpy(),
            "channel": field("channel").fill_null(-1).to_numpy(),
            "clip_rate": np.where(np.asarray(field("resampled")), self._rates, 0).astype(np.int32),
            "gain": self._gains,
        } | {name: field(name).to_numpy() for name in ("rate", "channels", "frames", "first_frame")}

    def _blocks_pass(self, slot: int) -> bool:
        """Those of the whole files, since a decoder may look anywhere in them, unless they are checked in parts."""
        if not self._shards.has_block_sums:
            return False
        files = self._files(slot)
        size = (
            MARK_BYTES
            if files and all(file.is_checked_in_parts() for file in files)
            else sum(file.size for file in files)
        )
        return are_intact(self._shards, self.shard_numbers[[slot]], self._offsets[[slot]], size)

    def _files(self, slot: int) -> tuple[PackedFile, ...]:
        return cast(tuple[PackedFile, ...], self.encoded(slot).files)

    def _matches_crc(self, file: PackedFile) -> bool:
        if file.offset in self._shards.passed_files.get(file.number, ()):
            return True
        is_right = zlib.crc32(file.content()) == file.crc32
        if not is_right and self.is_remote and self._shards.fetch_anew(file.number):
            is_right = zlib.crc32(file.content()) == file.crc32
        if is_right and file.size > LONG_BYTES:  # Smaller files are too many to remember.
            self._shards.passed_files.setdefault(file.number, set()).add(file.offset)
        return bool(is_right)
