"""Running libopus over many packets in one call, without the GIL. Unlike FFmpeg, it decodes at any of its rates."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.dsp.foreign import call, move_bytes
from wavefeed.dsp.jit import kernel
from wavefeed.media.packets.index import Bytes, PacketIndex, Packets
from wavefeed.media.packets.libraries import addresses
from wavefeed.media.packets.xiph import opus_layout

_FUNCTIONS = addresses(
    "opus_multistream_decoder_create", "opus_multistream_decode_float", "opus_multistream_decoder_destroy"
)
_MOST_PACKET_SAMPLES = 5760


def decode(index: PacketIndex, packets: Packets, data: Bytes, start: int, out: Floats) -> bool:
    """Fill `out`, frames × channels, from sample `start`. `data` begins with the first of `packets`."""
    layout = opus_layout(index.setup)
    assert layout is not None
    mapping = np.frombuffer(layout.mapping, np.uint8)
    scratch = np.empty((_MOST_PACKET_SAMPLES, index.channels), np.float32)
    streams = layout.streams, layout.stereo_streams
    is_sound = _decode(_FUNCTIONS, index.rate, streams, mapping, packets, data, start, scratch, out)
    if is_sound and layout.gain != 1:
        out *= np.float32(layout.gain)
    return is_sound


@kernel
def _decode(
    functions: NDArray[np.void],
    rate: int,
    streams: tuple[int, int],
    mapping: Bytes,
    packets: Packets,
    data: Bytes,
    start: int,
    scratch: Floats,
    out: Floats,
) -> bool:
    c, frame_bytes = functions[0], 4 * out.shape[1]
    decoder = call(
        c.opus_multistream_decoder_create, (rate, len(mapping), streams[0], streams[1], mapping.ctypes.data, 0)
    )
    if not decoder:
        return False
    is_sound = True
    for number in range(len(packets) - 1):
        address = np.int64(data.ctypes.data) + packets[number].offset - packets[0].offset
        arguments = decoder, address, packets[number].size, scratch.ctypes.data, len(scratch), 0
        place, end = packets[number].start - start, packets[number + 1].start - start
        if np.int32(call(c.opus_multistream_decode_float, arguments)) != end - place:
            is_sound = False
            break
        first, end = max(place, 0), min(end, len(out))
        if first < end:
            move_bytes(out[first].ctypes.data, scratch[first - place].ctypes.data, (end - first) * frame_bytes)
    call(c.opus_multistream_decoder_destroy, (decoder,))
    return is_sound
