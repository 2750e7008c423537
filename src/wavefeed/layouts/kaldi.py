"""Kaldi's data directories: `wav.scp`, and perhaps `segments`, `text` and `utt2spk`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from wavefeed.errors import WavefeedError
from wavefeed.layouts import pipes
from wavefeed.layouts.layout import Layout, Row, Source, Window
from wavefeed.layouts.walking import SPLIT_FOLDERS

Keyed = dict[str, tuple[int, str]]


class Kaldi(Layout):
    name = "kaldi"

    def recognises(self, source: Source) -> bool:
        return bool(_folders(source))

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("a Kaldi directory")
        folders = _folders(source) or [source.path]
        if len(folders) > 1 and not all(source.split_named_by(folder) for folder in folders):
            raise WavefeedError(f"{source.path}: holds {len(folders)} Kaldi directories. Open one, or a list of them.")
        for folder in folders:
            own_split = {"split": folder.name} if folder.name in SPLIT_FOLDERS else {}
            split = source.split_named_by(folder) if len(folders) > 1 else own_split
            yield from (split | row for row in _rows(source, folder))


def _folders(source: Source) -> list[Path]:
    if not source.path.is_dir():
        is_ours = source.path.name in ("wav.scp", "segments", "text") and source.path.with_name("wav.scp").is_file()
        return [source.path.parent] if is_ours else []
    return [file.parent for file in source.files("wav.scp") or source.files("*/wav.scp", "data/*/wav.scp")]


def _keyed(source: Source, file: Path, *, needed: bool = False) -> Keyed:
    """Each key's line, and the rest of it."""
    entries: Keyed = {}
    for number, line in source.lines(file) if needed or file.is_file() else ():
        key, rest = [*line.split(maxsplit=1), ""][:2]
        if key in entries:
            source.reject(file, number, f"repeats the id {key!r} of line {entries[key][0]}. Remove or rename one.")
        else:
            entries[key] = number, rest.strip()
    return entries


def _rows(source: Source, folder: Path) -> Iterator[Row]:
    recordings, has_segments = _keyed(source, folder / "wav.scp", needed=True), (folder / "segments").is_file()
    listing = folder / ("segments" if has_segments else "wav.scp")
    utterances = _keyed(source, listing) if has_segments else recordings
    files = {"text": folder / "text", "speaker": folder / "utt2spk"}
    columns = {name: _keyed(source, file) for name, file in files.items() if file.is_file()}
    for key, (number, _) in columns.get("text", {}).items():
        if key not in utterances:
            cause = f"{key!r} is not in {listing.name}. Add it there, or remove this line."
            source.reject(files["text"], number, cause)
    for key, (number, rest) in utterances.items():
        row: Row = {"id": key, "_origin": (listing, number)}
        row |= {name: entries[key][1] if key in entries else None for name, entries in columns.items()}
        segment = _segment(rest) if has_segments else {"recording": key}
        if segment is None:
            source.reject(listing, number, "should read: utterance recording start end, with times in seconds.")
        elif segment["recording"] not in recordings:
            source.reject(listing, number, f"{segment['recording']!r} is not in wav.scp. Add it there.")
        elif (place := _file_of(recordings[segment["recording"]][1])) is None:
            source.reject(folder / "wav.scp", recordings[segment["recording"]][0], pipes.REFUSAL)
        elif re.search(r"\.ark:\d+$", place[0]):
            source.reject(listing, number, "points into a Kaldi archive. Write the audio out as files.")
        else:
            row |= {"path": source.locate(place[0], folder), "audio_channel": place[1]}
            yield row | segment if has_segments else row


def _file_of(written: str) -> tuple[str, int | None] | None:
    return pipes.piped_file(written) if written.endswith("|") else (written, None)


def _segment(text: str) -> Row | None:
    """An end of −1 is the recording's own. A fifth field picks a channel."""
    try:
        recording, start_text, end_text, *rest = text.split()
        start, end, channels = float(start_text), float(end_text), [{"audio_channel": int(each)} for each in rest]
    except ValueError:
        return None
    if len(channels) > 1 or not math.isfinite(start + end):
        return None
    window = Window(start, None if end == -1 else end)
    row = {"recording": recording, "start": start, "end": window.end_seconds, "_window": window}
    return row | channels[0] if channels else row
