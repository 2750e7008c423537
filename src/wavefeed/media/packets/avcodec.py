"""Running one of FFmpeg's decoders over many packets, inside a kernel."""

import ctypes
from typing import Any

import av
import numpy as np

from wavefeed.dsp.foreign import call, ints_at, longs_at, move_bytes
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.packets.index import AAC, CODECS, FIRST_NOISE_STATE, OPUS, VORBIS, Bytes, Packets
from wavefeed.media.packets.libraries import addresses, function
from wavefeed.media.request import take

DECODED, FAILED, NEEDS_NOISE_STATE = range(3)

_FUNCTIONS = (
    *("avcodec_alloc_context3", "avcodec_open2", "avcodec_free_context", "av_channel_layout_default", "av_mallocz"),
    *("avcodec_parameters_alloc", "avcodec_parameters_from_context", "avcodec_parameters_to_context"),
    *("avcodec_parameters_free", "av_packet_alloc", "av_packet_free", "av_frame_alloc", "av_frame_free"),
    *("avcodec_send_packet", "avcodec_receive_frame", "avcodec_find_decoder_by_name", "avcodec_get_class"),
    "av_opt_find",
)
_OPTIONS = ("ar", "ch_layout", "request_sample_fmt", "flags2")
# Byte offsets of public fields near the start of FFmpeg's structures. They hold within a major version.
_KNOWN_VERSIONS = {"libavcodec": (62, 63), "libavutil": (60, 61)}
_PACKET_DATA, _PACKET_SIZE = 24, 32
_FRAME_PLANES, _FRAME_SAMPLES, _FRAME_FORMAT = 96, 112, 116
_PARAMETERS_SETUP, _PARAMETERS_SETUP_SIZE = 16, 24
_CONTEXT_PRIVATE = 32
_OPTION_OFFSET = 16

_PLANAR_SHORTS, _PLANAR_INTS, _PLANAR_FLOATS = 6, 7, 8
_SKIP_MANUALLY = 1 << 29  # Or the decoder would drop some of the delay by itself.
_PADDING_BYTES = 64
_NOISE_SEARCH_BYTES = 16384  # The AAC decoder's private state is much larger.
_TRY_AGAIN, _TRY_AGAIN_ON_MACOS, _END = -11, -35, -0x20464F45


def fields() -> dict[str, Any]:
    """The functions, the offsets of a context's options, and the `codecs`, which are 0 for an unknown FFmpeg."""
    found = addresses(*_FUNCTIONS)
    is_known = all(av.library_versions[name][0] in majors for name, majors in _KNOWN_VERSIONS.items())
    offsets = {name: _offset(name) if is_known and all(found.values()) else 0 for name in _OPTIONS}
    codecs = [_codec(name) if all(offsets.values()) else 0 for name in CODECS]
    return found | offsets | {"codecs": codecs}


def _codec(name: str) -> int:
    return function("avcodec_find_decoder_by_name", ctypes.c_char_p)(name.encode()) or 0


def _offset(option: str) -> int:
    options = ctypes.c_void_p(function("avcodec_get_class")())
    find = function("av_opt_find", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_int)
    found = find(ctypes.byref(options), option.encode(), None, 0, 0)
    return ctypes.c_int.from_address(found + _OPTION_OFFSET).value if found else 0


@subroutine
def lag(index: Value) -> int:
    """The most samples that the decoder holds back until the next packet."""
    return 120 if index.codec == OPUS else 0


@subroutine
def _sample_format(index: Value) -> int:
    return _PLANAR_SHORTS if index.whole_bytes == 2 else _PLANAR_INTS if index.whole_bytes else _PLANAR_FLOATS


@subroutine
def _open(c: Value, request: Value, index: Value, context: int, parameters: int) -> bool:
    if index.setup_bytes:
        call(c.avcodec_parameters_from_context, (parameters, context))
        copy = call(c.av_mallocz, (index.setup_bytes + _PADDING_BYTES,))
        if not copy:
            return False
        move_bytes(copy, index.setup, index.setup_bytes)
        longs_at(parameters + _PARAMETERS_SETUP)[0] = copy
        ints_at(parameters + _PARAMETERS_SETUP_SIZE)[0] = index.setup_bytes
        call(c.avcodec_parameters_to_context, (context, parameters))
    ints_at(context + c.ar)[0] = request.rate
    ints_at(context + c.request_sample_fmt)[0] = _sample_format(index)
    ints_at(context + c.flags2)[0] = _SKIP_MANUALLY
    call(c.av_channel_layout_default, (context + c.ch_layout, request.channels))
    return bool(np.int32(call(c.avcodec_open2, (context, 0, 0))) >= 0)


@subroutine
def _noise_address(context: int) -> int:
    """AAC fills some bands from a generator that runs through the whole file. FFmpeg offers no way to set it."""
    private = longs_at(context + _CONTEXT_PRIVATE)[0]
    for address in range(private, private + _NOISE_SEARCH_BYTES, 4):
        if ints_at(address)[0] == FIRST_NOISE_STATE:
            return address
    return 0


@subroutine
def _receive(c: Value, request: Value, index: Value, context: int, frame: int, place: int, out: Bytes) -> int:
    """Copy what the decoder has ready to `out`, from sample `place`. Returns how many samples that was, or -1."""
    received = 0
    sample_bytes = index.whole_bytes or 4
    while True:
        status = np.int32(call(c.avcodec_receive_frame, (context, frame)))
        if status < 0:
            return received if np.int64(status) in (_TRY_AGAIN, _TRY_AGAIN_ON_MACOS, _END) else -1
        if (
            ints_at(frame + _FRAME_FORMAT)[0] != _sample_format(index)
            or ints_at(context + c.ar)[0] != request.rate
            or ints_at(context + c.ch_layout)[1] != len(out)
        ):
            return -1
        samples = ints_at(frame + _FRAME_SAMPLES)[0]
        planes = longs_at(longs_at(frame + _FRAME_PLANES)[0])
        offset = (place + received) * sample_bytes
        first = max(offset, 0)
        end = min(offset + samples * sample_bytes, out.shape[1])
        if first < end:
            for channel in range(len(out)):
                move_bytes(np.int64(out[channel].ctypes.data) + first, planes[channel] + first - offset, end - first)
        received += samples


@subroutine
def _feed(
    c: Value, request: Value, index: Value, handles: Value, packets: Packets, data: int, start: int, out: Bytes
) -> int:
    context, packet, frame = handles[0], handles[2], handles[3]
    noise = _noise_address(context) if index.codec == AAC else 0
    knows_noise = packets[0].noise != 0
    if index.codec == AAC and not noise and not knows_noise:
        return NEEDS_NOISE_STATE
    if noise and knows_noise:
        ints_at(noise)[0] = packets[0].noise
    position = packets[0].start
    for number in range(len(packets) - 1):
        longs_at(packet + _PACKET_DATA)[0] = data + packets[number].offset - packets[0].offset
        ints_at(packet + _PACKET_SIZE)[0] = packets[number].size
        if np.int32(call(c.avcodec_send_packet, (context, packet))) < 0:
            return FAILED
        is_dropped = index.codec == VORBIS and number == 0  # Half of its samples are in the packet before.
        received = _receive(c, request, index, context, frame, out.shape[1] if is_dropped else position - start, out)
        position = packets[number + 1].start if is_dropped else position + received
        if received < 0 or abs(position - packets[number + 1].start) > lag(index):
            return FAILED
        if noise and knows_noise:
            packets[number + 1].noise = ints_at(noise)[0]
        elif noise and ints_at(noise)[0] != FIRST_NOISE_STATE:
            return NEEDS_NOISE_STATE
    call(c.avcodec_send_packet, (context, 0))
    position += _receive(c, request, index, context, frame, position - start, out)
    return DECODED if (position - start) * (index.whole_bytes or 4) >= out.shape[1] else FAILED


@subroutine
def run_avcodec(c: Value, request: Value, index: Value, packets: Packets, data: int, start: int, out: Bytes) -> int:
    """Fill `out`, the bytes of each channel, from sample `start`. `data` is the address of the first of `packets`."""
    codec = c.codecs[index.codec]
    room = take(request, 32)
    status = FAILED
    if not codec or not room:
        return FAILED
    handles = longs_at(room)
    handles[0] = call(c.avcodec_alloc_context3, (codec,))
    handles[1] = call(c.avcodec_parameters_alloc, ())
    handles[2] = call(c.av_packet_alloc, ())
    handles[3] = call(c.av_frame_alloc, ())
    if handles[0] and handles[1] and handles[2] and handles[3] and _open(c, request, index, handles[0], handles[1]):
        status = _feed(c, request, index, handles, packets, data, start, out)
    for number, free in enumerate(
        (c.avcodec_free_context, c.avcodec_parameters_free, c.av_packet_free, c.av_frame_free)
    ):
        call(free, (room + 8 * number,))
    return status
