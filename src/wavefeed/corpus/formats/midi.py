"""MIDI files: a folder of them, or MAESTRO's CSV."""

from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.walking import files_in, first_file, folder_of
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import MIDI_SUFFIXES

_PATH_COLUMN = "midi_filename"


class MidiFolder(Layout):
    name = "midi"

    def recognises(self, source: Source) -> bool:
        return not source.first_audio and bool(first_file(source.path, MIDI_SUFFIXES))

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("plain MIDI")
        files = files_in(source.path, MIDI_SUFFIXES)
        places = source.places_of(folder_of(name) for _, name in files)
        for file, name in files:
            yield {"id": name, "path": file, "_decoder": "midi"} | places[folder_of(name)].columns()


class Maestro(Layout):
    name = "maestro"

    def recognises(self, source: Source) -> bool:
        return "path" not in source.columns and bool(_manifests(source))

    def rows(self, source: Source) -> list[Row]:
        source.refuse_columns("MAESTRO's table")
        if len(found := _manifests(source)) != 1:
            raise WavefeedError(f"{source.path}: has {len(found)} tables with a {_PATH_COLUMN} column. Open one.")
        (manifest, header) = found[0]
        rows = []
        records = delimited.records(source, manifest, header, [_PATH_COLUMN])
        faults = []
        for number, record in records.rows():
            if not record[_PATH_COLUMN]:
                faults.append((number, f"has no {_PATH_COLUMN}. Add it, or remove the line."))
                continue
            row: Row = {name.removeprefix("canonical_"): value for name, value in record.items()}
            name = row[_PATH_COLUMN] = row[_PATH_COLUMN].replace("\\", "/")
            place = {"id": name.removesuffix(Path(name).suffix), "path": source.locate(name, manifest.parent)}
            rows.append(row | place | {"dataset": "maestro", "_decoder": "midi", "_origin": (manifest, number)})
        records.reject(source, manifest, faults)
        return delimited.with_numbers(rows, but={"id", "title", "composer", "split"})


def _manifests(source: Source) -> list[tuple[Path, delimited.Header]]:
    files = source.files("*.csv", "*.tsv") if source.path.is_dir() else [source.path]
    headers = [(file, delimited.find_header(source, file, lambda names: _PATH_COLUMN in names)) for file in files]
    return [(file, header) for file, header in headers if header]
