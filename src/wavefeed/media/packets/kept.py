"""The indexes of long or unusual files, which are made in Python and kept for their next windows."""

import os
import threading
from collections import OrderedDict
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.media import serving
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.packets import mp3, mp4, ogg, webm
from wavefeed.media.packets.index import CODECS, INDEX, Content, PacketIndex
from wavefeed.media.packets.xiph import opus_layout
from wavefeed.media.sources import Media

_MOST_KEPT_BYTES = 256 << 20  # About 70 hours of MP3.
_KEY = ["identity", "offset", "size", "stream", "rate", "channels", "frames"]


class Kept(NamedTuple):
    """The address of an INDEX, or 0 for a file that can have none, and the arrays that it consists of."""

    address: int
    arrays: list[NDArray[Any]]

    @property
    def size_bytes(self) -> int:
        return 1024 + sum(array.nbytes for array in self.arrays)


NO_INDEX = Kept(0, [])


class _Shelf:
    """The indexes that were used last, shared by threads."""

    def __init__(self) -> None:
        self.indexes: OrderedDict[tuple[int, ...], Kept] = OrderedDict()
        self.lock = threading.Lock()
        self.bytes = 0


_shelf = _Shelf()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock.
    os.register_at_fork(after_in_child=_shelf.__init__)  # type: ignore[misc]


def kept(requests: NDArray[np.void]) -> list[Kept]:
    keys = requests[_KEY].tolist()
    with _shelf.lock:
        for key in keys:
            if key in _shelf.indexes:
                _shelf.indexes.move_to_end(key)
        return [_shelf.indexes[key] if key in _shelf.indexes else NO_INDEX for key in keys]  # noqa: SIM401  # No call.


def made(request: np.void, media: Media, file: BinaryIO, info: MediaInfo) -> Kept:
    """It is kept if the request is for a part of a file that has an identity."""
    key = tuple(request[_KEY].item())
    if known := _shelf.indexes.get(key):
        return known
    index = _new_index(media, Content(file), request["format"], info)
    if index is None or (index.rate, index.channels, index.frames) != info[:3]:
        if info.decoder == "ogg":  # Its figures came from such an index.
            raise BadMediaError.changed()
        index = None
    found = _for_kernels(index) if index else NO_INDEX
    if request["identity"] and request["count"] < info.frames:
        _keep(key, found)
    return found


def _keep(key: tuple[int, ...], index: Kept) -> None:
    with _shelf.lock:
        if key not in _shelf.indexes:
            _shelf.indexes[key] = index
            _shelf.bytes += index.size_bytes
        while _shelf.bytes > _MOST_KEPT_BYTES and len(_shelf.indexes) > 1:
            _shelf.bytes -= _shelf.indexes.popitem(last=False)[1].size_bytes


def _new_index(media: Media, content: Content, format_number: int, info: MediaInfo) -> PacketIndex | None:
    if format_number == serving.MP4:
        return mp4.index(media, info.frames)
    if format_number == serving.WEBM:
        return webm.index(media, content, info.frames)
    if format_number == serving.MP3:
        return mp3.index(media, content, info.frames)
    index = ogg.index(content)
    is_at_other_rate = index and index.codec == "libopus" and index.rate != info.rate  # As a part of a joined file.
    return ogg.index(content, info.rate) if is_at_other_rate else index


def _for_kernels(index: PacketIndex) -> Kept:
    record = np.zeros(1, INDEX)
    arrays = {"packets": index.packets, "setup": np.frombuffer(index.setup, np.uint8)}
    record["codec"], record["has_feedback"] = CODECS.index(index.codec), index.has_feedback
    record["delay"], record["pre_roll"] = index.delay, index.pre_roll
    record["packet_count"], record["setup_bytes"] = len(index.packets) - 1, len(index.setup)
    record["whole_bytes"] = 0 if index.sample_type is np.float32 else np.dtype(index.sample_type).itemsize
    if index.pages is not None:
        arrays["pages"], record["page_count"] = index.pages, len(index.pages)
    if index.codec == "libopus" and (layout := opus_layout(index.setup)):
        arrays["mapping"], record["gain"] = np.frombuffer(layout.mapping, np.uint8), layout.gain
        record["streams"], record["stereo_streams"] = layout.streams, layout.stereo_streams
    for name, array in arrays.items():
        record[name] = array.ctypes.data
    return Kept(record.ctypes.data, [record, *arrays.values()])
