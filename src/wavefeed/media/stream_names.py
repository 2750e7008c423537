"""What the audio streams of an MP4 file are called."""

import json
import os
import re
from typing import BinaryIO

from wavefeed.media.ffmpeg import audio_stream
from wavefeed.media.joins import boxes
from wavefeed.media.sources import bytes_at, opened

# What encoders write when they are given no name.
_NO_NAME = re.compile(r".*(handler|core media|iso media|gpac|l-smash|#).*|(stem|track|audio|sound|stereo|)[ _-]?\d*")
_MOST_NAME_BYTES = 1 << 20


def stream_names(path: str) -> list[str | None]:
    """In lower case, from each stream's own tags, or else from the list that Native Instruments' format has."""
    with audio_stream(path) as first:
        tags = [{key.lower(): each for key, each in own.metadata.items()} for own in first.container.streams.audio]
    names = [_first_name(*map(own.get, ("title", "name", "handler_name"))) for own in tags]
    with opened(path) as file:
        listed = [None, *map(_first_name, _listed_stems(file))]  # The mixture comes first, and is not listed.
    return listed if len(listed) == len(names) and not any(names) else names


def _first_name(*tags: object) -> str | None:
    names = (tag.strip().lower() for tag in tags if isinstance(tag, str))
    return next((name for name in names if not _NO_NAME.fullmatch(name)), None)


def _listed_stems(file: BinaryIO) -> list[object]:
    first = 0
    end = file.seek(0, os.SEEK_END)
    for wanted in (b"moov", b"udta", b"stem"):
        first, end = next((box[1:] for box in boxes(file, first, end) if box[0] == wanted), (0, 0))
    try:
        return [stem["name"] for stem in json.loads(bytes_at(file, first, min(end - first, _MOST_NAME_BYTES)))["stems"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []
