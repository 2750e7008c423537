"""Kernels of one row, and running several of them so that each row stays in cache.

A batch of 32 clips of 7 s is 14 MB, but one clip fits the second-level cache. So a stage does not sweep the batch: it
queues a `RowCall`. One native loop then takes row 0 through all queued calls, then row 1, and so on, without the GIL.

A row kernel starts with `this_row(turn, values, lengths)`. Called from Python with a negative `turn`, it does no work:
it writes its own address and arguments to the address −turn. The loop replays that record with each row's number as
`turn`. Each kernel is thus compiled once, whatever chains it is part of.
"""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.foreign import address_of_array
from wavefeed.dsp.jit import brief_kernel, inlined, kernel
from wavefeed.dsp.vector import INDEX, Value, primitive

_RECORD_BYTES = 2048
_REPLAY = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 2)  # It takes a record's address and a row's number.

row_kernel = brief_kernel  # Python calls it only to have it record its arguments, so it keeps the GIL.


class Scratch(NamedTuple):
    """As an argument, it stands for that many float32 values of memory which all calls share."""

    floats: int


@dataclass(eq=False, slots=True)
class RowCall:
    """A row kernel with its arguments after `turn`, and the rows to run it on. Running it sets `seconds`."""

    kernel: Any
    arguments: tuple[Any, ...]
    rows: Flags | bool
    keeping: object = None
    seconds: float = 0.0


@dataclass(eq=False, slots=True)
class RowMemory:
    """Memory for rows × channels or bins × time. If only queued calls use it, all rows take turns in that of one."""

    purpose: str
    shape: tuple[int, ...]
    array: Any = None

    def taken(self, buffers: Buffers, *, whole: bool) -> Any:
        """The first to ask decides whether it holds all rows."""
        if self.array is None:
            purpose, rows = (self.purpose, self.shape[0]) if whole else (f"row of {self.purpose}", 1)
            self.array = buffers.take(purpose, (rows, *self.shape[1:]))
        assert len(self.array) == self.shape[0] or not whole
        return self.array


class Pending(NamedTuple):
    """Values that `calls` are going to write to a room. No call refers back to this, or its memory would linger."""

    room: RowMemory
    calls: list[RowCall]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.room.shape


def run_calls(calls: list[RowCall], rows: int, buffers: Buffers) -> None:
    """Run the calls, and empty the list."""
    if not calls:
        return
    floats = [each.floats for call in calls for each in call.arguments if type(each) is Scratch]
    scratch = buffers.take("scratch", (max(floats),)) if floats else None
    records, wanted = np.empty((len(calls), _RECORD_BYTES), np.uint8), np.empty((len(calls), rows), bool)
    first_address = address_of_array(records)
    for number, call in enumerate(calls):
        arguments = [
            each.taken(buffers, whole=False) if type(each) is RowMemory else scratch if type(each) is Scratch else each
            for each in call.arguments
        ]
        call.kernel(-(first_address + number * _RECORD_BYTES), *arguments)
        wanted[number] = call.rows
    ticks = np.zeros(len(calls), np.int64)
    started = time.perf_counter()
    _take_turns(records, wanted, ticks)
    tick_seconds = (time.perf_counter() - started) / max(1, sum(ticks.tolist()))
    for call, count in zip(calls, ticks.tolist(), strict=True):
        call.arguments, call.keeping, call.seconds = (), None, count * tick_seconds  # Its buffers are free again.
    calls.clear()


def run_on_first_row(function: Any, *arguments: Any) -> None:
    """For a single clip, which is not worth a queue."""
    record = np.empty(_RECORD_BYTES, np.uint8)
    function(-address_of_array(record), *arguments)
    _take_first_turn(record)


@inlined
def this_row(turn: int, values: Floats, lengths: Integers) -> tuple[int, Floats, int]:
    """The row's number, its values with their padding, and its length."""
    _record_and_return_if_negative(turn)
    return turn, values[turn % len(values)], lengths[turn]


@intrinsic  # type: ignore[untyped-decorator]
def _record_and_return_if_negative(typing_context: Any, turn: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
        own = builder.function
        _, *arguments = context.call_conv.get_arguments(own)
        layout = ir.LiteralStructType([_REPLAY.as_pointer(), *(each.type for each in arguments)])
        assert context.get_abi_sizeof(layout) <= _RECORD_BYTES

        replay = ir.Function(builder.module, _REPLAY, f"{own.name}.replay")
        inner = ir.IRBuilder(replay.append_basic_block())
        _, *stored = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(replay.args[0], layout.as_pointer())))
        outcomes = [inner.alloca(each.type.pointee) for each in own.args[: -1 - len(arguments)]]  # Result and error.
        inner.call(own, [*outcomes, replay.args[1], *stored], attrs=["noinline"])
        inner.ret_void()

        with builder.if_then(builder.icmp_signed("<", values[0], values[0].type(0))):
            record = builder.inttoptr(builder.neg(values[0]), layout.as_pointer())
            builder.store(cgutils.make_anonymous_struct(builder, [replay, *arguments], layout), record)
            context.call_conv.return_native_none(builder)
        return context.get_dummy_value()

    return numba.none(INDEX), generate


@primitive(INDEX, INDEX, returns=INDEX)
def _replay(builder: Any, record: Value, row: Value) -> Value:
    """Returns the ticks of the processor's clock that it took."""
    clock = cgutils.get_or_insert_function(builder.module, ir.FunctionType(row.type, []), "llvm.readcyclecounter")
    started = builder.call(clock, [])
    builder.call(builder.load(builder.inttoptr(record, _REPLAY.as_pointer().as_pointer())), [record, row])
    return builder.sub(builder.call(clock, []), started)


@kernel
def _take_turns(records: NDArray[np.uint8], wanted: Flags, ticks: Integers) -> None:
    for row in range(wanted.shape[1]):
        for call in range(len(records)):
            if wanted[call, row]:
                ticks[call] += max(0, _replay(records[call].ctypes.data, row))


@kernel
def _take_first_turn(record: NDArray[np.uint8]) -> None:
    _replay(record.ctypes.data, 0)
