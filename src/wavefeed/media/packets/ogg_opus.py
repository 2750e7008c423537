"""The packets of a plain Ogg Opus file, found inside a kernel: one stream of one or two channels, without gaps.

It gives the index that `ogg.py` would, and leaves every other file to that.
"""

import numpy as np

from wavefeed.dsp.foreign import array_at, as_int, bytes_at, ints_at, longs_at, move_bytes, word_at
from wavefeed.dsp.jit import entry_point, subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.packets.index import INDEX, LIBOPUS, PACKET, Bytes, Packets, new_index
from wavefeed.media.packets.ogg_pages import (
    BEGINS,
    CONTINUES,
    ENDS,
    FLAGS,
    GRANULE,
    HEADER_BYTES,
    SEQUENCE,
    SERIAL,
    count_pages,
    is_intact,
    page_at,
)
from wavefeed.media.packets.xiph import MOST_OPUS_PACKET_SAMPLES, OPUS_PRE_ROLL_SECONDS, OPUS_RATE, opus_packet_samples
from wavefeed.media.raw_opus import OPUS_RATES
from wavefeed.media.request import WAITING, fetch, hold, is_worth_holding, take

_MARK = int.from_bytes(b"OpusHead", "little")
_HEAD, _HEAD_BYTES = 28, 19  # Where the first packet lies.
_HEADER_PACKETS = 2
_PLAIN_MAPPING = 0x0100


@subroutine
def _follows(page: Bytes, first_page: int, number: int, is_in_packet: bool) -> bool:
    address = as_int(page.ctypes.data)
    is_same_stream = ints_at(address + SERIAL)[0] == ints_at(first_page + SERIAL)[0]
    expected_flags = BEGINS if number == 0 else CONTINUES if is_in_packet else 0
    is_next = ints_at(address + SEQUENCE)[0] == number and page[FLAGS] & (BEGINS | CONTINUES) == expected_flags
    return bool(is_same_stream and is_next and is_intact(page))


@subroutine
def _note_packet(index: Value, packets: Packets, first_byte: int, end_byte: int) -> bool:
    packet = packets[index.packet_count]
    size = end_byte - first_byte
    head = word_at(index.data + first_byte)
    samples = opus_packet_samples(head & 255, head >> 8 & 255 if size > 1 else 0)
    packet.offset, packet.size = first_byte, size
    index.has_feedback |= head & 255 < 128
    index.packet_count += 1
    packets[index.packet_count].start = packet.start + samples
    return size > 0 and 0 < samples <= MOST_OPUS_PACKET_SAMPLES


@subroutine
def _walk(data: Bytes, index: Value, packets: Packets) -> int:
    """Lay the packets end to end at `index.data`. Returns their samples less the padding, or −1."""
    address = as_int(data.ctypes.data)
    place = number = copied = packet_start = ended = 0
    timed = late = end_sample = padding = 0
    while place < len(data):
        body, end = page_at(data, place)
        if not end or not _follows(data[place:end], address, number, copied > packet_start):
            return -1
        move_bytes(index.data + copied, address + body, end - body)
        for segment in data[place + HEADER_BYTES : body]:
            copied += as_int(segment)
            if segment < 255:
                if ended >= _HEADER_PACKETS and not _note_packet(index, packets, packet_start, copied):
                    return -1
                packet_start = copied
                ended = ended + 1
        granule = longs_at(address + place + GRANULE)[0]
        samples = packets[index.packet_count].start
        if granule != -1 and index.packet_count:
            is_last = end == len(data)
            if timed and (granule - samples > late or (granule - samples < late and not is_last)):
                return -1
            if is_last and data[place + FLAGS] & ENDS:
                padding = min(max(0, late - (granule - samples)), samples - end_sample)
            timed = timed + 1
            late = granule - samples
            end_sample = samples
        place = end
        number = number + 1
    return -1 if copied > packet_start or not index.packet_count else packets[index.packet_count].start - padding


@entry_point
def index(request: Value, _library: Value) -> int:
    head = fetch(request, _HEAD - 1, 1 + _HEAD_BYTES) + 1
    if request.index or head == 1 or word_at(head) != _MARK or bytes_at(head)[-1] != _HEAD_BYTES:
        return WAITING
    has_gain_or_matrix = word_at(head + 16) & 0xFFFFFF
    if has_gain_or_matrix or not 0 < bytes_at(head)[9] == request.channels <= 2 or request.rate not in OPUS_RATES:
        return WAITING
    if not is_worth_holding(request) or not hold(request, request.size):
        return WAITING
    data = array_at(request.held, request.size, np.uint8)
    address = new_index(request, LIBOPUS, count_pages(data)[1])
    mapping = take(request, 8 + request.size)
    if not address or not mapping:
        return WAITING
    found = array_at(address, 1, INDEX)[0]
    packets = array_at(found.packets, found.packet_count + 1, PACKET)
    found.packet_count = 0
    found.mapping = mapping
    found.data = mapping + 8
    delay = word_at(head + 10) & 0xFFFF
    ticks = OPUS_RATE // request.rate
    if (_walk(data, found, packets) - delay) // ticks != request.frames:
        return WAITING
    for packet in packets:
        packet.start //= ticks
    longs_at(mapping)[0], found.streams, found.stereo_streams = _PLAIN_MAPPING, 1, request.channels - 1
    found.delay = delay // ticks
    found.pre_roll = int(OPUS_PRE_ROLL_SECONDS * request.rate)
    request.index = address
    return WAITING
