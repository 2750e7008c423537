"""The CRC-32 of zlib, that of Ogg and the CRC-16 of FLAC, inside kernels. `data` is an address.

A CRC is the remainder of a message after division by a polynomial. Dividing by a multiple of that polynomial first
leaves the remainder as it is. If the multiple has few terms, all at least a word apart, that division is a few XORs for
each word of 8 bytes. It leaves a short tail, which a table finishes byte by byte.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from wavefeed.dsp.foreign import bytes_at, longs_at, word_at
from wavefeed.dsp.jit import inlined, subroutine, unspecialised
from wavefeed.dsp.vector import INDEX, Value, primitive

# How far the multiple's lower terms lie below its highest, in bytes. Squaring a polynomial doubles these distances.
_CRC32_LAGS = (145, 183, 211, 300)  # The 8th power of x^300 + x^155 + x^117 + x^89 + 1.
_CRC16_LAGS = (8, 112, 128)  # The 64th power of x^16 + x^15 + x^2 + 1.
_HISTORY_BYTES = 320
_RUN_BYTES = 8192


def _tables() -> tuple[np.ndarray, ...]:
    reflected = np.arange(256)
    wide = np.arange(256) << 24
    narrow = np.arange(256) << 8
    for _ in range(8):
        reflected = reflected >> 1 ^ (reflected & 1) * 0xEDB88320
        wide = (wide << 1 ^ (wide >> 31) * 0x04C11DB7) & 0xFFFFFFFF
        narrow = (narrow << 1 ^ (narrow >> 15) * 0x8005) & 0xFFFF
    return reflected, wide, narrow


_ZLIB_TABLE, _OGG_TABLE, _FLAC_TABLE = _tables()


@primitive(returns=INDEX)
def _room(builder: Any) -> Value:
    """On the caller's stack."""
    words = cgutils.alloca_once(builder, ir.IntType(64), size=(_HISTORY_BYTES + _RUN_BYTES) // 8)
    return builder.ptrtoint(words, ir.IntType(64))


@inlined
def _shortened(data: int, size: int, lags: tuple[int, ...], start: int) -> tuple[int, int]:
    """The address and the size of a tail with the same CRC. `start` is added to the first four bytes."""
    room = _room()
    used = max(0, size - lags[-1]) // 8 * 8
    quotient = room + _HISTORY_BYTES
    for word in range(_HISTORY_BYTES // 8):
        longs_at(room)[word] = 0
    for byte in range(4):
        bytes_at(quotient - lags[-1])[byte] = start >> 8 * byte
    for first in range(0, used, _RUN_BYTES):
        count = min(_RUN_BYTES, used - first)
        for word in range(count // 8):
            total = word_at(data + first + 8 * word)
            for number in range(len(lags)):
                total ^= word_at(quotient + 8 * word - lags[number])
            longs_at(quotient)[word] = total
        for word in range(_HISTORY_BYTES // 8):
            longs_at(room)[word] = longs_at(room + count)[word]
    tail = bytes_at(quotient)
    for byte in range(size - used):
        tail[byte] = bytes_at(data + used)[byte]
    for number in range(len(lags)):
        for byte in range(min(size - used, lags[number])):
            tail[byte] ^= bytes_at(quotient - lags[number])[byte]
    return quotient, size - used


@subroutine
def zlib_crc(data: int, size: int) -> int:
    tail, count = _shortened(data, size, _CRC32_LAGS, 0xFFFFFFFF)
    remainder = 0
    for byte in range(count):
        remainder = remainder >> 8 ^ _ZLIB_TABLE[remainder & 255 ^ bytes_at(tail)[byte]]
    unused_start = 0xFFFFFFFF >> 8 * min(size, 4)
    return remainder ^ unused_start ^ 0xFFFFFFFF


@unspecialised
def ogg_crc(data: int, size: int, start: int) -> int:
    """`start`, lowest byte first, is added to the first four bytes."""
    tail, count = _shortened(data, size, _CRC32_LAGS, start)
    remainder = 0
    for byte in range(count):
        remainder = remainder << 8 & 0xFFFFFFFF ^ _OGG_TABLE[remainder >> 24 ^ bytes_at(tail)[byte]]
    return remainder


@subroutine
def flac_crc(data: int, size: int) -> int:
    """It is 0 for bytes that end with their own."""
    tail, count = _shortened(data, size, _CRC16_LAGS, 0)
    remainder = 0
    for byte in range(count):
        remainder = remainder << 8 & 0xFFFF ^ _FLAC_TABLE[remainder >> 8 ^ bytes_at(tail)[byte]]
    return remainder
