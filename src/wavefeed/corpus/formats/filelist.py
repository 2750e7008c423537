"""Lists with `|` between their fields, and no header or quoting: Tacotron's and LJSpeech's."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.numbered_fields import numbered_fields
from wavefeed.errors import WavefeedError, argument
from wavefeed.media.decode import AUDIO_SUFFIXES

_SAMPLED_ROWS = 1000
_WORDY = re.compile(r"\s|[\u0e00-\u0eff\u3000-\u9fff]")  # Thai, Chinese and Japanese have no spaces.
_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")
_LANGUAGE = re.compile(r"[A-Z]{2}|[a-z]{2}[-_][A-Za-z]{2}|en|zh|ja|ko|de|fr|es")
_CODE = re.compile(rf"[-\d. ]*|{_LANGUAGE.pattern}|\S*[/\\]\S*|[A-Za-z_-]*\d+")


class Filelist(Layout):
    """Lines of `audio path|text`, or with any separator if `columns` gives the path's field."""

    name = "filelist"

    def recognises(self, source: Source) -> bool:
        if source.path.suffix.lower() in AUDIO_SUFFIXES:
            return False
        line = source.first_line(_manifest(source))
        if isinstance(source.columns.get("path"), int) and line:
            return True
        return "|" in line or (source.path.is_file() and line.strip().lower().endswith(LISTED_SUFFIXES))

    def rows(self, source: Source) -> list[Row]:
        manifest = _manifest(source)
        lines = list(_pipe_fields(source, manifest))
        if "path" in source.columns and "|" not in source.first_line(manifest).partition("\t")[0]:
            lines = numbered_fields(source, manifest, max(_field_positions(source, {}).values()))
        defaults = {"path": 0, "text": 1} if any(len(fields) > 1 for _, fields in lines) else {"path": 0}
        positions = _field_positions(source, defaults)
        rows: list[Row] = []
        usual = statistics.mode([len("\n".join(fields).rstrip("\n").split("\n")) for _, fields in lines] or [0])
        for number, fields in lines:
            if any(fields[max(usual, 1 + max(positions.values())) :]):
                source.reject(manifest, number, f"has {len(fields)} fields, but most have {usual}. Remove the extra |.")
            elif row := _named_fields(source, manifest, number, fields, positions):
                rows.append(row | {"path": source.locate(row["path"], manifest.parent)})
        _confirm(source, manifest, rows, positions)
        return rows


class LJSpeech(Layout):
    """Lines of `id|raw text|normalised text`, with the audio in `wavs/<id>.wav`."""

    name = "ljspeech"

    def recognises(self, source: Source) -> bool:
        manifest = _metadata_file(source)
        fields = source.first_line(manifest).split("|")
        if len(fields) < 2 or "path" in source.columns or manifest.suffix.lower() in LISTED_SUFFIXES:
            return False
        if any(field.strip().lower().endswith(LISTED_SUFFIXES) for field in fields):
            return False
        return not source.locate(fields[0], manifest.parent).is_file()

    def rows(self, source: Source) -> list[Row]:
        manifest = _metadata_file(source)
        positions = _field_positions(source, {"id": 0, "raw_text": 1, "text": 2})
        rows: list[Row] = []
        for number, fields in _pipe_fields(source, manifest):
            if any(fields[3:]) and not source.columns:
                source.reject(manifest, number, "has more than three fields. Remove the extra |, or give `columns`.")
                continue
            fields = fields if source.columns else fields[:3]
            if len(fields) > 1 and not any(fields[2:]) and positions.get("raw_text") == 1:
                fields = [*fields[:2], fields[1]]  # No normalised text was given.
            if row := _named_fields(source, manifest, number, fields, positions):
                name = row["id"] = row["id"].replace("\\", "/")
                rows.append(row | {"path": source.locate(f"{name}.wav", manifest.parent / "wavs"), "_any_suffix": True})
        _confirm(source, manifest, rows, positions)
        return rows


def _pipe_fields(source: Source, manifest: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in source.lines(manifest):
        fields = [field.strip() for field in line.split("|")]
        if any(fields):
            yield number, fields


def _field_positions(source: Source, defaults: dict[str, int]) -> dict[str, int]:
    """The user's `columns`, and those defaults whose name and field the user left free."""
    chosen: dict[str, int] = {}
    for name, position in source.columns.items():
        if not isinstance(position, int) or position < 0:
            raise WavefeedError(f"{source.path}: has no header, so give column {name!r} as a field number from 0.")
        chosen[name] = position
    free = {name: at for name, at in defaults.items() if name in ("path", "id") or at not in chosen.values()}
    return free | chosen


def _named_fields(source: Source, manifest: Path, number: int, fields: list[str], positions: dict[str, int]) -> Row:
    """The line as a row, or an empty one if it was rejected. Fields without a name become `field_<n>`."""
    if missing := [name for name, position in positions.items() if position >= len(fields)]:
        source.reject(manifest, number, f"has no {missing[0]} field. Separate the fields with |, one clip to a line.")
        return {}
    named = {name: fields[position] for name, position in positions.items()}
    others = {f"field_{position}": field for position, field in enumerate(fields) if position not in positions.values()}
    return named | others | {"_origin": (manifest, number)}


def _confirm(source: Source, manifest: Path, rows: list[Row], positions: dict[str, int]) -> None:
    """Ask, if the field that is usually the text does not look like it."""
    source.read_as.update({name: f"field {position}" for name, position in positions.items()})
    if not rows or "text" in source.columns or "text" not in positions:
        return
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    others = {1: "raw_text"} | {int(name[6:]): name for name in rows[0] if name.startswith("field_")}
    fields = {place: [row.get(name, "") for row in rows] for place, name in others.items() if name in rows[0]}
    texts = [row["text"] for row in rows]
    first = next(source.lines(manifest))
    shown = f"{manifest}:{first[0]}: reads {first[1]!r:.200}"
    if all(map(str.isdecimal, texts)):
        raise WavefeedError(
            f"{shown}, and every text is a whole number, as speaker ids are. Say which field is which, from 0: "
            f"{argument('columns', {'path': 0, 'speaker': 1, 'text': 2})}, "
            f"or {argument('columns', {'text': 1})} if field 1 is the text."
        )
    if rivals := [place for place, values in fields.items() if _is_likelier_text(values, texts, fields)]:
        best = max(rivals, key=lambda place: (_wordiness(fields[place]), place))
        kind = "is one word" if not _wordiness(texts) else "may be a name"
        raise WavefeedError(
            f"{shown}. Field {positions['text']} {kind}, as speakers are, and field {best} looks more like the text. "
            f"Say which is which, from 0, as in {argument('columns', {'speaker': positions['text'], 'text': best})}."
        )


def _is_likelier_text(values: list[str], texts: list[str], fields: dict[int, list[str]]) -> bool:
    if all(_CODE.fullmatch(value) for value in values):
        return False
    if abs(lead := _wordiness(values) - _wordiness(texts)) > 0.5:
        return lead > 0
    has_language = any(all(map(_LANGUAGE.fullmatch, each)) for each in fields.values())
    are_names = all(map(_NAME.fullmatch, texts)) and not all(map(_NAME.fullmatch, values))
    repeats = 2 * len(set(texts)) <= len(set(values))
    return lead >= 0 and (repeats or are_names or (has_language and not _wordiness(texts)))


def _wordiness(values: list[str]) -> float:
    return statistics.fmean(bool(_WORDY.search(value)) for value in values)


def _manifest(source: Source) -> Path:
    if not source.path.is_dir():
        return source.path
    return source.path / ("metadata.csv" if (source.path / "metadata.csv").exists() else "filelist.txt")


def _metadata_file(source: Source) -> Path:
    usual = source.path / "metadata.csv"
    return next(iter(source.files(usual.name)), usual) if source.path.is_dir() else source.path
