"""Ogg files where PyAV's libraries are not those that our kernels can call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media import ffmpeg
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.packets.index import CODECS
from wavefeed.media.packets.windows import can_decode
from wavefeed.media.resample import resampled_window
from wavefeed.media.sources import Media


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[Any]:
    """FFmpeg decodes Opus only at 48 kHz, so that is resampled."""
    with ffmpeg.audio_stream(media) as stream:
        name, rate = stream.codec_context.name, stream.codec_context.rate
    codec = "libopus" if "opus" in name else name
    if codec not in CODECS or can_decode(codec):
        raise BadMediaError.damaged("a packet of its audio cannot be decoded")
    if rate == info.rate:
        return ffmpeg.decode(media, info, start, count, room)
    own = info._replace(rate=rate, frames=info.frames * rate // info.rate)

    def read(first: int, length: int) -> NDArray[Any]:
        samples = ffmpeg.decode(media, own, first, length, np.empty(length * info.channels, np.float32))
        if samples.shape[1] != length:
            raise BadMediaError.damaged(f"it ends after {first + samples.shape[1]} of {own.frames} samples")
        return samples

    return resampled_window(read, own, info.rate, start, count)
