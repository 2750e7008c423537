"""Finding the files within a file that was joined from several, as by `cat`. Decoders would read only the first."""

import math
import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from wavefeed.media.beginnings import START_BYTES, STARTS, Ranges, after_tags, kind_of, starts_a_file
from wavefeed.media.info import BadMediaError
from wavefeed.media.plain_headers import HEAD_BYTES, PLACEHOLDER_BYTES, flac_has_room_for_more
from wavefeed.media.sources import bytes_at

# Where a header gives the size: the field's place and format, and the bytes that it leaves out.
_SIZES = {
    "wav": (4, "<I", 8),
    "rifx": (4, ">I", 8),
    "aiff": (4, ">I", 8),
    "rf64": (20, "<Q", 8),
    "w64": (16, "<Q", 0),
    "au": (8, ">I", 24),
}
_FRAME_START = re.compile(b"\xff[\xe2\xe3\xf2\xf3\xfa\xfb\xf0\xf1\xf8\xf9]")  # Of MP3, and of AAC without a container.
_SEARCH_BYTES = 1 << 20
_MOST_OGG_PAGE_BYTES = 1 << 16
_MOST_FILES = 10_000


def files_within(file: BinaryIO, *, thorough: bool = False) -> list[Ranges]:
    """Their bytes, without the tags and stray bytes between MP3's or AAC's frames. Empty for a single sound file.

    FLAC states no size. Unless it is `thorough`, it does not read all of such a file without a reason.
    """
    size = file.seek(0, os.SEEK_END)
    place = after_tags(file, 0)
    found = list[Ranges]()
    while place < size:
        head = bytes_at(file, place, HEAD_BYTES)
        if kind := kind_of(head):
            end = _end(file, kind, place, head, size, thorough)
            found.append([(place, end)])
        elif runs := _framed_files(file, place, head):
            found += runs
            end = runs[-1][-1][1]
        else:
            break
        if len(found) > _MOST_FILES:
            raise BadMediaError(f"was joined from over {_MOST_FILES:,} files, which is the limit. Split it.")
        place = _next_start(file, end, size)
    return found if sum(map(len, found)) > 1 else []


def refuse_joined(file: BinaryIO, end: int | None = None) -> None:
    """For a join that opening did not see. `end` is where the first file ends, if that is known."""
    size = file.seek(0, os.SEEK_END)
    if end is None:
        found = files_within(file, thorough=True)
        end = found[1][0][0] if len(found) > 1 else size
    if (place := _next_start(file, end, size)) < size:
        raise BadMediaError(f"was joined from several files. Split it at byte {place:,}, where the second begins.")


def holds_ogg_page(file: BinaryIO, first: int, end: int) -> bool:
    return _search(file, re.compile(b"OggS\0"), first, end) < end


def boxes(file: BinaryIO, place: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """MP4's boxes between two bytes: each one's name, and where its content starts and ends."""
    while place + 8 <= end:
        size, name, long_size = struct.unpack(">I4sQ", bytes_at(file, place, 16).ljust(16))
        size, header = (long_size, 16) if size == 1 else (size, 8)
        if not header <= size <= end - place:
            return
        yield name, place + header, place + size
        place += size


def _framed_files(file: BinaryIO, place: int, head: bytes) -> list[Ranges]:
    if not _FRAME_START.match(head.lstrip(b"\0")):
        return []
    from wavefeed.media.packets.framed import files_from  # It needs FFmpeg, which most corpora never load.

    return files_from(file, place)


def _next_start(file: BinaryIO, end: int, size: int) -> int:
    """Where another file begins behind one that ends at `end`; else `size`."""
    place = after_tags(file, end)
    head = bytes_at(file, place, HEAD_BYTES)
    if place >= size or kind_of(head) or _framed_files(file, place, head):
        return min(place, size)
    for start in STARTS.values():
        size = _search(file, start, end, size)
    return size


def _search(file: BinaryIO, pattern: re.Pattern[bytes], first: int, end: int) -> int:
    """The first match between two bytes; else `end`."""
    for place in range(first, end, _SEARCH_BYTES):
        if found := pattern.search(bytes_at(file, place, min(_SEARCH_BYTES, end - place) + START_BYTES)):
            return min(place + found.start(), end)
    return end


def _end(file: BinaryIO, kind: str, first: int, head: bytes, size: int, thorough: bool) -> int:
    """Where the file that begins at `first` ends. If it does not say, that is where the next of its kind begins."""
    if kind == "ogg":
        return _ogg_end(file, first, size)
    if kind == "flac" and not (thorough or first > 0 or flac_has_room_for_more(file, head, size)):
        return size
    end = _declared_end(file, kind, first, head, size) or size + 1
    if end <= size:
        place = after_tags(file, end)
        if place >= size or starts_a_file(file, place) or _FRAME_START.match(bytes_at(file, place, 2)):
            return end
    following = _search(file, STARTS[kind], first + 1, size)
    return min(end, following) if following < size else size


def _declared_end(file: BinaryIO, kind: str, first: int, head: bytes, size: int) -> int | None:
    if kind == "mp4":
        end = first
        for name, _, box_end in boxes(file, first, size):
            if name == b"ftyp" and end > first:
                break
            end = box_end
        return end
    if kind == "sphere":
        factors = re.findall(rb"\n(?:sample_count|channel_count|sample_n_bytes) -i (\d{1,12})", head)
        return first + 1024 + math.prod(map(int, factors)) if len(factors) == 3 else None
    if kind == "caf":
        end = first + 8
        while end + 12 <= size and not starts_a_file(file, end):
            end += 12 + int.from_bytes(bytes_at(file, end + 4, 8))
        return end
    if kind not in _SIZES:
        return None
    place, form, left_out = _SIZES[kind]
    (declared,) = struct.unpack_from(form, head.ljust(32), place)
    left_out = int.from_bytes(head[4:8]) if kind == "au" else left_out
    is_placeholder = declared < 32 or PLACEHOLDER_BYTES <= declared != size - first - left_out
    return None if is_placeholder else first + left_out + int(declared)


def _ogg_end(file: BinaryIO, first: int, size: int) -> int:
    """Streams that sound together all begin at once, so a later beginning is another file's."""
    place = first
    has_begun = False
    while (page := bytes_at(file, place, 27 + 255)).startswith(b"OggS\0"):
        if has_begun and STARTS["ogg"].match(page):
            return place
        place = place + _ogg_page_bytes(page)
        has_begun = not STARTS["ogg"].match(page)
    next_file = _search(file, STARTS["ogg"], max(first + 1, place - _MOST_OGG_PAGE_BYTES * (place > size)), size)
    is_damaged = holds_ogg_page(file, place, next_file)
    return next_file if is_damaged or place > size else place


def _ogg_page_bytes(page: bytes) -> int:
    segments = page[26] if len(page) > 26 else 0
    return 27 + segments + sum(page[27 : 27 + segments])
