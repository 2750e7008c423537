"""LJSpeech and its imitators: `id|raw text|normalised text`, with the audio in `wavs/<id>.wav`."""

from pathlib import Path

from wavefeed.layouts.filelist import (
    field_positions,
    named_fields,
    pipe_fields,
    refuse_numbers_as_text,
)
from wavefeed.layouts.layout import LISTED_SUFFIXES, Layout, Row, Source


class LJSpeech(Layout):
    name = "ljspeech"

    def recognises(self, source: Source) -> bool:
        manifest = _manifest(source)
        fields = source.first_line(manifest).split("|")
        if len(fields) < 2 or "path" in source.columns or manifest.suffix.lower() in LISTED_SUFFIXES:
            return False
        if any(field.strip().lower().endswith(LISTED_SUFFIXES) for field in fields):
            return False
        return not source.locate(fields[0], manifest.parent).is_file()

    def rows(self, source: Source) -> list[Row]:
        manifest = _manifest(source)
        positions = field_positions(source, {"id": 0, "raw_text": 1, "text": 2})
        rows: list[Row] = []
        for number, fields in pipe_fields(source, manifest):
            if any(fields[3:]) and not source.columns:
                source.reject(manifest, number, "has more than three fields. Remove the extra |, or give `columns`.")
                continue
            fields = fields if source.columns else fields[:3]
            if len(fields) > 1 and not any(fields[2:]) and positions.get("raw_text") == 1:
                fields = [*fields[:2], fields[1]]  # No normalised text was given.
            if row := named_fields(source, manifest, number, fields, positions):
                name = row["id"] = row["id"].replace("\\", "/")
                rows.append(row | {"path": source.locate(f"{name}.wav", manifest.parent / "wavs"), "_any_suffix": True})
        refuse_numbers_as_text(source, manifest, rows)
        return rows


def _manifest(source: Source) -> Path:
    return (
        next(iter(source.files("metadata.csv")), source.path / "metadata.csv") if source.path.is_dir() else source.path
    )
