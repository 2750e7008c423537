"""WebDataset: tar files in which the members that share a name up to its first dot make one clip."""

from typing import Any

from wavefeed.corpus.formats.members import InTar, Members, columns_of, lay
from wavefeed.corpus.formats.tarred import TarFiles, TarLayout, named_files, named_tars, split_named_by
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Row, Source
from wavefeed.errors import Problem, argument
from wavefeed.media.decode import AUDIO_SUFFIXES
from wavefeed.stores.tar_index import MOST_TEXT_BYTES

_AUDIO, _JSON = "audio", "json"
_KINDS = {"txt": "text", "text": "text", "lab": "text", "cls": "label", "json": _JSON}
_KINDS |= {suffix[1:]: _AUDIO for suffix in AUDIO_SUFFIXES}


class WebDataset(TarLayout):
    name = "webdataset"

    def files(self, source: Source) -> TarFiles:
        return TarFiles(named_files(source), [])

    def recognises(self, source: Source) -> bool:
        return super().recognises(source) and bool(named_tars(source))

    def collect(self, source: Source, members: Members) -> None:
        for own in members.read(self.files(source).tars):
            keys, numbers, values = _clips(source, own)
            columns = {name: [value] * len(keys) for name, value in split_named_by(source, own.tar).items()}
            described = columns_of(source, str(own.tar), [each or {} for each in values.pop(_JSON, ())])
            for name, column in (*described.items(), *values.items()):
                lay(columns, name, column, range(len(keys)), len(keys))
            members.add(numbers, columns | {"id": keys})


def _clips(source: Source, own: InTar) -> tuple[list[str], list[int], dict[str, list[Any]]]:
    """The good clips' names, their audio members, and by kind the values of their other members."""
    places: dict[str, int] = {}
    by_kind: dict[str, tuple[list[int], list[int]]] = {}  # The clips, and their members.
    for member, name in enumerate(own.names):
        base = name.rfind("/") + 1
        if (dot := name.find(".", base)) != base:
            place = places.setdefault((name[:dot] if dot > 0 else name).removeprefix("./"), len(places))
            if dot > 0 and (kind := _KINDS.get(name[name.rfind(".") + 1 :].lower())):
                clips, members = by_kind.get(kind) or by_kind.setdefault(kind, ([], []))
                clips.append(place)
                members.append(member)
    numbers, counts = [-1] * len(places), [0] * len(places)
    for place, member in zip(*by_kind.pop(_AUDIO, ((), ())), strict=True):
        numbers[place] = own.numbers[member]
        counts[place] += 1
    faults = {at: f"has {count} audio files. Give each name one." for at, count in enumerate(counts) if count != 1}
    values: dict[str, list[Any]] = {kind: [None] * len(places) for kind in by_kind}
    contents = own.index["content"].to_pylist()
    for kind, (clips, members) in by_kind.items():
        for place, member in zip(clips, members, strict=True):
            try:
                values[kind][place] = _value(source, kind, own.names[member], contents[member])
            except ValueError as error:
                faults.setdefault(place, str(error))
    keys = list(places)
    for place in sorted(faults):
        source.report(Problem(str(own.tar), None, f"clip {keys[place]} {faults[place]}", keys[place]))

    def good(column: list[Any]) -> list[Any]:
        return [each for place, each in enumerate(column) if place not in faults] if faults else column

    return good(keys), good(numbers), {kind: good(column) for kind, column in values.items()}


def _value(source: Source, kind: str, name: str, content: bytes | None) -> str | Row:
    if content is None:
        raise ValueError(f"has over {MOST_TEXT_BYTES >> 20} MB in {name}. Shorten it.")
    try:
        # Python has no quick path for the name utf-8-sig.
        text = (
            content.decode().removeprefix("\ufeff")
            if source.encoding == "utf-8-sig"
            else content.decode(source.encoding)
        )
    except UnicodeError as error:
        raise ValueError(f"has text that is not {source.encoding}. Give {argument('encoding')}.") from error
    if kind != _JSON:
        return text.strip()
    if (record := json_lines.parsed(text.strip())) is None:
        raise ValueError("has a .json member that is no JSON object. Mend it.")
    return record
