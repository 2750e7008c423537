"""Reading one file, with the decoder that its content calls for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.media import npy, sndfile
from wavefeed.media.info import BadMediaError, MediaInfo

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4", ".oga", ".ogg"}
    | {".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm"}
)
PCM16_SCALE = 32768


def probe(path: str) -> MediaInfo:
    if path.lower().endswith(".npy"):
        return npy.probe(path)
    if info := sndfile.probe(path):
        return info
    from wavefeed.media import ffmpeg  # Large, and most corpora never need it.

    return ffmpeg.probe(path)


def decode(path: str, info: MediaInfo, start: int, count: int, room: NDArray[np.float32] | None = None) -> NDArray[Any]:
    """Exactly `count` finite frames from `start`, channels × frames: int16 for 16-bit PCM, otherwise float32.

    The result lies in `room`, which must hold `count` × channels values.
    """
    if info.decoder == "ffmpeg":
        from wavefeed.media import ffmpeg

        read = ffmpeg.decode
    else:
        read = npy.decode if info.decoder == "numpy" else sndfile.decode
    samples = read(path, info, start, count, np.empty(count * info.channels, np.float32) if room is None else room)
    if samples.shape[1] != count:
        raise BadMediaError.damaged(f"it ends after {start + samples.shape[1]} of {info.frames} samples")
    if samples.dtype != np.int16 and not np.isfinite(samples).all():
        raise BadMediaError("holds NaN or infinite values. Replace the file.")
    return samples


def as_float(samples: NDArray[Any]) -> NDArray[np.float32]:
    return samples * np.float32(1 / PCM16_SCALE) if samples.dtype == np.int16 else samples
