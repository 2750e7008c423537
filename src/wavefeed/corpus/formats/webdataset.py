"""WebDataset: tar files in which the members that share a name up to its first dot make one clip."""

from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.formats.table import our_names
from wavefeed.corpus.formats.tarred import TarFiles, TarLayout, indexed, named_files, named_tars, split_named_by
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.errors import Problem, argument
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.tables.nested import as_text
from wavefeed.stores.tar_index import MOST_TEXT_BYTES

NAME_COLUMNS = {"id", "text", "speaker", "split"}  # They stay text, even if they hold only digits.

_TEXT_MEMBERS = {"txt": "text", "text": "text", "lab": "text", "cls": "label", "json": "json"}
_AUDIO_ENDINGS = tuple(AUDIO_SUFFIXES)


class WebDataset(TarLayout):
    name = "webdataset"

    def files(self, source: Source) -> TarFiles:
        return TarFiles(named_files(source), [])

    def recognises(self, source: Source) -> bool:
        return super().recognises(source) and bool(named_tars(source))

    def rows(self, source: Source) -> list[Row]:
        rows = []
        for tar, members in indexed(source, self.files(source).tars):
            split = split_named_by(source, tar)
            rows += [split | row for row in _rows(source, str(tar), members)]
        return delimited.with_numbers(rows, but=NAME_COLUMNS)


def _rows(source: Source, tar: str, members: list[Row]) -> Iterator[Row]:
    groups: dict[str, list[Row]] = {}
    for member in members:
        folder, slash, name = member["name"].removeprefix("./").rpartition("/")
        if not name.startswith("."):
            groups.setdefault(folder + slash + name.partition(".")[0], []).append(member)
    for key, group in groups.items():
        audio = [member for member in group if member["name"].lower().endswith(_AUDIO_ENDINGS)]
        try:
            if len(audio) != 1:
                raise ValueError(f"has {len(audio)} audio files. Give each name one.")
            row = _described(source, tar, group)
        except ValueError as error:
            source.report(Problem(tar, None, f"clip {key} {error}", key))
            continue
        yield row | {"id": key, "_content": audio[0]}


def _described(source: Source, tar: str, group: list[Row]) -> Row:
    row: Row = {}
    for member in group:
        if column := _TEXT_MEMBERS.get(member["name"].rpartition(".")[2].lower()):
            if member["content"] is None:
                raise ValueError(f"has over {MOST_TEXT_BYTES >> 20} MB in {member['name']}. Shorten it.")
            try:
                row[column] = member["content"].decode(source.encoding).strip()
            except UnicodeError as error:
                raise ValueError(f"has text that is not {source.encoding}. Give {argument('encoding')}.") from error
    if (record := json_lines.parsed(row.pop("json", "{}"))) is None:
        raise ValueError("has a .json member that is no JSON object. Mend it.")
    return columns_of(source, tar, record) | row


def columns_of(source: Source, place: str, record: Row) -> Row:
    """A JSON object's values, with the text, the speaker and what `columns` maps under our names."""
    record = delimited.under_column_names(record)
    mapping = our_names(source, Path(place), record) if record else {}
    names = {theirs: ours for theirs, ours in mapping.items() if ours in ("text", "speaker", *source.columns)}
    given = {name: value for name, value in record.items() if value is not None}
    row = {names.get(name, name): value for name, value in given.items()}
    return row | {name: as_text(row[name]) for name in NAME_COLUMNS & set(names.values()) if name in row}
