"""Running libopus over many packets in one call, without the GIL. Unlike FFmpeg, it decodes at any of its rates."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.dsp.foreign import call, move_bytes
from wavefeed.jit import kernel
from wavefeed.media.packets.index import Bytes, PacketIndex, Packets
from wavefeed.media.packets.libraries import addresses

_FUNCTIONS = addresses("opus_decoder_create", "opus_decode_float", "opus_decoder_destroy")
_MOST_PACKET_SAMPLES = 5760


def decode(index: PacketIndex, packets: Packets, data: Bytes, start: int, out: Floats) -> bool:
    """Fill `out`, frames × channels, from sample `start`. `data` begins with the first of `packets`."""
    scratch = np.empty((_MOST_PACKET_SAMPLES, index.channels), np.float32)
    return _decode(_FUNCTIONS, index.rate, packets, data, start, scratch, out)


@kernel
def _decode(
    functions: NDArray[np.void], rate: int, packets: Packets, data: Bytes, start: int, scratch: Floats, out: Floats
) -> bool:
    c, frame_bytes = functions[0], 4 * out.shape[1]
    decoder = call(c.opus_decoder_create, (rate, out.shape[1], 0))
    if not decoder:
        return False
    is_sound = True
    for number in range(len(packets) - 1):
        address = np.int64(data.ctypes.data) + packets[number].offset - packets[0].offset
        arguments = decoder, address, packets[number].size, scratch.ctypes.data, len(scratch), 0
        place, end = packets[number].start - start, packets[number + 1].start - start
        if np.int32(call(c.opus_decode_float, arguments)) != end - place:
            is_sound = False
            break
        first, end = max(place, 0), min(end, len(out))
        if first < end:
            move_bytes(out[first].ctypes.data, scratch[first - place].ctypes.data, (end - first) * frame_bytes)
    call(c.opus_decoder_destroy, (decoder,))
    return is_sound
