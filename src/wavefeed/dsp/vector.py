"""A vector of float32 lanes for Numba kernels, whose auto-vectoriser cannot see across frames.

Each primitive here is written as a function that emits LLVM instructions through `builder`, and is called from
kernels without that first argument. Offsets and strides count float32 values.
"""

import functools
import math
import os
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

from wavefeed.errors import WavefeedError

Value: TypeAlias = Any  # An LLVM value while code is emitted; a vector or pointer inside a kernel.

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_REGISTER_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# Any lane count runs on any processor, if more slowly, so one machine can test them all.
_CHOSEN_LANES = os.environ.get("WAVEFEED_LANES") or str(_REGISTER_LANES)
if _CHOSEN_LANES not in ("4", "8", "16"):
    raise WavefeedError(f"The environment variable WAVEFEED_LANES is {_CHOSEN_LANES!r}. Use 4, 8 or 16, or unset it.")
LANES = int(_CHOSEN_LANES)
_USES_AVX512 = LANES == _REGISTER_LANES == 16
LINE = 16  # Floats in a cache line.

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


VECTOR = _VectorType("vector")
POINTER = types.CPointer(types.float32)
INDEX = types.int64


def primitive(*parameters: Any, returns: Any = types.none) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Make an instruction emitter callable from kernels."""

    def decorate(emit: Callable[..., Value]) -> Callable[..., Value]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Value:
            result = emit(builder, *arguments)
            return context.get_dummy_value() if result is None else result

        @functools.wraps(emit)
        def typer(*_: Any) -> tuple[Any, Any]:
            return returns(*parameters), generate

        compiled: Callable[..., Value] = intrinsic(typer)
        return compiled

    return decorate


def constant(value: float) -> Value:
    return ir.Constant(_FLOATS, [ir.Constant(ir.FloatType(), value)] * LANES)


def emit_call(builder: Any, name: str, *vectors: Value) -> Value:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32"), vectors)


def emit_offset(builder: Any, pointer: Value, offset: Value) -> Value:
    return builder.gep(pointer, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])


def emit_load(builder: Any, pointer: Value, offset: Value) -> Value:
    return builder.load(builder.bitcast(emit_offset(builder, pointer, offset), _FLOATS.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Value, offset: Value, vector: Value) -> None:
    builder.store(vector, builder.bitcast(emit_offset(builder, pointer, offset), _FLOATS.as_pointer()), align=4)


def emit_splat(builder: Any, scalar: Value) -> Value:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, cgutils.int32_t(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def emit_square_root(builder: Any, vector: Value) -> Value:
    """The square root within 2 units in the last place, down to that of 1e-30. That of 0 is 0."""
    if not _USES_AVX512:
        return emit_call(builder, "sqrt", vector)
    # AVX-512's estimate of 1/√x and one Newton step are several times quicker than its square root.
    above_zero = _larger(builder, constant(1e-30), vector)
    signature = ir.FunctionType(_FLOATS, [_FLOATS, _FLOATS, ir.IntType(16)])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512.rsqrt14.ps.512")
    inverse = builder.call(function, [above_zero, above_zero, ir.IntType(16)(-1)])
    root = builder.fmul(vector, inverse)
    return builder.fmul(root, emit_call(builder, "fmuladd", builder.fmul(root, inverse), constant(-0.5), constant(1.5)))


def emit_barrier(builder: Any, vectors: list[Value]) -> None:
    """Have `vectors` computed before any later load. LLVM otherwise starts all loads at once, and then spills them."""
    if "+avx" in _FEATURES and LANES <= _REGISTER_LANES:  # "v" asks for an x86 vector register.
        signature = ir.FunctionType(ir.VoidType(), [_FLOATS] * len(vectors))
        builder.asm(signature, "", "v," * len(vectors) + "~{memory}", vectors, side_effect=True)


@primitive()
def align_stack(builder: Any) -> None:
    """Start a kernel with this. LLVM otherwise spills vectors across cache lines, in most processes but not all."""
    slot = cgutils.alloca_once(builder, _FLOATS)
    slot.align = 4 * LANES
    builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


def emit_shuffle(builder: Any, left: Value, right: Value, lanes: list[int]) -> Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes))


def _larger(builder: Any, left: Value, right: Value) -> Value:
    # A NaN in `right` survives, so that a floor cannot hide one.
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


load = primitive(POINTER, INDEX, returns=VECTOR)(emit_load)
store = primitive(POINTER, INDEX, VECTOR)(emit_store)
advanced = primitive(POINTER, INDEX, returns=POINTER)(emit_offset)
splat = primitive(types.float32, returns=VECTOR)(emit_splat)
square_root = primitive(VECTOR, returns=VECTOR)(emit_square_root)
maximum = primitive(VECTOR, VECTOR, returns=VECTOR)(_larger)


def emit_first_lanes(builder: Any, count: Value) -> Value:
    """A mask that is true in the first `count` lanes."""
    limited = builder.select(builder.icmp_signed("<", count, count.type(LANES)), count, count.type(LANES))
    return builder.icmp_signed(
        "<", ir.Constant(INTEGERS, list(range(LANES))), emit_splat(builder, builder.trunc(limited, cgutils.int32_t))
    )


def _masked(builder: Any, name: str, returns: Any, *arguments: Value) -> Value:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.masked.{name}.v{LANES}f32.p0")
    return builder.call(function, arguments)


def emit_load_first(builder: Any, pointer: Value, offset: Value, count: Value) -> Value:
    """Up to `count` values, then zeros. Memory beyond them is not touched."""
    address = emit_offset(builder, pointer, offset)
    mask = emit_first_lanes(builder, count)
    return _masked(builder, "load", _FLOATS, address, cgutils.int32_t(4), mask, constant(0))


def emit_store_first(builder: Any, pointer: Value, offset: Value, vector: Value, count: Value) -> None:
    # A masked store is slow on AMD's processors without AVX-512.
    with builder.if_else(builder.icmp_signed("<", count, count.type(LANES)), likely=False) as (part, whole):
        with part:
            address = emit_offset(builder, pointer, offset)
            mask = emit_first_lanes(builder, count)
            _masked(builder, "store", ir.VoidType(), vector, address, cgutils.int32_t(4), mask)
        with whole:
            emit_store(builder, pointer, offset, vector)


load_first = primitive(POINTER, INDEX, INDEX, returns=VECTOR)(emit_load_first)
store_first = primitive(POINTER, INDEX, VECTOR, INDEX)(emit_store_first)


@primitive(types.intp, returns=POINTER)
def floats_at(builder: Any, address: Value) -> Value:
    return builder.inttoptr(address, ir.FloatType().as_pointer())


@primitive(types.intp, returns=types.CPointer(types.int16))
def shorts_at(builder: Any, address: Value) -> Value:
    return builder.inttoptr(address, ir.IntType(16).as_pointer())


@primitive(POINTER, INDEX)
def prefetch(builder: Any, pointer: Value, offset: Value) -> None:
    """Start bringing a line into the second-level cache. Any address is safe."""
    word = cgutils.int32_t
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [emit_offset(builder, pointer, offset), word(0), word(2), word(1)])


@primitive(VECTOR, VECTOR, returns=VECTOR)
def add(builder: Any, left: Value, right: Value) -> Value:
    return builder.fadd(left, right)


@primitive(VECTOR, VECTOR, returns=VECTOR)
def multiply(builder: Any, left: Value, right: Value) -> Value:
    return builder.fmul(left, right)


@primitive(VECTOR, VECTOR, VECTOR, returns=VECTOR)
def multiply_add(builder: Any, left: Value, right: Value, addend: Value) -> Value:
    return emit_call(builder, "fmuladd", left, right, addend)


@primitive(VECTOR, returns=VECTOR)
def absolute(builder: Any, vector: Value) -> Value:
    return emit_call(builder, "fabs", vector)


@primitive(VECTOR, returns=types.float32)
def largest_lane(builder: Any, vector: Value) -> Value:
    return _folded(builder, vector, functools.partial(_larger, builder))


@primitive(VECTOR, returns=types.float32)
def lane_sum(builder: Any, vector: Value) -> Value:
    return _folded(builder, vector, builder.fadd)


def _folded(builder: Any, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    for bit in range(LANES.bit_length() - 1):
        vector = combine(vector, emit_shuffle(builder, vector, vector, [lane ^ (1 << bit) for lane in range(LANES)]))
    return builder.extract_element(vector, cgutils.int32_t(0))


def emit_flushed(builder: Any, vector: Value) -> Value:
    """Zero in place of tiny values. In silence, feedback would otherwise end in subnormal numbers, which are slow."""
    tiny = builder.fcmp_ordered("<", emit_call(builder, "fabs", vector), constant(1e-20))
    return builder.select(tiny, constant(0), vector)


flushed = primitive(VECTOR, returns=VECTOR)(emit_flushed)


def emit_logarithm(builder: Any, vector: Value) -> Value:
    """The natural logarithm of positive normal numbers, within 2 units in the last place.

    With x = m·2^e and m in [√½, √2), ln x = e·ln 2 + 2·atanh(s) for s = (m − 1)/(m + 1). As |s| < 0.172, five
    terms of that series reach float32 precision.
    """
    bits = builder.bitcast(vector, INTEGERS)
    root_half_bits, mantissa_width = ir.Constant(INTEGERS, [0x3F3504F3] * LANES), ir.Constant(INTEGERS, [23] * LANES)
    exponent = builder.ashr(builder.sub(bits, root_half_bits), mantissa_width)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, mantissa_width)), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, constant(1)), builder.fadd(mantissa, constant(1)))
    squared = builder.fmul(ratio, ratio)
    series = constant(2 / 9)
    for power in (7, 5, 3, 1):
        series = emit_call(builder, "fmuladd", series, squared, constant(2 / power))
    whole = builder.sitofp(exponent, _FLOATS)
    result = emit_call(builder, "fmuladd", whole, constant(math.log(2)), builder.fmul(series, ratio))
    return emit_call(builder, "fmuladd", vector, constant(0), result)  # x·0 is NaN unless x is finite.


logarithm = primitive(VECTOR, returns=VECTOR)(emit_logarithm)


@primitive(VECTOR, returns=VECTOR)
def decayed(builder: Any, nepers: Value) -> Value:
    """e^−x for x ≥ 0, within 1e-5 of itself, and 0 where float32 has no normal number for it.

    With x = k·ln 2 + r and |r| < 0.35, that is 2^−k times the series of e^−r.
    """
    halvings = builder.fptosi(emit_call(builder, "fmuladd", nepers, constant(1 / math.log(2)), constant(0.5)), INTEGERS)
    rest = emit_call(builder, "fmuladd", builder.sitofp(halvings, _FLOATS), constant(-math.log(2)), nepers)
    series = constant(1 / 720)
    for power in range(5, -1, -1):
        series = emit_call(builder, "fmuladd", series, rest, constant((-1) ** power / math.factorial(power)))
    bits = builder.sub(builder.bitcast(series, INTEGERS), builder.shl(halvings, ir.Constant(INTEGERS, [23] * LANES)))
    return builder.select(builder.fcmp_ordered("<", nepers, constant(87)), builder.bitcast(bits, _FLOATS), constant(0))


@primitive(VECTOR, VECTOR, returns=VECTOR)
def larger_of_pairs(builder: Any, first: Value, second: Value) -> Value:
    """The larger of each two neighbours, in the two vectors end to end."""
    return _larger(builder, *(emit_shuffle(builder, first, second, list(range(side, 2 * LANES, 2))) for side in (0, 1)))


@primitive(POINTER, INDEX, POINTER, INDEX)
def transpose(builder: Any, source: Value, source_stride: Value, target: Value, target_stride: Value) -> None:
    """Copy a square of LANES × LANES values, with rows and columns swapped."""

    def loaded(rows: range, column: int) -> Value:
        """Four values from each of the rows, end to end."""
        if len(rows) == 1:
            start = emit_offset(builder, source, builder.mul(source_stride, cgutils.intp_t(rows[0])))
            return builder.load(emit_offset(builder, start, column), align=4, typ=ir.VectorType(ir.FloatType(), 4))
        halves = loaded(rows[: len(rows) // 2], column), loaded(rows[len(rows) // 2 :], column)
        return emit_shuffle(builder, *halves, list(range(4 * len(rows))))

    # Shuffles are quick only within a group of four lanes, so the loads put each value in its final group.
    zipped = [group + lane + side * LANES for group in range(0, LANES, 4) for lane in (0, 1) for side in (0, 1)]
    for column in range(0, LANES, 4):
        vectors = [loaded(range(row, LANES, 4), column) for row in range(4)]
        for _ in range(2):  # Interleaving twice transposes each 4 × 4 square.
            vectors = [
                emit_shuffle(builder, vectors[row], vectors[row + 2], [lane + start for lane in zipped])
                for row in (0, 1)
                for start in (0, 2)
            ]
        for row, vector in enumerate(vectors, column):
            emit_store(builder, target, builder.mul(target_stride, cgutils.intp_t(row)), vector)
