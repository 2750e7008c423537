"""Reading bits inside kernels, the highest first, as FLAC stores them.

`data` is an address, and `at` and `end` count bits from it. A read that starts by `end` may look up to SLACK_BYTES past
it.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir

from wavefeed.arrays import Integers
from wavefeed.dsp.foreign import ints_at
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import INDEX, Value, primitive

SLACK_BYTES = 64

_SURE_BITS = 57  # Of a word that is read from any bit of a byte.
_CODES_PER_WORD = 4
_POLYNOMIAL = 0x8005
_WORD = ir.IntType(64)


@primitive(INDEX, INDEX, returns=INDEX)
def _word(builder: Any, data: Value, at: Value) -> Value:
    address = builder.inttoptr(builder.add(data, builder.lshr(at, _WORD(3))), _WORD.as_pointer())
    return builder.shl(builder.bswap(builder.load(address, align=1)), builder.and_(at, _WORD(7)))


@primitive(INDEX, returns=INDEX)
def _leading_zeros(builder: Any, word: Value) -> Value:
    return builder.ctlz(word, ir.IntType(1)(0))


@primitive(INDEX, INDEX, returns=INDEX)
def _dropping(builder: Any, word: Value, count: Value) -> Value:
    """The word without its highest `count` mod 64 bits."""
    return builder.shl(word, builder.and_(count, _WORD(63)))


@primitive(INDEX, INDEX, returns=INDEX)
def _highest(builder: Any, word: Value, count: Value) -> Value:
    """For a `count` from 1 to 64."""
    return builder.lshr(word, builder.and_(builder.neg(count), _WORD(63)))


@subroutine
def unsigned(data: int, at: int, bits: int) -> int:
    return int(_highest(_word(data, at), bits)) if bits else 0


@subroutine
def signed(data: int, at: int, bits: int) -> int:
    return int(_word(data, at) >> (64 - bits)) if bits else 0


@subroutine
def unary(data: int, at: int, end: int) -> int:
    """How many zeros come before the next one, or a count that leads past the end."""
    zeros = 0
    while at + zeros <= end:
        run = min(_SURE_BITS, _leading_zeros(_word(data, at + zeros)))
        zeros += run
        if run < _SURE_BITS:
            break
    return zeros


@subroutine
def unpack_rice(data: int, at: int, end: int, low_bits: int, target: int, step_bytes: int, count: int) -> int:
    """Write `count` numbers as int32 from the address `target`. Returns the bit after them, or −1.

    A code is its high part as that many zeros, a one, and its `low_bits`. The lowest bit is the sign.
    """
    tail, stop = low_bits + 1, target + count * step_bytes
    is_short = _CODES_PER_WORD * (tail + 2) <= _SURE_BITS
    while target < stop and at <= end:
        # Loading a word is the slow step, so several codes are taken from each. If they overrun it, one is done anew.
        if is_short and target + _CODES_PER_WORD * step_bytes <= stop:
            word, used = _word(data, at), 0
            for code in range(_CODES_PER_WORD):
                length = _leading_zeros(word) + tail
                folded = _highest(word, length) + _dropping(length - tail - 1, low_bits)
                ints_at(target + code * step_bytes)[0] = (folded >> 1) ^ -(folded & 1)
                word, used = _dropping(word, length), used + length
            if used <= _SURE_BITS:
                at, target = at + used, target + _CODES_PER_WORD * step_bytes
                continue
        zeros = unary(data, at, end)
        folded = zeros << low_bits | unsigned(data, at + zeros + 1, low_bits)
        ints_at(target)[0] = (folded >> 1) ^ -(folded & 1)
        at, target = at + zeros + tail, target + step_bytes
    return at if at <= end else -1


@functools.cache
def checksum_tables() -> Integers:
    """Line n has the CRC-16 of each byte followed by n zero bytes."""
    tables, remainders = np.empty((8, 256), np.uint16), np.arange(256) << 8
    for table in tables:
        for _ in range(8):
            remainders = (remainders << 1 ^ (remainders >> 15) * _POLYNOMIAL) & 0xFFFF
        table[:] = remainders
    return tables  # type: ignore[return-value]


@subroutine
def checksum(data: int, first_byte: int, end_byte: int, tables: Integers) -> int:
    """FLAC's CRC-16. It is 0 for bytes that end with their own."""
    remainder, rest = 0, (end_byte - first_byte) % 8
    for byte in range(first_byte, end_byte - rest, 8):
        word = _word(data, 8 * byte)
        total = 0
        for place in range(6):
            total ^= tables[place, np.uint8(word >> 8 * place)]
        ahead = word >> 48 ^ remainder
        remainder = total ^ tables[6, np.uint8(ahead)] ^ tables[7, np.uint8(ahead >> 8)]
    for byte in range(end_byte - rest, end_byte):
        remainder = (remainder << 8 & 0xFFFF) ^ tables[0, np.uint8(remainder >> 8 ^ unsigned(data, 8 * byte, 8))]
    return remainder
