"""Runs of samples known by their address, so that one kernel call reads a batch from any number of mapped files."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.vector import Value, advanced, floats_at, shorts_at
from wavefeed.jit import kernel, subroutine

SPAN = np.dtype(
    [
        ("address", np.int64),
        ("count", np.int64),
        ("channels", np.int64),
        ("channel_step", np.int64),  # Steps count samples.
        ("frame_step", np.int64),
        ("sample_bytes", np.int32),  # 2 for int16, 4 for float32.
        ("scale", np.float32),
    ]
)


class Spans(NamedTuple):
    """SPAN records, and whatever must stay alive while their addresses are used."""

    records: NDArray[np.void]
    owners: list[Any]


def span_of(samples: NDArray[Any]) -> tuple[int, int, int, int, int, int, float]:
    """The record for an int16 or float32 array of channels × frames."""
    size = samples.itemsize
    channel_bytes, frame_bytes = samples.strides
    channels, count = samples.shape
    scale = 2.0**-15 if size == 2 else 1.0
    return samples.ctypes.data, count, channels, channel_bytes // size, frame_bytes // size, size, scale


def spans_of(batch: Floats, lengths: Integers) -> Spans:
    """A span for each row of an array of batch × channels × frames."""
    records = np.full(len(batch), np.array(span_of(batch[0]), SPAN))
    records["address"] += np.arange(len(batch)) * batch.strides[0]
    return Spans(narrow(records, np.zeros_like(lengths), lengths), [batch])


def narrow(records: NDArray[np.void], starts: Integers, counts: Integers) -> NDArray[np.void]:
    """Cut each span, in place, to a window that must lie inside it."""
    assert ((starts >= 0) & (starts + counts <= records["count"])).all()
    records["address"] += starts * records["frame_step"] * records["sample_bytes"]
    records["count"] = counts
    return records


@subroutine
def _convert(source: Value, first: int, step: int, count: int, scale: Value, target: Value, adding: bool) -> None:
    if adding:
        for index in range(count):
            target[index] += np.float32(source[first + index * step]) * scale
    else:
        for index in range(count):
            target[index] = np.float32(source[first + index * step]) * scale


@subroutine
def place_part(span: Value, channel: int, channels: int, start: int, count: int, out: Value, adding: bool) -> None:
    """`count` samples from `start` of one channel of `place`."""
    merged = 1 if span.channels == channels else span.channels
    scale = np.float32(span.scale / merged)
    for part in range(merged):
        first = (channel if span.channels == channels else part) * span.channel_step + start * span.frame_step
        if span.sample_bytes == 2:
            _convert(shorts_at(span.address), first, span.frame_step, count, scale, out, adding or part > 0)
        else:
            _convert(floats_at(span.address), first, span.frame_step, count, scale, out, adding or part > 0)


@subroutine
def place(span: Value, target: Value, channels: int, channel_stride: int, adding: bool) -> None:
    """Write or add a span to `channels` channels: each to its own if the counts agree, else their mean to all."""
    for channel in range(channels):
        place_part(span, channel, channels, 0, span.count, advanced(target, channel * channel_stride), adding)


@kernel
def gather(records: NDArray[np.void], out: Floats) -> None:
    """Write span i to the start of `out[i]` (channels × samples)."""
    for row in range(len(records)):
        place(records[row], floats_at(out[row].ctypes.data), out.shape[1], out.shape[2], False)


@kernel
def gather_shorts(records: NDArray[np.void], out: NDArray[np.int16]) -> None:
    """`gather` for 16-bit spans with the channels of `out`, unscaled, and with zeros behind them."""
    for row in range(len(records)):
        span = records[row]
        for channel in range(out.shape[1]):
            source, target = shorts_at(span.address + 2 * channel * span.channel_step), out[row, channel]
            for index in range(span.count):
                target[index] = source[index * span.frame_step]
            for index in range(span.count, len(target)):
                target[index] = 0
