"""The files that a path, a URL or a brace pattern names, and those beside them."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from wavefeed.errors import WavefeedError
from wavefeed.system.folders import Folder, Status
from wavefeed.system.places import is_url, pack_folder
from wavefeed.system.remote import RemoteFolder

_BRACES = re.compile(r"\{.*(\.\.|,).*\}")
_SPELT_BRACES = re.compile(r"_OP_((?:(?!_OP_)[^/])*?)_CL_")  # NeMo spells braces so, to keep them from the shell.


class Located(NamedTuple):
    """A file on disk or on object storage. Without a `status` it is missing."""

    folder: Folder
    name: str
    status: Status | None

    def __str__(self) -> str:
        return self.folder.place(self.name)


def _with_braces(path: Path) -> str:
    return _SPELT_BRACES.sub(
        lambda found: braced if _BRACES.match(braced := f"{{{found[1]}}}") else found[0], str(path)
    )


def is_pattern(path: Path) -> bool:
    return bool(_BRACES.search(_with_braces(path))) and not path.exists()


class Finder:
    """Lists each folder once."""

    def __init__(self, path: Path) -> None:
        self._path, self._folders = path, dict[Folder, dict[str, Status]]()
        self.is_on_disk = not is_url(path) and not is_pattern(path)

    @functools.cached_property
    def places(self) -> list[str]:
        """The path, or those of the pattern in its order."""
        if not is_pattern(self._path):
            return [pack_folder(self._path).location]
        from braceexpand import braceexpand

        try:
            places = list(braceexpand(_with_braces(self._path), escape=False))
        except ValueError as error:
            raise WavefeedError(f"{self._path}: has a brace too many. Write it as in a-{{000..127}}.tar.") from error
        return [pack_folder(place).location for place in places]

    @property
    def root(self) -> Path:
        """The path, or the last folder before the pattern's braces."""
        fixed = _with_braces(self._path).partition("{")[0] + "x"
        return Path(pack_folder(Path(fixed).parent if is_pattern(self._path) else self._path).location)

    def file(self, place: str) -> Located:
        parent, _, name = place.rpartition("/")
        folder = pack_folder(parent or "/")
        listed = None if folder.is_local else self._statuses(folder).get(name)  # One request serves a thousand files.
        return Located(folder, name, listed or folder.status(name))

    @functools.cached_property
    def remote_names(self) -> list[str]:
        """The paths of the files at any depth, if this is a folder on object storage. Hidden ones are passed over."""
        folder = pack_folder(self._path)
        return [name for name in folder.walk() if "/." not in f"/{name}"] if isinstance(folder, RemoteFolder) else []

    def files_in(self, place: str) -> list[Located]:
        """Sorted, without hidden ones."""
        folder = pack_folder(place)
        return [Located(folder, *each) for each in sorted(self._statuses(folder).items()) if each[0][0] != "."]

    def _statuses(self, folder: Folder) -> dict[str, Status]:
        if folder not in self._folders:
            self._folders[folder] = folder.statuses()
        return self._folders[folder]
