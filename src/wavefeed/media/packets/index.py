"""Where a file's packets lie, and which samples each holds."""

import bisect
import os
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

PACKET = np.dtype(
    [
        ("offset", np.int64),
        ("start", np.int64),  # Its first sample, counted from the first that the decoder gives.
        ("size", np.int32),
        ("noise", np.int32),  # The state of AAC's noise generator before it, or 0 while that is not known.
    ]
)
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

    def packet_at(self, sample: int) -> int:
        """The number of the packet that holds a sample, or of the nearest."""
        if sample <= 0:  # Vorbis begins with a packet of no samples.
            return 0
        return min(bisect.bisect(self.packets["start"], sample), len(self.packets) - 1) - 1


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
