"""Unpacking a granule's lines from their Huffman codes: first pairs, in up to three regions, then quads of 0 and ±1.

`data` is an address, and `at` and `end` count bits from it. As in FFmpeg, lines whose bits are missing stay 0.
"""

import numpy as np

from wavefeed.dsp.bits import bits_at, dropping, highest
from wavefeed.dsp.foreign import move_bytes
from wavefeed.dsp.jit import inlined, subroutine
from wavefeed.dsp.vector import floats_at, shorts_at
from wavefeed.media.mp3.codes import CODES, ESCAPE, ESCAPE_BITS, LONGEST_CODE_BITS, LOOKUP, PAIRS, POWERS, QUADS, TABLES


@inlined
def _rare_pair(data: int, at: int, table: int, place: int, target: int) -> int:
    """One with a long code or an escape. Returns the bit after it."""
    ahead = highest(bits_at(data, at), LONGEST_CODE_BITS)
    line = np.uint64(TABLES[table, 2] + place)
    while CODES[line, 0] <= ahead:
        line += np.uint64(1)
    at += CODES[line, 1]
    for side in range(2):
        magnitude = CODES[line, 2] >> 4 - 4 * side & 15
        extra_bits = ESCAPE_BITS[table] * (magnitude == ESCAPE)
        tail = highest(bits_at(data, at), extra_bits + 1)
        floats_at(target)[side] = POWERS[np.uint64(magnitude + (tail >> 1))] * np.float32(1 - 2 * (tail & 1))
        at += extra_bits + (magnitude > 0)
    return int(at)


@subroutine
def unpack_pairs(data: int, at: int, end: int, table: int, target: int, stop: int) -> int:
    """Write floats from the address `target` up to `stop`. Returns the bit after them."""
    peek_bits = TABLES[table, 0]
    lookup = shorts_at(LOOKUP.ctypes.data + 2 * TABLES[table, 1])
    ahead = word = bits_at(data, at)
    while peek_bits and target < stop and at < end:  # A region of zeros has no codes.
        entry = lookup[highest(ahead, peek_bits)]
        length, symbol = entry & 255, entry >> 8 & 255
        if length:
            move_bytes(target, PAIRS.ctypes.data + 8 * (4 * symbol + (highest(word, length) & 3)), 8)
            at += length
            ahead = dropping(word, entry)  # The next look-up need not wait for the next word.
            word = bits_at(data, at)
        else:
            at = _rare_pair(data, at, table, symbol, target)
            ahead = word = bits_at(data, at)
        target += 8
    return at


@inlined
def unpack_quads(data: int, at: int, end: int, table: int, target: int, stop: int) -> None:
    """Write floats from the address `target`, in fours that begin before `stop`."""
    peek_bits = TABLES[table, 0]
    lookup = shorts_at(LOOKUP.ctypes.data + 2 * TABLES[table, 1])
    ahead = word = bits_at(data, at)
    while target < stop:
        entry = lookup[highest(ahead, peek_bits)]
        length = entry & 255
        symbol = entry >> 8
        at += length
        if at > end:
            break
        move_bytes(target, QUADS.ctypes.data + 16 * (16 * symbol + (highest(word, length) & 15)), 16)
        ahead = dropping(word, entry)
        word = bits_at(data, at)
        target += 16
