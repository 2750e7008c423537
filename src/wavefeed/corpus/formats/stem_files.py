"""A file for each track, which holds all its stems: bytesep's HDF5, and MUSDB18's `.stem.mp4` with five streams."""

from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.walking import files_in, first_file, track_and_split
from wavefeed.errors import Problem
from wavefeed.media.info import BadMediaError
from wavefeed.media.sources import SideBySide

STEM_FILE_ENDINGS = (".stem.mp4", ".stem.m4a")

_MUSDB_STEMS = ("mixture", "drums", "bass", "other", "vocals")
_USUAL_NAMES = {"mix": "mixture", "master": "mixture", "vox": "vocals", "vocal": "vocals", "drum": "drums"}
_SUFFIXES = frozenset({".h5", ".hdf5"})


class Hdf5(Layout):
    name = "hdf5"

    def recognises(self, source: Source) -> bool:
        return not source.first_audio and bool(first_file(source.path, _SUFFIXES))

    def rows(self, source: Source) -> Iterator[Row]:
        from wavefeed.media.hdf5 import stem_names  # h5py is slow to import.

        source.refuse_columns("HDF5 audio")
        for file, name in files_in(source.path, _SUFFIXES):
            try:
                stems = stem_names(file)
            except BadMediaError as error:
                source.report(Problem(str(file), None, str(error)))
                continue
            for stem in stems:
                row = {"id": f"{name}/{stem}", "path": file, **track_and_split(name.split("/")), "stem": stem}
                yield row | {"_content": SideBySide(file.absolute(), stem), "_decoder": "hdf5"}


class Musdb(Layout):
    name = "musdb18"

    def recognises(self, source: Source) -> bool:
        return str(source.first_audio).lower().endswith(STEM_FILE_ENDINGS)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("MUSDB18")
        for file, written in files_in(source.path, STEM_FILE_ENDINGS):
            name = written[: -len(".stem")]
            try:
                stems = _stems_of(file)
            except BadMediaError as error:
                source.report(Problem(str(file), None, str(error)))
                continue
            for number, stem in enumerate(stems):
                row = {"id": f"{name}/{stem}", "path": file, **track_and_split(name.split("/")), "stem": stem}
                yield row | {"_content": SideBySide(file.absolute(), number), "_decoder": "ffmpeg"}


def _stems_of(file: Path) -> list[str]:
    """Each stream's, by its tag. Where there is none, the order is MUSDB18's."""
    from wavefeed.media.stream_names import stream_names  # FFmpeg is slow to import.

    tags = [tag and _USUAL_NAMES.get(tag, tag) for tag in stream_names(str(file))]
    if len(set(tags)) == 1:  # One name for all is the song's, or the encoder's.
        return list(_MUSDB_STEMS)
    stems = [tag or usual for tag, usual in zip(tags, [*_MUSDB_STEMS, *[""] * len(tags)], strict=False)]
    if not all(stems) or len(set(stems)) < len(stems):
        listed = ", ".join(tag or "(no name)" for tag in tags)
        raise BadMediaError(f"has streams tagged {listed}, which leaves the stems in doubt. Give each its own title.")
    return stems
