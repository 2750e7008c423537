"""MP3, and AAC without a container, where tags or stray bytes lie between the frames or several files were joined."""

import itertools
import re
from typing import BinaryIO, NamedTuple

from wavefeed.media.beginnings import Ranges, after_tags, starts_a_file
from wavefeed.media.packets import mp3
from wavefeed.media.packets.index import Bytes, Content

_CANDIDATE = re.compile(b"\xff[\xe2\xe3\xf2\xf3\xfa\xfb\xf0\xf1\xf8\xf9]|ID3[\2-\4]\0|RIFF|FORM|fLaC|OggS")
_LEAST_FRAMES = 3  # Fewer in a row may be chance.
_LENGTH_TAGS = (b"Xing", b"Info")


class _Frame(NamedTuple):
    first: int
    end: int
    kind: tuple[int, ...]  # Frames of one file share it: it holds their rate and channels.
    side_bytes: int = 0  # MP3's header with its side information, behind which a length tag would lie.


def files_from(file: BinaryIO, place: int) -> list[Ranges]:
    """Up to the next file of another format."""
    data = Content(file).whole()
    frames = list[_Frame]()
    while found := _CANDIDATE.search(data.data, place):
        place = found.start()
        if run := _mp3_run(data, place) or _aac_run(data.data, place):
            frames += run
            place = after_tags(file, run[-1].end)
        elif starts_a_file(file, place):
            break
        else:
            place = max(place + 1, after_tags(file, place))
    starts = sorted({*_file_starts(data.data, frames), len(frames)})
    return [_ranges(frames[first:end]) for first, end in itertools.pairwise(starts)]


def _file_starts(data: memoryview, frames: list[_Frame]) -> set[int]:
    """By their frames' numbers. A file begins with a length tag, or where the last tag's count runs out."""
    starts = set()
    for number, frame in enumerate(frames):
        tag = bytes(data[frame.first + frame.side_bytes :][:12]) if frame.side_bytes else b""
        if number == 0 or frame.kind != frames[number - 1].kind or tag.startswith(_LENGTH_TAGS):
            starts.add(number)
        if tag.startswith(_LENGTH_TAGS) and tag[7] & 1:
            after = number + 1 + int.from_bytes(tag[8:12])
            # A file's first frame borrows no bytes from those before it. If this one does, the count was wrong.
            if number + _LEAST_FRAMES < after <= len(frames) - _LEAST_FRAMES and not _borrows(data, frames[after]):
                starts.add(after)
    return starts


def _borrows(data: memoryview, frame: _Frame) -> bool:
    checksum_bytes = 0 if data[frame.first + 1] & 1 else 2
    return data[frame.first + 4 + checksum_bytes] != 0


def _ranges(frames: list[_Frame]) -> Ranges:
    ranges = [frames[0][:2]]
    for first, end, *_ in frames[1:]:
        ranges += [(ranges.pop()[0] if ranges[-1][1] == first else first, end)]
    return ranges


def _mp3_run(data: Bytes, place: int) -> list[_Frame]:
    if (run := mp3.frames_from(data, place)) is None:
        return []
    kind = (run.rate, run.channels)
    side_bytes = mp3.header_bytes(run.rate, run.channels)
    return [_Frame(first, first + size, kind, side_bytes) for first, _, size, _ in run.packets[:-1].tolist()]


def _aac_run(data: memoryview, place: int) -> list[_Frame]:
    run: list[_Frame] = []
    while (header := int.from_bytes(data[place : place + 6])) >> 32 & 0xFFF6 == 0xFFF0:
        kind = (header >> 22 & 0x3F7,)
        size = header >> 5 & 0x1FFF
        if size < 7 or place + size > len(data) or (run and kind != run[0].kind):
            break
        run.append(_Frame(place, place + size, kind))
        place += size
    return run if len(run) >= _LEAST_FRAMES else []
