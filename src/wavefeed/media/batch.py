"""Reading, checking and decoding windows of many files in one call, without the GIL.

A store says where each file's bytes lie, in a REQUEST. The kernel asks the disk for all of them, and then serves one
after the other. It recognises a file's format by its first bytes, and runs that format's *steps* until one of them
settles the request. A step is an entry point `step(request, library) -> status`. Steps are compiled and their
libraries loaded only when a file needs them. Anything unusual or damaged is declined, and left to `decode.py`.
"""

import io
import mmap
import threading
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.dsp.jit import address_of
from wavefeed.dsp.paging import DISK
from wavefeed.dsp.spans import SPAN
from wavefeed.media import joins, serving
from wavefeed.media.info import DECODERS, MediaInfo
from wavefeed.media.request import (
    DECLINED,
    DONE,
    FOLLOWED,
    NEEDS_INDEX,
    NEEDS_SCRATCH,
    NEEDS_STEPS,
    REQUEST,
    WAITING,
    new_requests,
)
from wavefeed.media.sources import Media, SideBySide, holder_of, identity
from wavefeed.system.libc import LIBC

# Each step's module and name. If the module has a `library()`, its one record is the step's second argument.
_STEPS = {
    serving.WAV: [("wav", "decode")],
    serving.FLAC: [("flac", "decode")],
    serving.OGG: [("packets.ogg_opus", "index"), ("packets.windows", "decode")],
    serving.MP3: [("packets.mp3", "plain_index"), ("mp3.decoder", "decode"), ("packets.windows", "decode")],
    serving.MP4: [("packets.mp4_boxes", "index"), ("packets.windows", "decode")],
    serving.WEBM: [("packets.windows", "decode")],
}
_SCRATCH_BYTES = 3 << 20  # Kept by each thread. NumPy would ask for huge pages from 4 MiB on.
_MOST_SCRATCH_BYTES = 1 << 30
_NO_LIBRARY = np.zeros(1, [("nothing", np.int64)])

_steps = np.zeros((len(serving.FORMATS), max(map(len, _STEPS.values())), 2), np.int64)
_libraries: dict[str, NDArray[np.void]] = {}
_own = threading.local()


def decode_batch(requests: NDArray[np.void], spans: NDArray[np.void]) -> bool:
    """Give each waiting request its status, and a SPAN if that is DONE. Returns whether all are."""
    if not hasattr(_own, "scratch"):
        _own.scratch = np.empty(_SCRATCH_BYTES, np.uint8)
    scratch = _own.scratch
    indexes = list[Any]()
    asks_ahead = len(requests) > 1 and DISK.is_in_use()
    while serving.serve(LIBC, _steps, requests, scratch, spans, asks_ahead):
        statuses = requests["status"]
        again = statuses == NEEDS_STEPS
        for number in set(requests["format"][again].tolist()):
            _load_steps(number)
        if (is_short := statuses == NEEDS_SCRATCH).any():
            needed_bytes = 2 * (int(requests["scratch"][is_short].max()) - scratch.ctypes.data)
            if needed_bytes <= _MOST_SCRATCH_BYTES:
                scratch = np.empty(needed_bytes, np.uint8)
                again |= is_short
        if len(places := np.flatnonzero(statuses == NEEDS_INDEX)):
            found = _indexes().kept(requests[places])
            requests["index"][places] = [each.address for each in found]
            again[places] = requests["index"][places] != 0
            indexes += found
        if not again.any():
            return False
        statuses[again] = WAITING
    return True


def decode_one(
    media: Media, file: BinaryIO, info: MediaInfo, start: int, count: int, room: Floats
) -> tuple[NDArray[Any] | None, int]:
    """Channels × `count` frames of an open file inside `room`, or None if it is declined. Also gives its format."""
    requests = new_requests(1)
    spans = np.empty(1, SPAN)
    request = requests[0]
    (holder, offset, size) = holder_of(file)
    content = _content_of(holder)
    if content is not None:
        request["memory"], request["ledger"] = content.address, getattr(holder, "ledger", 0)
    elif isinstance(holder, io.FileIO):
        request["descriptor"] = holder.fileno()
    request["offset"], request["size"], request["identity"] = offset, size, (identity(file) or [0])[0]
    request["rate"], request["channels"], request["frames"] = info[:3]
    request["decoder"], request["stream"] = DECODERS.index(info.decoder), _stream_of(media)
    request["start"], request["count"] = start, count
    request["room"] = room.ctypes.data
    decode_batch(requests, spans)
    if request["status"] == NEEDS_INDEX:
        index = _indexes().made(request, media, file, info)
        request["index"], request["status"] = index.address, WAITING if index.address else DECLINED
        decode_batch(requests, spans)
    if request["status"] == FOLLOWED:
        joins.refuse_joined(file, int(request["end_byte"]))
    elif request["status"] != DONE:
        return None, int(request["format"])
    flat = room.view(np.int16 if request["sample_bytes"] == 2 else np.float32)[: count * info.channels]
    return flat.reshape(count, -1).T if request["is_interleaved"] else flat.reshape(-1, count), int(request["format"])


def _stream_of(media: Media) -> int:
    return int(media.name) if isinstance(media, SideBySide) else 0


def _content_of(holder: Any) -> pa.Buffer | None:
    """For a file in memory. One on disk is mapped where kernels cannot read it."""
    if isinstance(holder, pa.BufferReader):
        holder.seek(0)
        return holder.read_buffer()
    if isinstance(holder, io.BytesIO):
        return pa.py_buffer(holder.getvalue())
    if isinstance(holder, io.FileIO) and not LIBC["pread"][0] and holder.seek(0, io.SEEK_END):
        return pa.py_buffer(mmap.mmap(holder.fileno(), 0, access=mmap.ACCESS_READ))
    return None


def _load_steps(format_number: int) -> None:
    steps = np.zeros_like(_steps[0])
    for number, (module_name, name) in enumerate(_STEPS[format_number]):
        module = import_module(f"wavefeed.media.{module_name}")
        library = _libraries.setdefault(module_name, module.library() if hasattr(module, "library") else _NO_LIBRARY)
        steps[number] = address_of(getattr(module, name), REQUEST, library.dtype), library.ctypes.data
    _steps[format_number].flat[1:] = steps.flat[1:]
    _steps[format_number, 0, 0] = steps[0, 0]  # Last: to another thread's kernel it means that all are there.


def _indexes() -> Any:
    return import_module("wavefeed.media.packets.kept")  # FFmpeg is large, and most corpora never need it.
