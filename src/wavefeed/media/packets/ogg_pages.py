"""The pages of one stream in an Ogg file (RFC 3533), and where the packets on them begin."""

import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.crc import ogg_crc
from wavefeed.dsp.foreign import array_at, as_int, ints_at, longs_at, move_bytes
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.packets.index import Bytes, Content, Pages
from wavefeed.media.request import read, take

PAGE = np.dtype(
    [
        ("offset", np.int64),  # Of its body, in the stream's bodies laid end to end.
        ("place", np.int64),  # Of its header, in the file.
        ("granule", np.int64),  # The time at which its last whole packet ends, or −1.
        ("packets", np.int64),  # How many have ended on it or before.
        ("sequence", np.int32),
        ("flags", np.int32),
    ]
)
CONTINUES, BEGINS, ENDS = 1, 2, 4  # A page's flags: it continues a packet, or it begins or ends its stream.
MARK = b"OggS\0"
HEAD_BYTES = 16  # Enough of a packet to tell its length in samples.

HEADER_BYTES = 27
FLAGS, GRANULE, SERIAL, SEQUENCE, _CHECKSUM = 5, 6, 14, 18, 22
_MARK_NUMBER = int.from_bytes(MARK[:4], "little")
_MOST_PAGE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 24
_PROGRESS = np.dtype(
    [(name, np.int64) for name in ("serial", "place", "offset", "packets", "is_in_packet", "is_past_beginnings")]
)


class OggStream(NamedTuple):
    """A stream's whole packets.

    Attributes:
        pages: PAGE records. One more follows the last, whose `place` is where the sound pages end.
        offsets: Where each packet begins among the pages' bodies, and where the last one ends.
        heads: The first HEAD_BYTES of each packet.
    """

    pages: Pages
    offsets: Integers
    heads: Bytes


def stream_of(content: Content, marks: tuple[bytes, ...]) -> OggStream | None:
    """The first stream whose first packet has one of these marks, up to any damage or the next file's beginning."""
    if content.size <= _CHUNK_BYTES:
        content.whole()
    serial = _serial_of(content.part(0, _MOST_PAGE_BYTES).tobytes(), marks)
    if serial is None:
        return None
    progress = np.zeros(1, _PROGRESS)
    progress["serial"] = serial
    chunks = []
    while True:
        first = int(progress["place"][0])
        chunks.append(_walked(content.part(first, first + _CHUNK_BYTES), progress))
        has_stopped_early = progress["place"][0] < first + _CHUNK_BYTES - _MOST_PAGE_BYTES
        if has_stopped_early or first + _CHUNK_BYTES >= content.size:
            break
    _, place, offset, count, *_ = progress[0].item()
    pages = np.concatenate([*(chunk.pages for chunk in chunks), np.array([(offset, place, -1, count, 0, 0)], PAGE)])
    offsets = np.concatenate([*(chunk.offsets for chunk in chunks), [offset]])
    heads = np.concatenate([chunk.heads for chunk in chunks])
    return OggStream(pages, offsets[: count + 1], heads[:count])


def part(content: Content, pages: Pages, first: int, end: int) -> Bytes:
    """The packets' bytes between two offsets. Fewer if a page is damaged."""
    first_page = pages[bisect.bisect_right(pages["offset"], first) - 1]
    end_page = pages[bisect.bisect_left(pages["offset"], end)]
    paged = content.part(first_page["place"], end_page["place"])
    bodies = np.empty_like(paged)
    copied = _copy_bodies(paged, bodies)
    return bodies[:copied][first - first_page["offset"] : end - first_page["offset"]]


def _serial_of(data: bytes, marks: tuple[bytes, ...]) -> int | None:
    """The first pages of all streams, such as video and sound, come before any other."""
    place = 0
    while data.startswith(MARK + bytes([BEGINS]), place) and place + HEADER_BYTES <= len(data):
        lacing = place + HEADER_BYTES
        body = lacing + data[lacing - 1]
        if data.startswith(marks, body):
            return int.from_bytes(data[place + SERIAL : place + SEQUENCE], "little", signed=True)
        place = body + sum(data[lacing:body])
    return None


def _walked(data: Bytes, progress: NDArray[np.void]) -> OggStream:
    most_pages, most_packets = _count(data)
    pages = np.empty(most_pages, PAGE)
    offsets = np.empty(most_packets, np.int64)
    heads = np.zeros((most_packets, HEAD_BYTES), np.uint8)
    page_count, packet_count = _walk(data, progress, pages, offsets, heads)
    return OggStream(pages[:page_count], offsets[:packet_count], heads[:packet_count])


@subroutine
def page_at(data: Bytes, place: int) -> tuple[int, int]:
    """Where the page's body begins and ends. Zeros unless a whole page lies there."""
    lacing = place + HEADER_BYTES
    if lacing > len(data) or ints_at(as_int(data.ctypes.data) + place)[0] != _MARK_NUMBER:
        return 0, 0
    body = end = lacing + as_int(data[lacing - 1])
    for segment in data[lacing:body]:
        end += as_int(segment)
    return (int(body), int(end)) if end <= len(data) else (0, 0)


@subroutine
def is_intact(page: Bytes) -> bool:
    """Its checksum is taken with zeros in its own place. Adding it to itself makes those."""
    address = as_int(page.ctypes.data)
    stored = ints_at(address + _CHECKSUM)[0] & 0xFFFFFFFF
    before = ogg_crc(address, _CHECKSUM, 0)
    swapped = before >> 24 | before >> 8 & 0xFF00 | before << 8 & 0xFF0000 | before << 24 & 0xFF000000
    return bool(ogg_crc(address + _CHECKSUM, len(page) - _CHECKSUM, swapped ^ stored) == stored)


@subroutine
def count_pages(data: Bytes) -> tuple[int, int]:
    """The most pages and packets that `_walk` can find."""
    place = pages = packets = 0
    while True:
        body, end = page_at(data, place)
        if not end:
            return pages, packets + 1
        for segment in data[place + HEADER_BYTES : body]:
            packets += segment < 255
        pages += 1
        place = end


@kernel
def _count(data: Bytes) -> tuple[int, int]:
    return count_pages(data)


@kernel
def _walk(
    data: Bytes,
    progress: NDArray[np.void],
    pages: Pages,
    offsets: Integers,
    heads: Bytes,
) -> tuple[int, int]:
    """Notes the stream's pages and the packets that begin on them, and counts both. `progress` spans the chunks."""
    so_far = progress[0]
    address = as_int(data.ctypes.data)
    place = page = packet = 0
    while True:
        body, end = page_at(data, place)
        if not end or not is_intact(data[place:end]):
            break
        flags = data[place + FLAGS]
        if not flags & BEGINS:
            so_far.is_past_beginnings = 1
        elif so_far.is_past_beginnings:
            break
        if ints_at(address + place + SERIAL)[0] == so_far.serial:
            noted = pages[page]
            noted.offset = so_far.offset
            noted.place = so_far.place + place
            noted.granule = longs_at(address + place + GRANULE)[0]
            noted.sequence = ints_at(address + place + SEQUENCE)[0]
            noted.flags = flags
            for segment in data[place + HEADER_BYTES : body]:
                size = as_int(segment)
                if not so_far.is_in_packet:
                    offsets[packet] = so_far.offset
                    move_bytes(heads[packet].ctypes.data, address + body, min(int(size), HEAD_BYTES))
                    packet += 1
                so_far.is_in_packet = size == 255
                so_far.packets += size < 255
                so_far.offset += size
                body += int(size)
            noted.packets = so_far.packets
            page += 1
        place = end
    so_far.place += place
    return page, packet


@subroutine
def _move_bodies(paged: Bytes, out: Bytes) -> int:
    """Those of the first page's stream, up to any page that is cut short or fails its checksum. Counts the bytes."""
    address = as_int(paged.ctypes.data)
    place = copied = 0
    while True:
        body, end = page_at(paged, place)
        if not end:
            return copied
        if ints_at(address + place + SERIAL)[0] == ints_at(address + SERIAL)[0]:
            if not is_intact(paged[place:end]):
                return copied
            move_bytes(as_int(out.ctypes.data) + copied, address + body, end - body)
            copied += end - body
        place = end


@kernel
def _copy_bodies(paged: Bytes, out: Bytes) -> int:
    return _move_bodies(paged, out)


@subroutine
def _pages_before(pages: Pages, offset: int) -> int:
    """How many begin before an offset."""
    low = 0
    high = len(pages)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if pages[middle].offset < offset else (low, middle)
    return low


@subroutine
def fetch_bodies(request: Value, pages: Pages, first: int, end: int) -> int:
    """The address of the packets' bytes between two offsets. 0 if a page is damaged."""
    first_page, end_page = pages[_pages_before(pages, first + 1) - 1], pages[_pages_before(pages, end)]
    size = end_page.place - first_page.place
    paged, bodies = take(request, size), take(request, size)
    if not bodies or not read(request, first_page.place, size, paged):
        return 0
    copied = _move_bodies(array_at(paged, size, np.uint8), array_at(bodies, size, np.uint8))
    return int(bodies + first - first_page.offset) if copied >= end - first_page.offset else 0
