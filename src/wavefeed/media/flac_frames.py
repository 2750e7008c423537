"""Finding the frames of a FLAC file (RFC 9639), whose bytes pass through a buffer.

No frame says how long it is. But each begins with a mark, its own number and a checksum of that header.
"""

import numpy as np

from wavefeed.dsp.bits import find_pair, unsigned
from wavefeed.dsp.foreign import bytes_at
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.request import SMALL_BYTES, fetch, is_worth_holding, read, take

STREAM = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("bits", "most_block"),
            "frame_bytes",  # The most that a sensible encoder needs for one.
            *("place", "sample"),  # Where the current frame begins.
            *("data", "first_byte", "end_byte"),  # The buffer's address, and which bytes of the file it has.
        )
    ]
)
BAD = -1  # In place of a position.
LEFT_SIDE, SIDE_RIGHT, MID_SIDE = 8, 9, 10  # Ways to code two channels.

_MARK, _MARK_MASK = 0xFFF8, 0xFE
_HEADER_BYTES = 16  # At most.
_MOST_GUESSES = 12


@subroutine
def start_stream(request: Value, stream: Value) -> bool:
    """Go to the first frame. False unless it has 16 or 24 bits, and is as it was probed."""
    head = fetch(request, 0, 26)
    if not head:
        return False
    stream.bits = unsigned(head, 167, 5) + 1
    stream.most_block = unsigned(head, 80, 16)
    found = unsigned(head, 144, 20), unsigned(head, 164, 3) + 1, unsigned(head, 172, 36)
    if found != (request.rate, request.channels, request.frames) or stream.bits not in (16, 24):
        return False
    stream.frame_bytes = request.channels * (stream.most_block * (stream.bits + 2) // 8 + 256)
    stream.place, stream.sample, is_last = 4, 0, False
    header = take(request, 4)
    while not is_last:  # Blocks of metadata.
        if not read(request, stream.place, 4, header):
            return False
        is_last = unsigned(header, 0, 1) == 1
        stream.place += 4 + unsigned(header, 8, 24)
    if request.held_bytes == request.size and not request.memory:
        stream.data = request.held
        stream.first_byte = 0
        stream.end_byte = request.size
    else:
        stream.data = take(request, SMALL_BYTES + 2 * stream.frame_bytes)
        stream.first_byte = 0
        stream.end_byte = 0
    return bool(stream.data)


@subroutine
def _load(request: Value, stream: Value, first: int, size: int) -> bool:
    """Have the buffer hold these bytes, or those of them that the file has."""
    stream.first_byte = first
    stream.end_byte = min(first + size, request.size)
    return read(request, first, stream.end_byte - first, stream.data)


@subroutine
def slide(request: Value, stream: Value) -> bool:
    """Have the buffer hold the current frame and the next one's header, and about the rest of the window."""
    needed_end = min(stream.place + stream.frame_bytes + _HEADER_BYTES, request.size)
    if stream.first_byte <= stream.place < needed_end <= stream.end_byte:
        return True
    if stream.place >= request.size:
        return False
    samples_left = request.first_frame + request.start + request.count - stream.sample
    likely_bytes = int(request.size * (samples_left / request.frames))
    return _load(request, stream, stream.place, min(likely_bytes, SMALL_BYTES) + 2 * stream.frame_bytes)


@subroutine
def frame_header(stream: Value, data: int, channels: int) -> tuple[int, int, int, int]:
    """The bit after it, the frame's first sample or BAD, its samples, and how its channels are coded."""
    size_code, rate_code, coupling = unsigned(data, 16, 4), unsigned(data, 20, 4), unsigned(data, 24, 4)
    fits = (coupling + 1 if coupling < LEFT_SIDE else 2) == channels and coupling <= MID_SIDE and size_code != 0
    if not fits or unsigned(data, 0, 15) != _MARK >> 1 or unsigned(data, 28, 3) not in (0, stream.bits // 4):
        return BAD, BAD, 0, 0
    ones = 0  # Its number is coded as UTF-8 would code it.
    while ones < 7 and unsigned(data, 32 + ones, 1):
        ones += 1
    number = unsigned(data, 33 + ones, 7 - ones)
    at = 40
    for _ in range(ones - 1):
        number = number << 6 | unsigned(data, at + 2, 6)
        at = at + 8
    if size_code in (6, 7):
        block, at = unsigned(data, at, 8 * (size_code - 5)) + 1, at + 8 * (size_code - 5)
    else:
        block = 192 if size_code == 1 else 144 << size_code if size_code < 6 else 1 << size_code
    at += 8 + (8 if rate_code == 12 else 16 if rate_code in (13, 14) else 0)
    remainder = 0
    for byte in range(at // 8):
        remainder ^= bytes_at(data)[byte]
        for _ in range(8):
            remainder = remainder << 1 ^ (remainder >> 7) * 0x107
    if remainder or block > stream.most_block:
        return BAD, BAD, 0, 0
    counts_samples = unsigned(data, 15, 1)
    return at, number if counts_samples else number * stream.most_block, block, coupling


@subroutine
def _next_header(request: Value, stream: Value, place: int) -> tuple[int, int, int]:
    """The first in the buffer from byte `place`: where it lies, its first sample and its samples. BAD for none."""
    origin, end = stream.data - stream.first_byte, stream.end_byte - _HEADER_BYTES * (stream.end_byte < request.size)
    while True:
        place = find_pair(origin + place, origin + end, _MARK, _MARK_MASK) - origin
        if place >= end:
            return BAD, BAD, 0
        _, first, block, _ = frame_header(stream, origin + place, request.channels)
        if first != BAD:
            return place, first, block
        place += 1


@subroutine
def _ends_as_it_should(request: Value, stream: Value) -> bool:
    """If not, another file may have been joined to it, whose frames a guess could take for its own."""
    place = max(stream.place, request.size - stream.frame_bytes - _HEADER_BYTES)
    if not _load(request, stream, place, request.size - place):
        return False
    while place != BAD:
        place, first, block = _next_header(request, stream, place + 1)
        if first + block == request.frames:
            return True
    return False


@subroutine
def _guess(request: Value, stream: Value, sample: int) -> None:
    """Move to a frame shortly before a sample, by assuming a constant bit rate between the nearest known frames."""
    end_place, end_sample = request.size, request.frames
    for _ in range(_MOST_GUESSES):
        share = (sample - stream.sample) / (end_sample - stream.sample)
        place = stream.place + int(share * (end_place - stream.place)) - 2 * stream.frame_bytes
        if place <= stream.place + 2 * stream.frame_bytes or not _load(request, stream, place, 2 * stream.frame_bytes):
            return
        place, first, block = _next_header(request, stream, place)
        # Audio may look like a header by chance, but not like two that follow each other.
        if place == BAD or _next_header(request, stream, place + 1)[1] != first + block:
            return
        if first <= sample:
            stream.place, stream.sample = place, first
        else:
            end_place, end_sample = place, first


@subroutine
def seek(request: Value, stream: Value, sample: int) -> bool:
    """Move from the first frame to the one that holds a sample, without decoding any."""
    if sample > 0 and not is_worth_holding(request) and _ends_as_it_should(request, stream):
        _guess(request, stream, sample)
    while slide(request, stream):
        place, first, block = _next_header(request, stream, stream.place)
        if place != stream.place or first != stream.sample:
            return False
        if sample < first + block:
            return True
        while first != stream.sample + block:
            place, first, _ = _next_header(request, stream, place + 1)
            if place == BAD:
                return False
        stream.place, stream.sample = place, first
    return False
