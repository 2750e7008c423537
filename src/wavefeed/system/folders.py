"""The folder of a pack or of tars, on disk."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from wavefeed.system.files import locked


class Listed(NamedTuple):
    """A file as a header describes it."""

    name: str
    sha256: str
    bytes: int


class Status(NamedTuple):
    """The `stamp` changes whenever the file may have."""

    bytes: int
    stamp: str


def listed(file: Path) -> Listed:
    with file.open("rb") as opened:
        return Listed(file.name, hashlib.file_digest(opened, "sha256").hexdigest(), opened.tell())


def mapped_file(file: Path) -> pa.Buffer:
    with pa.memory_map(str(file)) as opened:  # The mapping outlives the descriptor, of which there are few.
        return opened.read_buffer()


@dataclass(frozen=True)
class Folder:
    """`location` is an absolute path, or in the subclass a URL."""

    location: str
    is_local = True

    def __str__(self) -> str:
        return self.location

    def place(self, name: str) -> str:
        return f"{self.location}/{name}"

    def sizes(self) -> dict[str, int]:
        """The bytes of each entry, by name. A missing folder has none, and a file has itself."""
        try:
            with os.scandir(self.location) as entries:
                return {entry.name: _size(entry) for entry in entries}
        except FileNotFoundError:
            return {}
        except NotADirectoryError:
            return {self.location: 0}

    def statuses(self) -> dict[str, Status]:
        """Those of its files, by name."""
        names = self.sizes() if Path(self.location).is_dir() else {}
        return {name: status for name in names if (status := self.status(name))}

    def status(self, name: str) -> Status | None:
        if not (path := Path(self.place(name))).is_file():
            return None
        found = path.stat()  # The change time gives away a replacement that kept the modification time.
        return Status(found.st_size, f"{found.st_mtime_ns} {found.st_ctime_ns}")

    def read(self, name: str, most_bytes: int | None = None) -> bytes:
        with Path(self.place(name)).open("rb") as file:
            return file.read(most_bytes)

    def mapped(self, file: Listed, cancelled: Callable[[], bool] = bool) -> pa.Buffer:
        return mapped_file(Path(self.place(file.name)))

    def is_intact(self, file: Listed) -> bool:
        try:
            return listed(Path(self.place(file.name))) == file
        except OSError:
            return False

    @contextlib.contextmanager
    def editing(self, name: str) -> Iterator[Path]:
        """A path that holds this file if there is one, and that `atomic_write` may replace."""
        yield Path(self.place(name))

    def remove(self, name: str) -> None:
        Path(self.place(name)).unlink(missing_ok=True)

    def locked(self) -> contextlib.AbstractContextManager[object]:
        return locked(Path(self.location))


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat().st_size
    except FileNotFoundError:  # Another writer's temporary file, or a broken link.
        return 0
