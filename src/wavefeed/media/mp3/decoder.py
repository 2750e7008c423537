"""Decoding MP3 frames without the GIL, and only as high in frequency as is needed.

A frame has one or two granules. A granule holds 576 samples of each channel as 576 lines of a spectrum, coded from low
to high, 18 for each of 32 subbands. From 48 kHz to 16 kHz only 11 subbands pass the resampler, so unpacking stops after
their lines, and the others are never synthesised. What comes out is still at the file's own rate.

Bits are unpacked a granule at a time, each into a row. Then LANES rows are turned into lanes, and pass through the two
filter banks together. A granule's samples depend on it and the two before it, and all lanes do the same arithmetic.
So a window has the same bits as that part of the whole.
"""

import math

from wavefeed.dsp.bits import SLACK_BYTES
from wavefeed.dsp.foreign import array_at, as_int, clear_bytes, ints_at, move_bytes
from wavefeed.dsp.jit import entry_point, inlined, subroutine
from wavefeed.dsp.vector import LANES, Value, advanced, align_stack, floats_at, transpose
from wavefeed.media.mp3.bands import LINES, LONG, NEEDED_LINES, SUBBANDS
from wavefeed.media.mp3.imdct import SHAPES, SHAPES_FLOATS, to_subbands
from wavefeed.media.mp3.polyphase import to_sound
from wavefeed.media.mp3.room import (
    CARRIES,
    CARRIES_BYTES,
    DATA,
    FACTORS,
    FACTORS_BYTES,
    HEAD,
    MOST_FRAME_BYTES,
    RESERVOIR_BYTES,
    ROOM_BYTES,
    ROW_FLOATS,
    ROWS,
    ROWS_BYTES,
    SHAPES_AT,
    SOUND,
    SPARE,
    VALUES,
)
from wavefeed.media.mp3.side_info import MOST_HEAD_BYTES, Frame, frame_at, granule_at
from wavefeed.media.mp3.spectrum import read_spectrum, sort_lines
from wavefeed.media.mp3.stereo import INTENSITY, MID_SIDE, undo_intensity, undo_mid_side
from wavefeed.media.packets.index import INDEX, PACKET, Packets, packet_at
from wavefeed.media.request import DONE, WAITING, fetch, take

_PASSED_SHARE = 0.98  # Of the new Nyquist frequency. Beyond, the resampler and a subband's edge leave nothing together.
_BAD = -1  # In place of a position.


@inlined
def _fill_rows(room: int, frame: Frame, index: int, at: int, bounds: tuple[int, int], subbands: int, lane: int) -> int:
    """Unpack a granule into each channel's row. Returns the bit after it.

    One that begins before `bounds` is silent, as in FFmpeg: the file was cut there.
    """
    both = granule_at(room + HEAD, frame, index, as_int(0)), granule_at(room + HEAD, frame, index, frame.channels - 1)
    rate = frame.rate
    left = room + ROWS + 4 * lane * ROW_FLOATS
    is_silent = at < bounds[0]
    lines = as_int(max(NEEDED_LINES[rate, both[0].kind, subbands], NEEDED_LINES[rate, both[1].kind, subbands]))
    if frame.stereo & INTENSITY:
        lines = LINES
    for channel in range(frame.channels):
        granule = both[channel]
        row = left + channel * ROWS_BYTES
        factors = room + FACTORS + channel * FACTORS_BYTES
        if not granule.is_valid or at + granule.bits > bounds[1]:
            return _BAD
        if is_silent:
            clear_bytes(row, 4 * LINES)
            clear_bytes(factors, FACTORS_BYTES)
        else:
            has_positions = channel == 1 and frame.stereo & INTENSITY != 0
            read_spectrum(room + DATA, at, granule, rate, has_positions, lines, factors, room + SPARE, row)
        shapes = SHAPES.ctypes.data + 4 * SHAPES_FLOATS * (2 * granule.shape + granule.is_mixed)
        move_bytes(row + 4 * SHAPES_AT, shapes, 4 * SHAPES_FLOATS)
        at += granule.bits
    if frame.stereo & INTENSITY:
        positions = ints_at(room + FACTORS + FACTORS_BYTES)
        undo_intensity(floats_at(left), floats_at(left + ROWS_BYTES), positions, frame, both[1])
    elif frame.stereo & MID_SIDE:
        undo_mid_side(floats_at(left), floats_at(left + ROWS_BYTES), as_int(0), lines)
    for channel in range(frame.channels):
        if both[channel].kind != LONG:
            sort_lines(left + channel * ROWS_BYTES, room + SPARE, rate, both[channel].kind, lines)
    return at


@subroutine
def _synthesise(room: int, channel: int, subbands: int, filled_lanes: int) -> None:
    """Replace a channel's rows by their samples, end to end."""
    align_stack()
    rows, carries = floats_at(room + ROWS + channel * ROWS_BYTES), floats_at(room + CARRIES + channel * CARRIES_BYTES)
    values, spare, sound = floats_at(room + VALUES), floats_at(room + SPARE), floats_at(room + SOUND)
    clear_bytes(
        room + ROWS + channel * ROWS_BYTES + 4 * filled_lanes * ROW_FLOATS, 4 * (LANES - filled_lanes) * ROW_FLOATS
    )
    for line in range(0, ROW_FLOATS, LANES):
        if line < NEEDED_LINES[0, LONG, subbands] or line >= SHAPES_AT:
            transpose(advanced(rows, line), ROW_FLOATS, advanced(values, line * LANES), LANES)
    to_subbands(values, advanced(values, SHAPES_AT * LANES), subbands, carries, spare)
    to_sound(values, subbands, advanced(carries, LINES), spare, sound)
    for sample in range(0, LINES, LANES):
        transpose(advanced(sound, sample * LANES), LANES, advanced(rows, sample), LINES)


@subroutine
def _decode_frames(
    data: int, packets: Packets, step: float, start: int, count: int, channels: int, out: int, room: int
) -> bool:
    """Write channels × `count` floats from sample `start`. False if a frame breaks the format's rules.

    Args:
        data: The address of the first of `packets`, which must begin a pre-roll before `start`, or with the file.
        step: That of the resampler which is to follow, or 1 for all frequencies.
        out: An address.
        room: The address of ROOM_BYTES, on a cache line.
    """
    subbands = min(SUBBANDS, math.ceil(SUBBANDS * _PASSED_SHARE / step + 0.5))
    clear_bytes(room, HEAD)
    own_data = room + DATA + RESERVOIR_BYTES
    unused_bytes = data_bytes = lane = 0
    for number in range(len(packets) - 1):
        packet = data + packets[number].offset - packets[0].offset
        size = as_int(packets[number].size)
        move_bytes(room + HEAD, packet, min(size, MOST_HEAD_BYTES))
        frame = frame_at(room + HEAD)
        if not frame.head_bytes <= size <= MOST_FRAME_BYTES or frame.rate > 8 or frame.channels != channels:
            return False
        move_bytes(room + DATA, room + DATA + data_bytes, RESERVOIR_BYTES)
        data_bytes = size - frame.head_bytes
        move_bytes(own_data, packet + frame.head_bytes, data_bytes)
        clear_bytes(own_data + data_bytes, SLACK_BYTES)
        first_byte = RESERVOIR_BYTES - min(unused_bytes, RESERVOIR_BYTES)
        end_byte = RESERVOIR_BYTES + data_bytes
        is_needed = packets[number + 1].start > start - 2 * LINES
        at = 8 * (RESERVOIR_BYTES - frame.reach)
        bounds = (8 * (first_byte if is_needed else end_byte), 8 * end_byte)
        for index in range(frame.granules):
            at = _fill_rows(room, frame, index, at, bounds, subbands, lane)
            if at == _BAD:
                return False
            lane += is_needed
            end = packets[number].start + (index + 1) * LINES - start
            if lane == LANES or end >= count:
                first = end - lane * LINES
                skipped = max(0, -first)
                for channel in range(channels):
                    _synthesise(room, channel, subbands, lane)
                    sound, target = room + ROWS + channel * ROWS_BYTES, out + 4 * (channel * count + first)
                    move_bytes(target + 4 * skipped, sound + 4 * skipped, 4 * max(0, min(end, count) - first - skipped))
                lane = 0
            if end >= count:
                return True
        unused_bytes = end_byte - max(first_byte, (at + 7) // 8)
    return False


@entry_point
def decode(request: Value, _library: Value) -> int:
    """The step for a file with an index. Frames that break the format's rules are left to FFmpeg, the next step."""
    if not request.index:
        return WAITING
    index = array_at(request.index, 1, INDEX)[0]
    scratch = request.scratch
    packets = array_at(index.packets, index.packet_count + 1, PACKET)
    start = index.delay + request.first_frame + request.start
    packets = packets[packet_at(packets, start - index.pre_roll) : packet_at(packets, start + request.count) + 2]
    data = fetch(request, packets[0].offset, packets[-2].offset + packets[-2].size - packets[0].offset)
    room = take(request, ROOM_BYTES)
    if not data or not room:
        return WAITING
    step = max(1.0, request.rate / request.wanted_rate) if request.wanted_rate else 1.0
    if not _decode_frames(data, packets, step, start, request.count, request.channels, request.room, room + -room % 64):
        request.scratch = scratch
        return WAITING
    request.sample_bytes, request.is_interleaved = 4, False
    return DONE
