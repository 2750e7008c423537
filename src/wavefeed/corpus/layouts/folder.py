"""A folder of audio files at any depth, or a single one."""

from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.layout import Layout, Row, Source
from wavefeed.corpus.spreadsheets import AUDIO_EXPORT_NAME
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES


class Folder(Layout):
    name = "folder"

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() or source.path.suffix.lower() in AUDIO_SUFFIXES

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("plain audio")
        if (source.path / AUDIO_EXPORT_NAME).exists():
            raise WavefeedError(f"{source.path}: is an unfinished export, with no manifest yet. Export again.")
        root = source.path if source.path.is_dir() else source.path.parent
        files = sorted(_audio_files(root, frozenset()), key=str) if source.path.is_dir() else [source.path]
        if not files:
            suffixes = " ".join(sorted(AUDIO_SUFFIXES))
            raise WavefeedError(f"{root}: holds no known manifest and no audio file ({suffixes}). Check the path.")
        for file in files:
            yield {"id": file.relative_to(root).with_suffix("").as_posix(), "path": file}


def _audio_files(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link that leads back up.
        return
    for child in folder.iterdir():
        if child.name.startswith("."):
            continue
        if child.is_dir():
            yield from _audio_files(child, ancestors | {real})
        elif child.suffix.lower() in AUDIO_SUFFIXES:
            yield child
