"""Reading windows of a corpus's arrays in time, a batch in one call."""

import functools
import os
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.foreign import array_at, as_int, call, move_bytes
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.spans import SPAN, Spans
from wavefeed.dsp.vector import Value
from wavefeed.errors import Problem, WavefeedError
from wavefeed.stores.clips import Clips
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.frames import Kind, content_addresses, is_frames, numbers_in
from wavefeed.system.libc import LIBC, OPEN_FLAGS

_NUMBERS = ("count", "offset", "file_bytes", "time_first")
_PLACE = np.dtype([(name, np.int64) for name in (*_NUMBERS, "content", "file", "name_bytes")])
_MOST_NAME_BYTES = 4096
_MOST_GAP_BYTES = 32 << 10  # Reading over this much between a window's lines is cheaper than a call for each line.
_READY, _IN_SHARD, _DECLINED = range(3)


class FrameReader:
    """A column of frames that every row has."""

    def __init__(self, clips: Clips, name: str) -> None:
        self.clips = clips
        self.name = name
        self._column = clips.column(name)
        if not is_frames(self._column.type):
            raise WavefeedError(f"The column {name!r} has no frame rate. Call with_frames({name!r}, rate=…).")
        if (row := self._column.first_missing()) is not None:
            raise clips.lacking(row, name)
        self.counts: Integers = self._column.numpy(lambda frames: numbers_in(frames, "count"))
        self.kind = self._only_kind()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_places"}  # Those hold addresses.

    def windows(self, rows: Integers, firsts: Integers, counts: Integers, buffers: Buffers) -> Spans:
        """A span for each, whose channels are the array's lines. Raises BadRowsError."""
        lines, size = self.kind.lines, self.kind.value_bytes
        places = self._places[rows]
        spans = np.zeros(len(rows), SPAN)
        states = np.empty(len(rows), np.int8)
        room_bytes = (int(counts.sum()) * lines * size + len(rows) * _MOST_GAP_BYTES) * self._has_files
        owners = [room := buffers.take("frames read", (_MOST_NAME_BYTES + room_bytes,), np.uint8)]
        _locate(LIBC, places, firsts, counts, lines, size, room, spans, states)
        if not states.any():
            return Spans(spans, owners)
        problems = {}
        for at in np.flatnonzero(states == _DECLINED).tolist():
            try:
                owners.append(content := self._from_file(int(rows[at])))
                spans["address"][at] += content.ctypes.data
            except OSError as error:
                problems[at] = self.problem(int(rows[at]), f"cannot be read ({error}). Call with_frames again.")
        packed = np.flatnonzero(states == _IN_SHARD)
        for store, here, slots in self.clips.by_source(rows[packed]) if len(packed) else ():
            own = spans[packed[here]]
            try:
                owners += store.place(slots, own)
            except BadRowsError as error:
                problems |= {int(packed[here[at]]): problem for at, problem in error.problems.items()}
            spans[packed[here]] = own
        if problems:
            raise BadRowsError(problems)
        return Spans(spans, owners)

    def whole(self, row: int) -> NDArray[Any]:
        kind = self.kind
        count = int(self.counts[row])
        if count == 0:
            return np.empty((*kind.shape, 0), kind.dtype)
        (span,), owners = self.windows(np.array([row]), np.zeros(1, np.int64), np.array([count]), Buffers())
        content = pa.foreign_buffer(int(span["address"]), kind.lines * count * kind.value_bytes, owners)
        order: Any = "F" if self._places[row]["time_first"] else "C"
        return np.ndarray((*kind.shape, count), kind.dtype, content, order=order).copy()

    def problem(self, row: int, cause: str) -> Problem:
        clip = self.clips.column("id")[row]
        file = self._column.take(np.array([row])).field("file")[0].as_py() or self.clips.column("path")[row]
        return Problem(file, None, f"the {self.name} of clip {clip} {cause}", clip)

    def _only_kind(self) -> Kind:
        numbers: dict[str, int] = {}

        def numbered(frames: pa.StructArray) -> Any:
            kinds = frames.field("kind")
            own = [numbers.setdefault(each, len(numbers)) for each in kinds.dictionary.to_pylist()]
            return np.array([*own, -1], np.int32)[np.asarray(kinds.indices.fill_null(-1))]

        by_row = self._column.numpy(numbered)
        kinds = list(map(Kind.of_json, numbers))
        if (is_other := by_row != by_row[0]).any():
            row = int(is_other.argmax())
            ids = self.clips.column("id")
            raise WavefeedError(
                f"The {self.name} of clip {ids[row]} are {kinds[by_row[row]]}, but those of {ids[0]} are "
                f"{kinds[by_row[0]]}. Give all one type, shape, rate and pitch."
            )
        return kinds[int(by_row[0])]

    @functools.cached_property
    def _places(self) -> NDArray[np.void]:
        return self._column.numpy(_places_of)

    @functools.cached_property
    def _has_files(self) -> bool:
        return bool(self._places["file"].any())

    def _from_file(self, row: int) -> NDArray[Any]:
        """For systems whose kernels cannot open files. Elsewhere it finds the cause of a failure."""
        place = self._column[row]
        with open(place["file"], "rb") as file:  # noqa: PTH123
            if (size := file.seek(0, os.SEEK_END)) != place["file_bytes"]:
                raise OSError(f"it has {size} bytes, and had {place['file_bytes']}")
            return np.asarray(np.memmap(file, np.uint8, "r", place["offset"]))


def _places_of(frames: pa.StructArray) -> NDArray[np.void]:
    places = np.empty(len(frames), _PLACE)
    for name in _NUMBERS:
        places[name] = numbers_in(frames, name)
    places["content"] = content_addresses(frames, "content")[0]
    places["file"], places["name_bytes"] = content_addresses(frames, "file")
    return places


@subroutine
def _read(libc: Value, place: Value, span: Value, name: int, target: int) -> int:
    """Copy the span from its offset in the array to `target`. Gives the bytes that it takes there, or 0 on failure."""
    if not libc.open or place.name_bytes >= _MOST_NAME_BYTES:
        return 0
    move_bytes(name, place.file, place.name_bytes)
    array_at(name, _MOST_NAME_BYTES, np.uint8)[place.name_bytes] = 0
    descriptor = np.int32(call(libc.open, (name, OPEN_FLAGS)))
    if descriptor < 0:
        return 0
    size = np.int64(span.sample_bytes)
    covered = ((span.channels - 1) * span.channel_step + (span.count - 1) * span.frame_step + 1) * size
    is_one_run = covered <= span.channels * span.count * size + _MOST_GAP_BYTES
    runs, run_bytes = (1, covered) if is_one_run else (span.channels, span.count * size)
    is_whole = call(libc.lseek, (descriptor, 0, os.SEEK_END)) == place.file_bytes
    for run in range(runs):
        offset = place.offset + span.address + run * span.channel_step * size
        is_whole = is_whole and call(libc.pread, (descriptor, target + run * run_bytes, run_bytes, offset)) == run_bytes
    call(libc.close, (descriptor,))
    if not is_whole:
        return 0
    span.address = target
    span.channel_step = span.channel_step if is_one_run else span.count
    return int(runs * run_bytes)


@kernel
def _locate(
    functions: NDArray[np.void],
    places: NDArray[np.void],
    firsts: Integers,
    counts: Integers,
    lines: int,
    size: int,
    room: NDArray[np.uint8],
    spans: NDArray[np.void],
    states: NDArray[np.int8],
) -> None:
    """A span that is not ready has its offset in its shard, or if it was declined in its array."""
    name = as_int(room.ctypes.data)
    target = name + _MOST_NAME_BYTES
    for at in range(len(places)):
        place = places[at]
        span = spans[at]
        span.count = counts[at]
        span.channels = lines
        span.sample_bytes = size
        span.channel_step, span.frame_step = (1, lines) if place.time_first else (place.count, 1)
        span.address = firsts[at] * span.frame_step * size
        states[at] = _READY
        if place.content or span.count == 0:
            span.address += place.content
        elif place.file:
            taken = _read(functions[0], place, span, name, target)
            target += taken
            states[at] = _READY if taken else _DECLINED
        else:
            span.address += place.offset
            states[at] = _IN_SHARD
