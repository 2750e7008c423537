"""Where a file's packets lie, and which samples each holds."""

import os
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.foreign import array_at, longs_at
from wavefeed.dsp.jit import subroutine, unspecialised
from wavefeed.dsp.vector import Value
from wavefeed.media.request import take

PACKET = np.dtype(
    [
        ("offset", np.int64),
        ("start", np.int64),  # Its first sample, counted from the first that the decoder gives.
        ("size", np.int32),
        ("noise", np.int32),  # The state of AAC's noise generator before it, or 0 while that is not known.
    ]
)
FIRST_NOISE_STATE = 0x1F2E3D4C
CODECS = ("libopus", "mp3float", "aac", "alac", "vorbis", "flac", "opus")
LIBOPUS, MP3, AAC, ALAC, VORBIS, FLAC, OPUS = range(len(CODECS))
# A PacketIndex as kernels see it. Each array is an address and a count.
INDEX = np.dtype(
    [
        *((name, np.int64) for name in ("codec", "delay", "pre_roll", "has_feedback", "setup", "setup_bytes")),
        *((name, np.int64) for name in ("packets", "packet_count", "pages", "page_count")),
        ("data", np.int64),  # If not 0, the packets' offsets count from this address.
        ("whole_bytes", np.int64),  # Of a sample, if the decoder gives whole numbers.
        *((name, np.int64) for name in ("streams", "stereo_streams", "mapping")),  # An OpusLayout, with its gain.
        ("gain", np.float64),
    ]
)
_INDEX_BYTES = INDEX.itemsize
_PACKET_BYTES = PACKET.itemsize

Packets: TypeAlias = NDArray[np.void]
Pages: TypeAlias = NDArray[np.void]
Bytes: TypeAlias = NDArray[np.uint8]


class PacketIndex(NamedTuple):
    """All that is needed to decode any window of a file.

    Attributes:
        codec: The name of FFmpeg's decoder, or `libopus`.
        packets: PACKET records. One more follows the last, whose `start` is where the samples end.
        delay: Samples that the decoder gives before the recording's first.
        pre_roll: Samples to decode before a window, so that the decoder is in the right state.
        setup: What the decoder must know before the first packet: FFmpeg's `extradata`.
        pages: For Ogg, whose packets' offsets leave the pages' headers out: its PAGE records.
        has_feedback: No pre-roll is sure to be enough. Opus's speech mode feeds its output back, rounding errors and
            all, for as long as a sound stays voiced.
    """

    codec: str
    packets: Packets
    rate: int
    channels: int
    frames: int
    delay: int = 0
    pre_roll: int = 0
    setup: bytes = b""
    sample_type: Any = np.float32
    pages: Pages | None = None
    has_feedback: bool = False


class Content:
    """An open file's bytes. Once all of them have been read, parts come from memory."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        self._whole: Bytes | None = None

    def whole(self) -> Bytes:
        if self._whole is None:
            self._whole = self.part(0, self.size)
        return self._whole

    def part(self, first: int, end: int) -> Bytes:
        if self._whole is not None:
            return self._whole[first:end]
        data = np.empty(max(0, min(end, self.size) - first), np.uint8)
        self.file.seek(first)
        return data[: self.file.readinto(data.data)]  # type: ignore[attr-defined]


@unspecialised
def new_index(request: Value, codec: int, packet_count: int) -> int:
    """The address of an INDEX in working memory, with that many blank packets and one more. 0 if there is no room."""
    size = _INDEX_BYTES + _PACKET_BYTES * (packet_count + 1)
    address = take(request, size)
    if address:
        for word in range(size // 8):
            longs_at(address)[word] = 0
        index = array_at(address, 1, INDEX)[0]
        index.codec = codec
        index.packets = address + _INDEX_BYTES
        index.packet_count = packet_count
        index.gain = 1
    return address


@subroutine
def packet_at(packets: Packets, sample: int) -> int:
    """The number of the packet that holds a sample, or of the nearest."""
    low = 0
    high = len(packets) - 1
    while high - low > 1 and sample > 0:  # Vorbis begins with a packet of no samples.
        middle = (low + high) // 2
        low, high = (middle, high) if packets[middle].start <= sample else (low, middle)
    return low
