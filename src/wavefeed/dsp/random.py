"""Random fields for use inside kernels: each value is a hash of (key, line, position), whatever the vector's width."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from wavefeed.dsp import vector
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import INDEX, INTEGERS, LANES, VECTOR, Value, constant, primitive

ANGLE_BITS = 12  # The other 20 give the radius, which so reaches 5.4 deviations.
LINE_STEP, POSITION_STEP = 0x9E3779B97F4A7C15, 0x9E3779B9
ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


def _whole(value: int) -> Value:
    return ir.Constant(INTEGERS, [value] * LANES)


def _bits(builder: Any, key: Value, line: Value, position: Value) -> Value:
    """MurmurHash3's finaliser over a Weyl sequence, with half of the line's key going in before each round."""
    line_key = builder.add(key, builder.mul(line, line.type(LINE_STEP)))
    low, high, first = (
        vector.emit_splat(builder, builder.trunc(value, cgutils.int32_t))
        for value in (line_key, builder.lshr(line_key, line.type(32)), position)
    )
    bits = builder.mul(builder.add(first, ir.Constant(INTEGERS, list(range(LANES)))), _whole(POSITION_STEP))
    for half, (shift, factor) in zip((low, high), ROUNDS, strict=True):
        bits = builder.add(bits, half)
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _whole(shift))), _whole(factor))
    return builder.xor(bits, builder.lshr(bits, _whole(16)))


def _within_one(builder: Any, numbers: Value, bits: int, start: float = 0.0) -> Value:
    """Numbers of that many bits, as the middles of equal steps from `start` to `start` + 1."""
    floats = builder.sitofp(numbers, constant(0).type)
    return vector.emit_call(builder, "fmuladd", floats, constant(2.0**-bits), constant(start + 2.0 ** -(bits + 1)))


@primitive(INDEX, INDEX, INDEX, VECTOR, returns=VECTOR)
def survivors(builder: Any, key: Value, line: Value, position: Value, chance: Value) -> Value:
    """Zero with that chance, otherwise one."""
    uniform = _within_one(builder, builder.lshr(_bits(builder, key, line, position), _whole(9)), 23)
    return builder.select(builder.fcmp_ordered("<", uniform, chance), constant(0), constant(1))


@primitive(INDEX, INDEX, INDEX, returns=VECTOR)
def normals(builder: Any, key: Value, line: Value, position: Value) -> Value:
    """Standard normal values, by Box and Muller's transform. Half a turn of the sine takes all its values."""
    bits = _bits(builder, key, line, position)
    uniform = _within_one(builder, builder.lshr(bits, _whole(ANGLE_BITS)), 32 - ANGLE_BITS)
    radius = vector.emit_square_root(builder, builder.fmul(vector.emit_logarithm(builder, uniform), constant(-2)))
    half_turns = _within_one(builder, builder.and_(bits, _whole(2**ANGLE_BITS - 1)), ANGLE_BITS, -0.5)
    squared = builder.fmul(half_turns, half_turns)
    series = None
    for power in range(11, 0, -2):
        term = constant((-1) ** (power // 2) * math.pi**power / math.factorial(power))
        series = term if series is None else vector.emit_call(builder, "fmuladd", series, squared, term)
    return builder.fmul(builder.fmul(radius, half_turns), series)


@subroutine
def uniform_at(key: int, counter: int) -> float:
    """One number in [0, 1), by SplitMix64."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(LINE_STEP)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)
