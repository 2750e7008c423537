"""Spans to stems and their sum, in one pass through the cache."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.levels import energy
from wavefeed.dsp.spans import Spans, place_part
from wavefeed.dsp.streaming import fence, stream
from wavefeed.dsp.vector import LINE, Value, advanced, floats_at, prefetch
from wavefeed.jit import kernel, subroutine

# Outputs are written in turns of one block, while the next is fetched. Writing them all at once is a third slower.
_BLOCK = 768
_AHEAD = 1024


def mix(stems: list[list[Spans]], targets: list[Floats], mixture: Floats | None = None) -> None:
    """Fill each target (rows × channels × samples) with the sum of its spans, and `mixture` with the targets' sum."""
    outputs = targets if mixture is None else [*targets, mixture]
    records = np.stack([spans.records for stem in stems for spans in stem])
    assert all(out.shape == targets[0].shape and out.flags.c_contiguous for out in outputs)
    assert records.shape[1] == len(targets[0])
    addresses = np.array([out.ctypes.data for out in outputs], np.int64)
    bounds = np.cumsum([0, *map(len, stems)])
    _, channels, width = targets[0].shape
    _mix(records, bounds, addresses, channels, width, Buffers().take("blocks", (2 * _BLOCK,)))


def mean_powers(parts: list[Spans], channels: int, counts: Integers) -> Reals:
    """The mean square of each row's sum of spans, over its first `counts` samples."""
    out = np.zeros(len(counts))
    _energies(np.stack([spans.records for spans in parts]), channels, counts, np.empty(_BLOCK, np.float32), out)
    return np.asarray(out / np.maximum(counts * channels, 1))


@subroutine
def _sum_block(spans: NDArray[np.void], channel: int, channels: int, first: int, count: int, out: Value) -> None:
    for index in range(len(spans)):
        available = max(0, min(count, spans[index].count - first))
        place_part(spans[index], channel, channels, first, available, out, index > 0)
        span = spans[index]
        ahead = (channel if channel < span.channels else 0) * span.channel_step + (first + _AHEAD) * span.frame_step
        for line in range(available * span.sample_bytes // (4 * LINE)):
            prefetch(floats_at(span.address + ahead * span.sample_bytes), line * LINE)
        for step in range(available if index == 0 else count, count):
            out[step] = 0.0


@kernel
def _mix(
    records: NDArray[np.void], bounds: Integers, addresses: Integers, channels: int, width: int, scratch: Floats
) -> None:
    stems, total = len(bounds) - 1, floats_at(scratch.ctypes.data)
    block = advanced(total, _BLOCK)
    for line in range(records.shape[1] * channels):
        row, channel = divmod(line, channels)
        for start in range(-(line * width % LINE), width, _BLOCK):  # Blocks end on the outputs' cache lines.
            first = max(start, 0)
            count, offset = min(start + _BLOCK, width) - first, line * width + first
            for stem in range(stems):
                out, spans = block if stem else total, records[bounds[stem] : bounds[stem + 1], row]
                _sum_block(spans, channel, channels, first, count, out)
                stream(out, advanced(floats_at(addresses[stem]), offset), count)
                for step in range(count if stem else 0):
                    total[step] += block[step]
            if len(addresses) > stems:
                stream(total, advanced(floats_at(addresses[stems]), offset), count)
    fence()


@kernel
def _energies(records: NDArray[np.void], channels: int, counts: Integers, scratch: Floats, out: Reals) -> None:
    block = floats_at(scratch.ctypes.data)
    for row, length in enumerate(counts):
        for channel in range(channels):
            for first in range(0, length, _BLOCK):
                _sum_block(records[:, row], channel, channels, first, min(_BLOCK, length - first), block)
                out[row] += energy(block, 1, 0, min(_BLOCK, length - first))
