"""Waveforms to log-mel in one pass through the cache, with a frame in each lane of a vector.

Frames overlap, so samples are laid out by phase: `phases[j][t]` holds sample t·hop + j. Sample n of LANES
consecutive frames is then the vector at `phases[n % hop][t + n // hop]`, and each sample is transposed only once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.fft import Split, first_pass, second_pass
from wavefeed.dsp.vector import (
    LANES,
    Value,
    advanced,
    align_stack,
    floats_at,
    load,
    logarithm,
    maximum,
    multiply,
    multiply_add,
    prefetch,
    splat,
    square_root,
    store,
    transpose,
)
from wavefeed.jit import kernel, subroutine

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

FLOOR = 1e-5
_LINE = 16  # Floats in a cache line.


class Framing(NamedTuple):
    """How frames are cut, in the form that the kernel reads."""

    hop: int
    margin: int  # Samples reflected at each end.
    phase_count: int
    phase_stride: int
    lead_blocks: int  # Blocks of LANES hops that a block of frames reaches beyond its own.
    offsets: Integers
    window: Floats
    twiddles: Floats

    @classmethod
    def of(cls, split: Split, hop: int, window: Floats) -> "Framing":
        size = len(window)
        lead_blocks = -(-((size - 1) // hop) // LANES)
        stride = ((lead_blocks + 1) | 1) * LANES  # An odd number of vectors spreads the phases over the cache.
        samples = np.arange(size)
        offsets = split.by_column(samples % hop * stride + samples // hop)
        phase_count = -(-min(hop, size) // LANES) * LANES
        return cls(hop, size // 2, phase_count, stride, lead_blocks, offsets, split.by_column(window), split.twiddles())


class FilterBank(NamedTuple):
    """Mel filters in fours, whose sums hide each other's latency.

    Filter 4·g + i weighs the bins from `first_bins[g, i]` on by `weights[bounds[g] : bounds[g + 1], i]`.
    """

    first_bins: Integers
    bounds: Integers
    weights: Floats
    bins: int  # No filter reaches this bin.

    def spectrum_size(self, bins: int) -> int:
        """Floats for a block's bins, and for the sums behind them."""
        return (bins + self.first_bins.size) * LANES

    @classmethod
    def of(cls, filters: Floats) -> "FilterBank":
        fours = np.pad(filters, ((0, -len(filters) % 4), (0, 0))).reshape(-1, 4, filters.shape[1])
        used = fours != 0
        ends = np.where(used.any(axis=2), filters.shape[1] - used[..., ::-1].argmax(axis=2), 0)
        widths = (ends - used.argmax(axis=2)).max(axis=1)
        firsts = np.maximum(ends - widths[:, None], 0)
        weights = [
            np.take_along_axis(four, first[:, None] + np.arange(width), axis=1).T
            for four, first, width in zip(fours, firsts, widths, strict=True)
        ]
        bounds = np.concatenate([[0], np.cumsum(widths)])
        return cls(firsts, bounds, np.ascontiguousarray(np.concatenate(weights)), max(1, int(ends.max())))


def scratch_sizes(split: Split, framing: Framing, bank: FilterBank, frames: int) -> tuple[int, int, int, int]:
    """Floats needed for the work buffer, the spectrum, the phases and the edge of a clip."""
    return (
        split.groups * split.group_stride,
        bank.spectrum_size(split.first * split.second // 2 + 1),
        framing.phase_count * framing.phase_stride + (frames // LANES + 1) * LANES,
        LANES * framing.hop + framing.phase_count,
    )


@subroutine
def _reflect(clip: Value, length: int, margin: int, start: int, count: int, edge: Value) -> None:
    """Copy `count` samples from `start` of the clip as extended by reflection, and by zeros beyond the margin."""
    for index in range(count):
        edge[index] = 0.0
    for index in range(max(0, -start), min(count, length - start)):
        edge[index] = clip[start + index]
    if length == 0:
        return
    period = max(1, 2 * length - 2)
    for first, last in ((-margin, 0), (length, length + margin)):
        for position in range(max(first, start), min(last, start + count)):
            folded = abs(position) if abs(position) < period else position % period
            edge[position - start] = clip[min(folded, period - folded)]


@subroutine
def _add_phases(clip: Value, length: int, block: int, framing: Framing, phases: Value, edge: Value) -> None:
    """Transpose a block of LANES hops into its column of `phases`.

    Column b + lead_blocks + 1 of one phase is column b of the next, which is no longer needed by then: the
    columns slide through one small buffer.
    """
    start = block * LANES * framing.hop - framing.margin
    count = (LANES - 1) * framing.hop + framing.phase_count
    source = advanced(clip, start)
    if start < 0 or start + count > length:
        _reflect(clip, length, framing.margin, start, count, edge)
        source = edge
    for phase in range(0, framing.phase_count, LANES):
        target = advanced(phases, phase * framing.phase_stride + block * LANES)
        transpose(advanced(source, phase), framing.hop, target, framing.phase_stride)


@subroutine
def _put(target: Value, vector: Value, count: int, spare: Value) -> None:
    if count >= LANES:
        store(target, 0, vector)
    else:
        store(spare, 0, vector)
        for lane in range(count):
            target[lane] = spare[lane]


@subroutine
def _filter_block(magnitudes: Value, bank: FilterBank, scale: Value, out: Floats, frame: int, count: int) -> None:
    """Write log-mel to `count` columns of `out`. The vectors after the bank's bins serve as scratch space."""
    mels, stride = out.shape
    weights, sums = floats_at(bank.weights.ctypes.data), advanced(magnitudes, bank.bins * LANES)
    for four in range(len(bank.first_bins)):
        start, firsts = bank.bounds[four], bank.first_bins[four]
        a = b = c = d = splat(0.0)
        for step in range(bank.bounds[four + 1] - start):
            weight, source = advanced(weights, 4 * (start + step)), advanced(magnitudes, step * LANES)
            a = multiply_add(splat(weight[0]), load(source, firsts[0] * LANES), a)
            b = multiply_add(splat(weight[1]), load(source, firsts[1] * LANES), b)
            c = multiply_add(splat(weight[2]), load(source, firsts[2] * LANES), c)
            d = multiply_add(splat(weight[3]), load(source, firsts[3] * LANES), d)
        for index, total in enumerate((a, b, c, d)):
            store(sums, (4 * four + index) * LANES, total)
    for mel in range(mels):
        target = advanced(floats_at(out.ctypes.data), mel * stride + frame)
        _put(target, logarithm(maximum(splat(FLOOR), multiply(load(sums, mel * LANES), scale))), count, sums)
        prefetch(target, 2 * _LINE)


@functools.cache
def analyser(split: Split, bins: int, *, to_mel: bool) -> Callable[..., None]:
    """The kernel for one FFT size, which makes the lowest `bins` bins: as power, or filtered to log-mel."""
    run_first, run_second = first_pass(split), second_pass(split, bins, magnitude=to_mel)
    columns, groups, group_stride = split.second, split.groups, split.group_stride

    def analyse(
        audio: Floats,
        lengths: Integers,
        frame_counts: Integers,
        true_counts: Integers,
        framing: Framing,
        bank: FilterBank,
        bin_gains: Floats,
        frame_gains: Floats,
        scratch: Floats,
        sizes: tuple[int, int, int, int],
        out: Floats,
    ) -> None:
        align_stack()
        work = floats_at(scratch.ctypes.data)
        spectrum = advanced(work, sizes[0])
        phases = advanced(spectrum, sizes[1])
        edge = advanced(phases, sizes[2])
        lines_per_column = LANES * framing.hop // (_LINE * columns) + 1
        for row in range(len(lengths)):
            clip = floats_at(audio[row].ctypes.data)
            for block in range(-framing.lead_blocks, (frame_counts[row] + LANES - 1) // LANES):
                _add_phases(clip, lengths[row], block + framing.lead_blocks, framing, phases, edge)
                if block < 0:
                    continue
                frame = block * LANES
                upcoming = advanced(clip, (block + framing.lead_blocks + 1) * LANES * framing.hop - framing.margin)
                for column in range(columns):
                    for line in range(column * lines_per_column, (column + 1) * lines_per_column):
                        prefetch(upcoming, line * _LINE)
                    run_first(
                        advanced(phases, frame),
                        framing.offsets[column].ctypes.data,
                        floats_at(framing.window[column].ctypes.data),
                        floats_at(framing.twiddles[column].ctypes.data),
                        advanced(work, 2 * LANES * column),
                    )
                for group in range(groups):
                    run_second(advanced(work, group * group_stride), group, spectrum)
                count = frame_counts[row] - frame
                if to_mel:
                    scale = splat(1.0)
                    if frame_gains.size:
                        for lane in range(LANES):
                            work[lane] = frame + lane >= true_counts[row]  # Fill is never masked.
                        for index in range(bins):
                            if bin_gains[row, index] == 0:
                                store(spectrum, index * LANES, multiply(load(spectrum, index * LANES), load(work, 0)))
                        for lane in range(LANES):
                            work[lane] = frame_gains[row, frame + lane] if lane < count else 0.0
                        scale = load(work, 0)
                    _filter_block(spectrum, bank, scale, out[row], frame, count)
                else:
                    target = advanced(floats_at(out[row].ctypes.data), frame)
                    for index in range(bins):
                        _put(advanced(target, index * out.shape[2]), load(spectrum, index * LANES), count, work)

    analyse.__qualname__ = f"analyse_{split.first}x{split.second}_{bins}_{'mel' if to_mel else 'power'}"
    return kernel(analyse)


@kernel
def filter_rows(power: Floats, frame_counts: Integers, bank: FilterBank, scratch: Floats, out: Floats) -> None:
    """Power spectrograms to log-mel. The scratch space holds `bank.spectrum_size` floats."""
    spectrum = floats_at(scratch.ctypes.data)
    for row in range(len(frame_counts)):
        for frame in range(0, frame_counts[row], LANES):
            count = min(LANES, frame_counts[row] - frame)
            for index in range(bank.bins):
                source = advanced(floats_at(power[row, index].ctypes.data), frame)
                if count == LANES:
                    store(spectrum, index * LANES, load(source, 0))
                    prefetch(source, 2 * _LINE)
                else:
                    for lane in range(LANES):
                        spectrum[index * LANES + lane] = source[lane] if lane < count else 0.0
                store(spectrum, index * LANES, square_root(load(spectrum, index * LANES)))
            _filter_block(spectrum, bank, splat(1.0), out[row], frame, count)
