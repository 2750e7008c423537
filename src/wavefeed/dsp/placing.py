"""Summing spans that begin anywhere in their rows. Scenes, stems and `overlay` are all summed here."""

import math
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.levels import energy_at
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import SPAN, Spans, place
from wavefeed.dsp.vector import LINE, Value, advanced, floats_at, prefetch

# SPAN records in runs, where in its row each begins, and where each run begins.
Placed = tuple[NDArray[np.void], Integers, Integers]

WRITING, ADDING = cast(tuple[bool, bool], (np.False_, np.True_))  # Numba would compile anew for each literal.

_AHEAD = 1024
_FRAME_SECONDS = 0.032
_ACTIVE_SHARE = 0.01  # Of the mean power. A quieter frame is a pause.
_SILENT_POWER = 1e-12


class Laid(NamedTuple):
    """Spans with the row of each, and where in that it begins. Without `rows`, there is one for each row.

    Attributes:
        ratios: The amplitude that each is to have, as a share of that of its row's first stem. 0 leaves it as it is.
    """

    spans: Spans
    rows: Integers | None = None
    offsets: Integers | int = 0
    ratios: Reals | float = 0.0


def placed(stems: list[list[Laid]], rows: int) -> tuple[Placed, Reals]:
    """A run for each stem of the first row, then for each of the second, and so on. Also each span's ratio."""
    parts = [(number, laid) for number, stem in enumerate(stems) for laid in stem]
    records = np.frombuffer(b"".join(laid.spans.records.tobytes() for _, laid in parts), SPAN)  # np.hstack is slow.
    (runs, offsets) = np.empty((2, len(records)), np.int64)
    ratios = np.empty(len(records))
    first = 0
    for number, laid in parts:
        own = slice(first, first := first + len(laid.spans.records))
        runs[own] = (np.arange(rows) if laid.rows is None else laid.rows) * len(stems) + number
        offsets[own], ratios[own] = laid.offsets, laid.ratios
    order = runs.argsort(kind="stable")
    bounds = runs[order].searchsorted(np.arange(rows * len(stems) + 1))
    return (records.take(order), offsets[order], bounds), ratios[order]


def balance(rows: Rows, spans: Placed, ratios: Reals, *, only_active: bool) -> None:
    """Queue the scaling of each span to its ratio. Silence sets no level, and takes none."""
    frame = max(1, round(_FRAME_SECONDS * rows.rate))
    room = Scratch(frame + rows.values.shape[2] // frame + 1)
    rows.each(_balance, spans, ratios, frame, _ACTIVE_SHARE * only_active, room)


@subroutine
def sum_block(
    placed: Placed, run: tuple[int, int], channel: int, channels: int, first: int, count: int, out: Value, adding: bool
) -> None:
    """Write or add `count` samples from `first` of the sum of spans `run[0]` to `run[1]`, and fetch what follows."""
    spans, offsets, _ = placed
    for index in range(run[0], run[1]):
        span = spans[index]
        start = max(first, offsets[index])
        end = min(first + count, offsets[index] + span.count)
        if start >= end:
            continue
        if not adding and end - start < count:
            for step in range(count):
                out[step] = 0.0
        place(span, channel, channels, start - offsets[index], end - start, advanced(out, start - first), adding)
        adding = True
        own = channel if channel < span.channels else 0  # Where channels are interleaved, each fetches its share.
        ahead = own * (span.channel_step if span.frame_step == 1 else end - start)
        ahead += (start - offsets[index] + _AHEAD) * span.frame_step
        for line in range((end - start) * span.sample_bytes // (4 * LINE)):
            prefetch(floats_at(span.address + ahead * span.sample_bytes), line * LINE)
    for step in range(0 if adding else count):
        out[step] = 0.0


@subroutine
def _power(placed: Placed, run: tuple[int, int], channels: int, frame: int, least_share: float, room: Floats) -> float:
    """Of spans that start together, over their frames that have at least this share of the mean power."""
    spans, offsets, _ = placed
    block = floats_at(room.ctypes.data)
    energies = room[frame:]
    length = 0
    total = 0.0
    for index in range(run[0], run[1]):
        length = max(length, spans[index].count)
    for first in range(0, length, frame):
        count = min(frame, length - first)
        energy = 0.0
        for channel in range(channels):
            sum_block(placed, run, channel, channels, offsets[run[0]] + first, count, block, WRITING)
            energy += energy_at(block, count)
        energies[first // frame], total = energy, total + energy
    active_energy, active_count = 0.0, 0
    for first in range(0, length, frame):
        count = min(frame, length - first)
        if energies[first // frame] >= least_share * total * count / length:
            active_energy, active_count = active_energy + energies[first // frame], active_count + count
    return active_energy / max(1, active_count * channels)


@row_kernel
def _balance(
    turn: int, like: Floats, lengths: Integers, placed: Placed, ratios: Reals, frame: int, share: float, room: Floats
) -> None:
    row, clip, _ = this_row(turn, like, lengths)
    spans, _, bounds = placed
    stems = (len(bounds) - 1) // len(lengths)
    first, second, end = bounds[row * stems], bounds[row * stems + 1], bounds[(row + 1) * stems]
    reference = _power(placed, (first, second), len(clip), frame, share, room) if second < end else 0.0
    for index in range(second, end if reference > _SILENT_POWER else 0):
        power = _power(placed, (index, index + 1), len(clip), frame, share, room) if ratios[index] else 0.0
        if power > _SILENT_POWER:
            spans[index].scale *= ratios[index] * math.sqrt(reference / power)
