"""Clips that are decoded from the members of tars, on disk or on object storage."""

import contextlib
import functools
import io
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, BinaryIO
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import decode
from wavefeed.media.info import DECODERS, BadMediaError, MediaInfo
from wavefeed.media.request import DECLINED, new_requests
from wavefeed.media.sources import byte_range
from wavefeed.stores.shards import Download
from wavefeed.stores.store import BadRowsError, Entry, FileRequests, Store
from wavefeed.stores.tables.column import Column
from wavefeed.stores.tar_index import CHECKED_BYTES, continued_crc32
from wavefeed.system import cache
from wavefeed.system.folders import Folder, Listed
from wavefeed.system.remote import ChecksumError, RemoteFolder
from wavefeed.system.threads import working_on

# An audio member, as its tar's index has it. A slot has these fields, and those of the PART of it that is the clip.
MEMBER = np.dtype(
    [
        *((name, "i8") for name in ("offset", "bytes", "frames")),
        *((name, "u4") for name in ("crc32", "whole_crc32", "texts_crc32")),
        # The text members next to it: how far before it the one starts, and how far after it the other ends.
        *((name, "i4") for name in ("lead_bytes", "first_text_bytes", "trail_bytes", "last_text_bytes")),
        *((name, "i4") for name in ("tar", "rate", "channels")),
        ("decoder", "i1"),
    ]
)
_FETCHES = 3  # Of a member whose bytes are wrong, before the tar is blamed rather than the way from it.
_SINGLE_READS = 4  # Of a tar's members outside a batch, after which fetching all of it is quicker.
_CHANGED = "does not match the tar's index, so the tar is damaged or has changed. Copy it again, or index it anew."


class TarStore(Store):
    shard_numbers: Integers

    def __init__(self, tars: Sequence[tuple[Folder, Listed]], slots: pa.StructArray, ids: Column) -> None:
        self._tars, self._slots, self._ids = tars, slots, ids
        self.shard_numbers = slots.field("tar").to_numpy()
        self.is_remote = not all(folder.is_local for folder, _ in tars)
        self._paths = np.array([os.fsencode(folder.place(file.name)) for folder, file in tars], np.bytes_)
        self._spoiled: set[Listed] = set()  # Or each of its clips would fetch such a tar again.
        self._verified: set[tuple[int, int]] = set()  # The tar and offset of long members that were read whole.
        self._single_reads: Counter[int] = Counter()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_in_use"}

    @functools.cached_property
    def _in_use(self) -> "WeakValueDictionary[tuple[int, int], NDArray[np.uint8]]":
        """By tar and offset, the members that some batch has fetched and still holds."""
        return WeakValueDictionary()

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        member = self._slots[slot].as_py()
        content = functools.partial(self._opened, member)
        first = member["first_frame"] + start
        working_on(self._place(member))
        try:
            if member["channel"] < 0:
                return decode(content, _info(member), first, count, room)
            return decode(content, _info(member), first, count)[member["channel"], None]
        except BadMediaError as error:
            raise BadRowsError({0: self.entry(slot).problem(error)}) from error
        except OSError as error:
            # Never skipped: a failing disk would make batches depend on the moment at which they were read.
            cause = f"cannot be read now ({error.strerror or 'the tar is gone'}). Restore the tar."
            raise WavefeedError(str(self.entry(slot).problem(cause))) from error

    def requests(self, slots: Integers) -> FileRequests:
        numbers = self.shard_numbers[slots]
        requests = new_requests(len(slots))
        for name, values in self._request_columns.items():
            requests[name] = values[slots]
        requests["checked_bytes"] = np.minimum(requests["size"], CHECKED_BYTES)
        requests["path"] = self._paths.ctypes.data + numbers.astype(np.int64) * self._paths.itemsize
        requests["path_bytes"] = self._paths.itemsize
        owners = self._place_in_memory(slots, requests) if self.is_remote else []
        for place in np.flatnonzero(requests["size"] > CHECKED_BYTES).tolist():
            if (numbers[place], self._request_columns["offset"][slots[place]]) not in self._verified:
                requests["status"][place] = DECLINED  # `read` checks all of it, once.
        return FileRequests(requests, owners)

    @functools.cached_property
    def _request_columns(self) -> dict[str, NDArray[Any]]:
        names = ("offset", "crc32", "rate", "channels", "frames", "first_frame", "channel", "decoder")
        columns = {name: self._slots.field(name).to_numpy() for name in names}
        return columns | {"size": self._slots.field("bytes").to_numpy()}

    def _place_in_memory(self, slots: Integers, requests: NDArray[np.void]) -> list[Any]:
        """For those on object storage: in the cache's copy of their tar, or else by range. Gives what is held."""
        numbers = self.shard_numbers[slots]
        owners = list[Any]()
        by_folder: dict[RemoteFolder, list[int]] = {}
        for number in set(numbers.tolist()):
            folder, file = self._tars[number]
            if isinstance(folder, RemoteFolder):
                here = numbers == number
                requests["path"][here] = 0
                if (content := cache.held(file)) is None:
                    by_folder.setdefault(folder, []).extend(np.flatnonzero(here).tolist())
                    continue
                owners.append(content)
                requests["memory"][here & (requests["offset"] + requests["size"] <= content.size)] = content.address
        for folder, places in by_folder.items():
            with contextlib.suppress(OSError):  # `read` names the clip.
                members = self._by_range(folder, self._slots.take(slots[places]).to_pylist())
                owners += members
                requests["memory"][places], requests["offset"][places] = [each.ctypes.data for each in members], 0
        return owners

    def _by_range(self, folder: RemoteFolder, members: list[dict[str, Any]]) -> list[NDArray[np.uint8]]:
        """One that stays wrong is given as zeros, for its reader to blame."""
        missing = {(member["tar"], member["offset"]): member for member in members}
        contents: dict[tuple[int, int], NDArray[np.uint8]] = {}
        for _ in range(_FETCHES):
            wanted = [(self._tars[each["tar"]][1].name, *_with_texts(each)) for each in missing.values()]
            for key, fetched in zip(list(missing), folder.ranges(wanted) if wanted else (), strict=True):
                if (content := _checked(missing[key], fetched)) is not None:
                    contents[key] = content
                    self._verified.update([key] * (missing.pop(key)["bytes"] > CHECKED_BYTES))
        contents |= {key: np.zeros(member["bytes"], np.uint8) for key, member in missing.items()}
        self._in_use.update(contents)
        return [contents[member["tar"], member["offset"]] for member in members]

    def entry(self, slot: int) -> Entry:
        member = self._slots[slot].as_py()
        part = member["first_frame"], member["is_part"], None if member["channel"] < 0 else member["channel"]
        return Entry(self._ids[slot], self._place(member), None, functools.partial(self._opened, member), *part)

    def info(self, slot: int) -> MediaInfo:
        return _info(self._slots[slot].as_py())

    def recording_seconds(self, slots: Integers) -> Reals:
        frames, rates, are_parts = (
            np.asarray(self._slots.field(name))[slots] for name in ("frames", "rate", "is_part")
        )
        return np.where(are_parts, frames / rates, 0)

    def stamp(self, slot: int) -> str:
        member = self._slots[slot].as_py()
        return f"{self._tars[member['tar']][1].sha256} {member['offset']} {member['first_frame']} {member['channel']}"

    def damage(self) -> list[Problem]:
        spoiled = (folder.place(file.name) for folder, file in self._tars if not folder.is_intact(file))
        return [Problem(place, None, _CHANGED) for place in spoiled]

    def downloads(self, slots: Integers) -> list[Download]:
        tars = (self._tars[number] for number in np.unique(self.shard_numbers[slots]))
        return [
            Download(file.sha256, file.bytes, functools.partial(folder.mapped, file), is_optional=True)
            for folder, file in tars
            if not folder.is_local
        ]

    def part(self, slots: Integers) -> "TarStore":
        numbers, renumbered = np.unique(self.shard_numbers[slots], return_inverse=True)
        names = self._slots.type.names
        fields = dict(zip(names, self._slots.take(slots).flatten(), strict=True)) | {"tar": pa.array(renumbered)}
        ids = Column(pa.chunked_array([self._ids.take(slots)]), None)
        return TarStore([self._tars[each] for each in numbers], pa.StructArray.from_arrays(fields.values(), names), ids)

    def _place(self, member: dict[str, Any]) -> str:
        folder, file = self._tars[member["tar"]]
        return str(folder.place(file.name))

    def _opened(self, member: dict[str, Any]) -> BinaryIO:
        with contextlib.ExitStack() as stack:
            holder, offset = self._holder(member)
            stack.enter_context(holder).seek(offset)
            head = holder.read(min(member["bytes"], CHECKED_BYTES))
            if (crc32 := zlib.crc32(head)) != member["crc32"]:
                raise BadMediaError(_CHANGED)
            if len(head) == member["bytes"]:
                return io.BytesIO(head)
            if (place := (member["tar"], member["offset"])) not in self._verified:
                if continued_crc32(holder, member["bytes"] - len(head), crc32) != member["whole_crc32"]:
                    raise BadMediaError(_CHANGED)
                self._verified.add(place)
            stack.pop_all()
        return byte_range(holder, offset, member["bytes"])

    def _holder(self, member: dict[str, Any]) -> tuple[Any, int]:
        """An open file that has the member, and its offset there."""
        folder, file = self._tars[member["tar"]]
        if not isinstance(
            folder, RemoteFolder
        ):  # Not mapped: a tar that is written in place would kill us with SIGBUS.
            return open(self._place(member), "rb", buffering=0), member["offset"]  # noqa: PTH123  # pathlib is slow.
        if (fetched := self._in_use.get((member["tar"], member["offset"]))) is not None:
            return pa.BufferReader(fetched), 0
        self._single_reads[member["tar"]] += 1
        is_worth_all = self._single_reads[member["tar"]] > _SINGLE_READS and file.bytes <= cache.limit_bytes()
        if (content := cache.held(file)) is None and is_worth_all and file not in self._spoiled:
            try:
                content = folder.mapped(file)
            except ChecksumError:
                self._spoiled.add(file)
        if content is None:
            return pa.BufferReader(self._by_range(folder, [member])[0]), 0
        return pa.BufferReader(content), member["offset"]


def _with_texts(member: dict[str, Any]) -> tuple[int, int]:
    """The offset and the size. A tar whose texts were corrected often keeps its size, and only these would show it."""
    return member["offset"] - member["lead_bytes"], member["lead_bytes"] + member["bytes"] + member["trail_bytes"]


def _checked(member: dict[str, Any], fetched: bytes) -> NDArray[np.uint8] | None:
    content = np.frombuffer(fetched, np.uint8, member["bytes"], member["lead_bytes"])
    texts = fetched[: member["first_text_bytes"]] + fetched[len(fetched) - member["last_text_bytes"] :]
    is_intact = zlib.crc32(content.data) == member["whole_crc32"] and zlib.crc32(texts) == member["texts_crc32"]
    return content if is_intact else None


def _info(member: dict[str, Any]) -> MediaInfo:
    return MediaInfo(member["rate"], member["channels"], member["frames"], DECODERS[member["decoder"]])
