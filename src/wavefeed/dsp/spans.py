"""Runs of samples known by their address, so that one kernel call reads a batch from any number of mapped files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.checksums import check_just_read
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.row_kernels import Pending, RowMemory, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LINE, Value, advanced, floats_at, shorts_at

SPAN = np.dtype(
    [
        ("address", np.int64),
        ("count", np.int64),
        ("channels", np.int64),
        ("channel_step", np.int64),  # Steps count samples.
        ("frame_step", np.int64),
        ("sample_bytes", np.int32),  # 2 for int16, 4 for float32.
        ("scale", np.float32),
        ("ledger", np.int64),  # The address of its file's LEDGER while its blocks have yet to be checked, and else 0.
    ]
)
_NO_PICKS = np.zeros(0, np.int64)


class Spans(NamedTuple):
    """SPAN records, and whatever must stay alive while their addresses are used."""

    records: NDArray[np.void]
    owners: list[Any]


def span_of(samples: NDArray[Any]) -> tuple[int, int, int, int, int, int, float, int]:
    """The record for an int16 or float32 array of channels × frames."""
    size = samples.itemsize
    channel_bytes, frame_bytes = samples.strides
    channels, count = samples.shape
    scale = 2.0**-15 if size == 2 else 1.0
    return samples.ctypes.data, count, channels, channel_bytes // size, frame_bytes // size, size, scale, 0


def spans_of(rows: Rows) -> Spans:
    """A span for each row. Those of pending rows may only be read by calls that run together with theirs."""
    batch = rows.deferred().values.room.taken(rows.buffers, whole=False)
    records = np.full(len(rows.lengths), np.array(span_of(batch[0]), SPAN))
    records["address"] += np.arange(len(records)) % len(batch) * batch.strides[0]
    records["count"] = rows.lengths
    return Spans(records, [batch])


def narrow(records: NDArray[np.void], starts: Integers, counts: Integers) -> NDArray[np.void]:
    """Cut each span, in place, to a window that must lie inside it."""
    assert ((starts >= 0) & (starts + counts <= records["count"])).all()
    records["address"] += starts * records["frame_step"] * records["sample_bytes"]
    records["count"] = counts
    return records


def summed(
    parts: Sequence[Spans],
    channels: int | Integers,
    rate: float,
    buffers: Buffers,
    purpose: str,
    looped_to: int = 0,
) -> Rows:
    """Pending rows, each the sum of its span from every part and as long as the longest of them.

    Args:
        channels: How many the rows have, or the numbers of those to pick.
        looped_to: Spans are repeated up to this length.
    """
    lengths = np.maximum.reduce([part.records["count"] for part in parts], initial=looped_to)
    picks, count = (channels, len(channels)) if isinstance(channels, np.ndarray) else (_NO_PICKS, channels)
    room = RowMemory(purpose, (len(lengths), count, -(-int(lengths.max()) // LINE) * LINE))
    rows = Rows(Pending(room, []), lengths, rate, buffers)
    for number, part in enumerate(parts):
        rows.each(_read, part.records, picks, looped_to > 0, number > 0, keeping=part)
    return rows


@subroutine
def _convert(source: Value, first: int, step: int, count: int, scale: Value, target: Value, adding: bool) -> None:
    # The compiler makes a vector loop of this for each value of `adding`, and for a step of 1.
    for index in range(count):
        target[index] = np.float32(source[first + step * index]) * scale + (target[index] if adding else np.float32(0))


@subroutine
def _convert_stereo(frames: Value, channel: int, count: int, scale: Value, target: Value, adding: bool) -> None:
    """Shifting a 16-bit sample out of each 32-bit frame is quicker than picking every other one."""
    factor = np.int32(1 if channel else 1 << 16)
    for index in range(count):
        sample = np.int32(np.int32(np.float32(frames[index]).view(np.int32) * factor) >> 16)
        target[index] = np.float32(sample) * scale + (target[index] if adding else np.float32(0))


@subroutine
def place(span: Value, channel: int, channels: int, start: int, count: int, out: Value, adding: bool) -> None:
    """Write or add `count` samples from `start`: the span's own `channel` if it has `channels`, else their mean."""
    merged = 1 if span.channels == channels else span.channels
    scale = np.float32(span.scale / merged)
    for part in range(merged):
        own = channel if span.channels == channels else part
        first = own * span.channel_step + start * span.frame_step
        if span.sample_bytes == span.frame_step == span.channels == 2 and span.channel_step == 1:
            _convert_stereo(floats_at(span.address + 4 * start), own, count, scale, out, adding or part > 0)
        elif span.sample_bytes == 2:
            _convert(shorts_at(span.address), first, span.frame_step, count, scale, out, adding or part > 0)
        else:
            _convert(floats_at(span.address), first, span.frame_step, count, scale, out, adding or part > 0)
        if span.ledger:
            check_just_read(span.ledger, span.address + first * span.sample_bytes, count * span.sample_bytes)


@row_kernel
def _read(
    turn: int, audio: Floats, lengths: Integers, spans: NDArray[np.void], picks: Integers, looping: bool, adding: bool
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    span = spans[row]
    end = length if looping and span.count else span.count
    for channel in range(len(clip)):
        samples = floats_at(clip[channel].ctypes.data)
        own, channels = (picks[channel], span.channels) if len(picks) else (channel, len(clip))
        for first in range(0, end, max(1, span.count)):
            place(span, own, channels, 0, min(span.count, end - first), advanced(samples, first), adding)
        for index in range(length if adding else end, length):
            samples[index] = 0.0


@kernel
def gather_shorts(records: NDArray[np.void], out: NDArray[np.int16]) -> None:
    """Copy 16-bit span i, which has the channels of `out`, to `out[i]`, with zeros behind it."""
    for row in range(len(records)):
        span = records[row]
        for channel in range(out.shape[1]):
            source = shorts_at(span.address + 2 * channel * span.channel_step)
            target = out[row, channel]
            for index in range(span.count):
                target[index] = source[index * span.frame_step]
            for index in range(span.count, len(target)):
                target[index] = 0
