"""A folder of audio files at any depth, or a single one. Folders within it name splits, then classes."""

from collections.abc import Iterator

from wavefeed.errors import WavefeedError
from wavefeed.layouts.layout import Layout, Row, Source
from wavefeed.layouts.spreadsheets import AUDIO_EXPORT_NAME
from wavefeed.layouts.walking import SPLIT_FOLDERS, name_of, places_in, track_and_split
from wavefeed.media.decode import AUDIO_SUFFIXES


class AudioFolder(Layout):
    name = "folder"

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() or source.path.suffix.lower() in AUDIO_SUFFIXES

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("plain audio")
        if (source.path / AUDIO_EXPORT_NAME).exists():
            raise WavefeedError(f"{source.path}: is an unfinished export, with no manifest yet. Export again.")
        root, places = places_in(source.path, AUDIO_SUFFIXES)
        prefix = str(root.absolute()).rstrip("/")
        top = places[0].partition("/")[0]  # If it wraps everything, it names no class.
        shared = len(top) + 1 if top.lower() not in SPLIT_FOLDERS and places[-1].startswith(f"{top}/") else 0
        for file, name in ((f"{prefix}/{place}", name_of(place)) for place in places):
            place = track_and_split(name[shared:].split("/"))
            label, slash, _ = place.pop("track").partition("/")
            yield {"id": name, "path": file, **place} | ({"label": label} if slash else {})
