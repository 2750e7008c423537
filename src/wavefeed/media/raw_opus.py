"""DeepSpeech's Opus without a container. Its delay of 6.5 ms stays in, as in DeepSpeech."""

import struct

import av
import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.codecs import OPUS_OUTPUT_RATE, OPUS_PACKET_MS, OPUS_RATES, decode_packets
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.resample import resample
from wavefeed.media.sources import Media, opened

_HEADER = struct.Struct(">IIBB")


def probe(media: Media) -> MediaInfo:
    return _parsed(media)[0]


def decode(media: Media, info: MediaInfo, start: int, count: int, room: Floats) -> NDArray[np.generic]:
    found, packets = _parsed(media)
    if found != info:
        raise BadMediaError.changed()
    try:
        decoded = decode_packets("opus", info.channels, packets)
    except av.FFmpegError as error:
        raise BadMediaError.damaged(error.strerror) from error
    return resample(decoded, OPUS_OUTPUT_RATE, info.rate)[:, start : start + count]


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
            if not 0 < size == len(packet):
                raise BadMediaError.damaged(f"cut short at {len(packets)} of {needed} Opus packets")
            packets.append(packet)
    return MediaInfo(rate, channels, frames, "raw_opus"), packets
