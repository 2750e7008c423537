"""Decoding a window from its own packets: the last step for every format that FFmpeg or libopus decodes."""

import functools

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.foreign import array_at
from wavefeed.dsp.jit import entry_point, subroutine
from wavefeed.dsp.vector import Value, floats_at
from wavefeed.media.packets import avcodec, libopus
from wavefeed.media.packets.avcodec import DECODED, FAILED, NEEDS_NOISE_STATE, lag, run_avcodec
from wavefeed.media.packets.index import CODECS, INDEX, LIBOPUS, PACKET, packet_at
from wavefeed.media.packets.libopus import run_libopus
from wavefeed.media.packets.ogg_pages import PAGE, fetch_bodies
from wavefeed.media.request import DECLINED, DONE, NEEDS_INDEX, fetch, take, widen

_LEADS = (0.75, 1.25, 1.75)  # In pre-rolls.
_SETTLED = 1e-5  # Less than one step of 16 bits.


@functools.cache
def library() -> NDArray[np.void]:
    fields = avcodec.fields() | libopus.fields()
    return np.array([tuple(fields.values())], [(name, np.int64, np.shape(value)) for name, value in fields.items()])


def can_decode(codec: str) -> bool:
    if codec == "libopus":
        return all(libopus.fields().values())
    return bool(library()["codecs"][0, CODECS.index(codec)])


@subroutine
def _run(c: Value, request: Value, index: Value, first: int, start: int, count: int, out: int) -> int:
    """Write `count` frames from sample `start` to the address `out`, decoding from packet `first`."""
    packets = array_at(index.packets, index.packet_count + 1, PACKET)
    scratch = request.scratch
    packets = packets[first : packet_at(packets, start + count + lag(index)) + 2]
    first_byte = packets[0].offset
    end_byte = packets[-2].offset + packets[-2].size
    if index.data:
        data = index.data + first_byte
    elif index.pages:
        data = fetch_bodies(request, array_at(index.pages, index.page_count, PAGE), first_byte, end_byte)
    else:
        data = fetch(request, first_byte, end_byte - first_byte)
    if not data:
        return FAILED
    if index.codec == LIBOPUS:
        status = DECODED if run_libopus(c, request, index, packets, data, start, count, out) else FAILED
    else:
        lines = array_at(out, (request.channels, count * (index.whole_bytes or 4)), np.uint8)
        status = run_avcodec(c, request, index, packets, data, start, lines)
    if request.scratch <= request.scratch_end:
        request.scratch = scratch
    return status


@subroutine
def _is_settled(c: Value, request: Value, index: Value, place: int, room: int) -> bool:
    """Whether the samples before a place are the same from each of three starts. Two sometimes agree by chance."""
    packets = array_at(index.packets, index.packet_count + 1, PACKET)
    count = index.pre_roll // 6
    total = count * request.channels
    for number, lead in enumerate(_LEADS):
        first = packet_at(packets, place - int(lead * index.pre_roll))
        out = room + (4 * total if number else 0)
        if _run(c, request, index, first, place - count, count, out) != DECODED:
            return False
        for sample in range(total):
            if not abs(floats_at(out)[sample] - floats_at(room)[sample]) < np.float32(_SETTLED):
                return False
    return True


@subroutine
def _settled_start(c: Value, request: Value, index: Value, start: int) -> int:
    """The packet to decode from: just before a place where the decoder forgets its past."""
    packets = array_at(index.packets, index.packet_count + 1, PACKET)
    place = start
    room = take(request, 8 * (index.pre_roll // 6) * request.channels)
    while True:
        first = packet_at(packets, place - int(_LEADS[-1] * index.pre_roll))
        if first == 0 or not room or _is_settled(c, request, index, place, room):
            return first
        place -= start - place + index.pre_roll


@entry_point
def decode(request: Value, c: Value) -> int:
    """It gives float32."""
    if not request.index:
        return NEEDS_INDEX
    index = array_at(request.index, 1, INDEX)[0]
    packets = array_at(index.packets, index.packet_count + 1, PACKET)
    start = index.delay + request.first_frame + request.start
    if start + request.count > packets[-1].start:
        return DECLINED
    first = packet_at(packets, start - index.pre_roll)
    if index.has_feedback:
        first = _settled_start(c, request, index, start)
    status = _run(c, request, index, first, start, request.count, request.room)
    if status == NEEDS_NOISE_STATE:
        while not packets[first].noise:  # The first packet's is always known.
            first -= 1
        status = _run(c, request, index, first, start, request.count, request.room)
    if status != DECODED or request.scratch > request.scratch_end:
        return DECLINED
    request.sample_bytes = index.whole_bytes or 4
    request.is_interleaved = index.codec == LIBOPUS
    if index.whole_bytes:
        widen(request, 2.0 ** (1 - 8 * index.whole_bytes))
    return DONE
