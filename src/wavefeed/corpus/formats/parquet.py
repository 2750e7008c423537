"""Hugging Face datasets in Parquet: pieces as `notes` and `source`, or audio that is embedded or named."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from wavefeed.corpus.formats.arrow_rows import Fields
from wavefeed.corpus.formats.commonvoice import HELD_OUT_LISTS, VALIDATED
from wavefeed.corpus.formats.table import finished_row
from wavefeed.corpus.formats.without_audio import row_without_audio
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.splits import canonical_split, plain_split
from wavefeed.corpus.parsing.walking import files_in, first_file
from wavefeed.errors import Problem
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.info import BadMediaError
from wavefeed.media.parquet import Cell, parquet_file
from wavefeed.media.remote import RemoteParquet
from wavefeed.stores.tables.nested import Element, as_text
from wavefeed.stores.tables.values import is_bulky
from wavefeed.system.finding import files_at
from wavefeed.system.folders import Folder
from wavefeed.system.places import is_url, pack_folder
from wavefeed.system.spilling import spilled
from wavefeed.system.threads import ordered_map

_SUFFIXES = (".parquet",)
_METADATA = "metadata.parquet"  # Describes the audio files beside it.
_FETCHING_THREADS = 16
_SHARD = re.compile(r"[-_.]?\d+(?:-of-\d+.*)?$")
_COMMON_VOICE_LISTS = (VALIDATED, "invalidated", "other", "reported")


class Parquet(Layout):
    name = "parquet"

    def recognises(self, source: Source) -> bool:
        if any(file.name == _METADATA for file in source.some_others):
            return True
        return not source.first_audio and str(first_file(source.path, {*_SUFFIXES, *MIDI_SUFFIXES})).endswith(_SUFFIXES)

    def rows(self, source: Source) -> Iterator[Row]:
        files: dict[Path, Any] = {}
        if is_url(source.path):
            files = {Path(str(file)): RemoteParquet(file) for file in files_at(remote_places(source))}
            source = replace(source, path=source.finder.root)
        else:
            files = {path: path.absolute() for path, _ in files_in(source.path, _SUFFIXES)}
        splits = _splits(source, list(files))
        if VALIDATED not in source.splits:
            return (row for _, row in _rows(source, files, splits))
        return _with_validated(source, files, splits)


def remote_places(source: Source) -> list[tuple[Folder, str]]:
    """The folders and names of the Parquet files that a URL names: one, a pattern or a folder."""
    urls = source.finder.places
    if not urls[0].lower().endswith(_SUFFIXES):
        names = [] if len(urls) > 1 else source.finder.remote_names
        urls = [f"{urls[0]}/{name}" for name in names if name.lower().endswith(_SUFFIXES)]
    return [(pack_folder(url.rpartition("/")[0]), url.rpartition("/")[2]) for url in urls]


def _rows(source: Source, files: dict[Path, Any], splits: dict[Path, Row]) -> Iterator[tuple[Row, Row]]:
    """Each record, and the row that it gives."""
    counts: Counter[str | None] = Counter()
    names = {split.get("split") for split in splits.values()}
    is_common_voice = "train" in names and (names & {VALIDATED, "invalidated"} or {"other", "test"} <= names)

    def is_spare(path: Path) -> bool:
        return bool(is_common_voice and splits[path].get("split") in _COMMON_VOICE_LISTS and not source.names_a_split)

    def is_wanted(path: Path) -> bool:
        name = splits[path].get("split")
        return not is_spare(path) and (not name or path.name == _METADATA or source.may_want(name))

    def fetched(path: Path) -> dict[int, bytes] | None:
        """The columns of the corpus's table. A bad file is reported in its turn."""
        with contextlib.suppress(BadMediaError, pa.ArrowException):
            if isinstance(file := files[path], RemoteParquet) and is_wanted(path):
                return file.fetched(Fields(source, path, file.opened().schema_arrow).plain)
        return None

    threads = _FETCHING_THREADS if is_url(source.path) else 0
    for (path, split), parts_ahead in zip(
        splits.items(), ordered_map(fetched, splits, threads=threads, ahead=threads), strict=True
    ):
        name = split.get("split")
        prefix = plain_split(path.relative_to(source.path).as_posix())
        try:
            if not is_wanted(path):
                counts[prefix] += _count(files[path]) if prefix != name else 0  # Later rows keep their numbers.
                yield from (
                    [] if is_spare(path) else [({}, {"path": path, **split})]
                )  # Enough to say that the split exists.
                continue
            with parquet_file(files[path], parts_ahead) as file:
                fields = Fields(source, path, file.schema_arrow)
                for line, (cell, record) in enumerate(_records(fields, files[path], file), 1):
                    parts = [_dataset_of(record), prefix, str(counts[prefix])]
                    counts[prefix] += 1
                    if fields.lacks_audio:
                        row = row_without_audio(
                            path, line, record | {"id": record.get("id") or "/".join(filter(None, parts))}
                        )
                    elif cell is None:
                        row = finished_row(source, path, line, record)
                    else:
                        decoder = "note_lists" if cell.column == "notes" else None
                        place = {"path": path, "_content": cell, "_decoder": decoder}
                        row = record | {"id": record.get("id") or "/".join(filter(None, parts))} | place
                    yield from [(record, split | row)] if row else []
        except (BadMediaError, pa.ArrowException) as error:
            source.report(Problem(str(files[path]), None, str(error)))


def _with_validated(source: Source, files: dict[Path, Any], splits: dict[Path, Row]) -> Iterator[Row]:
    """As in Common Voice's own lists: it loses the held-out clips that were not asked for, and no clip comes twice."""
    found = _rows(replace(source, splits=(*source.splits, *HELD_OUT_LISTS)), files, splits)
    clips = [(_clip_of(record), canonical_split(str(row.get("split"))), row) for record, row in found]
    held_out = {clip for clip, split, _ in clips if clip and split in HELD_OUT_LISTS and not source.may_want(split)}
    validated = {clip for clip, split, _ in clips if clip and split == VALIDATED}
    for clip, split, row in clips:
        if clip not in (held_out if split == VALIDATED else validated):
            yield row
        else:
            source.empty_splits.add(split)


def _clip_of(record: Row) -> tuple[Any, ...] | None:
    """What tells one of Common Voice's clips in any of its lists."""
    marks = (str(record.get("path") or "").rpartition("/")[2], record.get("speaker"), record.get("text"))
    return marks if any(marks) else None


def _splits(source: Source, files: list[Path]) -> dict[Path, Row]:
    """On the Hub any word may be a split, as in `other-00000-of-00002.parquet` or `other/0000.parquet`."""
    splits = source.splits_named_by(files)
    stems = {file: "" if file.name == _METADATA else _SHARD.sub("", file.stem) for file in files}
    if any(splits.values()) or (len(set(stems.values())) > 1 and all("-of-" in file.name for file in files)):
        for file in (file for file in files if not splits[file]):
            known = [
                name for name in _COMMON_VOICE_LISTS if name in re.split(r"[-_./]", str(file.relative_to(source.path)))
            ]
            splits[file] = {"split": known[0] if known else stems[file] or file.parent.name}
    return splits


def _count(path: Path | RemoteParquet) -> int:
    with parquet_file(path) as file:
        return int(file.metadata.num_rows)


def _records(fields: Fields, path: Path | RemoteParquet, file: Any) -> Iterator[tuple[Cell | None, Row]]:
    """Each row's plain values under our names, and where its notes or its audio are if the file holds them."""
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, fields.plain)
        table = spilled([table], table.schema) if any(map(is_bulky, table.columns)) else table
        records = fields.records(table, file.metadata.row_group(group).num_rows)
        for row, record in enumerate(records):
            yield (Cell(path, group, row, fields.holder) if fields.holder else None), record


def _dataset_of(record: Row) -> str:
    described = record.get("source")
    if isinstance(described, Element):
        described = as_text(described.column[described.row].as_py())
    return str((json_lines.parsed(described) or {}).get("dataset") or "")
