"""Tables that name no audio, and folders of `.npy` files. Their rows can have text, columns and frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wavefeed.corpus.formats.table import our_names
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.listing import NO_AUDIO
from wavefeed.corpus.parsing.walking import first_file, places_in
from wavefeed.stores.tables.values import listed

_TEXTS = ("id", "speaker", "text")


class WithoutAudio(Layout):
    name = "without_audio"

    def recognises(self, source: Source) -> bool:
        """A table in which something looks like a file is more likely one whose column of paths has an odd name."""
        if source.path.is_dir():
            return not source.first_audio and first_file(source.path, {".npy"}) is not None
        if "path" in source.columns or names_audio(line for _, line in source.first_lines(source.path)):
            return False
        first = json_lines.first_object(source, source.path)
        return may_lack_audio(first, any(isinstance(each, list) for each in first.values())) or bool(_header(source))

    def rows(self, source: Source) -> Iterator[Row]:
        if source.path.is_dir():
            root, files = places_in(source.path, {".npy"})
            columns = source.places_of(file.rpartition("/")[0] for file in files)
            for file in files:
                own = {"id": file[: -len(".npy")], "path": root / file, "_decoder": NO_AUDIO}
                yield own | columns[file.rpartition("/")[0]].columns()
            return
        header = _header(source)
        if header:
            records = delimited.records(source, source.path, header, header.names[:2])
            records.reject(source, source.path)
        else:
            records = json_lines.records(source, source.path, _TEXTS)
        mapping = our_names(source, source.path, records.fields)
        fields = {mapping.get(name, name): values for name, values in records.fields.items()}
        if header:
            fields = {name: each if name in _TEXTS else delimited.as_numbers(each) for name, each in fields.items()}
        for line, *values in zip(records.lines.tolist(), *map(listed, fields.values()), strict=True):
            yield row_without_audio(source.path, line, dict(zip(fields, values, strict=True)))


def row_without_audio(manifest: Path, line: int, record: Row) -> Row:
    """Without an id, it is named by its file and its line."""
    texts = {name: str(record[name]) for name in _TEXTS if record.get(name) is not None}
    own = {"id": texts.get("id") or f"{manifest.stem}/{line}", "path": manifest, "_origin": (manifest, line)}
    return record | texts | own | {"_decoder": NO_AUDIO}


def may_lack_audio(names: Iterable[str], has_lists: bool) -> bool:
    """Whether a table with these columns is a corpus although it has no paths."""
    return has_lists or not {*ALIASES["id"], *ALIASES["text"]}.isdisjoint(map(delimited.column_name, names))


def names_audio(values: Iterable[Any]) -> bool:
    """Whether any of these texts has the name of an audio file, outside a list."""
    for text in (value for value in values if isinstance(value, str)):
        record = json_lines.parsed(text)
        plain = [each for each in record.values() if isinstance(each, str)] if record else [text]
        if any(suffix in each.lower() for each in plain for suffix in LISTED_SUFFIXES if suffix != ".npy"):
            return True
    return False


def _header(source: Source) -> delimited.Header | None:
    if source.first_line(source.path).startswith(("{", "[")):
        return None
    return delimited.find_header(source, source.path, lambda names: len(names) > 1 and "id" in names)
