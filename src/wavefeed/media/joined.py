"""Reading a file that was joined from several: each by its own decoder, one after the other."""

import functools
import io
import itertools
from typing import Any, BinaryIO, NamedTuple

from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media import decode as decoders
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.joins import files_within
from wavefeed.media.plain_headers import unbuffered
from wavefeed.media.sources import Media, byte_range, bytes_at, identity


class _Part(NamedTuple):
    """It opens as a file of its own."""

    media: Media
    ranges: tuple[tuple[int, int], ...]

    def __call__(self) -> BinaryIO:
        (first, end), *others = self.ranges
        file: Any = unbuffered(self.media)
        if not others:
            return byte_range(file, first, end - first)
        with file:
            return io.BytesIO(b"".join(bytes_at(file, first, end - first) for first, end in self.ranges))


def probe(media: Media) -> MediaInfo:
    infos = [info for _, info in _parts(media)]
    return MediaInfo(*infos[0][:2], sum(info.frames for info in infos), "joined")


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[Any]:
    with unbuffered(media) as file:
        parts = _kept_parts(media, identity(file))
    if not parts or (*parts[0][1][:2], sum(own.frames for _, own in parts)) != info[:3]:
        raise BadMediaError.changed()
    out = room[: count * info.channels].reshape(-1, count)
    position = -start
    for part, own in parts:
        first = max(position, 0)
        end = min(position + own.frames, count)
        if first < end:
            out[:, first:end] = decoders.as_float(decoders.decode(part, own, first - position, end - first))
        position += own.frames
    return out


@functools.lru_cache(maxsize=256)
def _kept_parts(media: Media, _version: object) -> list[tuple[_Part, MediaInfo]]:
    return _parts(media)


def _parts(media: Media) -> list[tuple[_Part, MediaInfo]]:
    with unbuffered(media) as file:
        found = files_within(file, thorough=True)
    parts: list[tuple[_Part, MediaInfo]] = []
    for ranges in found:
        part = _Part(media, tuple(ranges))
        place = f"byte {ranges[0][0]:,}"
        try:
            info = decoders.probe_single(part)
        except BadMediaError as error:
            if len(found) == 1:
                raise BadMediaError(f"has a gap at byte {ranges[0][1]:,}, and {error}") from error
            raise BadMediaError(f"was joined from several files, and the one at {place} {error}") from error
        parts.append((part, info))
    parts = _at_one_rate(parts)
    for (_, before), (part, info) in itertools.pairwise(parts):
        if before[:2] != info[:2]:
            raise BadMediaError(
                f"was joined from files that differ: {before.channels} channel(s) at {before.rate} Hz, "
                f"then {info.channels} at {info.rate} Hz. Split it at byte {part.ranges[0][0]:,}."
            )
    return parts


def _at_one_rate(parts: list[tuple[_Part, MediaInfo]]) -> list[tuple[_Part, MediaInfo]]:
    """Opus files that were made from different rates are all decoded at the highest."""
    rate = max((info.rate for _, info in parts), default=0)
    return [
        (part, decoders.probe_opus_at(part, rate) or info)
        if info.decoder == "ogg" and info.rate < rate
        else (part, info)
        for part, info in parts
    ]
