"""Finding files in folders, and what their places say. Paths are plain text inside, since there may be millions."""

import glob
import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from wavefeed.corpus.parsing.splits import PLAIN_NAMES
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES


def files_in(path: Path, endings: Collection[str]) -> list[tuple[Path, str]]:
    """The files at any depth, sorted, each with its place in the folder less its suffix. A file gives itself."""
    root, places = places_in(path, endings)
    return [(root / place, name_of(place)) for place in places]


def matching_files(pattern: Path) -> list[Path]:
    """The file itself, or those that its `*` and `**` stand for."""
    found = [pattern] if pattern.is_file() else map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    return sorted(filter(Path.is_file, found))


def name_of(place: str) -> str:
    return place.rpartition(".")[0] or place


def folder_of(place: str) -> str:
    return place.rpartition("/")[0]


def shared_folder(paths: list[str]) -> str:
    """What these paths or URLs start with, up to and with a slash."""
    start = os.path.commonprefix(paths)  # noqa: RUF071  # `commonpath` would drop one of a URL's two slashes.
    return start[: start.rfind("/") + 1]


def places_in(path: Path, endings: Collection[str]) -> tuple[Path, list[str]]:
    """The same files, as a folder and paths within it."""
    root, places = (path, sorted(_walk(str(path), "", tuple(endings)))) if path.is_dir() else (path.parent, [path.name])
    if not places:
        raise WavefeedError(f"{root}: holds no known manifest and no {' '.join(sorted(endings))} file. Check the path.")
    return root, places


def first_file(path: Path, endings: Collection[str]) -> Path | None:
    if path.is_dir():
        return next((path / place for place in _walk(str(path), "", tuple(endings))), None)
    return path if path.name.lower().endswith(tuple(endings)) else None


def children(folder: Path | str) -> tuple[list[str], list[str]]:
    """The names of its files and of its folders, sorted, without hidden ones."""
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name != "__MACOSX":
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(files), sorted(folders)


def track_and_split(parts: list[str]) -> dict[str, str]:
    """A track is named by its place, without a folder such as `train`, which names its split."""
    for index, part in enumerate(parts[:-1]):
        if (split := part.lower().removesuffix("ing")) in PLAIN_NAMES:
            return {"split": split, "track": "/".join(parts[:index] + parts[index + 1 :])}
    return {"track": "/".join(parts)}


class Spellings:
    """Finds a file that a manifest from macOS or Windows names with another case or form of accents."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def on_disk(self, path: Path, *, any_suffix: bool = False) -> Path | None:
        """None unless exactly one file fits."""
        if os.path.lexists(path):
            return path
        folder = None if path.parent == path else self.on_disk(path.parent)
        if folder is None or not os.path.isdir(folder):  # noqa: PTH112  # Unlike pathlib's, it never raises.
            return None
        if folder not in self._folders:
            self._folders[folder] = {}
            for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():  # noqa: PTH208
                self._folders[folder].setdefault(_plain(name), []).append(name)
        wanted = [path.stem + suffix for suffix in AUDIO_SUFFIXES] if any_suffix else [path.name]
        found = [name for each in wanted for name in self._folders[folder].get(_plain(each), [])]
        return folder / found[0] if len(found) == 1 else None


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _walk(root: str, inner: str, endings: tuple[str, ...], ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    real = os.path.realpath(f"{root}/{inner}")
    if real in ancestors:  # A link that leads back up.
        return
    files, folders = children(f"{root}/{inner}")
    yield from (inner + name for name in files if name.lower().endswith(endings))
    for name in folders:
        yield from _walk(root, f"{inner}{name}/", endings, ancestors | {real})
