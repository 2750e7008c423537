"""Finding files in folders, and what their places say."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from wavefeed.errors import WavefeedError

SPLIT_FOLDERS = frozenset({"train", "dev", "val", "valid", "validation", "test"})


def files_in(path: Path, endings: Collection[str]) -> list[tuple[Path, str]]:
    """The files at any depth, sorted, each with its place in the folder less its suffix. A file gives itself."""
    root, files = (path, sorted(_walk(path, tuple(endings)), key=str)) if path.is_dir() else (path.parent, [path])
    if not files:
        raise WavefeedError(f"{root}: holds no known manifest and no {' '.join(sorted(endings))} file. Check the path.")
    return [(file, file.relative_to(root).with_suffix("").as_posix()) for file in files]


def first_file(path: Path, endings: Collection[str]) -> Path | None:
    if path.is_dir():
        return next(_walk(path, tuple(endings)), None)
    return path if path.name.lower().endswith(tuple(endings)) else None


def track_and_split(parts: list[str]) -> dict[str, str]:
    """A track is named by its place, without a folder such as `train`, which names its split."""
    for index, part in enumerate(parts[:-1]):
        if part.lower() in SPLIT_FOLDERS:
            return {"split": part.lower(), "track": "/".join(parts[:index] + parts[index + 1 :])}
    return {"track": "/".join(parts)}


def _walk(folder: Path, endings: tuple[str, ...], ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up.
        return
    with os.scandir(folder) as entries:
        children = sorted((entry.is_dir(), entry.name) for entry in entries)
    for is_folder, name in children:
        if name.startswith(".") or name == "__MACOSX":
            continue
        if is_folder:
            yield from _walk(folder / name, endings, ancestors | {real})
        elif name.lower().endswith(endings):
            yield folder / name
