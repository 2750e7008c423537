"""Lists with `|` between their fields, and no header or quoting: Tacotron's and LJSpeech's."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import WavefeedError, argument
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.media.decode import AUDIO_SUFFIXES


class Filelist(Layout):
    """Lines of `audio path|text`."""

    name = "filelist"

    def recognises(self, source: Source) -> bool:
        if source.path.suffix.lower() in AUDIO_SUFFIXES:
            return False
        line = source.first_line(_manifest(source))
        return "|" in line or (source.path.is_file() and line.strip().lower().endswith(LISTED_SUFFIXES))

    def rows(self, source: Source) -> list[Row]:
        manifest = _manifest(source)
        lines = list(_pipe_fields(source, manifest))
        defaults = {"path": 0, "text": 1} if any(len(fields) > 1 for _, fields in lines) else {"path": 0}
        positions = _field_positions(source, defaults)
        rows: list[Row] = []
        usual = statistics.mode([len("|".join(fields).rstrip("|").split("|")) for _, fields in lines] or [0])
        for number, fields in lines:
            if any(fields[max(usual, 1 + max(positions.values())) :]):
                source.reject(manifest, number, f"has {len(fields)} fields, but most have {usual}. Remove the extra |.")
            elif row := _named_fields(source, manifest, number, fields, positions):
                rows.append(row | {"path": source.locate(row["path"], manifest.parent)})
        _refuse_numbers_as_text(source, manifest, rows)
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
        _refuse_numbers_as_text(source, manifest, rows)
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


def _refuse_numbers_as_text(source: Source, manifest: Path, rows: list[Row]) -> None:
    others = [str(value) for row in rows for name, value in row.items() if name in ("raw_text", "field_2")]
    is_word = rows and all(" " not in row.get("text", " ") for row in rows)
    if is_word and "text" not in source.columns and others and 2 * sum(" " in text for text in others) > len(rows):
        raise WavefeedError(
            f"{manifest}: every text is one word, as speakers are, while another field holds sentences. "
            f"Say which is which, from 0: {argument('columns', {'speaker': 1, 'text': 2})}."
        )
    if rows and "text" not in source.columns and all(row.get("text", "").isdecimal() for row in rows):
        raise WavefeedError(
            f"{manifest}: every text is a whole number, as speaker ids are. Say which field is which, from 0: "
            f"{argument('columns', {'path': 0, 'speaker': 1, 'text': 2})}, "
            f"or {argument('columns', {'text': 1})} if field 1 is the text."
        )


def _manifest(source: Source) -> Path:
    if not source.path.is_dir():
        return source.path
    return source.path / ("metadata.csv" if (source.path / "metadata.csv").exists() else "filelist.txt")


def _metadata_file(source: Source) -> Path:
    usual = source.path / "metadata.csv"
    return next(iter(source.files(usual.name)), usual) if source.path.is_dir() else source.path
