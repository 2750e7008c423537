"""Undoing Snappy, which Parquet files are compressed with by default.

Its compressors work on blocks of 64 KiB that refer to nothing before them, so a part can be had without the rest.
"""

from wavefeed.dsp.foreign import bytes_at, move_bytes, word_at
from wavefeed.dsp.jit import subroutine

BLOCK_BYTES = 1 << 16


@subroutine
def inflate(source: int, size: int, target: int, room_bytes: int) -> tuple[int, int]:
    """Follow the elements at an address until either runs out. Gives the bytes used and made: −1 if it is malformed.

    It may read 8 bytes beyond `size`.
    """
    used = made = 0
    while used < size and made < room_bytes:
        word = word_at(source + used)
        kind = word & 3
        count = (word >> 2 & 63) + 1
        argument = word >> 8
        if kind == 0:  # Bytes as they are.
            width = max(0, count - 60)
            count = (argument & (1 << 8 * width) - 1) + 1 if width else count
            used += 1 + width + count
            if used > size or made + count > room_bytes:
                return -1, -1
            move_bytes(target + made, source + used - count, count)
        else:  # A copy of earlier bytes, which may overlap it.
            width = 4 if kind == 3 else kind
            distance = argument & (1 << 8 * width) - 1
            used = used + 1 + width
            if kind == 1:
                count = (word >> 2 & 7) + 4
                distance = distance | (word >> 5 & 7) << 8
            if used > size or made + count > room_bytes or not 0 < distance <= made:
                return -1, -1
            for place in range(made, made + count):
                bytes_at(target)[place] = bytes_at(target)[place - distance]
        made += count
    return used, made
