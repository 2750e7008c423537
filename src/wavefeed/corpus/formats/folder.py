"""A folder of audio files at any depth, or a single one. Folders within it name splits, then classes."""

import re
from collections.abc import Iterator

from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.spreadsheets import AUDIO_EXPORT_NAME
from wavefeed.corpus.parsing.tree import FolderPlace
from wavefeed.corpus.parsing.walking import folder_of, name_of, places_in
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES

AUDIO_FOLDERS = frozenset({"audio", "audios", "wavs", "clips", "aac", *(suffix[1:] for suffix in AUDIO_SUFFIXES)})
# Rarer names of sound. Those that we cannot decode are bad rows, since passing over them would lose clips unnoticed.
_SUFFIXES = AUDIO_SUFFIXES | {".ac3", ".amr", ".ape", ".dsf", ".m4b", ".mp2", ".shn", ".spx", ".tta", ".wma", ".wv"}
_YEAR_OR_PART = re.compile(r"(?i)(19|20)\d\d(-\d\d)*|(fold|part|disc|disk|cd|batch|shard|chunk|vol|session)[-_ ]?\d+")


class AudioFolder(Layout):
    name = "folder"

    def recognises(self, source: Source) -> bool:
        return source.path.is_dir() or source.path.suffix.lower() in _SUFFIXES

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("plain audio")
        if (source.path / AUDIO_EXPORT_NAME).exists():
            raise WavefeedError(f"{source.path}: is an unfinished export, with no manifest yet. Export again.")
        root, files = places_in(source.path, _SUFFIXES)
        prefix = str(root.absolute()).rstrip("/")
        folders = dict.fromkeys(map(folder_of, files), Row())
        columns = folders if source.pattern else _columns(source.places_of(folders, is_known=self.name != "folder"))
        for file in files:
            yield {"id": name_of(file), "path": f"{prefix}/{file}", **columns[folder_of(file)]}


def _columns(places: dict[str, FolderPlace]) -> dict[str, Row]:
    """The label is the first folder that tells clips apart."""
    paths = [place.folders for place in places.values()]
    shared = 0
    while all(len(path) > shared + 1 and path[shared] == paths[0][shared] for path in paths):
        shared += 1
    top = next(iter(places)).partition("/")[0]
    if all(folder.partition("/")[0] == top and place.folders[:1] == (top,) for folder, place in places.items()):
        shared = max(shared, 1)  # A folder that wraps everything names no class.
    found = {}
    for folder, place in places.items():
        names = place.folders[shared:]
        label = next((name for name in names[:-1] if name.lower() not in AUDIO_FOLDERS), names[-1] if names else None)
        found[folder] = place.columns() | ({"label": label} if label else {})
    labels = {row["label"] for row in found.values() if "label" in row}
    if 2 * sum(map(_names_nothing, labels)) > len(labels):
        return {folder: place.columns() for folder, place in places.items()}
    return found


def speakers_of(places: dict[str, FolderPlace]) -> dict[str, Row]:
    """With the splits. A clip's own folder is its speaker, unless other folders above it might as well be."""
    tops = {folder.partition("/")[0] for folder in places}
    found = {}
    for folder, place in places.items():
        names = [name for name in place.folders if name.lower() not in AUDIO_FOLDERS]
        names = names[1:] if len(names) > 1 and tops == {names[0]} else names  # A folder that wraps everything.
        if names != [folder.rpartition("/")[2]] or _YEAR_OR_PART.fullmatch(names[0]):
            return {folder: place.columns() for folder, place in places.items()}
        found[folder] = place.columns() | {"speaker": names[0]}
    return found


def _names_nothing(name: str) -> bool:
    """Folders that only keep the files apart. Small plain numbers may be classes."""
    return name.lower() in AUDIO_FOLDERS or bool(_YEAR_OR_PART.fullmatch(name) or re.fullmatch(r"\d{3,}|0\d", name))
