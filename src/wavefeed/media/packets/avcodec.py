"""Running one of FFmpeg's decoders over many packets in one call, without the GIL."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.foreign import call, ints_at, longs_at, move_bytes
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.packets.index import Bytes, PacketIndex, Packets
from wavefeed.media.packets.libraries import addresses, function

DONE, FAILED, NEEDS_NOISE_STATE = range(3)
FIRST_NOISE_STATE = 0x1F2E3D4C

_FUNCTIONS = addresses(
    *("avcodec_alloc_context3", "avcodec_open2", "avcodec_free_context", "av_set_options_string", "av_mallocz"),
    *("avcodec_parameters_alloc", "avcodec_parameters_from_context", "avcodec_parameters_to_context"),
    *("avcodec_parameters_free", "av_packet_alloc", "av_packet_free", "av_frame_alloc", "av_frame_free"),
    *("avcodec_send_packet", "avcodec_receive_frame"),
)
# Byte offsets of public fields near the start of FFmpeg's structures.
_PACKET_DATA, _PACKET_SIZE = 24, 32
_FRAME_PLANES, _FRAME_SAMPLES, _FRAME_FORMAT = 96, 112, 116
_PARAMETERS_SETUP, _PARAMETERS_SETUP_SIZE = 16, 24
_CONTEXT_PRIVATE = 32
_OPTION_OFFSET = 16

_PLANAR_FORMATS = {np.int16: (6, "s16p"), np.int32: (7, "s32p"), np.float32: (8, "fltp")}
_PADDING_BYTES = 64
_NOISE_SEARCH_BYTES = 16384  # The AAC decoder's private state is much larger.
_TRY_AGAIN, _TRY_AGAIN_ON_MACOS, _END = -11, -35, -0x20464F45

_JOB = np.dtype(
    [
        (name, np.int64)
        for name in "codec rate_offset layout_offset rate format sample_bytes lag is_lapped has_noise".split()  # noqa: SIM905
    ]
)


def decode(index: PacketIndex, packets: Packets, data: Bytes, start: int, out: NDArray[Any]) -> int:
    """Fill `out`, channels × frames, from sample `start`. `data` begins with the first of `packets`."""
    job, options = _job(index.codec, index.rate, index.channels, index.sample_type)
    setup, handles = np.frombuffer(index.setup, np.uint8), np.zeros(4, np.int64)
    return _decode(_FUNCTIONS, job, options, setup, handles, packets, data, start, out.view(np.uint8))


def lag(codec: str) -> int:
    """The most samples that the decoder holds back until the next packet."""
    return 120 if codec == "opus" else 0


@functools.lru_cache
def _job(codec: str, rate: int, channels: int, sample_type: Any) -> tuple[NDArray[np.void], Bytes]:
    format_number, format_name = _PLANAR_FORMATS[sample_type]
    found = function("avcodec_find_decoder_by_name", ctypes.c_char_p)(codec.encode())
    fields = (
        found,
        _offset(b"ar"),
        _offset(b"ch_layout"),
        rate,
        format_number,
        np.dtype(sample_type).itemsize,
        lag(codec),
    )
    options = f"ar={rate}:ch_layout={channels}c:request_sample_fmt={format_name}:flags2=skip_manual"
    return np.array([(*fields, codec == "vorbis", codec == "aac")], _JOB), np.frombuffer(
        f"{options}\0=\0:\0".encode(), np.uint8
    )


def _offset(option: bytes) -> int:
    """Where a decoder's context keeps an option. That differs between versions of FFmpeg."""
    options = ctypes.c_void_p(function("avcodec_get_class")())
    find = function("av_opt_find", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_int)
    return ctypes.c_int.from_address(find(ctypes.byref(options), option, None, 0, 0) + _OPTION_OFFSET).value


@subroutine
def _open(c: Value, job: Value, options: Bytes, setup: Bytes, context: int, parameters: int) -> bool:
    if len(setup):
        call(c.avcodec_parameters_from_context, (parameters, context))
        copy = call(c.av_mallocz, (len(setup) + _PADDING_BYTES,))
        if not copy:
            return False
        move_bytes(copy, setup.ctypes.data, len(setup))
        longs_at(parameters + _PARAMETERS_SETUP)[0] = copy
        ints_at(parameters + _PARAMETERS_SETUP_SIZE)[0] = len(setup)
        call(c.avcodec_parameters_to_context, (context, parameters))
    text = np.int64(options.ctypes.data)
    separators = text + len(options) - 4
    if np.int32(call(c.av_set_options_string, (context, text, separators, separators + 2))) < 0:
        return False
    return bool(np.int32(call(c.avcodec_open2, (context, job.codec, 0))) >= 0)


@subroutine
def _noise_address(context: int) -> int:
    """AAC fills some bands from a generator that runs through the whole file. FFmpeg offers no way to set it."""
    private = longs_at(context + _CONTEXT_PRIVATE)[0]
    for address in range(private, private + _NOISE_SEARCH_BYTES, 4):
        if ints_at(address)[0] == FIRST_NOISE_STATE:
            return address
    return 0


@subroutine
def _receive(c: Value, job: Value, context: int, frame: int, place: int, out: Bytes) -> int:
    """Copy what the decoder has ready to `out`, from sample `place`. Returns how many samples that was, or -1."""
    received = 0
    while True:
        status = np.int32(call(c.avcodec_receive_frame, (context, frame)))
        if status < 0:
            return received if np.int64(status) in (_TRY_AGAIN, _TRY_AGAIN_ON_MACOS, _END) else -1
        if (
            ints_at(frame + _FRAME_FORMAT)[0] != job.format
            or ints_at(context + job.rate_offset)[0] != job.rate
            or ints_at(context + job.layout_offset)[1] != len(out)
        ):
            return -1
        samples, planes = ints_at(frame + _FRAME_SAMPLES)[0], longs_at(longs_at(frame + _FRAME_PLANES)[0])
        offset = (place + received) * job.sample_bytes
        first, end = max(offset, 0), min(offset + samples * job.sample_bytes, out.shape[1])
        if first < end:
            for channel in range(len(out)):
                move_bytes(np.int64(out[channel].ctypes.data) + first, planes[channel] + first - offset, end - first)
        received += samples


@subroutine
def _feed(c: Value, job: Value, handles: Integers, packets: Packets, data: Bytes, start: int, out: Bytes) -> int:
    context, packet, frame = handles[0], handles[2], handles[3]
    noise = _noise_address(context) if job.has_noise else 0
    knows_noise = packets[0].noise != 0
    if job.has_noise and not noise and not knows_noise:
        return NEEDS_NOISE_STATE
    if noise and knows_noise:
        ints_at(noise)[0] = packets[0].noise
    position = packets[0].start
    for number in range(len(packets) - 1):
        longs_at(packet + _PACKET_DATA)[0] = np.int64(data.ctypes.data) + packets[number].offset - packets[0].offset
        ints_at(packet + _PACKET_SIZE)[0] = packets[number].size
        if np.int32(call(c.avcodec_send_packet, (context, packet))) < 0:
            return FAILED
        is_dropped = job.is_lapped and number == 0  # Half of its samples are in the packet before.
        received = _receive(c, job, context, frame, out.shape[1] if is_dropped else position - start, out)
        position = packets[number + 1].start if is_dropped else position + received
        if received < 0 or abs(position - packets[number + 1].start) > job.lag:
            return FAILED
        if noise and knows_noise:
            packets[number + 1].noise = ints_at(noise)[0]
        elif noise and ints_at(noise)[0] != FIRST_NOISE_STATE:
            return NEEDS_NOISE_STATE
    call(c.avcodec_send_packet, (context, 0))
    position += _receive(c, job, context, frame, position - start, out)
    return DONE if (position - start) * job.sample_bytes >= out.shape[1] else FAILED


@kernel
def _decode(
    functions: NDArray[np.void],
    jobs: NDArray[np.void],
    options: Bytes,
    setup: Bytes,
    handles: Integers,
    packets: Packets,
    data: Bytes,
    start: int,
    out: Bytes,
) -> int:
    c, job, status = functions[0], jobs[0], FAILED
    handles[0] = call(c.avcodec_alloc_context3, (job.codec,))
    handles[1] = call(c.avcodec_parameters_alloc, ())
    handles[2] = call(c.av_packet_alloc, ())
    handles[3] = call(c.av_frame_alloc, ())
    if (
        handles[0]
        and handles[1]
        and handles[2]
        and handles[3]
        and _open(c, job, options, setup, handles[0], handles[1])
    ):
        status = _feed(c, job, handles, packets, data, start, out)
    for number, free in enumerate(
        (c.avcodec_free_context, c.avcodec_parameters_free, c.av_packet_free, c.av_frame_free)
    ):
        call(free, (np.int64(handles.ctypes.data) + 8 * number,))
    return status
