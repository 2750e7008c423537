"""The packets of an Ogg file, with the rate, the delay and the length that libsndfile gives it."""

import ctypes
import struct
from typing import BinaryIO

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.foreign import call, ints_at, longs_at, move_bytes
from wavefeed.jit import kernel
from wavefeed.media.info import MediaInfo
from wavefeed.media.packets import xiph
from wavefeed.media.packets.index import PACKET, Bytes, Content, PacketIndex, Packets
from wavefeed.media.packets.libraries import addresses, function
from wavefeed.media.raw_opus import OPUS_RATES

_HEADER_BYTES = 27
_GRANULE, _SERIAL, _SEQUENCE, _CHECKSUM = 6, 14, 18, 22
_MARK = int.from_bytes(b"OggS", "little")
MOST_BYTES = 1 << 26  # In a larger file, libsndfile's search is quicker than reading every page.
_AV_CRC = int(addresses("av_crc")[0][0])
_CRC_TABLE = function("av_crc_get_table", ctypes.c_int)(3)  # AV_CRC_32_IEEE


def probe(file: BinaryIO) -> MediaInfo | None:
    found = index(Content(file))
    return MediaInfo(found.rate, found.channels, found.frames, "libsndfile") if found and found.frames > 0 else None


def index(content: Content) -> PacketIndex | None:
    """None unless the file is one whole stream of Opus or Vorbis, in mono or stereo, that starts at time 0."""
    if content.size > MOST_BYTES:
        return None
    paged = content.whole()
    page_count, packet_count = _walk(paged, np.empty((0, 3), np.int64), np.empty(0, PACKET))
    if packet_count < 4:
        return None
    pages, packets = np.zeros((page_count + 1, 3), np.int64), np.zeros(packet_count + 1, PACKET)
    _walk(paged, pages, packets)
    data = without_headers(paged)
    if len(data) != pages[-1, 0]:
        return None
    head, _, books = (data[offset : offset + size].tobytes() for offset, _, size, _ in packets[:3].tolist())
    if head.startswith(b"OpusHead") and len(head) >= 19:
        channels, delay, rate, gain, mapping = struct.unpack_from("<BHIhB", head, 9)
        rate = next((known for known in OPUS_RATES if known >= rate), xiph.OPUS_RATE)
        ticks, audio = xiph.OPUS_RATE // rate, packets[2:]
        if gain or mapping or not xiph.time_opus(audio, data, rate):
            return None
        pre_roll, has_feedback = int(xiph.OPUS_PRE_ROLL_SECONDS * rate), xiph.has_speech_mode(audio, data)
        found = PacketIndex("libopus", audio, rate, channels, 0, delay // ticks, pre_roll, has_feedback=has_feedback)
    elif head.startswith(b"\1vorbis") and len(head) == 30:
        channels, rate = struct.unpack_from("<BI", head, 11)
        ticks, delay, audio = 1, 0, packets[3:]
        no_comments = b"\3vorbis" + bytes(8) + b"\1"
        setup = bytes([2, len(head), len(no_comments)]) + head + no_comments + books
        if not xiph.time_vorbis(audio, data, setup):
            return None
        found = PacketIndex("vorbis", audio, rate, channels, 0, 0, xiph.VORBIS_PRE_ROLL, setup)
    else:
        return None
    # Each page notes the time at which its last whole packet ends. Only the last page may cut that short.
    ends = packets["start"][np.searchsorted(packets["offset"], pages[1:, 0], "right") - 1] * ticks
    granules = pages[:-1, 2]
    if channels not in (1, 2) or ((granules != ends) & (granules != -1))[:-1].any() or granules[-1] > ends[-1]:
        return None
    return found._replace(frames=int(granules[-1] - delay) // ticks, pages=pages)


def part(content: Content, pages: Integers, first: int, end: int) -> Bytes:
    """The packets' bytes between two offsets. Fewer if a page is damaged."""
    first_page, end_page = np.searchsorted(pages[:, 0], (first + 1, end))
    skipped, offset, _ = pages[first_page - 1]
    return without_headers(content.part(offset, pages[end_page, 1]))[first - skipped : end - skipped]


def without_headers(paged: Bytes) -> Bytes:
    data = np.empty_like(paged)
    return data[: _copy_bodies(_AV_CRC, _CRC_TABLE, paged, np.zeros(4, np.uint8), data)]


@kernel
def _walk(data: Bytes, pages: Integers, packets: Packets) -> tuple[int, int]:
    """Counts pages and packets, and notes them if there is room. Gives none unless the pages fill the file in order."""
    address = np.int64(data.ctypes.data)
    place = page = packet = offset = size = 0
    while place < len(data):
        lacing = place + _HEADER_BYTES
        if (
            lacing > len(data)
            or lacing + data[lacing - 1] > len(data)
            or ints_at(address + place)[0] != _MARK
            or ints_at(address + place + _SERIAL)[0] != ints_at(address + _SERIAL)[0]
            or ints_at(address + place + _SEQUENCE)[0] != page
        ):
            return 0, 0
        granule = longs_at(address + place + _GRANULE)[0]
        place = lacing + data[lacing - 1]
        for segment in data[lacing:place]:
            place += segment
            offset += segment
            size += segment
            if segment < 255:
                if len(packets):
                    packets[packet].size = size
                    packets[packet + 1].offset = offset
                packet += 1
                size = 0
        if len(pages):
            pages[page, 2] = granule
            pages[page + 1, 0] = offset
            pages[page + 1, 1] = place
        page += 1
    return (page, packet) if place == len(data) else (0, 0)


@kernel
def _copy_bodies(av_crc: int, table: int, paged: Bytes, zeros: Bytes, out: Bytes) -> int:
    """Stops at the first page that is cut short or fails its checksum. Returns the bytes copied."""
    address = np.int64(paged.ctypes.data)
    place = copied = 0
    while place + _HEADER_BYTES <= len(paged):
        body = place + _HEADER_BYTES + paged[place + _HEADER_BYTES - 1]
        end = body
        for segment in paged[place + _HEADER_BYTES : body]:
            end += segment
        if end > len(paged):
            break
        checksum = call(av_crc, (table, 0, address + place, _CHECKSUM))
        checksum = call(av_crc, (table, np.uint32(checksum), zeros.ctypes.data, 4))
        checksum = call(
            av_crc, (table, np.uint32(checksum), address + place + _CHECKSUM + 4, end - place - _CHECKSUM - 4)
        )
        for byte in range(4):  # FFmpeg gives the bytes in reverse.
            if checksum >> 8 * byte & 255 != paged[place + _CHECKSUM + 3 - byte]:
                return copied
        move_bytes(np.int64(out.ctypes.data) + copied, address + body, end - body)
        copied += end - body
        place = end
    return copied
