"""The files that a path, a URL or a brace pattern names, and those beside them."""

import contextlib
import functools
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from wavefeed.errors import WavefeedError
from wavefeed.system.clients import DeniedError
from wavefeed.system.folders import Folder, Status
from wavefeed.system.places import is_url, pack_folder
from wavefeed.system.remote import RemoteFolder
from wavefeed.system.threads import ordered_map

_ASKERS = 32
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


def files_at(places: list[tuple[Folder, str]]) -> list[Located]:
    """Files on object storage, by folder and name. A folder that has several of them is listed, if it can be."""
    counts = Counter(folder for folder, _ in places)
    folders = [folder for folder, count in counts.items() if count > 1]
    listings = ordered_map(lambda folder: folder.statuses(), folders, threads=_ASKERS, ahead=_ASKERS)
    listed = dict(zip(folders, listings, strict=True))
    unlisted = [(folder, name) for folder, name in places if name not in listed.get(folder, ())]
    statuses = ordered_map(lambda place: place[0].status(place[1]), unlisted, threads=_ASKERS, ahead=_ASKERS)
    asked = dict(zip(unlisted, statuses, strict=True))
    return [Located(folder, name, listed.get(folder, {}).get(name) or asked[folder, name]) for folder, name in places]


class Finder:
    """Lists each folder once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folders = dict[Folder, dict[str, Status]]()
        self._unlisted: dict[str, Status | None] = {}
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
        if listed is None and place not in self._unlisted:
            self._unlisted[place] = folder.status(name)
        return Located(folder, name, listed or self._unlisted[place])

    def files(self, places: list[str]) -> list[Located]:
        """Where a store cannot be listed, it is asked about many at once."""
        first = self.file(places[0])
        if not first.folder.is_local and places[0] in self._unlisted:
            new = {place: pack_folder(place.rpartition("/")[0]) for place in places if place not in self._unlisted}
            statuses = ordered_map(
                lambda place: new[place].status(place.rpartition("/")[2]), new, threads=_ASKERS, ahead=_ASKERS
            )
            self._unlisted.update(zip(new, statuses, strict=True))
        return list(map(self.file, places))

    def optional(self, place: str) -> list[Located]:
        """The file, if it is there and may be read."""
        with contextlib.suppress(DeniedError):
            return [file] if (file := self.file(place)).status else []
        return []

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
