"""Calling C functions from kernels. Their addresses come in as data, so the compiled kernels can be cached."""

import ctypes
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wavefeed.dsp.vector import Value, primitive

_WORD = ir.IntType(64)

# Numba's `int` keeps a number's width and sign, and compiles a subroutine anew for each. This one does not.
as_int: Callable[[Any], int] = cast(Any, np.int64)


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


@primitive(types.intp, returns=types.CPointer(types.uint8))
def bytes_at(builder: Any, address: Value) -> Value:
    return builder.inttoptr(address, cgutils.voidptr_t)


def _typed_array(typing_context: Any, address: Any, shape: Any, dtype: Any) -> tuple[Any, Any]:
    """`array_at(address, shape, dtype)` views memory as a contiguous array. `shape` is a number or a tuple."""
    kinds = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    array_type = types.Array(dtype.dtype, len(kinds), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        given = cgutils.unpack_tuple(builder, values[1]) if isinstance(shape, types.BaseTuple) else [values[1]]
        sizes = [context.cast(builder, value, kind, types.intp) for value, kind in zip(given, kinds, strict=True)]
        item = context.get_data_type(dtype.dtype)
        array = context.make_array(array_type)(context, builder)
        strides = [_WORD(context.get_abi_sizeof(item))]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(values[0], item.as_pointer())
        context.populate_array(array, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None)
        return array._getvalue()

    return array_type(types.int64, shape, dtype), generate


array_at: Any = intrinsic(_typed_array)


@primitive(types.intp, returns=types.int64)
def word_at(builder: Any, address: Value) -> Value:
    """Eight bytes from any address, the lowest first."""
    return builder.load(builder.inttoptr(address, _WORD.as_pointer()), align=1)


@primitive(types.intp, types.intp, types.intp)
def move_bytes(builder: Any, target: Value, source: Value, count: Value) -> None:
    pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memmove(builder, *pointers, count, 1)


@primitive(types.intp, types.intp)
def clear_bytes(builder: Any, target: Value, count: Value) -> None:
    cgutils.memset(builder, builder.inttoptr(target, cgutils.voidptr_t), count, 0)


def address_of_array(array: Any) -> int:
    """Of a writable, contiguous array that is not empty. It takes a fifth of the time of `array.ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))
