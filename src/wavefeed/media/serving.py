"""The kernel that serves a batch of requests: it opens, checks and recognises each file, and runs its steps."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.checksums import ask_for_checked
from wavefeed.dsp.crc import zlib_crc
from wavefeed.dsp.foreign import bytes_at, call, longs_at, move_bytes, word_at
from wavefeed.dsp.jit import kernel, subroutine, unspecialised
from wavefeed.dsp.paging import ask_for_file, ask_for_mapped
from wavefeed.dsp.vector import Value, floats_at
from wavefeed.media.info import DECODERS
from wavefeed.media.request import (
    DECLINED,
    DONE,
    FOLLOWED,
    NEEDS_SCRATCH,
    NEEDS_STEPS,
    SMALL_BYTES,
    WAITING,
    fetch,
    hold,
    read,
    take,
    widen,
)
from wavefeed.media.snappy import BLOCK_BYTES, inflate
from wavefeed.media.sources import file_identity, stamp_from
from wavefeed.system import libc as c

UNKNOWN, WAV, FLAC, OGG, MP3, MP4, WEBM = FORMATS = range(7)
MOST_SAMPLE = 1e12  # Far above 32-bit integers saved as floats, and its spectrum still fits in float32.

_LIBSNDFILE, _FFMPEG, _OGG = map(DECODERS.index, ("libsndfile", "ffmpeg", "ogg"))
_RIFF, _FLAC, _OGGS, _FTYP, _EBML, _ID3 = (
    int.from_bytes(mark, "little") for mark in (b"RIFF", b"fLaC", b"OggS", b"ftyp", b"\x1a\x45\xdf\xa3", b"ID3")
)
_HEAD_BYTES = 4096
_MARGIN_BYTES = 16 << 10  # Around where a window would lie if the file's bit rate were constant.

_stamp_from, _file_identity = subroutine(stamp_from), subroutine(file_identity)


@unspecialised
def _time_ns(status: Value, word: int) -> int:
    return int(status[word] * 10**9 + np.int32(status[word + 1]))


@subroutine
def _open(libc: Value, request: Value) -> bool:
    """False if it cannot be opened, or has changed. It may be open even then."""
    name, answer = take(request, request.path_bytes + 1), take(request, 8 * c.STATX_WORDS)
    if not libc.statx or not name or not answer:
        return False
    move_bytes(name, request.path, request.path_bytes)
    bytes_at(name)[request.path_bytes] = 0
    request.descriptor = np.int32(call(libc.open, (name, c.OPEN_FLAGS)))
    arguments = request.descriptor, name + request.path_bytes, c.AT_DESCRIPTOR, c.STATX_FIELDS, answer
    if request.descriptor < 0 or np.int32(call(libc.statx, arguments)) != 0:
        return False
    status = longs_at(answer)
    stamp = _stamp_from(status[c.SIZE_WORD], _time_ns(status, c.MODIFIED_WORD), _time_ns(status, c.CHANGED_WORD))
    request.identity = _file_identity(stamp, status[c.INODE_WORD])
    if request.size < 0:
        request.size = status[c.SIZE_WORD]
    return request.stamp in (0, stamp)


@subroutine
def _close(libc: Value, request: Value) -> None:
    if request.path and request.descriptor >= 0:
        call(libc.close, (request.descriptor,))
        request.descriptor = -1


@unspecialised
def _ask_for(libc: Value, request: Value, first: int, end: int) -> None:
    if request.ledger:
        ask_for_checked(libc, request.ledger, request.memory + request.offset + first, end - first)
    elif request.memory:
        ask_for_mapped(libc, request.memory + request.offset + first, end - first)
    else:
        ask_for_file(libc, request.descriptor, request.offset + first, end - first)


@subroutine
def _ask_ahead(libc: Value, request: Value) -> None:
    """Its file is closed again, since a process may have only about a thousand open."""
    if request.memory or (request.path and _open(libc, request)):
        if request.snappy_bytes or request.size <= max(SMALL_BYTES, request.checked_bytes):
            _ask_for(libc, request, 0, request.snappy_bytes or request.size)
        else:
            frame_bytes = request.size / request.frames
            start = request.first_frame + request.start
            first = max(0, int(start * frame_bytes) - _MARGIN_BYTES)
            end = min(request.size, int((start + request.count) * frame_bytes) + _MARGIN_BYTES)
            _ask_for(libc, request, 0, max(_HEAD_BYTES, request.checked_bytes))
            _ask_for(libc, request, first, end)
    _close(libc, request)


@subroutine
def _inflate(request: Value) -> bool:
    size = request.size
    needed = request.skipped_bytes + request.size
    source, target = take(request, request.snappy_bytes), take(request, needed + BLOCK_BYTES)
    request.size = request.snappy_bytes
    request.held_bytes = request.size if request.memory else 0
    is_read = target != 0 and read(request, 0, request.snappy_bytes, source)
    request.size = size
    if not is_read or inflate(source, request.snappy_bytes, target, needed + BLOCK_BYTES)[1] < needed:
        return False
    request.held = target + request.skipped_bytes
    request.held_bytes = size
    request.memory = 0
    return True


@subroutine
def _is_intact(request: Value) -> bool:
    if not request.checked_bytes:
        return True
    data = fetch(request, 0, request.checked_bytes)
    return data != 0 and zlib_crc(data, request.checked_bytes) == request.crc32


@subroutine
def _format_of(request: Value) -> int:
    """Stored packs and tar indexes may name any of the three decoders for Ogg."""
    head = fetch(request, 0, 8)
    mark = word_at(head) & 0xFFFFFFFF if head else 0
    if mark == _OGGS and request.decoder in (_LIBSNDFILE, _FFMPEG, _OGG):
        return OGG
    if request.decoder == _LIBSNDFILE:
        return WAV if mark == _RIFF else FLAC if mark == _FLAC else UNKNOWN
    if request.decoder != _FFMPEG or not head:
        return UNKNOWN
    if word_at(head) >> 32 == _FTYP:
        return MP4
    if mark & 0xFFFFFF == _ID3 or mark & 0xE6FF == 0xE2FF:
        return MP3
    return WEBM if mark == _EBML else UNKNOWN


@subroutine
def _finish(request: Value) -> bool:
    """Apply the gain. False if a sample is not finite, or too large."""
    if request.gain != 1 and request.sample_bytes == 2:
        widen(request, 2.0**-15)
    floats = floats_at(request.room)
    gain = np.float32(request.gain)
    is_sound = True
    total = request.count * request.channels if request.sample_bytes == 4 else 0
    for index in range(total):
        is_sound &= abs(floats[index]) <= np.float32(MOST_SAMPLE)
    for index in range(total if gain != 1 else 0):
        floats[index] *= gain
    return is_sound


@subroutine
def _served(libc: Value, steps: Integers, request: Value, address: int) -> int:
    if request.path and not _open(libc, request):
        return DECLINED
    request.pread = libc.pread
    request.held = request.memory + request.offset
    request.held_bytes = request.size if request.memory else 0
    if request.snappy_bytes and not _inflate(request):
        return DECLINED
    if not hold(request, min(request.size, max(_HEAD_BYTES, request.checked_bytes))) or not _is_intact(request):
        return DECLINED
    request.format = _format_of(request)
    if request.format == UNKNOWN:
        return DECLINED
    if not steps[request.format, 0, 0]:
        return NEEDS_STEPS
    for number in range(steps.shape[1]):
        function, library = steps[request.format, number, 0], steps[request.format, number, 1]
        status = call(function, (address, library)) if function else DECLINED
        if status != WAITING:
            return DECLINED if status in (DONE, FOLLOWED) and not _finish(request) else int(status)
    return DECLINED


@subroutine
def _describe(request: Value, span: Value) -> None:
    span.count = request.count
    span.channels = request.channels if request.channel < 0 else 1
    span.channel_step = 1 if request.is_interleaved else request.count
    span.frame_step = request.channels if request.is_interleaved else 1
    span.ledger = 0
    span.sample_bytes, span.scale = request.sample_bytes, 2.0**-15 if request.sample_bytes == 2 else 1.0
    span.address = request.room + max(0, request.channel) * span.channel_step * span.sample_bytes


@subroutine
def _is_valid(request: Value) -> bool:
    """A damaged index may ask for anything."""
    start = request.first_frame + request.start
    is_inside = 0 <= start <= request.frames - request.count and request.count > 0
    has_place = request.path != 0 or request.memory != 0 or request.descriptor >= 0
    return bool(is_inside and has_place and request.channel < request.channels and request.channels > 0)


@kernel
def serve(
    functions: NDArray[np.void],
    steps: Integers,
    requests: NDArray[np.void],
    scratch: NDArray[np.uint8],
    spans: NDArray[np.void],
    asks_ahead: bool,
) -> int:
    """Serve the requests that are waiting, write a SPAN for each that is done, and count those that are not.

    `steps` is formats × steps × the addresses of a function and of its second argument.
    """
    libc = functions[0]
    first_byte = np.int64(scratch.ctypes.data)
    undone = 0
    for request in requests:
        request.scratch = first_byte
        request.scratch_end = first_byte + len(scratch)
        if request.status == WAITING and not _is_valid(request):
            request.status = DECLINED
        if request.status == WAITING and asks_ahead:
            _ask_ahead(libc, request)
    for number, request in enumerate(requests):
        if request.status == WAITING:
            memory, ledger, index = request.memory, request.ledger, request.index
            request.scratch = first_byte
            request.status = _served(libc, steps, request, requests[number:].ctypes.data)
            _close(libc, request)
            request.memory, request.ledger, request.index = memory, ledger, index  # In case it is served again.
            if request.status in (DONE, FOLLOWED):
                _describe(request, spans[number])
            elif request.scratch > request.scratch_end:
                request.status = NEEDS_SCRATCH
        undone += request.status != DONE
    return undone
