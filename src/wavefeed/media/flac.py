"""Decoding FLAC (RFC 9639) from its start, in one call. Unusual and damaged files are left to libsndfile.

Each sample is predicted from those before it, which no vector unit can speed up. But subframes, the channels of each
frame, are independent. So the residuals of several are unpacked side by side, and then each lane predicts one subframe.
"""

import os
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.bits import SLACK_BYTES, checksum, checksum_tables, signed, unary, unpack_rice, unsigned
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.vector import INTEGERS, LANES, VECTOR, Value, floats_at, load, primitive, splat, store
from wavefeed.media.info import MediaInfo
from wavefeed.media.joins import refuse_joined

_MOST_BYTES = 1 << 26  # The whole file is read.
_SLOTS = max(8, LANES)  # Subframes side by side. A frame has at most 8.
_MOST_ORDER = 32
_BAD = -1  # In place of a position.
_LEFT_SIDE, _SIDE_RIGHT, _MID_SIDE = 8, 9, 10  # Ways to code two channels.
_FIXED_PREDICTORS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]])
# The lines of `facts`, which has a column for each slot. Before them come the predictor's coefficients.
_SHIFT, _ORDER, _WASTED_BITS, _BLOCK, _COUPLING, _FACTS = range(_MOST_ORDER, _MOST_ORDER + 6)

Words = NDArray[np.int32]


def decode(file: BinaryIO, head: bytes, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[Any] | None:
    """Channels × `count` frames inside `room`: int16 from 16 bits, and float32 from 24."""
    fields, size = int.from_bytes(head[18:26]), file.seek(0, os.SEEK_END)
    bits, most_block = (fields >> 36 & 31) + 1, int.from_bytes(head[10:12])
    is_as_probed = (fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1) == info[:3]
    if not is_as_probed or bits not in (16, 24) or size > _MOST_BYTES:
        return None
    data = np.empty(size + SLACK_BYTES, np.uint8)
    file.seek(0)
    size = file.readinto(data[:size].data)  # type: ignore[attr-defined]
    out = room.view(np.int16 if bits == 16 else np.float32)[: count * info.channels].reshape(-1, count)
    samples, facts = np.empty((_MOST_ORDER + most_block, _SLOTS), np.int32), np.zeros((_FACTS, _SLOTS), np.int32)
    scale = np.int32(1) if bits == 16 else np.float32(2.0**-23)
    end = _decode(data, size, bits, checksum_tables(), samples, facts, start, scale, out)
    if 0 < end < size and start + count == info.frames:
        refuse_joined(file, end)
    return out if end else None


@primitive(VECTOR, VECTOR, VECTOR, returns=VECTOR)
def _multiply_add_words(builder: Any, a: Value, b: Value, total: Value) -> Value:
    x, y, z = (builder.bitcast(each, INTEGERS) for each in (a, b, total))
    return builder.bitcast(builder.add(builder.mul(x, y), z), a.type)


@primitive(VECTOR, VECTOR, VECTOR, returns=VECTOR)
def _shift_add_words(builder: Any, a: Value, shifts: Value, total: Value) -> Value:
    x, y, z = (builder.bitcast(each, INTEGERS) for each in (a, shifts, total))
    return builder.bitcast(builder.add(builder.ashr(x, y), z), a.type)


@subroutine
def _frame_header(data: int, at: int, channels: int, bits: int, number: int, first: int) -> tuple[int, int, int]:
    """The bit after it, the frame's samples, and how its channels are coded. It must be the frame expected next."""
    size_code, rate_code, coupling = unsigned(data, at + 16, 4), unsigned(data, at + 20, 4), unsigned(data, at + 24, 4)
    fits = (coupling + 1 if coupling < _LEFT_SIDE else 2) == channels and coupling <= _MID_SIDE and size_code != 0
    if not fits or unsigned(data, at, 15) != 0x7FFC or unsigned(data, at + 28, 3) not in (0, 4 if bits == 16 else 6):
        return _BAD, 0, 0
    expected, at = first if unsigned(data, at + 15, 1) else number, at + 32
    ones = 0  # Its number is coded as UTF-8 would code it.
    while ones < 7 and unsigned(data, at + ones, 1):
        ones += 1
    found, at = unsigned(data, at + ones + 1, 7 - ones), at + 8
    for _ in range(ones - 1):
        found, at = found << 6 | unsigned(data, at + 2, 6), at + 8
    if size_code in (6, 7):
        block, at = unsigned(data, at, 8 * (size_code - 5)) + 1, at + 8 * (size_code - 5)
    else:
        block = 192 if size_code == 1 else 144 << size_code if size_code < 6 else 1 << size_code
    at += 8 + (8 if rate_code == 12 else 16 if rate_code in (13, 14) else 0)
    return at if found == expected else _BAD, block, coupling


@subroutine
def _plain(data: int, at: int, end: int, bits: int, samples: Words, slot: int, first: int, stop: int) -> int:
    if at + bits * (stop - first) > end:
        return _BAD
    for index in range(first, stop):
        samples[_MOST_ORDER + index, slot], at = signed(data, at, bits), at + bits
    return at


@subroutine
def _residuals(data: int, at: int, end: int, samples: Words, slot: int, order: int, block: int) -> int:
    method, halvings, at = unsigned(data, at, 2), unsigned(data, at + 2, 4), at + 6
    size, width = block >> halvings, 4 + method
    if method > 1 or size << halvings != block or size < order:
        return _BAD
    for part in range(1 << halvings):
        if not 0 <= at <= end:
            return _BAD
        parameter, first, stop = unsigned(data, at, width), max(order, part * size), (part + 1) * size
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
    kind, has_wasted, at = unsigned(data, at, 7), unsigned(data, at + 7, 1), at + 8
    wasted = unary(data, at, end) + 1 if has_wasted else 0
    order = kind - 31 if 32 <= kind < 64 else kind - 8 if 8 <= kind <= 12 else 0 if kind < 2 else block + 1
    at, bits = at + wasted, bits - wasted
    if bits < 1 or order > block:
        return _BAD
    facts[:_WASTED_BITS, slot], facts[_WASTED_BITS, slot] = 0, wasted
    if kind == 0:
        samples[_MOST_ORDER : _MOST_ORDER + block, slot] = signed(data, at, bits)
        return at + bits
    at = _plain(data, at, end, bits, samples, slot, 0, block if kind == 1 else order)
    if kind == 1 or at == _BAD:
        return at
    precision, shift, weight = 0, 0, 0
    if kind >= 32:
        precision, shift, at = unsigned(data, at, 4) + 1, signed(data, at + 4, 5), at + 9
    if shift < 0 or at + order * precision > end:
        return _BAD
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
    values, known, order, block = floats_at(samples.ctypes.data), floats_at(facts.ctypes.data), 0, 0
    for slot in range(slots):
        order, block = max(order, facts[_ORDER, slot]), max(block, facts[_BLOCK, slot])
    for lane in range(0, slots if order else 0, LANES):
        shifts, nearest, latest = load(known, _SHIFT * _SLOTS + lane), load(known, lane), splat(0.0)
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
    coupling, first = facts[_COUPLING, slot], max(0, -place)
    count, own = min(facts[_BLOCK, slot], out.shape[1] - place) - first, samples[_MOST_ORDER + first :]
    if coupling < _LEFT_SIDE:
        for channel in range(len(out)):
            line, wasted = out[channel, place + first :], facts[_WASTED_BITS, slot + channel]
            for index in range(count):
                line[index] = (own[index, slot + channel] << wasted) * scale
        return
    left, right = out[0, place + first :], out[1, place + first :]
    for index in range(count):
        a, b = own[index, slot] << facts[_WASTED_BITS, slot], own[index, slot + 1] << facts[_WASTED_BITS, slot + 1]
        if coupling == _MID_SIDE:
            a = (2 * a + (b & 1) + b) >> 1
        a, b = (a + b, b) if coupling == _SIDE_RIGHT else (a, a - b)
        left[index], right[index] = a * scale, b * scale


@kernel
def _decode(
    content: NDArray[np.uint8],
    size: int,
    bits: int,
    tables: Integers,
    samples: Words,
    facts: Words,
    start: int,
    scale: Any,
    out: NDArray[Any],
) -> int:
    """The byte behind the last frame that was needed, or 0 if one is damaged."""
    data: Any = np.int64(content.ctypes.data)
    at, end, channels, is_last = 32, 8 * size, len(out), False
    while not is_last and at < end:  # Blocks of metadata.
        is_last, at = unsigned(data, at, 1) == 1, at + 32 + 8 * unsigned(data, at + 8, 24)
    samples[:_MOST_ORDER] = 0
    number = unpacked = written = 0
    while written < start + out.shape[1]:
        slots = 0
        while slots + channels <= _SLOTS and unpacked < start + out.shape[1]:
            if at >= end:
                return 0
            first_byte = at // 8
            at, block, coupling = _frame_header(data, at, channels, bits, number, unpacked)
            facts[_BLOCK, slots], facts[_COUPLING, slots] = block, coupling
            for channel in range(channels):
                if not 0 <= at < end or block > len(samples) - _MOST_ORDER:
                    return 0
                is_side = coupling >= _LEFT_SIDE and channel == (coupling != _SIDE_RIGHT)
                at = _subframe(data, at, end, bits + is_side, samples, facts, slots + channel, block)
            end_byte = (at + 7) // 8 + 2
            if at < 0 or end_byte > size or checksum(data, first_byte, end_byte, tables):
                return 0
            at = 8 * end_byte
            slots, number, unpacked = slots + channels, number + 1, unpacked + block
        _predict_in_lanes(samples, facts, slots)
        for slot in range(0, slots, channels):
            _write_frame(samples, facts, slot, written - start, scale, out)
            written += facts[_BLOCK, slot]
    return at // 8
