"""Tables that name no audio, and folders of `.npy` files. Their rows can have text, columns and frames."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavefeed.arrays import Integers
from wavefeed.corpus.formats.table import our_names
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.listing import NO_AUDIO, Listing, absolute_place
from wavefeed.corpus.parsing.walking import first_file, places_in
from wavefeed.stores.tables.values import Values, filled_in, repeated, texts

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

    def rows(self, source: Source) -> Iterable[Row]:
        if source.path.is_dir():
            return _arrays(source)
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
        names = [f"{source.path.stem}/{line}" for line in records.lines.tolist()]
        return listing_without_audio(source.path, records.lines, fields, names)


def _arrays(source: Source) -> Iterator[Row]:
    root, files = places_in(source.path, {".npy"})
    columns = source.places_of(file.rpartition("/")[0] for file in files)
    for file in files:
        own = {"id": file[: -len(".npy")], "path": root / file, "_decoder": NO_AUDIO}
        yield own | columns[file.rpartition("/")[0]].columns()


def listing_without_audio(manifest: Path, lines: Integers, fields: dict[str, Values], names: list[str]) -> Listing:
    """The `names` stand in for missing ids."""
    columns = fields | {name: texts(fields[name]) for name in _TEXTS if name in fields}
    columns["id"] = filled_in(fields.get("id"), names)
    columns["path"] = repeated(absolute_place(manifest), len(lines))
    return replace(Listing.of_lines(manifest, lines, columns), hints={"_decoder": [NO_AUDIO] * len(lines)})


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
