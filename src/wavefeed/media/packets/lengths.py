"""The lengths of plain M4A and WebM files from their own tables, as FFmpeg would decode them.

Opening a file with FFmpeg takes many times as long. Anything unusual gives None, and is left to it.
"""

import os
import struct
from typing import BinaryIO

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.bits import SLACK_BYTES
from wavefeed.dsp.foreign import as_int
from wavefeed.dsp.jit import brief_kernel
from wavefeed.media.info import MediaInfo
from wavefeed.media.packets.index import Bytes, Content
from wavefeed.media.packets.mp4_boxes import aac_length
from wavefeed.media.packets.webm import MOST_BYTES, opus_length
from wavefeed.media.sources import bytes_at

_MOST_BOXES = 16
_MOST_TABLE_BYTES = 1 << 26


def of_mp4(file: BinaryIO) -> MediaInfo | None:
    """Its boxes must fill the file, or another may be joined to it."""
    file_bytes = file.seek(0, os.SEEK_END)
    place = 0
    movies = []
    for _ in range(_MOST_BOXES):
        size, name = struct.unpack(">I4s", bytes_at(file, place, 8).ljust(8, b"\0"))
        if not 8 <= size <= file_bytes - place:
            break
        if name == b"moov":
            movies.append(file.read(size - 8) if size <= _MOST_TABLE_BYTES else b"")
        place += size
    found = np.zeros(3, np.int64)
    if place == file_bytes and len(movies) == 1:
        _describe_movie(np.frombuffer(movies[0] + bytes(SLACK_BYTES), np.uint8), file_bytes, found)
    return _info(found)


def of_webm(file: BinaryIO) -> MediaInfo | None:
    content = Content(file)
    found = np.zeros(3, np.int64)
    if content.size <= MOST_BYTES:
        _describe_segment(content.whole(), found)
    return _info(found)


def _info(found: Integers) -> MediaInfo | None:
    rate, channels, frames = found.tolist()
    return MediaInfo(rate, channels, frames, "ffmpeg") if frames > 0 else None


@brief_kernel
def _describe_movie(movie: Bytes, file_bytes: int, found: Integers) -> None:
    start = as_int(movie.ctypes.data)
    found[0], found[1], found[2] = aac_length((start, start + len(movie) - SLACK_BYTES), file_bytes)


@brief_kernel
def _describe_segment(data: Bytes, found: Integers) -> None:
    found[0], found[1], found[2] = opus_length(data)
