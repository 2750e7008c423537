"""Stems as plain audio files: a folder for each track, or a folder for each stem."""

import re
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import Problem
from wavefeed.layouts.layout import Layout, Row, Source
from wavefeed.layouts.walking import SPLIT_FOLDERS, files_in, track_and_split
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.tables.tracks import MIXTURE_NAMES

_KNOWN_STEMS = {
    *MIXTURE_NAMES,
    *("vocals", "no_vocals", "accompaniment", "instrumental", "drums", "bass", "other", "guitar", "piano", "violin"),
    *("speech", "clean", "noise", "music", "sfx", "target", "s1", "s2", "s3", "source1", "source2"),
}
_VOICEBANK_FOLDER = re.compile(r"(clean|noisy)_(train|test)set\w*")
_SLAKH_FOLDER = "stems"


class TrackFolders(Layout):
    name = "tracks"

    def recognises(self, source: Source) -> bool:
        first = source.first_audio
        if first is None or first == source.path:
            return False
        folder = first.parent
        names = _names(source, folder)
        if not names.isdisjoint(MIXTURE_NAMES) and (len(names) > 1 or (folder / _SLAKH_FOLDER).is_dir()):
            return True
        if len(names) < 2 or names <= _KNOWN_STEMS:
            return len(names) > 1
        # Unknown stems count if they are words that every folder repeats.
        if folder == source.path or folder.name.lower() in SPLIT_FOLDERS or re.search(r"\d", "".join(names)):
            return False
        if any(first.with_suffix(suffix).exists() for suffix in (".txt", ".lab")):
            return False
        return bool(others := _siblings(source, folder)) and all(_names(source, other) == names for other in others)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("a folder of stems")
        for file, name in files_in(source.path, AUDIO_SUFFIXES):
            *folders, stem = name.split("/")
            folders = folders[:-1] if folders[-1:] == [_SLAKH_FOLDER] else folders
            place = track_and_split(folders or [source.path.resolve().name])
            yield {"id": name, "path": file, **place, "stem": _stem(stem)}


class StemFolders(Layout):
    name = "stem_folders"

    def recognises(self, source: Source) -> bool:
        first = source.first_audio
        if first is None or source.path in (first, first.parent):
            return False
        twins = [other for other in _siblings(source, first.parent) if first.stem.lower() in _names(source, other)]
        stems = {_stem(folder.name) for folder in (first.parent, *twins)}
        return len(stems) > 1 and (not stems.isdisjoint(MIXTURE_NAMES) or len(stems & _KNOWN_STEMS) > 1)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("a folder of stems")
        for file, name in files_in(source.path, AUDIO_SUFFIXES):
            if "/" not in name:
                source.report(Problem(str(file), None, "lies in no stem's folder. Move it into one."))
                continue
            *folders, stem, track = name.split("/")
            folders += [found[2]] if (found := _VOICEBANK_FOLDER.fullmatch(stem)) else []
            yield {"id": name, "path": file, **track_and_split([*folders, track]), "stem": _stem(stem)}


def _stem(written: str) -> str:
    if found := _VOICEBANK_FOLDER.fullmatch(written):
        return found[1]
    return written.lower() if written.lower() in _KNOWN_STEMS else written


def _names(source: Source, folder: Path) -> set[str]:
    parts = (name.lower().rpartition(".") for name in source.children(folder)[0])
    return {stem for stem, dot, suffix in parts if dot + suffix in AUDIO_SUFFIXES}


def _siblings(source: Source, folder: Path) -> list[Path]:
    """Enough of them to recognise a layout by."""
    return [folder.parent / name for name in source.children(folder.parent)[1][:16] if name != folder.name]
