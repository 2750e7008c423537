"""WebDataset: tar files in which the members that share a name up to its first dot make one clip."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import Problem
from wavefeed.layouts import delimited, json_lines
from wavefeed.layouts.layout import Layout, Row, Source
from wavefeed.layouts.table import flat, our_names
from wavefeed.layouts.walking import files_in, first_file
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.media.sources import Embedded

_ENDINGS = (".tar", ".tar.gz", ".tgz")
_TEXT_MEMBERS = {"txt": "text", "text": "text", "lab": "text", "cls": "label", "json": "json"}
_MOST_TEXT_BYTES = 1 << 20


class WebDataset(Layout):
    name = "webdataset"

    def recognises(self, source: Source) -> bool:
        return not source.first_audio and bool(first_file(source.path, _ENDINGS))

    def rows(self, source: Source) -> list[Row]:
        rows = []
        for path, _ in files_in(source.path, _ENDINGS):
            try:
                rows += [source.split_named_by(path) | row for row in _rows(source, path)]
            except (tarfile.TarError, ValueError, OverflowError) as error:
                cause = f"is damaged, compressed or no tar file ({error}). Give a plain, whole tar, or unpack it."
                source.report(Problem(str(path), None, cause))
        return delimited.with_numbers(rows, but={"id", "text", "speaker", "split"})


def _rows(source: Source, path: Path) -> Iterator[Row]:
    with tarfile.open(path, "r:") as tar, path.open("rb") as file:
        members = [member for member in tar if member.isreg() and not Path(member.name).name.startswith(".")]
        file.seek(tar.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a cut between members for the end.
            raise tarfile.ReadError("it has no end mark")
        groups: dict[str, list[tarfile.TarInfo]] = {}
        for member in members:
            folder, slash, name = member.name.removeprefix("./").rpartition("/")
            groups.setdefault(folder + slash + name.partition(".")[0], []).append(member)
        for key, group in groups.items():
            audio = [member for member in group if Path(member.name).suffix.lower() in AUDIO_SUFFIXES]
            try:
                if len(audio) != 1:
                    raise ValueError(f"has {len(audio)} audio files. Give each name one.")
                row = _described(source, path, group)
            except ValueError as error:
                source.report(Problem(str(path), None, f"clip {key} {error}", key))
                continue
            content = Embedded(path.absolute(), audio[0].offset_data, audio[0].size)
            yield row | {"id": key, "path": path, "_content": content}


def _described(source: Source, path: Path, group: list[tarfile.TarInfo]) -> Row:
    row: Row = {}
    for member in group:
        if column := _TEXT_MEMBERS.get(member.name.rpartition(".")[2].lower()):
            if member.size > _MOST_TEXT_BYTES:
                raise ValueError(f"has over {_MOST_TEXT_BYTES >> 20} MB in {member.name}. Shorten it.")
            try:
                with Embedded(path, member.offset_data, member.size)() as file:
                    row[column] = file.read().decode(source.encoding).strip()
            except UnicodeError as error:
                raise ValueError(f"has text that is not {source.encoding}. Name its encoding, as encoding=.") from error
    if (record := json_lines.parsed(row.pop("json", "{}"))) is None:
        raise ValueError("has a .json member that is no JSON object. Mend it.")
    record = {delimited.column_name(name): flat(value) for name, value in record.items()}
    mapping = our_names(source, path, record) if record else {}
    names = {theirs: ours for theirs, ours in mapping.items() if ours in ("text", "speaker", *source.columns)}
    given = {name: value for name, value in record.items() if value is not None}
    return {names.get(name, name): str(value) if name in names else value for name, value in given.items()} | row
