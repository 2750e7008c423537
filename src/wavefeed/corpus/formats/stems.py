"""Stems as plain audio files: a folder for each track, or a folder for each stem."""

import re
from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.splits import is_only_a_split
from wavefeed.corpus.parsing.walking import files_in, folder_of
from wavefeed.errors import Problem
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.tables.tracks import MIXTURE_NAMES

_KNOWN_STEMS = {
    *MIXTURE_NAMES,
    *("vocals", "no_vocals", "accompaniment", "instrumental", "drums", "bass", "other", "guitar", "piano", "violin"),
    *("speech", "clean", "noise", "music", "sfx", "target", "s1", "s2", "s3", "source1", "source2", "mix_single"),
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
        if folder == source.path or is_only_a_split(folder.name) or re.search(r"\d", "".join(names)):
            return False
        if any(first.with_suffix(suffix).exists() for suffix in (".txt", ".lab")):
            return False
        return bool(others := _siblings(source, folder)) and all(_names(source, other) == names for other in others)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("a folder of stems")
        files = files_in(source.path, AUDIO_SUFFIXES)
        tracks = [f"/{folder_of(name)}".removesuffix(f"/{_SLAKH_FOLDER}")[1:] for _, name in files]
        places = source.places_of(map(folder_of, tracks))
        for (file, name), track in zip(files, tracks, strict=True):
            place = places[folder_of(track)]
            own = track.rpartition("/")[2] or source.path.resolve().name
            columns = {"track": "/".join([*place.folders, own]), "stem": _stem(name.rpartition("/")[2])}
            yield {"id": name, "path": file, **place.columns(), **columns}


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
        files = files_in(source.path, AUDIO_SUFFIXES)
        places = source.places_of(folder_of(folder_of(name)) for _, name in files)
        for file, name in files:
            if "/" not in name:
                source.report(Problem(str(file), None, "lies in no stem's folder. Move it into one."))
                continue
            (stem, track) = name.split("/")[-2:]
            place = places[folder_of(folder_of(name))]
            split = {"split": found[2]} if (found := _VOICEBANK_FOLDER.fullmatch(stem)) else place.columns()
            yield {"id": name, "path": file, **split, "track": "/".join([*place.folders, track]), "stem": _stem(stem)}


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
