"""A FLAC file as one packet: the decoder finds the frames itself, and checks each one's checksum."""

import numpy as np

from wavefeed.media.packets.index import PACKET, Content, PacketIndex

_MOST_BYTES = 1 << 26  # The file is held in memory twice.


def index(content: Content) -> PacketIndex | None:
    if not 42 < content.size <= _MOST_BYTES:
        return None
    data = content.whole()
    fields = int.from_bytes(data[18:26].tobytes())
    rate, channels, bits, frames = fields >> 44, (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1, fields & (1 << 36) - 1
    packets = np.array([(0, 0, len(data), 0), (0, frames, 0, 0)], PACKET)
    sample_type = {16: np.int16, 24: np.int32}.get(bits)
    return sample_type and PacketIndex("flac", packets, rate, channels, frames, sample_type=sample_type)
