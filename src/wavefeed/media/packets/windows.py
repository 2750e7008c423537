"""Decoding a window from its own packets. Anything unusual or damaged gives None, and is left to the decoders."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.packets import avcodec, libopus, mp3, mp4, ogg, ogg_pages, webm
from wavefeed.media.packets.index import Content, PacketIndex
from wavefeed.media.sources import Media, SideBySide, identity

_MOST_KEPT_BYTES = 256 << 20  # About 70 hours of MP3.
_LEADS = (0.75, 1.25, 1.75)  # In pre-rolls.
_SETTLED = 1e-5  # Less than one step of 16 bits.


class _KeptIndexes:
    """The indexes that were used last, shared by threads."""

    def __init__(self) -> None:
        self._indexes: OrderedDict[Hashable, PacketIndex | None] = OrderedDict()
        self._lock = threading.Lock()
        self._bytes = 0

    def __getitem__(self, key: Hashable) -> PacketIndex | None:
        with self._lock:
            self._indexes.move_to_end(key)
            return self._indexes[key]

    def __setitem__(self, key: Hashable, index: PacketIndex | None) -> None:
        with self._lock:
            if key not in self._indexes:
                self._indexes[key] = index
                self._bytes += self._size_of(index)
            while self._bytes > _MOST_KEPT_BYTES and len(self._indexes) > 1:
                self._bytes -= self._size_of(self._indexes.popitem(last=False)[1])

    @staticmethod
    def _size_of(index: PacketIndex | None) -> int:
        return 1024 + (index.packets.nbytes + len(index.setup) + getattr(index.pages, "nbytes", 0) if index else 0)


_kept = _KeptIndexes()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock.
    os.register_at_fork(after_in_child=_kept.__init__)  # type: ignore[misc]


def decode(
    media: Media, file: BinaryIO, container: str, info: MediaInfo, start: int, count: int, room: Floats
) -> NDArray[Any] | None:
    """Channels × `count` frames inside `room`, as float32."""
    content = Content(file)
    if count < info.frames and (place := identity(file)):
        key = place, info, media.name if isinstance(media, SideBySide) else 0
        index = _kept_index(key, media, content, container, info)
    else:
        index = _new_index(media, content, container, info)
    if index is None or (index.rate, index.channels, index.frames) != info[:3]:
        if info.decoder == "ogg":  # Its figures came from such an index.
            raise BadMediaError.changed()
        return None
    start += index.delay
    if start + count > min(index.packets[-1]["start"], index.delay + index.frames):
        return None
    first = _settled_start(content, index, start) if index.has_feedback else index.packet_at(start - index.pre_roll)
    out = _arranged(room, index, count)
    status = _run(content, index, first, start, out)
    if status == avcodec.NEEDS_NOISE_STATE:
        status = _run(content, index, np.flatnonzero(index.packets["noise"][: first + 1])[-1], start, out)
    if status != avcodec.DONE:
        return None
    if index.sample_type is not np.float32:
        floats = room[: out.size].reshape(out.shape)
        out = np.multiply(out, np.float32(-1 / np.iinfo(out.dtype).min), out=floats, dtype=np.float32)
    return out


def _arranged(room: Floats, index: PacketIndex, count: int) -> NDArray[Any]:
    """Channels × `count`, lying in memory as the decoder writes them."""
    flat: NDArray[Any] = room.view(index.sample_type)[: count * index.channels]
    return flat.reshape(count, -1).T if index.codec == "libopus" else flat.reshape(-1, count)


def _settled_start(content: Content, index: PacketIndex, start: int) -> int:
    """The packet to decode from: just before a place where the decoder forgets its past.

    That is where it gives the same samples from each of three starts. Two sometimes agree by chance.
    """
    count = index.pre_roll // 6
    before = _arranged(np.empty(count * index.channels, np.float32), index, count)

    def ending_at(place: int, lead: float) -> NDArray[Any]:
        first = index.packet_at(place - int(lead * index.pre_roll))
        is_done = _run(content, index, first, place - count, before) == avcodec.DONE
        return before.copy() if is_done else np.full_like(before, np.nan)

    place = start
    while first := index.packet_at(place - int(_LEADS[-1] * index.pre_roll)):
        latest = ending_at(place, _LEADS[0])
        if all(np.abs(ending_at(place, lead) - latest).max() < _SETTLED for lead in _LEADS[1:]):
            break
        place -= start - place + index.pre_roll
    return first


def _run(content: Content, index: PacketIndex, first: int, start: int, out: NDArray[Any]) -> int:
    """Fill `out` from sample `start`, decoding from packet `first`."""
    last = index.packet_at(start + out.shape[1] + avcodec.lag(index.codec))
    packets = index.packets[first : last + 2]
    first_byte, end_byte = int(packets[0]["offset"]), int(packets[-2]["offset"] + packets[-2]["size"])
    if index.pages is None:
        data = content.part(first_byte, end_byte)
    else:
        data = ogg_pages.part(content, index.pages, first_byte, end_byte)
    if len(data) != end_byte - first_byte:
        return avcodec.FAILED
    if index.codec == "libopus":
        return avcodec.DONE if libopus.decode(index, packets, data, start, out.T) else avcodec.FAILED
    return avcodec.decode(index, packets, data, start, out)


def _kept_index(key: Hashable, media: Media, content: Content, container: str, info: MediaInfo) -> PacketIndex | None:
    try:
        return _kept[key]
    except KeyError:
        index = _kept[key] = _new_index(media, content, container, info)
        return index


def _new_index(media: Media, content: Content, container: str, info: MediaInfo) -> PacketIndex | None:
    if container == "mp4":
        return mp4.index(media, info.frames)
    if container == "webm":
        return webm.index(media, content, info.frames)
    if container == "mp3":
        return mp3.index(media, content, info.frames)
    index = ogg.index(content)
    is_at_other_rate = index and index.codec == "libopus" and index.rate != info.rate  # As a part of a joined file.
    return ogg.index(content, info.rate) if is_at_other_rate else index
