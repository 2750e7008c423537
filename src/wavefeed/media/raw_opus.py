"""DeepSpeech's Opus without a container. Its delay of 6.5 ms stays in, as in DeepSpeech."""

import io
import struct
import zlib

import numpy as np
import soundfile
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.sources import Media, opened

OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
OPUS_PACKET_MS = 60

_HEADER = struct.Struct(">IIBB")
_MOST_PACKET_BYTES = 255 * 254  # What one Ogg page holds. Real packets stay under 4 kB.
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def probe(media: Media) -> MediaInfo:
    return _parsed(media)[0]


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[np.generic]:
    found, packets = _parsed(media)
    if found != info:
        raise BadMediaError.changed()
    try:  # libsndfile runs libopus at the clip's own rate, as DeepSpeech does. FFmpeg's 48 kHz differ in phase.
        decoded = soundfile.read(io.BytesIO(_as_ogg(info, packets)), start + count, dtype="float32", always_2d=True)[0]
    except soundfile.LibsndfileError as error:
        raise BadMediaError.damaged(error.error_string) from error
    return np.asarray(decoded[start:].T)


def _as_ogg(info: MediaInfo, packets: list[bytes]) -> bytes:
    """An Ogg Opus file (RFC 7845) with a packet on each page, and no samples to skip."""
    head = struct.pack("<8sBBHIhB", b"OpusHead", 1, info.channels, 0, info.rate, 0, 0)
    tags = b"OpusTags" + bytes(8)
    pages = []
    for number, packet in enumerate([head, tags, *packets]):
        flags = 2 * (number == 0) + 4 * (number == len(packets) + 1)
        ticks = max(0, number - 1) * 48 * OPUS_PACKET_MS
        lacing = bytes([255] * (len(packet) // 255) + [len(packet) % 255])
        before = struct.pack("<4sBBqII", b"OggS", 0, flags, ticks, 0, number)
        after = bytes([len(lacing)]) + lacing + packet
        # Ogg's checksum is zlib's with every bit order reversed, and without its inversions.
        checksum = zlib.crc32((before + bytes(4) + after).translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        pages.append(before + checksum.to_bytes(4, "big").translate(_REVERSED_BITS) + after)
    return b"".join(pages)


def _parsed(media: Media) -> tuple[MediaInfo, list[bytes]]:
    with opened(media) as file:
        pcm_bytes, rate, channels, sample_bytes = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if rate not in OPUS_RATES or channels not in (1, 2) or sample_bytes != 2:
            raise BadMediaError.damaged(
                f"its Opus header gives {rate} Hz, {channels} channels and {sample_bytes} bytes"
            )
        frames = pcm_bytes // (2 * channels)
        packets: list[bytes] = []
        needed = -(-frames * 1000 // (rate * OPUS_PACKET_MS))
        while len(packets) < needed:
            size = int.from_bytes(file.read(2), "big")
            packet = file.read(size)
            if not 0 < size == len(packet) <= _MOST_PACKET_BYTES:
                raise BadMediaError.damaged(f"cut short at {len(packets)} of {needed} Opus packets")
            packets.append(packet)
    return MediaInfo(rate, channels, frames, "raw_opus"), packets
