"""Decoding a window of a FLAC file (RFC 9639) from the frames that hold it.

Each sample is predicted from those before it, which no vector unit can speed up. But subframes, the channels of each
frame, are independent. So the residuals of several are unpacked side by side, and then each lane predicts one subframe.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.bits import signed, unary, unpack_rice, unsigned
from wavefeed.dsp.crc import flac_crc
from wavefeed.dsp.foreign import array_at
from wavefeed.dsp.jit import entry_point, subroutine, unspecialised
from wavefeed.dsp.vector import INTEGERS, LANES, VECTOR, Value, floats_at, load, primitive, splat, store
from wavefeed.media.flac_frames import (
    BAD,
    LEFT_SIDE,
    MID_SIDE,
    SIDE_RIGHT,
    STREAM,
    frame_header,
    seek,
    slide,
    start_stream,
)
from wavefeed.media.request import DECLINED, DONE, FOLLOWED, fetch, take

_SLOTS = max(8, LANES)  # Subframes side by side. A frame has at most 8.
_MOST_ORDER = 32
_FIXED_PREDICTORS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]])
# The lines of `facts`, which has a column for each slot. Before them come the predictor's coefficients.
_SHIFT, _ORDER, _WASTED_BITS, _BLOCK, _COUPLING, _FACTS = range(_MOST_ORDER, _MOST_ORDER + 6)
_LAST_TAG, _LAST_TAG_BYTES = int.from_bytes(b"TAG"), 128  # ID3v1

_STREAM_BYTES = STREAM.itemsize

Words = NDArray[np.int32]


@primitive(VECTOR, VECTOR, VECTOR, returns=VECTOR)
def _multiply_add_words(builder: Any, a: Value, b: Value, total: Value) -> Value:
    x, y, z = (builder.bitcast(each, INTEGERS) for each in (a, b, total))
    return builder.bitcast(builder.add(builder.mul(x, y), z), a.type)


@primitive(VECTOR, VECTOR, VECTOR, returns=VECTOR)
def _shift_add_words(builder: Any, a: Value, shifts: Value, total: Value) -> Value:
    x, y, z = (builder.bitcast(each, INTEGERS) for each in (a, shifts, total))
    return builder.bitcast(builder.add(builder.ashr(x, y), z), a.type)


@unspecialised
def _plain(data: int, at: int, end: int, bits: int, samples: Words, slot: int, first: int, stop: int) -> int:
    if at + bits * (stop - first) > end:
        return BAD
    for index in range(first, stop):
        samples[_MOST_ORDER + index, slot], at = signed(data, at, bits), at + bits
    return at


@subroutine
def _residuals(data: int, at: int, end: int, samples: Words, slot: int, order: int, block: int) -> int:
    method = unsigned(data, at, 2)
    halvings = unsigned(data, at + 2, 4)
    at = at + 6
    size = block >> halvings
    width = 4 + method
    if method > 1 or size << halvings != block or size < order:
        return BAD
    for part in range(1 << halvings):
        if not 0 <= at <= end:
            return BAD
        parameter = unsigned(data, at, width)
        first = max(order, part * size)
        stop = (part + 1) * size
        if parameter == (1 << width) - 1:
            at = _plain(data, at + width + 5, end, unsigned(data, at + width, 5), samples, slot, first, stop)
        else:
            target: Any = np.int64(samples.ctypes.data) + 4 * ((_MOST_ORDER + first) * _SLOTS + slot)
            at = unpack_rice(data, at + width, end, parameter, target, 4 * _SLOTS, stop - first)
    return at


@subroutine
def _prediction(samples: Words, facts: Words, slot: int, index: int) -> int:
    total = 0
    for back in range(facts[_ORDER, slot]):
        total += np.int64(facts[back, slot]) * samples[_MOST_ORDER + index - 1 - back, slot]
    return int(total >> facts[_SHIFT, slot])


@subroutine
def _subframe(data: int, at: int, end: int, bits: int, samples: Words, facts: Words, slot: int, block: int) -> int:
    """Leave in the slot what the lanes need to finish it. Returns the bit after the subframe."""
    kind = unsigned(data, at, 7)
    has_wasted = unsigned(data, at + 7, 1)
    at = at + 8
    wasted = unary(data, at, end) + 1 if has_wasted else 0
    order = kind - 31 if 32 <= kind < 64 else kind - 8 if 8 <= kind <= 12 else 0 if kind < 2 else block + 1
    at = at + wasted
    bits = bits - wasted
    if bits < 1 or order > block:
        return BAD
    facts[:_WASTED_BITS, slot], facts[_WASTED_BITS, slot] = 0, wasted
    if kind == 0:
        samples[_MOST_ORDER : _MOST_ORDER + block, slot] = signed(data, at, bits)
        return at + bits
    at = _plain(data, at, end, bits, samples, slot, 0, block if kind == 1 else order)
    if kind == 1 or at == BAD:
        return at
    precision, shift, weight = 0, 0, 0
    if kind >= 32:
        precision = unsigned(data, at, 4) + 1
        shift = signed(data, at + 4, 5)
        at = at + 9
    if shift < 0 or at + order * precision > end:
        return BAD
    for back in range(order):
        facts[back, slot] = signed(data, at, precision) if precision else _FIXED_PREDICTORS[order, back]
        at, weight = at + precision, weight + abs(facts[back, slot])
    facts[_ORDER, slot], facts[_SHIFT, slot] = order, shift
    at = _residuals(data, at, end, samples, slot, order, block)
    if weight << bits < 1 << 32:  # The first samples become residuals too, so that all lanes can start together.
        for index in range(order - 1, -1, -1):
            samples[_MOST_ORDER + index, slot] -= _prediction(samples, facts, slot, index)
    else:  # The sums need more than a lane's 32 bits.
        for index in range(order, block):
            samples[_MOST_ORDER + index, slot] += _prediction(samples, facts, slot, index)
        facts[:_WASTED_BITS, slot] = 0
    return at


@subroutine
def _predict_in_lanes(samples: Words, facts: Words, slots: int) -> None:
    values = floats_at(samples.ctypes.data)
    known = floats_at(facts.ctypes.data)
    order = 0
    block = 0
    for slot in range(slots):
        order, block = max(order, facts[_ORDER, slot]), max(block, facts[_BLOCK, slot])
    for lane in range(0, slots if order else 0, LANES):
        shifts = load(known, _SHIFT * _SLOTS + lane)
        nearest = load(known, lane)
        latest = splat(0.0)
        for place in range(_MOST_ORDER * _SLOTS + lane, (_MOST_ORDER + block) * _SLOTS, _SLOTS):
            total = splat(0.0)
            for back in range(order - 1, 0, -1):
                earlier = load(values, place - (back + 1) * _SLOTS)
                total = _multiply_add_words(load(known, back * _SLOTS + lane), earlier, total)
            latest = _shift_add_words(_multiply_add_words(nearest, latest, total), shifts, load(values, place))
            store(values, place, latest)


@subroutine
def _write_frame(samples: Words, facts: Words, slot: int, place: int, scale: Any, out: NDArray[Any]) -> None:
    """The frame's first sample belongs at `place` of `out`, which may lie outside it."""
    coupling = facts[_COUPLING, slot]
    first = max(0, -place)
    count = min(facts[_BLOCK, slot], out.shape[1] - place) - first
    own = samples[_MOST_ORDER + first :]
    if coupling < LEFT_SIDE:
        for channel in range(len(out)):
            line = out[channel, place + first :]
            wasted = facts[_WASTED_BITS, slot + channel]
            for index in range(count):
                line[index] = (own[index, slot + channel] << wasted) * scale
        return
    left, right = out[0, place + first :], out[1, place + first :]
    for index in range(count):
        a, b = own[index, slot] << facts[_WASTED_BITS, slot], own[index, slot + 1] << facts[_WASTED_BITS, slot + 1]
        if coupling == MID_SIDE:
            a = (2 * a + (b & 1) + b) >> 1
        a, b = (a + b, b) if coupling == SIDE_RIGHT else (a, a - b)
        left[index], right[index] = a * scale, b * scale


@subroutine
def _unpack_frame(stream: Value, channels: int, samples: Words, facts: Words, slot: int) -> bool:
    """The frame at `stream.place` into slots from `slot`, and move on to the next. False if it is damaged."""
    data = stream.data + stream.place - stream.first_byte
    end = 8 * (stream.end_byte - stream.place)
    at, first, block, coupling = frame_header(stream, data, channels)
    if first != stream.sample:
        return False
    facts[_BLOCK, slot], facts[_COUPLING, slot] = block, coupling
    for channel in range(channels):
        if not 0 <= at < end:
            return False
        is_side = coupling >= LEFT_SIDE and channel == (coupling != SIDE_RIGHT)
        at = _subframe(data, at, end, stream.bits + is_side, samples, facts, slot + channel, block)
    size = (at + 7) // 8 + 2
    stream.place += size
    stream.sample += block
    return at >= 0 and 8 * size <= end and flac_crc(data, size) == 0


@entry_point
def decode(request: Value, _library: Value) -> int:
    """It gives int16 from 16 bits, and float32 from 24."""
    state = take(request, _STREAM_BYTES)
    if not state:
        return DECLINED
    stream = array_at(state, 1, STREAM)[0]
    channels = request.channels
    start = request.first_frame + request.start
    if not start_stream(request, stream) or not seek(request, stream, start):
        return DECLINED
    lines = _MOST_ORDER + stream.most_block
    room = take(request, 4 * _SLOTS * (lines + _FACTS))
    if not room:
        return DECLINED
    samples = array_at(room, (lines, _SLOTS), np.int32)
    facts = array_at(room + 4 * _SLOTS * lines, (_FACTS, _SLOTS), np.int32)
    samples[:_MOST_ORDER] = 0
    facts[:] = 0
    shorts = array_at(request.room, (channels, request.count), np.int16)
    floats = array_at(request.room, (channels, request.count), np.float32)
    while stream.sample < start + request.count:
        slots = 0
        place = stream.sample - start
        while slots + channels <= _SLOTS and stream.sample < start + request.count:
            if not slide(request, stream) or not _unpack_frame(stream, channels, samples, facts, slots):
                return DECLINED
            slots += channels
        _predict_in_lanes(samples, facts, slots)
        for slot in range(0, slots, channels):
            if stream.bits == 16:
                _write_frame(samples, facts, slot, place, np.int32(1), shorts)
            else:
                _write_frame(samples, facts, slot, place, np.float32(2.0**-23), floats)
            place += facts[_BLOCK, slot]
    request.sample_bytes = 2 if stream.bits == 16 else 4
    request.is_interleaved = False
    request.end_byte = stream.place
    if start + request.count < request.frames or stream.place == request.size:
        return DONE
    tag = fetch(request, stream.place, 3) if request.size - stream.place == _LAST_TAG_BYTES else 0
    return DONE if tag and unsigned(tag, 0, 24) == _LAST_TAG else FOLLOWED
