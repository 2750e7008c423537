"""The headers of plain WAV and FLAC files, which libsndfile takes several times as long to read.

Anything unusual gives None, and is left to the decoders.
"""

import os
import struct
from typing import BinaryIO

from wavefeed.media.info import MediaInfo
from wavefeed.media.sources import Media, bytes_at

HEAD_BYTES = 512
PLACEHOLDER_BYTES = 0x7FFF0000  # Programs that write WAV to a pipe declare a size of at least this, or 0.
_WAV_CODINGS = {(1, 8), (1, 16), (1, 24), (1, 32), (3, 32), (3, 64)}  # PCM and float, with their bits.


def unbuffered(media: Media) -> BinaryIO:
    # pathlib and a buffer would take as long as the reading.
    return open(media, "rb", buffering=0) if isinstance(media, str) else media()  # noqa: PTH123


def probe(media: Media) -> MediaInfo | None:
    with unbuffered(media) as file:
        return parsed(file, file.read(HEAD_BYTES))


def parsed(file: BinaryIO, head: bytes) -> MediaInfo | None:
    size = file.seek(0, os.SEEK_END)
    found = _wav(head, size) or _flac(head)
    if found and head.startswith(b"fLaC") and flac_has_room_for_more(file, head, size):
        return None
    return MediaInfo(*found, "libsndfile") if found and all(found) else None


def flac_has_room_for_more(file: BinaryIO, head: bytes, size: int) -> bool:
    """Whether the file is larger than its frames can be, as most are that have another joined to them."""
    samples = int.from_bytes(head[21:26]) & (1 << 36) - 1
    block = max(1, int.from_bytes(head[8:10]))
    spare = size - -(-samples // block) * int.from_bytes(head[15:18])
    place = 4
    while place < spare:  # Blocks of metadata.
        header = head[place : place + 4] if place + 4 <= len(head) else bytes_at(file, place, 4)
        place += 4 + int.from_bytes(header[1:])
        if header >= b"\x80" or not any(header):
            break
    return place < spare


def _wav(head: bytes, size: int) -> tuple[int, int, int] | None:
    """The rate, the channels and the frames."""
    if len(head) < 44 or head[:4] + head[8:16] != b"RIFFWAVEfmt ":
        return None
    chunk_bytes, coding, channels, rate, _, frame_bytes, bits = struct.unpack_from("<IHHIIHH", head, 16)
    if (coding, bits) not in _WAV_CODINGS or not 0 < frame_bytes == channels * bits // 8:
        return None
    place = 20 + chunk_bytes
    while place + 8 <= len(head):
        name, chunk_bytes = struct.unpack_from("<4sI", head, place)
        place += 8 + chunk_bytes
        if name == b"data":
            is_whole = place == size == 8 + int.from_bytes(head[4:8], "little")
            return (rate, channels, chunk_bytes // frame_bytes) if is_whole else None
    return None


def _flac(head: bytes) -> tuple[int, int, int] | None:
    fields = int.from_bytes(head[18:26], "big")
    bits = (fields >> 36 & 31) + 1
    if len(head) < 44 or head[:8] not in (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22") or bits not in (16, 24):
        return None
    return fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1
