"""A request for a window of one encoded file, and what the kernels that serve it share. See `batch.py`."""

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.bits import SLACK_BYTES
from wavefeed.dsp.checksums import passes
from wavefeed.dsp.foreign import call, ints_at, move_bytes
from wavefeed.dsp.jit import subroutine, unspecialised
from wavefeed.dsp.vector import Value, floats_at, shorts_at

_PLACE = (
    "path",  # The address of the name of the file on disk that holds the encoded file, and its length.
    "path_bytes",
    "stamp",  # What that file's stamp must be, or 0.
    "descriptor",  # In place of a path.
    "memory",  # In place of either, the address of what holds it.
    "ledger",  # Of that memory, if its blocks have checksums.
    "identity",  # It differs whenever the holder's bytes may. 0 if there is none.
    "offset",
    "size",  # −1 is all of the file on disk.
    "crc32",
    "checked_bytes",  # How many bytes from the start that covers.
    "snappy_bytes",  # If not 0, that many compressed bytes lie at the offset.
    "skipped_bytes",  # They give that many before the encoded file.
)
_CONTENT = (
    "decoder",  # Its number in DECODERS.
    "rate",
    "channels",
    "frames",
    "stream",  # Which of several audio streams to read.
    "first_frame",  # Of the clip, which may be a part of the file.
    "clip_rate",  # If not 0, the file holds the clip resampled from this rate. Its caller undoes that.
    "channel",  # The only one to read, or −1.
)
_WINDOW = (
    "start",  # In the clip.
    "count",
    "room",  # The address of `count` × `channels` floats.
    "wanted_rate",  # What it is going to be resampled to, or 0. A decoder may leave out what that removes.
    "sample_bytes",  # Of what it has written: 2 for int16, 4 for float32.
    "is_interleaved",
    "status",
)
_WORKING = (
    "format",
    "index",  # The address of its packets' INDEX, or 0.
    "end_byte",  # Behind the last frame, with the status FOLLOWED.
    "pread",
    "held",  # The address of its first `held_bytes`.
    "held_bytes",
    "scratch",  # The free part of the working memory.
    "scratch_end",
)
REQUEST = np.dtype([*((name, np.int64) for name in (*_PLACE, *_CONTENT, *_WINDOW, *_WORKING)), ("gain", np.float64)])

(
    WAITING,  # From a step, this means that the next one is to go on.
    DONE,
    DECLINED,  # Unusual or damaged, and left to libsndfile or PyAV to judge.
    FOLLOWED,  # Done, but other bytes follow the audio, which may be another file.
    NEEDS_STEPS,
    NEEDS_INDEX,
    NEEDS_SCRATCH,
) = range(7)

SMALL_BYTES = 256 << 10  # A file of this size is read whole, rather than searched or given an index that is kept.

_LINE_BYTES = 64
_LEAST_SHARE = 4
_MOST_WHOLE_BYTES = 64 << 20


def new_requests(count: int) -> NDArray[np.void]:
    """For whole files. Until they have a place, they are declined."""
    return np.frombuffer(_BLANK * count, REQUEST)


def _blank() -> bytearray:
    record = np.zeros(1, REQUEST)
    record["descriptor"] = record["size"] = record["channel"] = -1
    record["gain"] = 1
    return bytearray(record.tobytes())


_BLANK = _blank()


@unspecialised
def take(request: Value, size: int) -> int:
    """The address of that much working memory, or 0. The request is then served again, with more."""
    address = request.scratch
    request.scratch += (size + SLACK_BYTES + _LINE_BYTES) // _LINE_BYTES * _LINE_BYTES
    return int(address) if size >= 0 and request.scratch <= request.scratch_end else 0


@unspecialised
def read(request: Value, offset: int, size: int, target: int) -> bool:
    """Copy bytes of the encoded file to an address. False if they are missing, or fail their checksums."""
    if offset < 0 or size < 0 or offset > request.size - size or not target:
        return False
    if offset + size <= request.held_bytes:
        if request.ledger and not passes(request.ledger, request.held + offset, size):
            return False
        move_bytes(target, request.held + offset, size)
        return True
    while size:
        count = call(request.pread, (request.descriptor, target, size, request.offset + offset))
        if count <= 0:
            return False
        offset = offset + count
        size = size - count
        target = target + count
    return True


@unspecialised
def fetch(request: Value, offset: int, size: int) -> int:
    """The address of these bytes of the encoded file, with SLACK_BYTES of any value behind them. 0 on failure."""
    if not 0 <= offset <= offset + size <= request.size:
        return 0
    if offset + size <= request.held_bytes and not request.memory:
        return int(request.held + offset)
    address = take(request, size)
    return address if read(request, offset, size, address) else 0


@unspecialised
def hold(request: Value, size: int) -> bool:
    """Keep the file's first bytes at `held`, so that what has been checked or walked is what is decoded."""
    address = fetch(request, 0, size)
    if address and not (request.memory and size < request.size):
        request.held = address
        request.held_bytes = max(size, request.held_bytes)
        request.memory = request.ledger = 0
    return address != 0


@subroutine
def is_worth_holding(request: Value) -> bool:
    """Whether to read all of the file for this window."""
    is_at_hand = request.held_bytes == request.size and not request.memory
    is_most = _LEAST_SHARE * request.count >= request.frames and request.size <= _MOST_WHOLE_BYTES
    return bool(is_at_hand or is_most or request.size <= SMALL_BYTES)


@unspecialised
def widen(request: Value, scale: float) -> None:
    """Turn the whole numbers in the room into floats, times `scale`."""
    total = request.count * request.channels
    factor = np.float32(scale)
    floats = floats_at(request.room)
    if request.sample_bytes == 2:
        for index in range(total - 1, -1, -1):
            floats[index] = np.float32(shorts_at(request.room)[index]) * factor
    else:
        for index in range(total):
            floats[index] = np.float32(ints_at(request.room)[index]) * factor
    request.sample_bytes = 4
