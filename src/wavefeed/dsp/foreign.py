"""Calling C functions from kernels. Their addresses come in as data, so the compiled kernels can be cached."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wavefeed.dsp.vector import Value, primitive

_WORD = ir.IntType(64)


def _typed_call(typing_context: Any, address: Any, arguments: Any) -> tuple[Any, Any]:
    """`call(address, (a, b))` for up to six integers or addresses. Narrow a C `int` result with `np.int32`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        given = zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True)
        words = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        return builder.call(
            builder.inttoptr(values[0], ir.FunctionType(_WORD, [_WORD] * len(words)).as_pointer()), words
        )

    return types.int64(types.int64, arguments), generate


call: Any = intrinsic(_typed_call)


@primitive(types.intp, returns=types.CPointer(types.int64))
def longs_at(builder: Any, address: Value) -> Value:
    return builder.inttoptr(address, _WORD.as_pointer())


@primitive(types.intp, returns=types.CPointer(types.int32))
def ints_at(builder: Any, address: Value) -> Value:
    return builder.inttoptr(address, ir.IntType(32).as_pointer())


@primitive(types.intp, types.intp, types.intp)
def move_bytes(builder: Any, target: Value, source: Value, count: Value) -> None:
    pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memmove(builder, *pointers, count, 1)
