"""Tacotron-style lists: `audio path|text`, with no header and no quoting."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import WavefeedError
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.media.decode import AUDIO_SUFFIXES


class Filelist(Layout):
    name = "filelist"

    def recognises(self, source: Source) -> bool:
        if source.path.suffix.lower() in AUDIO_SUFFIXES:
            return False
        line = source.first_line(_manifest(source))
        return "|" in line or (source.path.is_file() and line.strip().lower().endswith(LISTED_SUFFIXES))

    def rows(self, source: Source) -> list[Row]:
        manifest = _manifest(source)
        lines = list(pipe_fields(source, manifest))
        defaults = {"path": 0, "text": 1} if any(len(fields) > 1 for _, fields in lines) else {"path": 0}
        positions = field_positions(source, defaults)
        rows: list[Row] = []
        usual = statistics.mode([len("|".join(fields).rstrip("|").split("|")) for _, fields in lines] or [0])
        for number, fields in lines:
            if any(fields[max(usual, 1 + max(positions.values())) :]):
                source.reject(manifest, number, f"has {len(fields)} fields, but most have {usual}. Remove the extra |.")
            elif row := named_fields(source, manifest, number, fields, positions):
                rows.append(row | {"path": source.locate(row["path"], manifest.parent)})
        refuse_numbers_as_text(source, manifest, rows)
        return rows


def pipe_fields(source: Source, manifest: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in source.lines(manifest):
        fields = [field.strip() for field in line.split("|")]
        if any(fields):
            yield number, fields


def field_positions(source: Source, defaults: dict[str, int]) -> dict[str, int]:
    """The user's `columns`, and those defaults whose name and field the user left free."""
    chosen: dict[str, int] = {}
    for name, position in source.columns.items():
        if not isinstance(position, int) or position < 0:
            raise WavefeedError(f"{source.path}: has no header, so give column {name!r} as a field number from 0.")
        chosen[name] = position
    free = {name: at for name, at in defaults.items() if name in ("path", "id") or at not in chosen.values()}
    return free | chosen


def named_fields(source: Source, manifest: Path, number: int, fields: list[str], positions: dict[str, int]) -> Row:
    """The line as a row, or an empty one if it was rejected. Fields without a name become `field_<n>`."""
    if missing := [name for name, position in positions.items() if position >= len(fields)]:
        source.reject(manifest, number, f"has no {missing[0]} field. Separate the fields with |, one clip to a line.")
        return {}
    named = {name: fields[position] for name, position in positions.items()}
    others = {f"field_{position}": field for position, field in enumerate(fields) if position not in positions.values()}
    return named | others | {"_origin": (manifest, number)}


def refuse_numbers_as_text(source: Source, manifest: Path, rows: list[Row]) -> None:
    others = [str(value) for row in rows for name, value in row.items() if name in ("raw_text", "field_2")]
    is_word = rows and all(" " not in row.get("text", " ") for row in rows)
    if is_word and "text" not in source.columns and others and 2 * sum(" " in text for text in others) > len(rows):
        raise WavefeedError(
            f"{manifest}: every text is one word, as speakers are, while another field holds sentences. "
            'Say which is which, from 0: columns={"speaker": 1, "text": 2}.'
        )
    if rows and "text" not in source.columns and all(row.get("text", "").isdecimal() for row in rows):
        raise WavefeedError(
            f"{manifest}: every text is a whole number, as speaker ids are. Say which field is which, from 0: "
            'columns={"path": 0, "speaker": 1, "text": 2}, or columns={"text": 1} if field 1 is the text.'
        )


def _manifest(source: Source) -> Path:
    if not source.path.is_dir():
        return source.path
    return source.path / ("metadata.csv" if (source.path / "metadata.csv").exists() else "filelist.txt")
