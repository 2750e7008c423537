"""The frames of an MP3 file, with the delay and the length that FFmpeg gives it."""

from typing import BinaryIO

import numpy as np

from wavefeed.dsp.foreign import array_at, as_int
from wavefeed.dsp.jit import entry_point, kernel, subroutine, unspecialised
from wavefeed.dsp.vector import Value
from wavefeed.media.ffmpeg import audio_stream, first_packet
from wavefeed.media.info import MediaInfo
from wavefeed.media.packets.index import INDEX, MP3, PACKET, Bytes, Content, PacketIndex, Packets, new_index
from wavefeed.media.request import WAITING, hold, is_worth_holding
from wavefeed.media.sources import Media

_KILOBITS = np.array(
    [
        [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0],
        [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0],  # MPEG-1
    ]
)
_RATES = np.array([[11025, 12000, 8000, 0], [0, 0, 0, 0], [22050, 24000, 16000, 0], [44100, 48000, 32000, 0]])
_DECODER_DELAY = 529
_RESERVOIR_BYTES = 511  # A frame's data may begin this far back, in the frames before it.
_LAST_TAG_BYTES = 128  # ID3v1
_HEAD_BYTES = 200  # Enough for a length tag.
_LEAST_FRAMES = 3
_ID3, _TAG, _VBRI, _XING, _INFO, _LAME, _LAVF, _LAVC = map(
    int.from_bytes, (b"ID3", b"TAG", b"VBRI", b"Xing", b"Info", b"LAME", b"Lavf", b"Lavc")
)


def probe(file: BinaryIO) -> MediaInfo | None:
    found = _plain_index(Content(file).whole())
    return found and MediaInfo(found.rate, found.channels, found.frames, "ffmpeg")


def index(media: Media, content: Content, frames: int) -> PacketIndex | None:
    """Where a file is not plain, FFmpeg says how it starts, and the index ends at the first gap between frames."""
    if plain := _plain_index(content.whole()):
        return plain
    with audio_stream(media) as stream:
        first, delay = first_packet(stream)
        if stream.container.format.name != "mp3" or first.pos is None:
            return None
    found = frames_from(content.whole(), first.pos)
    return found and found._replace(delay=delay, frames=frames)


def _plain_index(data: Bytes) -> PacketIndex | None:
    first, count, delay, frames, pre_roll = _plain_layout(data)
    return _index(data, first, count, pre_roll)._replace(delay=delay, frames=frames) if count else None


def frames_from(data: Bytes, first: int) -> PacketIndex | None:
    """The run of Layer III frames of one kind that begins at byte `first`."""
    count, _, pre_roll = _measured_run(data, first)
    return _index(data, first, count, pre_roll) if count >= _LEAST_FRAMES else None


def _index(data: Bytes, first: int, count: int, pre_roll: int) -> PacketIndex:
    packets = np.zeros(count + 1, PACKET)
    rate, channels = _noted_run(data, first, packets)
    return PacketIndex("mp3float", packets, rate, channels, int(packets[-1]["start"]), 0, pre_roll)


def header_bytes(rate: int, channels: int) -> int:
    """With the side information."""
    return 4 + ((17, 32) if rate >= 32000 else (9, 17))[channels - 1]


_header_bytes = subroutine(header_bytes)


@subroutine
def _kind(data: Bytes, first: int) -> tuple[int, int, int]:
    """The rate, the channels and the samples of the frame at a byte. The rate is 0 if there is none."""
    if not 0 <= first <= len(data) - 4 or data[first] != 255 or data[first + 1] & 0xE6 != 0xE2:
        return 0, 1, 0
    rate = _RATES[data[first + 1] >> 3 & 3, data[first + 2] >> 2 & 3]
    return rate, 1 if data[first + 3] >= 192 else 2, 1152 if rate >= 32000 else 576


@subroutine
def _frame_bytes(data: Bytes, first: int, place: int) -> int:
    """0 unless a whole frame of the same kind as the one at `first` lies at `place`."""
    rate, channels, samples = _kind(data, place)
    if not rate or (rate, channels, samples) != _kind(data, first):
        return 0
    kilobits = _KILOBITS[samples // 1152, data[place + 2] >> 4]
    size = samples * 125 * kilobits // rate + (1 if data[place + 2] & 2 else 0)
    return size if kilobits and place + size <= len(data) else 0


@subroutine
def _measure(data: Bytes, first: int) -> tuple[int, int, int]:
    """How many frames follow each other from a byte, where they end, and the pre-roll that they need."""
    rate, channels, samples = _kind(data, first)
    count = 0
    place = first
    smallest = len(data)
    size = _frame_bytes(data, first, place)
    while size:
        count = count + 1
        place = place + size
        smallest = min(smallest, size)
        size = _frame_bytes(data, first, place)
    # Two frames fill the filters, and the first of them needs its reservoir. A checksum takes two more bytes.
    return count, place, samples * (3 + _RESERVOIR_BYTES // max(1, smallest - _header_bytes(rate, channels) - 2))


@subroutine
def _note(data: Bytes, first: int, packets: Packets) -> tuple[int, int]:
    """Fill in a run that has been measured, and give its rate and its channels."""
    rate, channels, samples = _kind(data, first)
    place = first
    for number in range(len(packets) - 1):
        packets[number].offset, packets[number].size = place, _frame_bytes(data, first, place)
        packets[number + 1].start = (number + 1) * samples
        place += packets[number].size
    return rate, channels


@subroutine
def _first_frame(data: Bytes) -> int:
    """Behind any ID3 tags. −1 if too little follows, or if it has Fraunhofer's kind of length tag."""
    first = 0
    while first + _HEAD_BYTES <= len(data) and _number(data, first, 3) == _ID3:
        size = 0
        for byte in data[first + 6 : first + 10]:
            size = size << 7 | as_int(byte) & 127
        first += size + (20 if data[first + 5] & 16 else 10)
    if first + _HEAD_BYTES > len(data):
        return -1
    for place in range(first, first + _HEAD_BYTES - 3):
        if data[place] == _VBRI >> 24 and _number(data, place, 4) == _VBRI:
            return -1
    return first


@unspecialised
def _number(data: Bytes, place: int, size: int) -> int:
    total = 0
    for byte in data[place : place + size]:
        total = total << 8 | as_int(byte)
    return total


@subroutine
def _plain(data: Bytes) -> tuple[int, int, int, int, int]:
    """The byte of the first frame of audio, the number of those, the delay, the length and the pre-roll.

    All are 0 unless whole frames fill the file between its tags, and a length tag, if any, is LAME's and correct.
    """
    first = _first_frame(data)
    rate, channels, samples = _kind(data, first)
    count, end, pre_roll = _measure(data, first)
    ends_well = end == len(data) or (len(data) - end == _LAST_TAG_BYTES and _number(data, end, 3) == _TAG)
    if count < _LEAST_FRAMES or not ends_well:
        return 0, 0, 0, 0, 0
    tag = data[first + _header_bytes(rate, channels) :]
    if _number(tag, 0, 4) not in (_XING, _INFO):
        return first, count, 0, count * samples, pre_roll
    has_all_fields, is_whole = _number(tag, 4, 4) == 15, _number(tag, 12, 4) > 0.95 * (len(data) - first)
    is_correct = has_all_fields and is_whole and _number(tag, 8, 4) == count - 1
    delay, padding = divmod(_number(tag, 141, 3), 4096)
    frames = (count - 1) * samples - delay - max(_DECODER_DELAY, padding)
    if not is_correct or _number(tag, 120, 4) not in (_LAME, _LAVF, _LAVC) or frames <= 0:
        return 0, 0, 0, 0, 0
    return first + _frame_bytes(data, first, first), count - 1, delay + _DECODER_DELAY, frames, pre_roll


@kernel
def _plain_layout(data: Bytes) -> tuple[int, int, int, int, int]:
    return _plain(data)


@kernel
def _measured_run(data: Bytes, first: int) -> tuple[int, int, int]:
    return _measure(data, first)


@kernel
def _noted_run(data: Bytes, first: int, packets: Packets) -> tuple[int, int]:
    return _note(data, first, packets)


@entry_point
def plain_index(request: Value, _library: Value) -> int:
    """The step that gives a short and plain file its index."""
    if request.index or not is_worth_holding(request) or not hold(request, request.size):
        return WAITING
    data = array_at(request.held, request.size, np.uint8)
    first, count, delay, frames, pre_roll = _plain(data)
    address = new_index(request, MP3, count) if frames == request.frames else 0
    if address:
        found = array_at(address, 1, INDEX)[0]
        found.delay, found.pre_roll = delay, pre_roll
        if _note(data, first, array_at(found.packets, count + 1, PACKET)) == (request.rate, request.channels):
            request.index = address
    return WAITING
