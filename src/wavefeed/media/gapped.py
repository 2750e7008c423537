"""Reading a file whose timestamps jump over lost audio. Silence fills the gaps, so that later times stay right."""

import functools
from typing import Any

from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media import ffmpeg
from wavefeed.media.info import MediaInfo
from wavefeed.media.sources import Media, identity, opened


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[Any]:
    room[: count * info.channels] = 0
    with opened(media) as file:
        gaps = _kept_gaps(media, identity(file))
    return ffmpeg.decode(media, info, start, count, room, gaps)


@functools.lru_cache(maxsize=256)
def _kept_gaps(media: Media, _version: object) -> dict[int, int]:
    with ffmpeg.audio_stream(media) as stream:
        return ffmpeg.length_and_gaps(stream)[1]
