"""Reading bits inside kernels, the highest first, as FLAC and MP3 store them.

`data` is an address, and `at` and `end` count bits from it. A read that starts by `end` may look up to SLACK_BYTES past
it.
"""

from typing import Any

from llvmlite import ir

from wavefeed.dsp.foreign import ints_at
from wavefeed.dsp.jit import subroutine, unspecialised
from wavefeed.dsp.vector import INDEX, Value, primitive

SLACK_BYTES = 64

_SURE_BITS = 57  # Of a word that is read from any bit of a byte.
_CODES_PER_WORD = 4
_PAIRS_AT_ONCE = 32
_WORD = ir.IntType(64)


@primitive(INDEX, INDEX, returns=INDEX)
def bits_at(builder: Any, data: Value, at: Value) -> Value:
    address = builder.inttoptr(builder.add(data, builder.lshr(at, _WORD(3))), _WORD.as_pointer())
    return builder.shl(builder.bswap(builder.load(address, align=1)), builder.and_(at, _WORD(7)))


@primitive(INDEX, returns=INDEX)
def _leading_zeros(builder: Any, word: Value) -> Value:
    return builder.ctlz(word, ir.IntType(1)(0))


@primitive(INDEX, INDEX, returns=INDEX)
def dropping(builder: Any, word: Value, count: Value) -> Value:
    """The word without its highest `count` mod 64 bits."""
    return builder.shl(word, builder.and_(count, _WORD(63)))


@primitive(INDEX, INDEX, returns=INDEX)
def highest(builder: Any, word: Value, count: Value) -> Value:
    """For a `count` from 1 to 64."""
    return builder.lshr(word, builder.and_(builder.neg(count), _WORD(63)))


@primitive(INDEX, INDEX, INDEX, returns=INDEX)
def _pair_among(builder: Any, address: Value, pair: Value, mask: Value) -> Value:
    """Which of _PAIRS_AT_ONCE bytes is the first to begin the pair, or that number."""
    line = ir.VectorType(ir.IntType(8), _PAIRS_AT_ONCE)

    def everywhere(value: Value) -> Value:
        first = builder.insert_element(line(None), builder.trunc(value, line.element), ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), line.count)(None))

    high, low = (
        builder.load(builder.inttoptr(builder.add(address, _WORD(step)), line.as_pointer()), align=1) for step in (0, 1)
    )
    is_high = builder.icmp_unsigned("==", high, everywhere(builder.lshr(pair, _WORD(8))))
    is_low = builder.icmp_unsigned("==", builder.and_(low, everywhere(mask)), everywhere(pair))
    found = builder.bitcast(builder.and_(is_high, is_low), ir.IntType(line.count))
    return builder.zext(builder.cttz(found, ir.IntType(1)(0)), _WORD)


@subroutine
def find_pair(address: int, end: int, pair: int, low_mask: int) -> int:
    """The first address before `end` of two bytes that equal `pair`, once the second is masked. Else `end`."""
    while address < end:
        step = _pair_among(address, pair, low_mask)
        address += step
        if step < _PAIRS_AT_ONCE:
            break
    return min(address, end)


@unspecialised
def unsigned(data: int, at: int, bits: int) -> int:
    return int(highest(bits_at(data, at), bits)) if bits else 0


@unspecialised
def signed(data: int, at: int, bits: int) -> int:
    return int(bits_at(data, at) >> (64 - bits)) if bits else 0


@subroutine
def unary(data: int, at: int, end: int) -> int:
    """How many zeros come before the next one, or a count that leads past the end."""
    zeros = 0
    while at + zeros <= end:
        run = min(_SURE_BITS, _leading_zeros(bits_at(data, at + zeros)))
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
            word = bits_at(data, at)
            used = 0
            for code in range(_CODES_PER_WORD):
                length = _leading_zeros(word) + tail
                folded = highest(word, length) + dropping(length - tail - 1, low_bits)
                ints_at(target + code * step_bytes)[0] = (folded >> 1) ^ -(folded & 1)
                word = dropping(word, length)
                used = used + length
            if used <= _SURE_BITS:
                at, target = at + used, target + _CODES_PER_WORD * step_bytes
                continue
        zeros = unary(data, at, end)
        folded = zeros << low_bits | unsigned(data, at + zeros + 1, low_bits)
        ints_at(target)[0] = (folded >> 1) ^ -(folded & 1)
        at, target = at + zeros + tail, target + step_bytes
    return at if at <= end else -1
