"""Clips that are decoded from the members of tars, on disk or on object storage."""

import contextlib
import functools
import io
import os
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Floats, Integers
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import decode
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.media.request import DECLINED, new_requests
from wavefeed.media.sources import byte_range
from wavefeed.stores.entries import decoder_numbers
from wavefeed.stores.shards import Download
from wavefeed.stores.store import BadRowsError, Entry, FileRequests, Store
from wavefeed.stores.tar_index import CHECKED_BYTES, continued_crc32
from wavefeed.system.folders import Folder, Listed
from wavefeed.system.remote import ChecksumError
from wavefeed.system.threads import working_on

# A slot: its member as the tar's index has it, and the part of that member which is the clip.
SLOT = pa.struct(
    [
        ("id", pa.string()),
        *((name, pa.int64()) for name in ("tar", "offset", "bytes", "crc32", "whole_crc32")),
        *((name, pa.int64()) for name in ("rate", "channels", "frames")),
        ("decoder", pa.string()),
        ("first_frame", pa.int64()),
        ("is_part", pa.bool_()),
        ("channel", pa.int64()),  # −1 is all of them.
    ]
)
_CHANGED = "does not match the tar's index, so the tar is damaged or has changed. Copy it again, or index it anew."


class TarStore(Store):
    shard_numbers: Integers

    def __init__(self, tars: Sequence[tuple[Folder, Listed]], slots: pa.StructArray) -> None:
        self._tars, self._slots = tars, slots
        self.shard_numbers = slots.field("tar").to_numpy()
        self.is_remote = not all(folder.is_local for folder, _ in tars)
        self._paths = np.array([os.fsencode(folder.place(file.name)) for folder, file in tars], np.bytes_)
        self._spoiled: set[Listed] = set()  # Or each of its clips would fetch such a tar again.
        self._verified: set[tuple[int, int]] = set()  # The tar and offset of long members that were read whole.

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        member = self._slots[slot].as_py()
        content, first = functools.partial(self._opened, member), member["first_frame"] + start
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
        numbers, requests = self.shard_numbers[slots], new_requests(len(slots))
        for name, values in self._request_columns.items():
            requests[name] = values[slots]
        requests["checked_bytes"] = np.minimum(requests["size"], CHECKED_BYTES)
        requests["path"] = self._paths.ctypes.data + numbers * self._paths.itemsize
        requests["path_bytes"] = self._paths.itemsize
        owners = self._place_in_memory(numbers, requests) if self.is_remote else []
        for place in np.flatnonzero(requests["size"] > CHECKED_BYTES).tolist():
            if (numbers[place], requests["offset"][place]) not in self._verified:
                requests["status"][place] = DECLINED  # `read` checks all of it, once.
        return FileRequests(requests, owners)

    @functools.cached_property
    def _request_columns(self) -> dict[str, NDArray[Any]]:
        names = ("offset", "crc32", "rate", "channels", "frames", "first_frame", "channel")
        columns = {name: self._slots.field(name).to_numpy() for name in names}
        sizes, decoders = self._slots.field("bytes").to_numpy(), decoder_numbers(self._slots.field("decoder"))
        return columns | {"size": sizes, "decoder": decoders}

    def _place_in_memory(self, numbers: Integers, requests: NDArray[np.void]) -> list[pa.Buffer]:
        """For those whose tars are on object storage. Gives the cache's copies of these."""
        contents = []
        for number in set(numbers.tolist()):
            folder, file = self._tars[number]
            if not folder.is_local:
                here = numbers == number
                requests["path"][here] = 0
                with contextlib.suppress(BadMediaError, OSError):  # `read` names the clip.
                    contents.append(content := self._fetched(folder, file))
                    requests["memory"][here & (requests["offset"] + requests["size"] <= content.size)] = content.address
        return contents

    def entry(self, slot: int) -> Entry:
        member = self._slots[slot].as_py()
        part = member["first_frame"], member["is_part"], None if member["channel"] < 0 else member["channel"]
        return Entry(member["id"], self._place(member), None, functools.partial(self._opened, member), *part)

    def info(self, slot: int) -> MediaInfo:
        return _info(self._slots[slot].as_py())

    def stamp(self, slot: int) -> str:
        member = self._slots[slot].as_py()
        return f"{self._tars[member['tar']][1].sha256} {member['offset']} {member['first_frame']} {member['channel']}"

    def damage(self) -> list[Problem]:
        spoiled = (folder.place(file.name) for folder, file in self._tars if not folder.is_intact(file))
        return [Problem(place, None, _CHANGED) for place in spoiled]

    def downloads(self, slots: Integers) -> list[Download]:
        tars = (self._tars[number] for number in np.unique(self.shard_numbers[slots]))
        return [
            Download(file.sha256, file.bytes, functools.partial(folder.mapped, file))
            for folder, file in tars
            if not folder.is_local
        ]

    def part(self, slots: Integers) -> "TarStore":
        numbers, renumbered = np.unique(self.shard_numbers[slots], return_inverse=True)
        fields = dict(zip(SLOT.names, self._slots.take(slots).flatten(), strict=True)) | {"tar": pa.array(renumbered)}
        return TarStore([self._tars[each] for each in numbers], pa.StructArray.from_arrays(fields.values(), SLOT.names))

    def _place(self, member: dict[str, Any]) -> str:
        folder, file = self._tars[member["tar"]]
        return str(folder.place(file.name))

    def _opened(self, member: dict[str, Any]) -> BinaryIO:
        with self._tar(member) as tar:
            tar.seek(member["offset"])
            head = tar.read(min(member["bytes"], CHECKED_BYTES))
            if (crc32 := zlib.crc32(head)) != member["crc32"]:
                raise BadMediaError(_CHANGED)
            place, rest_bytes = (member["tar"], member["offset"]), member["bytes"] - len(head)
            if rest_bytes and place not in self._verified:
                if continued_crc32(tar, rest_bytes, crc32) != member["whole_crc32"]:
                    raise BadMediaError(_CHANGED)
                self._verified.add(place)
        if len(head) == member["bytes"]:
            return io.BytesIO(head)
        return byte_range(self._tar(member), member["offset"], member["bytes"])

    def _tar(self, member: dict[str, Any]) -> Any:
        folder, file = self._tars[member["tar"]]
        if folder.is_local:  # Not mapped: a tar that is written again in place would kill us with SIGBUS.
            return open(self._place(member), "rb", buffering=0)  # noqa: PTH123  # pathlib takes as long as the reading.
        return pa.BufferReader(self._fetched(folder, file))

    def _fetched(self, folder: Folder, file: Listed) -> pa.Buffer:
        if file not in self._spoiled:
            try:
                return folder.mapped(file)
            except ChecksumError:
                self._spoiled.add(file)
        raise BadMediaError(_CHANGED)


def _info(member: dict[str, Any]) -> MediaInfo:
    return MediaInfo(member["rate"], member["channels"], member["frames"], member["decoder"])
