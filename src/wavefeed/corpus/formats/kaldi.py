"""Kaldi's data directories: `wav.scp`, and perhaps `segments`, `text` and `utt2spk`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags
from wavefeed.corpus.formats.transcripts import TRANSCRIPT_LISTS
from wavefeed.corpus.parsing import pipes
from wavefeed.corpus.parsing.delimited import seconds_in
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.listing import WINDOW, Listing, located
from wavefeed.corpus.parsing.records import SEVERAL_FILES, line_blocks, trimmed
from wavefeed.corpus.parsing.splits import is_only_a_split, split_names
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import amended, coded, filled, flags, grouped, present, repeated

_ESPNET_DUMPS = ("raw/*/wav.scp", "dump/raw/*/wav.scp")
_ARCHIVED, _SEVERAL_FILES = r"\.ark:\d+(\[.*\])?$", r"(?i)\.(wav|flac)\s+\S+\.(wav|flac)$"
_KEYED = pa.schema({"key": pa.string(), "rest": pa.string(), "line": pa.int64()})


class Kaldi(Layout):
    name = "kaldi"

    def recognises(self, source: Source) -> bool:
        return bool(_folders(source))

    def rows(self, source: Source) -> Listing:
        source.refuse_columns("a Kaldi directory")
        folders = _folders(source) or [source.path]
        splits = _splits(source, folders)
        return Listing.joined([_listing(source, folder, split) for folder, split in zip(folders, splits, strict=True)])


def _splits(source: Source, folders: list[Path]) -> list[Row]:
    """Recipes name their further test sets freely, as `rt03` beside `train` and `eval2000`."""
    if len(folders) == 1:
        name = folders[0].name
        return [{"split": split_names([name])[name]} if is_only_a_split(name) else {}]
    usual = [split.get("split") for split in source.splits_named_by(folders).values()]
    if not any(usual):
        raise WavefeedError(f"{source.path}: holds {len(folders)} Kaldi directories. Open one, or a list of them.")
    names = zip(usual, folders, strict=True)
    return [{"split": name if name and usual.count(name) == 1 else folder.name} for name, folder in names]


def _folders(source: Source) -> list[Path]:
    if not source.path.is_dir():
        is_ours = source.path.name in ("wav.scp", "segments", "text") and source.path.with_name("wav.scp").is_file()
        return [source.path.parent] if is_ours else []
    found = source.files("wav.scp") or source.files("*/wav.scp", "data/*/wav.scp") or source.files(*_ESPNET_DUMPS)
    return [file.parent for file in found]


def _text_file(source: Source, folder: Path) -> Path:
    """Some corpora call it `trans.txt`, or the like."""
    names = [name for name in source.children(folder)[0] if TRANSCRIPT_LISTS.fullmatch(name) and name[-2:] != "sv"]
    return folder / (names[0] if len(names) == 1 else "text")


def _keyed(source: Source, file: Path) -> pa.Table:
    """Each line's first word as `key`, the `rest` of it, and its number as `line`."""
    blocks = [_KEYED.empty_table()]
    for numbers, lines in line_blocks(source, file):
        is_filled = filled(bare := trimmed(lines))
        key, rest = _words(bare.filter(is_filled), 2)
        blocks.append(pa.table([key, rest, numbers[is_filled]], schema=_KEYED))
    table = pa.concat_tables(blocks)
    codes, is_first = grouped(table["key"])
    if is_first.all():
        return table
    earlier = np.asarray(table["line"])[is_first][codes[~is_first]]
    for again, first in zip(table.filter(~is_first).to_pylist(), earlier, strict=True):
        source.reject(file, again["line"], f"repeats the id {again['key']!r} of line {first}. Remove or rename one.")
    return table.filter(is_first)


def _words(strings: pa.ChunkedArray, count: int) -> list[pa.ChunkedArray]:
    """The last one holds all that is left, and missing ones are empty."""
    words = []
    for _ in range(count - 1):
        halves = pc.utf8_split_whitespace(pc.binary_join_element_wise(strings, "", " "), max_splits=1)
        words.append(pc.list_element(halves, 0))
        strings = trimmed(pc.list_element(halves, 1))
    return [*words, strings]


def _listing(source: Source, folder: Path, split: Row) -> Listing:
    recordings = _keyed(source, folder / "wav.scp")
    has_segments = (folder / "segments").is_file()
    manifest = folder / ("segments" if has_segments else "wav.scp")
    utterances = _keyed(source, manifest) if has_segments else recordings
    files = {"text": _text_file(source, folder), "speaker": folder / "utt2spk"}
    labels = {name: _keyed(source, file) for name, file in files.items() if file.is_file()}
    source.read_as.update({"path": "wav.scp"} | {name: files[name].name for name in labels})
    source.read_as.update(dict.fromkeys(("start", "end") if has_segments else (), "segments"))
    columns = {name: repeated(value, len(utterances)) for name, value in split.items()} | {"id": utterances["key"]}
    for name, keyed in labels.items():
        is_in_step = keyed["key"].equals(utterances["key"])
        columns[name] = (
            keyed["rest"] if is_in_step else keyed["rest"].take(pc.index_in(utterances["key"], keyed["key"]))
        )
        if name == "text" and present(columns[name]).sum() < len(keyed):
            for stray in keyed.filter(pc.invert(pc.is_in(keyed["key"], utterances["key"]))).to_pylist():
                cause = f"{stray['key']!r} is not in {manifest.name}. Add it there, or remove this line."
                source.reject(files[name], stray["line"], cause)
    places = _places(recordings)
    is_readable = np.ones(len(utterances), bool)
    segments: dict[str, pa.ChunkedArray] = {}
    if has_segments:
        segments, is_readable = _segments(utterances["rest"])
        places = places.take(pc.index_in(segments["recording"], recordings["key"]))
        segments["audio_channel"] = pc.coalesce(segments["audio_channel"], places["audio_channel"])
    table = pa.table(columns | {name: places[name] for name in ("path", "audio_channel")} | segments)
    is_good = is_readable & flags(pc.invert(pc.match_substring_regex(places["path"], f"{_ARCHIVED}|{_SEVERAL_FILES}")))
    lines = np.asarray(utterances["line"])
    for row in np.flatnonzero(~is_good).tolist():
        number = int(lines[row])
        place = places.slice(row, 1).to_pylist()[0]
        if not is_readable[row]:
            source.reject(manifest, number, "should read: utterance recording start end, with times in seconds.")
        elif place["line"] is None:
            source.reject(manifest, number, f"{table['recording'][row].as_py()!r} is not in wav.scp. Add it there.")
        elif place["path"] is None:
            source.reject(folder / "wav.scp", place["line"], pipes.REFUSAL)
        elif re.search(_SEVERAL_FILES, place["path"]):
            source.reject(folder / "wav.scp", place["line"], SEVERAL_FILES)
        else:
            source.reject(manifest, number, "points into a Kaldi archive. Write the audio out as files.")
    table = table if is_good.all() else table.filter(is_good)
    windows = None
    if has_segments:
        windows = np.zeros(len(table), WINDOW)
        windows["start_seconds"] = table["start"]
        windows["end_seconds"] = table["end"]
    columns = dict(zip(table.column_names, table.columns, strict=True)) | {
        "path": located(source, table["path"], folder)
    }
    return Listing.of_lines(manifest, lines[is_good], columns, windows)


def _places(recordings: pa.Table) -> pa.Table:
    """Each recording's `line`, its `path` unless it is a command that we refuse, and any `audio_channel`."""
    is_piped = flags(pc.ends_with(recordings["rest"], "|"))
    found = [pipes.piped_file(command) or (None, None) for command in recordings["rest"].filter(is_piped).to_pylist()]
    paths = amended(recordings["rest"], is_piped, [path for path, _ in found])
    channels = np.full(len(recordings), -1)
    channels[is_piped] = [-1 if channel is None else channel for _, channel in found]
    return pa.table({"line": recordings["line"], "path": paths, "audio_channel": pa.array(channels, mask=channels < 0)})


def _segments(rests: pa.ChunkedArray) -> tuple[dict[str, pa.ChunkedArray], Flags]:
    """Their fields, and which lines are right. An end of −1 is the recording's own. A fifth field is a channel."""
    recording, start_text, end_text, channel_text = _words(rests, 4)
    start, end = seconds_in(start_text), seconds_in(end_text)
    codes, written = coded(channel_text)
    channels = list(map(_channel, written))
    has_channel = np.array([channel is not None for channel in channels], bool)[codes]
    fields = {
        "recording": recording,
        "start": pa.chunked_array([start]),
        "end": pa.chunked_array([pa.array(end, mask=end == -1)]),
        "audio_channel": pa.chunked_array([channels], pa.int64()).take(codes),
    }
    return fields, np.isfinite(start) & np.isfinite(end) & (has_channel | ~filled(channel_text))


def _channel(text: str) -> Any:
    try:
        return np.int64(int(text))
    except (ValueError, OverflowError):
        return None
