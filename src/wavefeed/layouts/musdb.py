"""MUSDB18's `.stem.mp4` files, with five streams each."""

from collections.abc import Iterator

from wavefeed.layouts.layout import Layout, Row, Source
from wavefeed.layouts.walking import files_in, track_and_split
from wavefeed.media.sources import SideBySide

_STEMS = ("mixture", "drums", "bass", "other", "vocals")
STEM_FILE_ENDINGS = (".stem.mp4", ".stem.m4a")


class Musdb(Layout):
    name = "musdb18"

    def recognises(self, source: Source) -> bool:
        return str(source.first_audio).lower().endswith(STEM_FILE_ENDINGS)

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("MUSDB18")
        for file, written in files_in(source.path, STEM_FILE_ENDINGS):
            name = written[: -len(".stem")]
            for number, stem in enumerate(_STEMS):
                row = {"id": f"{name}/{stem}", "path": file, **track_and_split(name.split("/")), "stem": stem}
                yield row | {"_content": SideBySide(file.absolute(), number), "_decoder": "ffmpeg"}
