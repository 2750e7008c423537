"""Running libopus over many packets, inside a kernel. Unlike FFmpeg, it decodes at any of its rates."""

import numpy as np

from wavefeed.dsp.foreign import call, move_bytes
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import Value, floats_at
from wavefeed.media.packets.index import Packets
from wavefeed.media.packets.libraries import addresses
from wavefeed.media.packets.xiph import MOST_OPUS_PACKET_SAMPLES
from wavefeed.media.request import take


def fields() -> dict[str, int]:
    return addresses(
        "opus_multistream_decoder_create", "opus_multistream_decode_float", "opus_multistream_decoder_destroy"
    )


@subroutine
def run_libopus(
    c: Value, request: Value, index: Value, packets: Packets, data: int, start: int, count: int, out: int
) -> bool:
    """Write `count` frames from sample `start` to the address `out`. `data` is that of the first of `packets`."""
    frame_bytes = 4 * request.channels
    scratch = take(request, MOST_OPUS_PACKET_SAMPLES * frame_bytes)
    if not scratch or not c.opus_multistream_decoder_create:
        return False
    layout = request.rate, request.channels, index.streams, index.stereo_streams, index.mapping, 0
    decoder = call(c.opus_multistream_decoder_create, layout)
    if not decoder:
        return False
    is_sound = True
    for number in range(len(packets) - 1):
        address = data + packets[number].offset - packets[0].offset
        arguments = decoder, address, packets[number].size, scratch, MOST_OPUS_PACKET_SAMPLES, 0
        place, end = packets[number].start - start, packets[number + 1].start - start
        if np.int32(call(c.opus_multistream_decode_float, arguments)) != end - place:
            is_sound = False
            break
        first = max(place, 0)
        end = min(end, count)
        if first < end:
            move_bytes(out + first * frame_bytes, scratch + (first - place) * frame_bytes, (end - first) * frame_bytes)
    call(c.opus_multistream_decoder_destroy, (decoder,))
    for sample in range(count * request.channels if index.gain != 1 else 0):
        floats_at(out)[sample] *= np.float32(index.gain)
    return is_sound
