"""The packets of Opus or Vorbis in a WebM or Matroska file, whose own timestamps are rounded to milliseconds."""

import numpy as np

from wavefeed.dsp.foreign import as_int
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.media.packets import xiph
from wavefeed.media.packets.index import PACKET, Bytes, Content, PacketIndex, Packets
from wavefeed.media.packets.xiph import opus_packet_samples
from wavefeed.media.sources import Media

# The ids of elements, without the bit that gives their length.
_SEGMENT, _CLUSTER, _BLOCK_GROUP, _BLOCK, _SIMPLE_BLOCK = 0x08538067, 0x0F43B675, 0x20, 0x21, 0x23
_INFO, _TICK, _TRACKS, _TRACK, _CODEC, _SETUP, _DELAY = 0x0549A966, 0x0AD7B1, 0x0654AE6B, 0x2E, 0x06, 0x23A2, 0x16AA
_ENCODINGS, _TIME, _PADDING = 0x2D80, 0x67, 0x35A2
_OPUS = int.from_bytes(b"A_OPUS")
_OPUS_RATE = 48000
_HARMLESS_SAMPLES = 1100  # Just under what `ffmpeg.py` would fill as a gap.
_LACING = 6
MOST_BYTES = 1 << 28  # The whole file is read, with any video in it.


def index(media: Media, content: Content, frames: int) -> PacketIndex | None:
    """None where blocks hold several packets each."""
    if content.size > MOST_BYTES:
        return None
    from wavefeed.media.ffmpeg import audio_stream, first_packet  # It is large, and probing does without it.

    with audio_stream(media) as stream:
        codec = stream.codec_context.name
        setup = stream.codec_context.extradata or b""
        rate = stream.codec_context.rate
        channels = stream.codec_context.channels
        first = first_packet(stream)[0]
        first_offset, first_size = first.pos, first.size
    if codec not in ("opus", "vorbis") or first_offset is None:
        return None
    data = content.whole()
    packets = np.zeros(_walk(data, first_offset, np.empty(0, PACKET)) + 1, PACKET)
    _walk(data, first_offset, packets)
    if not 0 < first_size == packets[0]["size"]:
        return None
    heads = data[np.minimum(packets["offset"][:-1, None] + (0, 1), len(data) - 1)]
    if codec == "vorbis":
        samples = xiph.vorbis_samples(heads, setup)
        has_feedback = False
        delay = 0
        pre_roll = xiph.VORBIS_PRE_ROLL
    elif layout := xiph.opus_layout(setup):
        samples = xiph.opus_samples(heads)
        has_feedback = xiph.may_have_speech_mode(heads, layout)
        delay = int.from_bytes(setup[10:12], "little")
        pre_roll = int(xiph.OPUS_PRE_ROLL_SECONDS * rate)
    else:
        return None
    if samples is None or not packets["size"][:-1].all():
        return None
    packets["start"][1:] = samples.cumsum()
    starts = packets["start"] - delay
    if not starts[-2] <= frames <= starts[-1]:  # Only the last packet may hold padding.
        return None
    return PacketIndex(codec, packets, rate, channels, frames, delay, pre_roll, setup, has_feedback=has_feedback)


@subroutine
def _number(data: Bytes, place: int) -> tuple[int, int]:
    """The number at `place`, whose first byte tells its length, and the place behind it: past the end if malformed."""
    length = 1
    while place < len(data) and length <= 8 and not data[place] & 256 >> length:
        length += 1
    if length > 8 or place + length > len(data):
        return 0, len(data) + 1
    value = np.int64(data[place]) & 255 >> length
    for byte in data[place + 1 : place + length]:
        value = value << 8 | np.int64(byte)
    return int(value), place + length


@kernel
def _walk(data: Bytes, first_block: int, packets: Packets) -> int:
    """Counts the blocks of the same track as the first, and notes them if there is room."""
    track = _number(data, first_block)[0]
    count = place = 0
    while place < len(data):
        element, place = _number(data, place)
        size, place = _number(data, place)
        if element in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):  # Go inside. A live recording gives these no size.
            continue
        owner, header = _number(data, place)
        place += size
        if element in (_BLOCK, _SIMPLE_BLOCK) and owner == track and header + 3 <= place <= len(data):
            if data[header + 2] & _LACING:
                return 0
            if count + 1 < len(packets):
                packets[count].offset = header + 3
                packets[count].size = place - header - 3
            count += 1
    return count


@subroutine
def _value(data: Bytes, first: int, end: int) -> int:
    """An element's content as a whole number."""
    value = 0
    for place in range(first, min(end, first + 8)):
        value = value << 8 | as_int(data[place])
    return value


@subroutine
def _samples_in(nanoseconds: int) -> int:
    return (nanoseconds * 48 + 500_000) // 1_000_000


@subroutine
def opus_length(data: Bytes) -> tuple[int, int, int]:
    """The rate, channels and frames, or zeros unless the file is one whole track of Opus without gaps."""
    tracks = codec = channels = pre_skip = delay = padding = cluster_time = 0
    tick = 1_000_000
    frames = 0
    late = 0
    least_late = 1 << 62
    place = 0
    while place < len(data):
        element, place = _number(data, place)
        size, first = _number(data, place)
        if element in (_SEGMENT, _CLUSTER, _BLOCK_GROUP, _INFO, _TRACKS, _TRACK) and first <= len(data):
            place = first
            tracks = tracks + (element == _TRACK)
            continue
        place = first + size
        if place > len(data) or element == _ENCODINGS:
            return 0, 0, 0
        if element in (_BLOCK, _SIMPLE_BLOCK):
            if size < 5 or data[first] != 0x81 or data[first + 3] & _LACING or padding:
                return 0, 0, 0
            samples = opus_packet_samples(as_int(data[first + 4]), as_int(data[min(first + 5, place - 1)]))
            if not samples:
                return 0, 0, 0
            time = cluster_time + (_value(data, first + 1, first + 3) ^ 0x8000) - 0x8000  # It has a sign.
            late = _samples_in(time * tick) - frames
            frames = frames + samples
            least_late = min(least_late, late)
        elif element == _TIME:
            cluster_time = _value(data, first, place)
        elif element == _TICK:
            tick = _value(data, first, place)
        elif element == _CODEC:
            codec = _value(data, first, place)
        elif element == _DELAY:
            delay = _samples_in(_value(data, first, place))
        elif element == _PADDING:
            padding = _samples_in(_value(data, first, place)) if size and data[first] < 128 else frames
        elif element == _SETUP and size >= 19:
            channels = as_int(data[first + 9])
            pre_skip = as_int(data[first + 10]) | as_int(data[first + 11]) << 8
    if tracks != 1 or codec != _OPUS or not channels or late - least_late > _HARMLESS_SAMPLES:
        return 0, 0, 0
    return _OPUS_RATE, channels, frames - (delay or pre_skip) - padding
