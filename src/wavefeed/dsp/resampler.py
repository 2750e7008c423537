"""Band-limited resampling by any ratio, with one block of the clip in each lane of a vector.

Output n is the input, low-pass filtered, at position n·step. The filter is that of soxr's HQ setting: a sinc under a
Kaiser window, flat to 91.4 % of the lower Nyquist frequency, 6 dB down at 95.7 % and closed at 100 %. Applied
directly, it would cost about 180 multiplications for each output, with new weights every time. Instead:

1. Cut the input into blocks of 1,024 samples, and take the FFT of each. The FFT treats a block as a loop, so filtering
   spoils 88 samples at each end. Blocks overlap by that much, and at a step of 1.05 each yields 784 outputs.
2. A block's first output falls between two input samples. Shift the block by that fraction, which is to turn each bin
   by an angle in proportion to its frequency (a "ramp"). Now the outputs lie at the same places in every block, so one
   table of weights serves the whole clip and all lanes.
3. Multiply by the filter's response, and transform back at twice the rate. One complex FFT does that, with the even
   samples as its real part and the odd ones as its imaginary part: bin f is multiplied by 1 + i·exp(2iθ), for
   θ = π·f/2048. That equals 2·cos(θ + π/4)·exp(iπ/4)·exp(iθ), a real gain, a constant, and a shift by a quarter of a
   sample, which step 4 makes.
4. The upper half of the spectrum is now empty, so a Kaiser window of only 6 taps interpolates with errors 99 dB down.
   It dulls the high frequencies, which step 3 has boosted by just as much, as non-uniform FFTs do.

For a step of 2 or more, a block is D = floor(step) times as long, and is dealt into D "phases": phase d holds samples
d, d + D, d + 2D and so on. The low bins of the long block are the mean of the phases' bins, each delayed by d/D of a
sample, which is one more ramp. So transforms of one size serve every ratio.

Common ratios take short cuts. At a step of 0.5 or a whole number, outputs fall on samples, so they are copied in place
of step 4, and the ramp makes its shift. A whole step needs no doubling either: half of the bins are transformed back,
and the real part is kept.

Block b makes outputs b·hop to (b + 1)·hop − 1, whichever of them are asked for, and lanes never mix. A window of a clip
therefore has the same bits as that part of the whole.
"""

import math
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp import vector
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import inlined, subroutine
from wavefeed.dsp.resampler_passes import (
    BINS,
    COLUMN_FLOATS,
    COLUMNS,
    DOUBLING_TWIDDLES,
    FORWARD_TWIDDLES,
    INVERSE_TWIDDLES,
    ROW_FLOATS,
    ROWS,
    SIZE,
    SPECTRUM_ROWS,
    TAPS,
    as_integers,
    copy_tile,
    gather_tile,
    interpolate_tile,
    invert_column,
    invert_half_column,
    invert_row,
    next_power,
    opaque,
    transform_column,
    transform_row,
)
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import LANES, LINE, Value, add, advanced, floats_at, load, multiply_add, splat, store

_PASSBAND = 0.9137  # Of the lower Nyquist frequency. This and the next are fitted to soxr's response.
_FILTER_BETA = 13.3
_REACH_SAMPLES = 88  # At the lower rate. The filter's tail beyond that is more than 105 dB down.
_TAPS_BETA = 14.1  # Gives the smallest worst error.
_LONGEST_HOP = 4000  # Bounds the table of weights when upsampling.
_TRANSITION_POINTS = 1024
_RAMP_POINTS = max(ROWS, COLUMNS) // 2 + 1  # A bin's turn is that of its row times that of its column.


def _kaiser_spectrum(beta: float, angles: Reals) -> Reals:
    """The main lobe of the Fourier transform of I0(beta·√(1 − x²)), for x from −1 to 1."""
    root = np.sqrt(beta**2 - angles**2)
    return np.asarray(2 * np.sinh(root) / root)


def _transition() -> Reals:
    """The filter's gain from the passband's end to the Nyquist frequency: a cliff, blurred by the window's lobe."""
    edges = np.linspace(-_FILTER_BETA, _FILTER_BETA, _TRANSITION_POINTS + 1)
    area = np.cumsum(_kaiser_spectrum(_FILTER_BETA, (edges[1:] + edges[:-1]) / 2))
    return np.concatenate([[1], 1 - area / area[-1], [0]])


_TRANSITION = _transition()
_FREQUENCIES = np.abs(2 * BINS.ravel() / SIZE)  # As shares of a phase's Nyquist frequency.
_THETAS = np.pi * BINS.ravel() / (2 * SIZE)
# Each bin's gain apart from the filter. Without doubling, a row of bins also stands in for its mirror, if it has one.
_PLAIN_GAINS = np.repeat(np.where(2 * np.arange(ROWS) % ROWS, 2, 1), COLUMNS) / SIZE
_DOUBLING_GAINS = 2 * np.cos(_THETAS + np.pi / 4) / SIZE
_INTERPOLATING_GAINS = _DOUBLING_GAINS / (TAPS / 2 * _kaiser_spectrum(_TAPS_BETA, TAPS * _THETAS))
# I0(beta·√u) as a polynomial in u, and the cosine and sine as polynomials in x², highest power first.
_BESSEL_SERIES = np.array([(_TAPS_BETA / 2) ** (2 * n) / math.factorial(n) ** 2 for n in range(19, -1, -1)], np.float32)
_COSINE_SERIES = np.array([(-1) ** n / math.factorial(2 * n) for n in range(3, -1, -1)], np.float32)
_SINE_SERIES = np.array([(-1) ** n / math.factorial(2 * n + 1) for n in range(3, -1, -1)], np.float32)


def _after(start: int, floats: int) -> int:
    return start + -(-floats // LINE) * LINE


# Where each part of the room starts, in floats. Before them lies the float64 step that the tables were made for.
_STARTS = LINE  # Where each lane's block starts in the source, as int64.
_FRACTIONS = _after(_STARTS, 2 * LANES)  # How far past a whole sample each lane's first output lies.
_ROW_RAMPS = _after(_FRACTIONS, LANES)
_COLUMN_RAMPS = _after(_ROW_RAMPS, 2 * LANES * _RAMP_POINTS)
_ZEROS = _after(_COLUMN_RAMPS, 2 * LANES * _RAMP_POINTS)  # What the first phase is added to.
_GAINS = _after(_ZEROS, ROW_FLOATS)
_OFFSETS = _after(_GAINS, SIZE)  # Where each output's first tap lies in the work matrix, as int64.
_WEIGHTS = _after(_OFFSETS, 2 * _LONGEST_HOP)
_WORK = _after(_WEIGHTS, TAPS * _LONGEST_HOP)
_SUMS = _after(_WORK, ROWS * ROW_FLOATS)  # The bins of the phases so far.
_SAMPLES = _after(_SUMS, SPECTRUM_ROWS * ROW_FLOATS)


def _blocking(step: Any) -> tuple[Any, Any, Any]:
    """A block's phases, its input samples before the first output, and its outputs (the hop). Also for arrays."""
    phases = np.maximum(np.floor(step), 1.0)
    margin = np.ceil(_REACH_SAMPLES * np.maximum(step, 1.0))
    clean_samples = SIZE * phases - 1 - 2 * margin - 1  # The first output lies up to one sample past the margin.
    hop = np.minimum(np.floor((clean_samples / step + 1) / LINE) * LINE, _LONGEST_HOP)
    return np.int64(phases), np.int64(margin), np.int64(hop)


_compiled_blocking = subroutine(_blocking)


def room_for(steps: Reals, buffers: Buffers) -> Floats:
    """The working memory of `resample_channel` for any of these steps, for one thread at a time."""
    phases_at_once = int(min(steps.max(initial=1), LANES))
    room: Floats = buffers.take("resampler", (_SAMPLES + COLUMNS * phases_at_once * COLUMN_FLOATS,))
    room[:2] = 0
    return room


def input_span(steps: Reals, firsts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """The start and end of the input that decides `counts` outputs from `firsts`, which may lie outside the clip."""
    phases, margins, hops = _blocking(steps)
    starts, last_starts = (
        np.floor(output // hops * hops * steps).astype(np.int64) - margins for output in (firsts, firsts + counts - 1)
    )
    starts = np.where(steps == 1, firsts, starts)
    return starts, np.where((steps == 1) | (counts == 0), starts + counts, last_starts + SIZE * phases)


@subroutine
def _polynomial(coefficients: Floats, x: Value) -> Value:
    total = splat(0.0)
    for index in range(len(coefficients)):
        total = multiply_add(total, x, splat(coefficients[index]))
    return total


@subroutine
def _make_tables(
    step: float, phases: int, margin: int, hop: int, doubles: bool, interpolates: bool, room: Value
) -> None:
    """Fill in each bin's gain, and where each output of a block finds its taps and how it weighs them."""
    stretch, share = max(step, 1.0) / phases, 1 / phases
    gains = _INTERPOLATING_GAINS if interpolates else _DOUBLING_GAINS if doubles else _PLAIN_GAINS
    for index in range(SIZE):
        place = (_FREQUENCIES[index] * stretch - _PASSBAND) * (_TRANSITION_POINTS / (1 - _PASSBAND))
        place = min(max(place, 0.0), float(_TRANSITION_POINTS))
        point = int(place)
        response = _TRANSITION[point] + (place - point) * (_TRANSITION[point + 1] - _TRANSITION[point])
        room[_GAINS + index] = response * gains[index] * share
    for index in range(0, ROW_FLOATS, LANES):
        store(room, _ZEROS + index, splat(0.0))
    offsets = as_integers(advanced(room, _OFFSETS))
    for tile in range(0, hop, LANES):
        for output in range(tile, tile + LANES):
            position = 2 * (margin + output * step) / phases + (0.5 if interpolates else 0)  # At the doubled rate.
            first_tap = int(position) - (TAPS // 2 - 1 if interpolates else 0)
            offsets[output] = first_tap // (2 * COLUMNS) * ROW_FLOATS + first_tap % (2 * COLUMNS) * LANES
            room[_FRACTIONS + output - tile] = position - int(position)
        for tap in range(TAPS if interpolates else 0):
            distance = vector.multiply(add(load(room, _FRACTIONS), splat(TAPS // 2 - 1 - tap)), splat(2 / TAPS))
            height = multiply_add(vector.multiply(distance, splat(-1.0)), distance, splat(1.0))
            store(room, _WEIGHTS + tile * TAPS + tap * LANES, _polynomial(_BESSEL_SERIES, height))


@subroutine
def _make_ramp(angles: Value, ramp: Value) -> None:
    """Write exp(i·n·angle) for n below _RAMP_POINTS. The series are exact to float32 for angles up to 0.25."""
    squares = vector.multiply(angles, angles)
    store(ramp, 0, splat(1.0))
    store(ramp, LANES, splat(0.0))
    store(ramp, 2 * LANES, _polynomial(_COSINE_SERIES, squares))
    store(ramp, 3 * LANES, vector.multiply(_polynomial(_SINE_SERIES, squares), angles))
    for exponent in range(2, _RAMP_POINTS):
        next_power(ramp, advanced(ramp, 2 * LANES), exponent)


@subroutine
def _filter_blocks(source: Value, held_count: int, phases: int, doubles: bool, room: Value) -> None:
    """Leave LANES blocks in the work matrix, shifted and filtered. Odd samples are made only if it `doubles`."""
    vector.align_stack()
    starts = as_integers(advanced(room, _STARTS))
    samples = advanced(room, _SAMPLES)
    work, sums = advanced(room, _WORK), advanced(room, _SUMS)
    row_ramps, column_ramps = advanced(room, _ROW_RAMPS), advanced(room, _COLUMN_RAMPS)
    forward_twiddles = opaque(floats_at(FORWARD_TWIDDLES.ctypes.data))
    inverse_twiddles = opaque(floats_at((DOUBLING_TWIDDLES if doubles else INVERSE_TWIDDLES).ctypes.data))
    # A tile is LANES samples in a row, so it holds no more phases than that.
    at_once = min(phases, LANES)
    tile_stride = max(phases, LANES)
    tiles = COLUMNS * at_once // LANES
    for phase in range(phases):
        if phase % LANES == 0:
            for row in range(ROWS):
                for tile in range(tiles):
                    offset = phase + row * COLUMNS * phases + tile * tile_stride
                    columns = advanced(samples, (tile * COLUMN_FLOATS + row) * LANES)
                    gather_tile(source, held_count, starts, offset, columns)
        angles = vector.multiply(add(load(room, _FRACTIONS), splat(-phase)), splat(math.tau / (SIZE * phases)))
        _make_ramp(angles, row_ramps)
        _make_ramp(vector.multiply(angles, splat(ROWS)), column_ramps)
        for column in range(COLUMNS):
            transform_column(
                advanced(samples, (column * at_once + phase % LANES) * COLUMN_FLOATS),
                advanced(forward_twiddles, 2 * SPECTRUM_ROWS * column),
                advanced(work, 2 * LANES * column),
            )
        is_last = phase == phases - 1
        for row in range(SPECTRUM_ROWS):
            bins, so_far = advanced(work, row * ROW_FLOATS), advanced(sums, row * ROW_FLOATS)
            addends, total = so_far if phase else advanced(room, _ZEROS), bins if is_last else so_far
            transform_row(bins, advanced(row_ramps, 2 * LANES * row), column_ramps, addends, total)
            if is_last:
                # The mirror comes first, because the row itself overwrites its bins.
                for mirrored in range(1 if doubles and 0 < 2 * row < ROWS else 0, -1, -1):
                    target = ROWS - row if mirrored else row
                    invert_row(
                        bins,
                        advanced(room, _GAINS + target * COLUMNS),
                        advanced(inverse_twiddles, 2 * COLUMNS * target),
                        advanced(work, target * ROW_FLOATS),
                    )
    for column in range(COLUMNS):
        if doubles:
            invert_column(advanced(work, 2 * LANES * column))
        else:
            invert_half_column(advanced(work, 2 * LANES * column))
    for row_start in range(ROW_FLOATS, ROWS * ROW_FLOATS, ROW_FLOATS):  # Each row ends with the start of the next.
        for offset in range(row_start, row_start + TAPS * LANES, LANES):
            store(work, offset - TAPS * LANES, load(work, offset))


@inlined
def resample_channel(
    source: Value, held_first: int, held_count: int, step: float, first: int, count: int, out: Value, room: Floats
) -> None:
    """Write `count` outputs, from number `first`, to `out`. Output n is the signal at input position n·step.

    `source` holds `held_count` input samples, from number `held_first`; all others count as zero. `room` comes from
    `room_for`, and keeps the tables of the latest step.
    """
    vector.align_stack()
    if step == 1:
        skipped = first - held_first
        start = min(max(-skipped, 0), count)
        end = max(min(held_count - skipped, count), 0)
        move(advanced(source, skipped + start), advanced(out, start), end - start)
        for index in range(start):
            out[index] = 0.0
        for index in range(end, count):
            out[index] = 0.0
        return
    if count == 0:
        return
    phases, margin, hop = _compiled_blocking(step)
    doubles = step != phases
    interpolates = doubles and step != 0.5
    memory = floats_at(room.ctypes.data)
    header = as_integers(memory)
    step_bits = np.float64(step).view(np.int64)
    if header[0] != step_bits:
        _make_tables(step, phases, margin, hop, doubles, interpolates, memory)
        header[0] = step_bits
    starts = as_integers(advanced(memory, _STARTS))
    work = advanced(memory, _WORK)
    for group in range(first // hop * hop, first + count, LANES * hop):
        for lane in range(LANES):
            position = (group + lane * hop) * step
            starts[lane] = math.floor(position) - margin - held_first
            memory[_FRACTIONS + lane] = position - math.floor(position) + (0.25 if step == 0.5 else 0)
        _filter_blocks(source, held_count, phases, doubles, memory)
        for tile in range(0, hop, LANES):
            offsets = as_integers(advanced(memory, _OFFSETS + 2 * tile))
            start = group + tile - first
            if interpolates:
                interpolate_tile(work, offsets, advanced(memory, _WEIGHTS + tile * TAPS), out, count, start, hop)
            else:
                copy_tile(work, offsets, out, count, start, hop)
