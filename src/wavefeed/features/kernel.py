"""Waveforms to features in one pass through the cache, with a frame in each lane of a vector.

Frames overlap, so samples are laid out by phase: `phases[j][t]` holds sample t·hop + j. Sample n of LANES
consecutive frames is then the vector at `phases[n % hop][t + n // hop]`, and each sample is transposed only once.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp import vector
from wavefeed.dsp.fft import Split, first_pass, second_pass
from wavefeed.dsp.filter_bank import FilterBank, filter_block
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.vector import LANES, LINE, Value, add, advanced, floats_at, load, multiply_add, splat, store
from wavefeed.features.framing import Framing


class Phasing(NamedTuple):
    """A framing in the form that the kernel reads."""

    hop: int
    span: int
    margin: int
    repeats_edge: bool
    phase_count: int
    phase_stride: int
    lead_blocks: int  # Blocks of LANES hops that a block of frames reaches beyond its own.
    offsets: Integers  # Where the FFT finds its inputs.
    window: Floats
    twiddles: Floats
    conditioned: bool  # Whether frames change before the window, and so have to be copied.
    preemphasis: float
    clip_preemphasis: float
    reflects: bool
    mean_share: float  # Of a frame's sum, to be taken from each sample.

    @classmethod
    def of(cls, split: Split, framing: Framing) -> "Phasing":
        hop, span = framing.hop, framing.span
        lead_blocks = -(-((span - 1) // hop) // LANES)
        stride = ((lead_blocks + 1) | 1) * LANES  # An odd number of vectors spreads the phases over the cache.
        samples = np.minimum(np.arange(len(framing.window)), span - 1)  # Beyond the span, the window is zero.
        conditioned = bool(framing.preemphasis or framing.remove_dc)
        return cls(
            hop=hop,
            span=span,
            margin=framing.margin,
            repeats_edge=framing.repeats_edge,
            phase_count=-(-min(hop, span) // LANES) * LANES,
            phase_stride=stride,
            lead_blocks=lead_blocks,
            offsets=split.by_column(samples * LANES if conditioned else samples % hop * stride + samples // hop),
            window=split.by_column(framing.window),
            twiddles=split.twiddles(),
            conditioned=conditioned,
            preemphasis=framing.preemphasis,
            clip_preemphasis=framing.clip_preemphasis,
            reflects=framing.reflects,
            mean_share=framing.remove_dc / span,
        )


class Masks(NamedTuple):
    """Ones and zeros for each row's bins, which hold for its first `frame_counts` frames, and for its frames."""

    bins: Floats
    frames: Floats
    frame_counts: Integers


def scratch_sizes(split: Split, phasing: Phasing, bank: FilterBank, frames: int) -> tuple[int, int, int, int]:
    """Floats needed for the work buffer, the spectrum, the phases and the edge of a clip."""
    return (
        split.groups * split.group_stride,
        max(bank.spectrum_size(split.first * split.second // 2 + 1), phasing.span * LANES),
        phasing.phase_count * phasing.phase_stride + (frames // LANES + 1) * LANES,
        LANES * phasing.hop + phasing.phase_count,
    )


@subroutine
def _extend(clip: Value, length: int, extent: int, phasing: Phasing, start: int, count: int, edge: Value) -> None:
    """Copy `count` samples from `start` of the clip, zero-filled to `extent` and reflected as far as frames reach."""
    for index in range(count):
        edge[index] = 0.0
    share = np.float32(phasing.clip_preemphasis)
    source = advanced(clip, start)
    if 0 <= -start < count and length:
        edge[-start] = clip[0]
    for index in range(max(0, 1 - start), min(count, length - start)):
        edge[index] = source[index] - share * source[index - 1]
    if not phasing.reflects:
        return
    period = max(1, 2 * extent if phasing.repeats_edge else 2 * extent - 2)
    for first, last in ((start, 0), (extent, extent + phasing.span)):
        for position in range(max(first, start), min(last, start + count)):
            folded = position + period if position < 0 else position
            if not 0 <= folded < period:
                folded %= period
            folded = min(folded, period - phasing.repeats_edge - folded)
            if folded < length:
                edge[position - start] = clip[folded] - share * clip[folded - 1] if folded else clip[0]


@subroutine
def _add_phases(
    clip: Value, length: int, extent: int, block: int, phasing: Phasing, phases: Value, edge: Value
) -> None:
    """Transpose a block of LANES hops into its column of `phases`.

    Column b + lead_blocks + 1 of one phase is column b of the next, which is no longer needed by then: the
    columns slide through one small buffer.
    """
    start = block * LANES * phasing.hop - phasing.margin
    count = (LANES - 1) * phasing.hop + phasing.phase_count
    source = advanced(clip, start)
    if start < 0 or start + count > length or phasing.clip_preemphasis:
        _extend(clip, length, extent, phasing, start, count, edge)
        source = edge
    for phase in range(0, phasing.phase_count, LANES):
        target = advanced(phases, phase * phasing.phase_stride + block * LANES)
        vector.transpose(advanced(source, phase), phasing.hop, target, phasing.phase_stride)


@subroutine
def _condition(phases: Value, phasing: Phasing, frames: Value) -> None:
    """Copy a block of frames, less their means and with pre-emphasis. Sample 0 stands in for the one before it."""
    span, hop, stride = phasing.span, phasing.hop, phasing.phase_stride
    columns = (span + hop - 1) // hop
    a = b = c = d = splat(0.0)  # Four sums take turns, so that no addition waits for the one before.
    for column in range(columns):
        for phase in range(min(hop, span - column * hop)):
            a, b, c, d = b, c, d, add(a, load(phases, phase * stride + column))
    minus_mean = vector.multiply(add(add(a, b), add(c, d)), splat(-phasing.mean_share))
    previous = add(load(phases, 0), minus_mean)
    factor = splat(-phasing.preemphasis)
    for column in range(columns):
        for phase in range(min(hop, span - column * hop)):
            samples = add(load(phases, phase * stride + column), minus_mean)
            store(frames, (column * hop + phase) * LANES, multiply_add(previous, factor, samples))
            previous = samples


@subroutine
def _mask(spectrum: Value, bins: int, masks: Masks, row: int, frame: int, count: int) -> Value:
    """Zero the block's masked bins, and return its frames' gains."""
    for index in range(bins):
        if masks.bins[row, index] == 0:
            vector.store_first(spectrum, index * LANES, splat(0.0), masks.frame_counts[row] - frame)
    return vector.load_first(floats_at(masks.frames[row].ctypes.data), frame, count)


@functools.cache
def analyser(split: Split, bins: int, epsilon: float, *, magnitude: bool, filtered: bool) -> Callable[..., None]:
    """The kernel for one FFT size, which makes the lowest `bins` bins, and writes them as they are or `filtered`."""
    run_first = first_pass(split)
    run_second = second_pass(split, bins, magnitude, epsilon)
    columns, groups, group_stride = split.second, split.groups, split.group_stride

    def analyse(
        turn: int,
        audio: Floats,
        lengths: Integers,
        out: Floats,
        extents: Integers,
        frame_counts: Integers,
        phasing: Phasing,
        bank: FilterBank,
        masks: Masks,
        scratch: Floats,
        sizes: tuple[int, int, int, int],
    ) -> None:
        row, samples, length = this_row(turn, audio, lengths)
        vector.align_stack()
        work = floats_at(scratch.ctypes.data)
        spectrum = advanced(work, sizes[0])
        phases = advanced(spectrum, sizes[1])
        edge = advanced(phases, sizes[2])
        lines_per_column = LANES * phasing.hop // (LINE * columns) + 1
        clip = floats_at(samples.ctypes.data)
        lines = out[row % len(out)]
        for block in range(-phasing.lead_blocks, (frame_counts[row] + LANES - 1) // LANES):
            _add_phases(clip, length, extents[row], block + phasing.lead_blocks, phasing, phases, edge)
            if block < 0:
                continue
            frame = block * LANES
            frames = advanced(phases, frame)
            if phasing.conditioned:
                _condition(frames, phasing, spectrum)
                frames = spectrum
            upcoming = advanced(clip, (block + phasing.lead_blocks + 1) * LANES * phasing.hop - phasing.margin)
            for column in range(columns):
                for line in range(column * lines_per_column, (column + 1) * lines_per_column):
                    vector.prefetch(upcoming, line * LINE)
                window = phasing.window[column].ctypes.data
                twiddles = phasing.twiddles[column].ctypes.data
                inputs = phasing.offsets[column].ctypes.data
                outputs = advanced(work, 2 * LANES * column)
                run_first(frames, inputs, floats_at(window), floats_at(twiddles), outputs)
            for group in range(groups):
                # The output is not in cache. Asking for a few lines at a time hides the wait behind the FFT.
                for line in range(group, len(lines), groups):
                    vector.prefetch(floats_at(lines[line].ctypes.data), frame + LINE)
                run_second(advanced(work, group * group_stride), group, spectrum)
            count = frame_counts[row] - frame
            if filtered:
                scale = _mask(spectrum, bins, masks, row, frame, count) if len(masks.bins) else splat(1.0)
                filter_block(spectrum, bank, scale, lines, frame, count)
            else:
                target = advanced(floats_at(lines.ctypes.data), frame)
                for index in range(bins):
                    vector.store_first(target, index * out.shape[2], load(spectrum, index * LANES), count)

    # The compile cache knows a closure by this name alone.
    analyse.__qualname__ = f"analyse_{split.first}x{split.second}_{bins}_{epsilon.hex()}_{magnitude}_{filtered}"
    return row_kernel(analyse)


@row_kernel
def filter_rows(
    turn: int, power: Floats, lengths: Integers, out: Floats, counts: Integers, bank: Any, root: bool, room: Floats
) -> None:
    """`counts` frames of power, or of its `root`, to features. `room` holds `bank.spectrum_size` floats."""
    row, lines, _ = this_row(turn, power, lengths)
    spectrum = floats_at(room.ctypes.data)
    for frame in range(0, counts[row], LANES):
        count = counts[row] - frame
        for index in range(bank.bins):
            values = vector.load_first(floats_at(lines[index].ctypes.data), frame, count)
            vector.prefetch(floats_at(lines[index].ctypes.data), frame + 2 * LINE)
            store(spectrum, index * LANES, vector.square_root(values) if root else values)
        filter_block(spectrum, bank, splat(1.0), out[row % len(out)], frame, count)
