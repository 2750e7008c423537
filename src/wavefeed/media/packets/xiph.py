"""How many samples the packets of Opus and Vorbis hold, which neither Ogg nor WebM records."""

import ctypes

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.foreign import call
from wavefeed.jit import kernel
from wavefeed.media.packets.index import Bytes, Packets
from wavefeed.media.packets.libraries import addresses, function

OPUS_RATE = 48000
OPUS_PRE_ROLL_SECONDS = 0.4
VORBIS_PRE_ROLL = 8192  # The longest block.

_FUNCTIONS = addresses("opus_packet_get_nb_samples", "av_vorbis_parse_frame")
_new_vorbis_parser = function("av_vorbis_parse_init", ctypes.c_char_p, ctypes.c_int)
_free_vorbis_parser = function("av_vorbis_parse_free", ctypes.c_void_p)


def time_opus(packets: Packets, data: Bytes, rate: int) -> bool:
    """Set each packet's `start`. False if one is malformed."""
    return _time(_FUNCTIONS, packets, data, rate, 0)


def has_speech_mode(packets: Packets, data: Bytes) -> bool:
    """Whether any of these Opus packets uses SILK, which the first byte tells (RFC 6716, section 3.1)."""
    return bool((data[packets["offset"][:-1]] < 128).any())


def time_vorbis(packets: Packets, data: Bytes, setup: bytes) -> bool:
    parser = ctypes.c_void_p(_new_vorbis_parser(setup, len(setup)))
    is_timed = parser.value is not None and _time(_FUNCTIONS, packets, data, 0, parser.value)
    _free_vorbis_parser(ctypes.byref(parser))
    return is_timed


@kernel
def _time(functions: NDArray[np.void], packets: Packets, data: Bytes, opus_rate: int, vorbis_parser: int) -> bool:
    c = functions[0]
    for number in range(len(packets) - 1):
        address, size = np.int64(data.ctypes.data) + packets[number].offset, packets[number].size
        if vorbis_parser:
            samples = np.int32(call(c.av_vorbis_parse_frame, (vorbis_parser, address, size)))
        else:
            samples = np.int32(call(c.opus_packet_get_nb_samples, (address, size, opus_rate)))
        if samples <= 0 or size <= 0:
            return False
        # Vorbis gives samples only where two blocks overlap.
        packets[number + 1].start = packets[number].start + (0 if vorbis_parser and number == 0 else samples)
    return True
