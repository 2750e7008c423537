"""bytesep's HDF5 files, one for each track."""

from collections.abc import Iterator

from wavefeed.errors import Problem
from wavefeed.layouts.layout import Layout, Row, Source
from wavefeed.layouts.walking import files_in, first_file, track_and_split
from wavefeed.media.info import BadMediaError
from wavefeed.media.sources import SideBySide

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
