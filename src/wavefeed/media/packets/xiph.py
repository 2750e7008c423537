"""What the headers of Opus say, and how many samples the packets of Opus, Vorbis and FLAC hold.

Neither Ogg nor WebM records that. `heads` has the first bytes of a packet in each row, and None means a malformed one.
"""

import ctypes
import struct
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.foreign import as_int, call
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.media.packets.index import Bytes
from wavefeed.media.packets.libraries import addresses, function

OPUS_RATE = 48000
OPUS_PRE_ROLL_SECONDS = 0.4
VORBIS_PRE_ROLL = 8192  # The longest block.

# RFC 6716, section 3.1: the samples of a frame, for each configuration of SILK, of both coders, and of CELT.
_OPUS_FRAME_SAMPLES = np.array([480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4)
MOST_OPUS_PACKET_SAMPLES = 5760
# For each of FFmpeg's channels, its number in the order of Vorbis, which Opus shares (RFC 7845, section 5.1.1.2).
_FFMPEG_ORDERS = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 5, 3, 4),
    7: (0, 2, 1, 6, 5, 3, 4),
    8: (0, 2, 1, 7, 5, 6, 3, 4),
}
_SURROUND, _PROJECTED = 1, 3  # Opus's families of channel mappings.
# RFC 9639, section 9.1.1. Codes 6 and 7 say that the size follows the frame's number.
_FLAC_BLOCK_SAMPLES = np.array([0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << n for n in range(8))])
_LEADING_ONES = np.array([8 - (255 - byte).bit_length() for byte in range(256)])

_VORBIS_PARSER = addresses("av_vorbis_parse_init", "av_vorbis_parse_frame", "av_vorbis_parse_free")


class OpusLayout(NamedTuple):
    """Each packet holds `streams`, of which the first are stereo. `mapping` picks the channels, in FFmpeg's order."""

    streams: int
    stereo_streams: int
    mapping: bytes
    gain: float


def opus_layout(header: bytes) -> OpusLayout | None:
    """None for a malformed header, and for channels that need a matrix."""
    if len(header) < 19:
        return None
    channels, gain_steps, family = struct.unpack_from("<B6xhB", header, 9)
    gain = 10 ** (gain_steps / 256 / 20)
    if family == 0:
        return OpusLayout(1, channels - 1, bytes(range(channels)), gain) if channels in (1, 2) else None
    mapping = header[21 : 21 + channels]
    if family == _PROJECTED or not 0 < channels == len(mapping):
        return None
    if family == _SURROUND and channels in _FFMPEG_ORDERS:
        mapping = bytes(mapping[channel] for channel in _FFMPEG_ORDERS[channels])
    return OpusLayout(header[19], header[20], mapping, gain)


def opus_samples(heads: Bytes) -> Integers | None:
    """At 48 kHz."""
    samples = np.empty(len(heads), np.int64)
    _count_opus_samples(heads, samples)
    return samples if samples.all() and samples.max(initial=0) <= MOST_OPUS_PACKET_SAMPLES else None


def may_have_speech_mode(heads: Bytes, layout: OpusLayout) -> bool:
    """Whether any of these Opus packets uses SILK. The first byte tells that only for the first of its streams."""
    return layout.streams > 1 or bool((heads[:, 0] < 128).any())


def vorbis_samples(heads: Bytes, setup: bytes) -> Integers | None:
    """Vorbis gives samples only where two blocks overlap, so the first packet has none."""
    if not all(_VORBIS_PARSER.values()):
        return None
    parser = ctypes.c_void_p(function("av_vorbis_parse_init", ctypes.c_char_p, ctypes.c_int)(setup, len(setup)))
    if parser.value is None:
        return None
    alone = np.empty(len(heads), np.int64)
    _parse_twice(_VORBIS_PARSER["av_vorbis_parse_frame"], parser.value, np.ascontiguousarray(heads[:, 0]), alone)
    function("av_vorbis_parse_free", ctypes.c_void_p)(ctypes.byref(parser))
    if len(alone) == 0 or alone.min() <= 0:
        return None
    exponents = setup[setup.index(b"\1vorbis") + 28]
    short, long = 1 << (exponents & 15), 1 << (exponents >> 4)
    blocks = np.where(alone == short // 2, short, long)
    return np.append(0, (blocks[:-1] + blocks[1:]) // 4)


def flac_samples(heads: Bytes) -> Integers | None:
    codes = heads[:, 2] >> 4
    behind_number = 4 + np.maximum(1, _LEADING_ONES[heads[:, 4]])  # The frame's number is coded as in UTF-8.
    first, second = (heads[np.arange(len(heads)), behind_number + n].astype(np.int64) for n in range(2))
    samples = np.select([codes == 6, codes == 7], [first + 1, 256 * first + second + 1], _FLAC_BLOCK_SAMPLES[codes])
    return samples if samples.all() and (heads[:, 0] == 0xFF).all() else None


@subroutine
def opus_packet_samples(first_byte: int, second_byte: int) -> int:
    code = first_byte & 3
    frames = second_byte & 63 if code == 3 else 2 if code else 1
    return int(frames * _OPUS_FRAME_SAMPLES[first_byte >> 3])


@kernel
def _count_opus_samples(heads: Bytes, samples: Integers) -> None:
    for number in range(len(heads)):
        samples[number] = opus_packet_samples(as_int(heads[number, 0]), as_int(heads[number, 1]))


@kernel
def _parse_twice(parse: int, parser: int, first_bytes: Bytes, samples: Integers) -> None:
    """The samples of each packet if it followed itself, which tell a short block from a long one.

    The parser's first answer trusts what a long block says of the one before it. At a join, that is wrong.
    """
    for number in range(len(first_bytes)):
        address = as_int(first_bytes.ctypes.data) + number
        call(parse, (parser, address, 1))
        samples[number] = np.int32(call(parse, (parser, address, 1)))
