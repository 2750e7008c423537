"""The frames of an MP3 file, with the delay and the length that FFmpeg gives it."""

import struct
from typing import BinaryIO

import numpy as np

from wavefeed.dsp.jit import kernel
from wavefeed.media.ffmpeg import audio_stream, first_packet
from wavefeed.media.info import MediaInfo
from wavefeed.media.joins import tag_bytes
from wavefeed.media.packets.index import PACKET, Bytes, Content, PacketIndex, Packets
from wavefeed.media.sources import Media

_KILOBITS = np.array(
    [
        [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0],
        [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0],  # MPEG-1
    ]
)
_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_DECODER_DELAY = 529
_RESERVOIR_BYTES = 511  # A frame's data may begin this far back, in the frames before it.
_LAST_TAG_BYTES = 128  # ID3v1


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
    """None unless whole frames fill the file between its tags, and a length tag, if any, is LAME's and correct."""
    first = 0
    while len(head := data[first : first + 200].tobytes()) == 200 and head[:3] == b"ID3":
        first += tag_bytes(head)
    if len(head) < 200 or b"VBRI" in head or (found := frames_from(data, first)) is None:
        return None
    offset, _, size, _ = found.packets[-2].item()
    rest = data[offset + size :]
    if len(rest) and not (len(rest) == _LAST_TAG_BYTES and rest[:3].tobytes() == b"TAG"):
        return None
    tag = head[header_bytes(found.rate, found.channels) :]
    if tag[:4] not in (b"Xing", b"Info"):
        return found
    packets, samples = found.packets[1:], int(found.packets[1]["start"])
    flags, tagged_frames, tagged_bytes = struct.unpack_from(">III", tag, 4)
    is_correct = flags == 15 and tagged_frames == len(packets) - 1 and tagged_bytes > 0.95 * (len(data) - first)
    if not is_correct or tag[120:124] not in (b"LAME", b"Lavf", b"Lavc"):
        return None
    packets["start"] -= samples
    delay, padding = divmod(int.from_bytes(tag[141:144]), 4096)
    delay, padding = delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY)
    frames = found.frames - samples - delay - padding
    return found._replace(packets=packets, delay=delay, frames=frames) if frames > 0 else None


def frames_from(data: Bytes, first: int) -> PacketIndex | None:
    """The run of Layer III frames of one kind that begins at byte `first`."""
    sync, kind, rates, mode = data[first : first + 4].tobytes().ljust(4)
    if sync != 255 or kind & 0xE6 != 0xE2 or kind & 24 == 8 or rates & 12 == 12:
        return None
    rate, channels = _RATES[kind >> 3 & 3][rates >> 2 & 3], 1 if mode >= 192 else 2
    samples = 1152 if rate >= 32000 else 576
    packets = np.zeros(1 + _walk(data, first, rate, samples, np.empty(0, PACKET))[0], PACKET)
    count, smallest = _walk(data, first, rate, samples, packets)
    # Two frames fill the filters, and the first of them needs its reservoir. A checksum takes two more bytes.
    pre_roll = samples * (3 + _RESERVOIR_BYTES // max(1, smallest - header_bytes(rate, channels) - 2))
    return PacketIndex("mp3float", packets, rate, channels, count * samples, 0, pre_roll) if count >= 3 else None


def header_bytes(rate: int, channels: int) -> int:
    """With the side information."""
    return 4 + ((17, 32) if rate >= 32000 else (9, 17))[channels - 1]


@kernel
def _walk(data: Bytes, first: int, rate: int, samples: int, packets: Packets) -> tuple[int, int]:
    """Counts the frames, and notes them if there is room. Also gives the least size."""
    count, place, smallest = 0, first, len(data)
    while place + 4 <= len(data):
        is_alike = (
            data[place] == 255
            and data[place + 1] | 1 == data[first + 1] | 1
            and data[place + 2] & 12 == data[first + 2] & 12
            and (data[place + 3] >= 192) == (data[first + 3] >= 192)
        )
        kilobits = _KILOBITS[samples // 1152, data[place + 2] >> 4]
        size = samples * 125 * kilobits // rate + (1 if data[place + 2] & 2 else 0)
        if not is_alike or not kilobits or place + size > len(data):
            break
        if count + 1 < len(packets):
            packets[count].offset = place
            packets[count].size = size
            packets[count + 1].start = (count + 1) * samples
        count += 1
        place += size
        smallest = min(smallest, size)
    return count, smallest
