"""Decoding with libsndfile."""

import contextlib
import os
import re
from collections.abc import Iterator

import numpy as np
import soundfile
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.plain_headers import PLACEHOLDER_BYTES
from wavefeed.media.sources import Media, opened

_UNKNOWN_FRAMES = 2**62
_SHORT_CHUNK = re.compile(r"^ *(?:data|SSND|riff|Riff size|Data Size) +: (\d+) \(should be (\d+)\)", re.MULTILINE)
_SPHERE_FRAMES = re.compile(rb"\nsample_count -i (\d+)")
_OGG_PAGE_FRAMES = 255 * 4096
_SKIPPED_AT_ONCE = 1 << 16


def probe(media: Media) -> MediaInfo | None:
    """None where libsndfile cannot open the file or cannot be trusted with its length, as with any MP3 or Ogg."""
    try:
        with _open(media) as file:
            if file.format == "OGG" or file.subtype.startswith("MPEG") or not 0 < file.frames < _UNKNOWN_FRAMES:
                return None
            _refuse_if_cut(file, media)
            return MediaInfo(file.samplerate, file.channels, file.frames, "libsndfile")
    except soundfile.LibsndfileError:
        return None


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[np.generic]:
    """Up to `count` frames as channels × frames, inside `room`: int16 for 16-bit PCM, otherwise float32."""
    try:
        if start:
            with contextlib.suppress(soundfile.LibsndfileError):  # Seeks fail in some files that read well.
                return _read(media, info, start, count, room, seeking=True)
        return _read(media, info, start, count, room, seeking=False)
    except soundfile.LibsndfileError as error:
        raise BadMediaError.damaged(error.error_string) from error


def _read(media: Media, info: MediaInfo, start: int, count: int, room: Floats, *, seeking: bool) -> NDArray[np.generic]:
    with _open(media) as file:  # A new handle each time: a reused Vorbis handle seeks to wrong places.
        if (file.samplerate, file.channels, file.frames) != info[:3]:
            raise BadMediaError.changed()
        position = start if seeking and file.seekable() else 0
        # A stored pack or tar index may hold libsndfile's length for Ogg. A seek into the last page goes astray.
        if file.subtype == "VORBIS":
            position = max(0, min(position, info.frames - _OGG_PAGE_FRAMES))
        if position:
            file.seek(position)
        for first in range(position, start, _SKIPPED_AT_ONCE):
            file.buffer_read(min(_SKIPPED_AT_ONCE, start - first), "float32")
        flat = room.view(np.int16) if file.subtype == "PCM_16" else room
        frames: NDArray[np.generic] = file.read(out=flat[: count * info.channels].reshape(count, info.channels))
        return frames.T


def _refuse_if_cut(file: soundfile.SoundFile, media: Media) -> None:
    """libsndfile takes a cut file for a shorter one, and says so only in its log, if at all."""
    sizes = _SHORT_CHUNK.search(file.extra_info)
    if sizes and int(sizes[2]) + 1 < int(sizes[1]) < PLACEHOLDER_BYTES:  # The last byte may be padding.
        raise BadMediaError.damaged(f"cut short at {sizes[2]} of {sizes[1]} bytes")
    if file.format == "NIST":
        with opened(media) as raw:
            declared = _SPHERE_FRAMES.search(raw.read(1024))
        # Some writers count the samples of all channels.
        if declared and file.frames < int(declared[1]) != file.frames * file.channels:
            raise BadMediaError.damaged(f"cut short at {file.frames} of {int(declared[1])} samples")


@contextlib.contextmanager
def _open(media: Media) -> Iterator[soundfile.SoundFile]:
    # Never by name, so that only the content decides the format. libsndfile closes a descriptor, even when it fails.
    if isinstance(media, str):
        with soundfile.SoundFile(os.open(media, os.O_RDONLY | getattr(os, "O_BINARY", 0))) as file:
            yield file
    else:
        with media() as raw, soundfile.SoundFile(raw) as file:
            yield file
