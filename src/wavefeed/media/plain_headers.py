"""The headers of plain WAV and FLAC files, which libsndfile takes several times as long to open.

Anything unusual gives None, and is left to the decoders.
"""

import os
import struct

from wavefeed.media.info import MediaInfo

_HEAD_BYTES = 512
_WAV_CODINGS = {(1, 8), (1, 16), (1, 24), (1, 32), (3, 32), (3, 64)}  # PCM and float, with their bits.


def probe(path: str) -> MediaInfo | None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        head, size = os.read(descriptor, _HEAD_BYTES), os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)
    if len(head) < 44:
        return None
    found = _wav(head, size) if head[:4] + head[8:16] == b"RIFFWAVEfmt " else _flac(head)
    return MediaInfo(*found, "libsndfile") if found and all(found) else None


def _wav(head: bytes, size: int) -> tuple[int, int, int] | None:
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
    if head[:8] not in (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22") or (fields >> 36 & 31) + 1 not in (16, 24):
        return None
    return fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1
