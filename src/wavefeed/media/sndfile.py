"""Decoding with libsndfile, the first choice."""

import os
import re

import numpy as np
import soundfile
from numpy.typing import NDArray

from wavefeed.media.info import BadMediaError, MediaInfo

_UNKNOWN_FRAMES = 2**62
_PLACEHOLDER_BYTES = 0x7FFF0000  # Programs that write WAV to a pipe declare a size of at least this, or 0.
_SHORT_DATA_CHUNK = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)


def probe(path: str) -> MediaInfo | None:
    """None where libsndfile cannot open the file or cannot be trusted with its length, as with any MP3."""
    try:
        with _open(path) as file:
            if file.subtype.startswith("MPEG") or not 0 < file.frames < _UNKNOWN_FRAMES:
                return None
            sizes = _SHORT_DATA_CHUNK.search(file.extra_info)
            if sizes and int(sizes[2]) + 1 < int(sizes[1]) < _PLACEHOLDER_BYTES:  # The last byte may be padding.
                raise BadMediaError.damaged(f"cut short at {sizes[2]} of {sizes[1]} bytes of samples")
            return MediaInfo(file.samplerate, file.channels, file.frames, "libsndfile")
    except soundfile.LibsndfileError:
        return None


def decode(path: str, info: MediaInfo, start: int, count: int, room: NDArray[np.float32]) -> NDArray[np.generic]:
    """Up to `count` frames as channels × frames, inside `room`: int16 for 16-bit PCM, otherwise float32."""
    try:
        with _open(path) as file:  # A new handle each time: a reused Vorbis handle seeks to wrong places.
            if (file.samplerate, file.channels, file.frames) != info[:3]:
                raise BadMediaError.changed()
            if start and file.seekable():
                file.seek(start)
            elif start:
                file.read(start, "float32")
            flat = room.view(np.int16) if file.subtype == "PCM_16" else room
            frames: NDArray[np.generic] = file.read(out=flat[: count * info.channels].reshape(count, info.channels))
            return frames.T
    except soundfile.LibsndfileError as error:
        raise BadMediaError.damaged(error.error_string) from error


def _open(path: str) -> soundfile.SoundFile:
    # By descriptor, so that only the content decides the format. libsndfile closes it, even when it fails.
    return soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
