"""The Huffman codes of ISO/IEC 11172-3, table B.7, and the tables that look them up.

A codebook lists its symbols in the order of their codes, from all zeros to all ones, so the lengths decide the codes.
`8:` says that those from here on have 8 bits. A pair's symbol is its two magnitudes in hexadecimal. A quad's has one
bit for each of its four. After a code comes a sign bit for each magnitude that is not 0.
"""

import numpy as np

from wavefeed.arrays import Floats

_PAIR_CODES = {
    1: "3:11 01 2:10 1:00",
    2: "6:22 02 5:12 21 20 3:11 01 10 1:00",
    3: "6:22 02 5:12 21 20 3:10 2:11 01 00",
    5: "8:33 23 7:32 6:31 7:13 03 30 22 6:12 21 02 20 3:11 01 10 1:00",
    6: "7:33 03 6:23 32 30 5:13 31 22 02 4:12 21 20 3:01 2:11 3:10 00",
    7: """10:55 45 54 53 9:35 44 25 52 8:15 51 9:05 34 8:50 9:43 33 8:24 42 7:14 41 40 8:04 23 32 03 7:13 31 30 22 6:12
        5:21 6:02 20 4:11 3:01 10 1:00""",
    8: """11:55 54 10:45 9:53 10:35 44 9:25 52 05 8:15 51 9:34 43 50 33 8:24 42 14 7:41 8:04 40 23 32 13 31 03 30 6:22
        02 20 4:12 21 2:11 3:01 10 2:00""",
    9: """9:55 45 8:35 53 9:54 05 8:44 25 52 15 7:51 34 43 8:50 04 7:24 42 33 40 6:14 41 23 32 5:13 31 6:03 30 5:22 02
        4:12 21 20 3:11 01 10 00""",
    10: """11:77 67 76 57 75 66 10:47 74 56 65 37 73 46 11:55 54 10:63 9:27 72 10:64 07 9:70 62 10:45 35 9:06 10:53 44
        8:17 71 9:36 26 10:25 52 9:15 51 10:34 43 8:16 61 60 9:05 50 24 42 33 04 8:14 41 40 23 32 03 7:13 31 30 22 6:12
        21 02 20 4:11 3:01 10 1:00""",
    11: """10:77 67 76 75 66 47 74 11:57 55 10:56 65 9:37 73 46 10:45 54 35 53 8:27 72 9:64 07 7:71 8:17 70 36 63 60
        9:44 25 52 05 8:15 7:62 8:26 06 7:16 61 8:51 34 50 9:43 33 8:24 42 14 41 04 40 7:23 32 6:13 31 7:03 30 6:22 5:21
        4:12 5:02 20 3:11 01 10 2:00""",
    12: """10:77 67 9:76 57 75 66 47 74 65 8:56 37 9:73 55 8:27 72 46 64 17 71 9:07 70 8:36 63 45 54 44 9:06 05 7:26 62
        61 8:16 60 35 53 25 52 7:15 51 34 43 8:50 04 7:24 42 14 6:33 41 23 32 7:40 03 6:30 5:13 31 22 4:12 21 5:02 20
        4:00 3:11 01 10""",
    13: """19:fe fc 18:fd 17:ed 16:ff ef df ee cf de bf fb ce dc 17:af e9 15:ec dd 16:fa cd 15:be eb 9f f9 ea bd db 8f
        f8 cc 16:ae 9e 15:8e 16:7f 7e 14:f7 da 15:ad bc cb f6 14:6f e8 5f 9d d9 f5 e7 ac bb 4f f4 15:ca e6 14:f3 13:3f
        14:8d d8 13:2f f2 14:6e 9c 13:0f 14:c9 5e 13:ab 14:7d d7 13:4e 14:c8 d6 13:3e b9 14:9b aa 12:1f f1 f0 13:ba e5
        e4 8c 6d e3 12:e2 13:2e 0e 12:1e e1 13:e0 5d d5 7c c7 4d 8b b8 d4 9a a9 6c 12:c6 3d 13:d3 7b 12:2d d2 1d b7
        13:5c c5 99 7a 12:c3 13:a7 97 12:4b 11:d1 12:0d d0 8a a8 4c c4 6b b6 11:3c 2c c2 5b 12:b5 89 11:1c c1 12:98 0c
        11:c0 12:b4 6a a6 79 11:3b b3 12:88 5a 11:2b 12:a5 69 11:a4 12:78 87 11:94 12:77 76 10:b2 1b b1 11:0b b0 96 4a
        3a a3 59 95 10:2a a2 1a a1 11:0a 68 10:a0 11:86 49 10:93 11:39 58 85 67 10:29 92 11:57 75 10:38 83 11:66 47 74
        56 65 73 9:19 91 10:09 90 48 84 72 11:46 64 9:28 82 18 10:37 27 9:17 71 10:55 07 70 36 63 45 54 26 62 35 8:81
        9:08 80 16 61 06 60 10:53 44 9:25 52 05 8:15 51 9:34 43 50 24 42 33 8:14 7:41 8:04 40 23 32 7:13 31 03 30 22
        6:12 21 02 20 4:11 01 3:10 1:00""",
    15: """13:ff ef fe df 12:ee 13:fd cf fc de ed bf 12:fb 13:ce ec 12:dd af fa be eb cd dc 9f f9 ea bd db 8f f8 cc 9e
        e9 7f f7 ad da bc 6f 13:ae 0f 11:cb f6 12:8e e8 5f 9d 11:f5 7e e7 ac ca bb 12:d9 8d 11:4f f4 3f f3 d8 e6 2f f2
        12:6e f0 11:1f f1 9c c9 5e ab ba e5 7d d7 4e e4 8c c8 3e 6d d6 e3 9b b9 2e aa e2 1e e1 12:0e e0 11:5d d5 7c c7
        4d 8b 10:d4 11:b8 9a a9 6c c6 3d 10:d3 d2 11:2d 0d 10:1d 7b b7 d1 11:5c d0 10:c5 8a a8 4c c4 6b b6 11:99 0c
        10:3c c3 7a a7 a6 11:c0 0b 9:c2 10:2c 5b b5 1c 89 98 c1 4b b4 6a 3b 79 9:b3 10:97 88 2b 5a 9:b2 10:a5 1b 9:b1
        10:b0 69 96 4a a4 78 87 3a 9:a3 59 95 2a a2 1a a1 10:0a a0 9:68 86 49 94 39 93 10:77 09 9:58 85 29 67 76 92 8:91
        9:19 90 48 84 57 75 38 83 66 47 8:28 82 18 81 9:74 08 80 56 65 37 73 46 8:27 72 64 17 55 71 9:07 70 8:36 63 45
        54 26 62 16 9:06 60 8:35 7:61 8:53 44 7:25 52 15 51 8:05 50 7:34 43 24 42 33 6:41 7:14 04 6:23 32 7:40 03 6:13
        31 30 5:22 12 21 02 20 3:11 4:01 10 3:00""",
    16: """11:ef fe df fd cf fc bf fb 10:af 11:fa 9f f9 f8 10:8f 7f f7 6f f6 8:ff 10:5f f5 9:4f f4 f3 f0 10:3f 16:ce
        17:ec dd 15:de e9 16:ea d9 14:ee 15:ed eb 14:be cd 15:dc db 14:ae cc 15:ad da 7e ac 14:ca 15:c9 7d 14:5e 13:bd
        8:f2 9:2f 0f 8:1f f1 13:9e 14:bc cb 8e e8 9d e7 bb 8d d8 6e 13:e6 9c 14:ab ba e5 d7 13:4e 14:e4 8c 13:c8 3e 6d
        14:d6 9b b9 aa 13:e1 d4 14:b8 a9 13:7b 14:b7 d0 12:e3 13:0e e0 5d d5 7c c7 4d 8b 9a 6c c6 3d 5c c5 12:0d 13:8a
        a8 99 4c b6 7a 12:3c 13:5b 89 12:1c c0 13:98 79 11:e2 12:2e 1e d3 2d d2 d1 3b 13:97 88 11:1d 12:c4 6b c3 a7
        11:2c 12:c2 b5 c1 0c 4b b4 6a a6 11:b3 12:5a a5 11:2b b2 1b b1 12:0b b0 69 96 4a a4 78 87 11:a3 12:3a 59 11:2a
        12:95 68 11:a1 12:86 77 11:94 12:49 57 11:67 10:a2 1a 11:0a a0 39 93 58 85 10:29 92 11:76 09 10:19 91 11:90 48
        84 75 38 83 66 28 10:82 11:47 74 10:18 81 80 11:08 56 10:37 73 11:65 46 10:27 72 11:64 55 10:07 9:17 71 10:70 36
        63 45 54 26 9:62 16 61 10:06 60 9:53 10:35 44 9:25 52 8:51 9:15 05 34 43 50 24 42 33 8:14 41 9:04 40 8:23 32
        7:13 31 8:03 30 7:22 6:12 21 02 20 4:11 01 3:10 1:00""",
    24: """8:ef fe df fd cf fc bf fb 7:fa 8:af 9f 7:f9 f8 8:8f 7f 7:f7 6f f6 5f f5 4f f4 3f f3 2f f2 f1 8:1f f0 9:0f
        11:ee de ed ce ec dd be eb cd dc ae ea bd db cc 9e e9 ad da bc cb 8e e8 9d d9 7e e7 ac 4:ff 11:ca bb 8d d8 12:0e
        e0 11:0d 10:e6 11:6e 9c 10:c9 5e ba e5 11:ab 7d 10:d7 e4 8c c8 11:4e 2e 10:3e 6d d6 e3 9b b9 aa e2 1e e1 5d d5
        7c c7 4d 8b b8 d4 9a a9 6c c6 3d d3 2d d2 1d 7b b7 d1 5c c5 8a a8 99 4c c4 6b b6 11:d0 0c 10:3c c3 7a a7 2c c2
        5b b5 1c 89 98 c1 4b 11:c0 0b 10:3b 11:b0 0a 10:1a 9:b4 10:6a a6 79 97 11:a0 09 10:90 9:b3 88 10:2b 5a 9:b2
        10:a5 1b b1 69 9:96 a4 10:4a 78 9:87 3a a3 59 95 2a a2 a1 68 86 77 49 94 39 93 58 85 29 67 76 92 19 91 48 84 57
        75 38 83 66 28 82 18 47 74 81 10:08 80 9:56 65 17 10:07 70 8:73 9:37 27 8:72 46 64 55 71 36 63 45 54 26 62 16 61
        9:06 60 8:35 53 44 25 52 15 9:05 50 7:51 8:34 43 7:24 42 33 14 41 8:04 40 7:23 32 6:13 31 7:03 30 6:22 5:12 21
        6:02 20 4:11 01 10 00""",
}
_QUAD_CODES = {32: "6:b f d e 7 5 5:9 6 3 a c 4:2 1 4 8 1:0", 33: "4:f e d c b a 9 8 7 6 5 4 3 2 1 0"}

FIRST_QUAD_TABLE = 32
LONGEST_CODE_BITS = 19
ESCAPE = 15  # From table 16 on, this magnitude is followed by more bits, which are added to it.
ESCAPE_BITS = np.array([0] * 16 + [1, 2, 3, 4, 6, 8, 10, 13] + [4, 5, 6, 7, 8, 9, 11, 13] + [0, 0])
POWERS = (np.arange(ESCAPE + 2**13) ** (4 / 3)).astype(np.float32)  # The value that each magnitude stands for.

_MOST_PEEK_BITS = 10  # Few codes are longer, and the tables that a file uses still fit the first cache.

# For each table that a granule can name: how many bits to look up, where in LOOKUP, and its first line in CODES.
TABLES = np.zeros((len(ESCAPE_BITS), 3), np.int64)


def _parsed(codebook: str) -> list[tuple[int, int, int]]:
    """Where each code ends among the numbers of LONGEST_CODE_BITS, with its length and its symbol."""
    codes = []
    end = 0
    length = 0
    for item in codebook.split():
        new_length, _, symbol = item.rpartition(":")
        length = int(new_length or length)
        end += 1 << LONGEST_CODE_BITS - length
        codes.append((end, length, int(symbol, 16)))
    return codes


def _lookup(table: int, codes: list[tuple[int, int, int]], peek_bits: int) -> list[int]:
    """For each value of the next bits: 256 times the symbol, plus the length of its code and signs.

    Where those bits do not settle that, the length is 0, and the place of the first code to try is in the symbol's.
    """
    entries: list[int] = []
    for place, (end, length, symbol) in enumerate(codes):
        magnitudes = divmod(symbol, 16)
        signs = symbol.bit_count() if table in _QUAD_CODES else 2 - magnitudes.count(0)
        is_settled = length <= peek_bits and not (ESCAPE_BITS[table] and ESCAPE in magnitudes)
        entries_so_far = -(-end >> LONGEST_CODE_BITS - peek_bits)
        entries += [256 * symbol + length + signs if is_settled else 256 * place] * (entries_so_far - len(entries))
    return entries


def _joined() -> tuple[list[int], list[tuple[int, int, int]]]:
    lookups: list[int] = []
    all_codes: list[tuple[int, int, int]] = []
    for table, codebook in (_PAIR_CODES | _QUAD_CODES).items():
        codes = _parsed(codebook)
        peek_bits = min(_MOST_PEEK_BITS, max(length for _, length, _ in codes))
        sharing = 8 if ESCAPE_BITS[table] else 1  # They differ only in their escapes.
        TABLES[table : table + sharing] = peek_bits, len(lookups), len(all_codes)
        lookups += _lookup(table, codes, peek_bits)
        all_codes += codes
    return lookups, all_codes


def _signed(values: int, bits_each: int) -> Floats:
    """The values of each symbol, for each setting of the last `values` bits. The signs are the very last of those."""
    symbols, last_bits, places = np.ogrid[: 1 << values * bits_each, : 1 << values, values - 1 : -1 : -1]
    magnitudes = symbols >> places * bits_each & (1 << bits_each) - 1
    later_signs = np.count_nonzero(magnitudes, axis=2, keepdims=True) - np.cumsum(magnitudes > 0, axis=2)
    return np.asarray(np.where(last_bits >> later_signs & 1, -POWERS[magnitudes], POWERS[magnitudes]))


LOOKUP, CODES = (np.array(items, kind) for items, kind in zip(_joined(), (np.uint16, np.int32), strict=True))
PAIRS, QUADS = _signed(2, 4), _signed(4, 1)
