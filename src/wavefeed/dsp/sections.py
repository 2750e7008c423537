"""Cascades of second-order filters, for use inside kernels.

A section is five numbers (g, k, n2, n1, n0): the bilinear transform of (n2·s² + n1·s + n0) / (s² + k·s + 1), with
s = 1 at the frequency f for which g = tan(π·f / rate). One with g = 0 is skipped. It runs as a state-variable filter,
which stays accurate in float32 at low frequencies, where the direct forms do not.

A filter is linear, so one square matrix takes LANES − 2 samples and the two states to as many outputs and the next
states. That makes a recursion of single samples into one of whole vectors.
"""

from typing import Any

from numba.core import cgutils

from wavefeed.arrays import Reals
from wavefeed.dsp import vector
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import INDEX, LANES, POINTER, VECTOR, Value, advanced, constant, primitive, store

MATRIX_FLOATS = LANES * LANES
_STEP = LANES - 2
_STATE_LANES = _STEP, _STEP + 1
_BLOCKS_PER_FLUSH = 64  # Flushing the states after each block would lengthen the wait for them.


@primitive(POINTER, POINTER, POINTER, INDEX, VECTOR, returns=VECTOR)
def _run_blocks(builder: Any, matrix: Value, source: Value, target: Value, blocks: Value, states: Value) -> Value:
    """Takes and returns the two states, in every pair of lanes.

    Each block waits for the states of the one before. So they are kept apart from the outputs, and in pairs, since
    moving a value within its pair is several times quicker than across the vector.
    """

    def picked(values: Value, pair: tuple[int, int]) -> Value:
        return vector.emit_shuffle(builder, values, values, [*pair] * (LANES // 2))

    def within_pairs(values: Value, side: int) -> Value:
        return vector.emit_shuffle(builder, values, values, [lane // 2 * 2 + side for lane in range(LANES)])

    columns = [vector.emit_load(builder, matrix, index * LANES) for index in range(LANES)]
    feedback = [picked(column, _STATE_LANES) for column in columns[_STEP:]]
    latest = cgutils.alloca_once_value(builder, states)
    with cgutils.for_range(builder, blocks) as loop:
        start = builder.mul(loop.index, loop.index.type(_STEP))
        samples = vector.emit_offset(builder, source, start)
        before = builder.load(latest)
        sums = [constant(0)] * 2
        for index in range(_STEP):
            sample = vector.emit_splat(builder, builder.load(vector.emit_offset(builder, samples, index)))
            sums[index % 2] = vector.emit_call(builder, "fmuladd", columns[index], sample, sums[index % 2])
        block = builder.fadd(*sums)
        after = picked(block, _STATE_LANES)
        for side in (0, 1):
            state = within_pairs(before, side)
            block = vector.emit_call(builder, "fmuladd", columns[_STEP + side], state, block)
            after = vector.emit_call(builder, "fmuladd", feedback[side], state, after)
        builder.store(after, latest)
        vector.emit_store(builder, target, start, vector.emit_flushed(builder, block))  # The next overwrites its end.
    return builder.load(latest)


@subroutine
def _step(section: Reals, sample: float, band: float, low: float) -> tuple[float, float, float]:
    g, k, n2, n1, n0 = section[0], section[1], section[2], section[3], section[4]
    band_out = (band + g * (sample - low)) * (1 / (1 + g * (g + k)))
    low_out = low + g * band_out
    return n2 * sample + (n1 - k * n2) * band_out + (n0 - n2) * low_out, 2 * band_out - band, 2 * low_out - low


@subroutine
def _run_section(section: Reals, source: Value, target: Value, length: int, matrix: Value) -> None:
    for column in range(LANES):
        band, low = 1.0 * (column == _STEP), 1.0 * (column == _STEP + 1)
        for index in range(_STEP):
            matrix[column * LANES + index], band, low = _step(section, 1.0 * (index == column), band, low)
        matrix[column * LANES + _STEP], matrix[column * LANES + _STEP + 1] = band, low
    blocks = max(0, length - 2) // _STEP
    states = vector.splat(0.0)
    for first in range(0, blocks, _BLOCKS_PER_FLUSH):
        start = first * _STEP
        count = min(_BLOCKS_PER_FLUSH, blocks - first)
        states = vector.flushed(_run_blocks(matrix, advanced(source, start), advanced(target, start), count, states))
    store(matrix, 0, states)
    band, low = matrix[0], matrix[1]
    for index in range(blocks * _STEP, length):
        target[index], band, low = _step(section, source[index], band, low)


@subroutine
def run_sections(sections: Reals, samples: Value, length: int, scratch: Value) -> None:
    """Filter in place, from rest. The scratch space holds MATRIX_FLOATS + `length` floats."""
    source = samples
    target = advanced(scratch, MATRIX_FLOATS)
    swapped = False
    for section in sections:
        if section[0] > 0:
            _run_section(section, source, target, length, scratch)
            source, target, swapped = target, source, not swapped
    for index in range(length if swapped else 0):
        samples[index] = source[index]
