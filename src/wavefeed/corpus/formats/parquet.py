"""Hugging Face datasets in Parquet: pieces as `notes` and `source`, or audio that is embedded or named."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.corpus.formats.arrow_rows import Fields, embedded_listing, named_listing
from wavefeed.corpus.formats.commonvoice import HELD_OUT_LISTS, VALIDATED
from wavefeed.corpus.formats.without_audio import listing_without_audio
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.splits import canonical_split, plain_split
from wavefeed.corpus.parsing.walking import files_in, first_file
from wavefeed.errors import Problem
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.media.info import BadMediaError
from wavefeed.media.parquet import Cell, parquet_file
from wavefeed.media.remote import RemoteParquet
from wavefeed.stores.tables.nested import as_text
from wavefeed.stores.tables.values import is_bulky, listed, repeated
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
_MARKS = ("speaker", "text", "split")
_FILE_HINT = "_file"  # The audio file's name as the table has it, even if the audio is embedded.
_ROWS_AT_ONCE = 2000


class _Part(NamedTuple):
    """Some rows of a file. Those without an id are named by the `prefix` and their number from `first`."""

    path: Path
    file: Any
    split: Row
    prefix: str | None
    first: int
    first_line: int


class Parquet(Layout):
    name = "parquet"

    def recognises(self, source: Source) -> bool:
        if any(file.name == _METADATA for file in source.some_others):
            return True
        return not source.first_audio and str(first_file(source.path, {*_SUFFIXES, *MIDI_SUFFIXES})).endswith(_SUFFIXES)

    def rows(self, source: Source) -> Listing:
        files: dict[Path, Any] = {}
        if is_url(source.path):
            files = {Path(str(file)): RemoteParquet(file) for file in files_at(remote_places(source))}
            source = replace(source, path=source.finder.root)
        else:
            files = {path: path.absolute() for path, _ in files_in(source.path, _SUFFIXES)}
        splits = _splits(source, list(files))
        if VALIDATED not in source.splits:
            return Listing.joined(list(_parts(source, files, splits)))
        return _with_validated(source, files, splits)


def remote_places(source: Source) -> list[tuple[Folder, str]]:
    """The folders and names of the Parquet files that a URL names: one, a pattern or a folder."""
    urls = source.finder.places
    if not urls[0].lower().endswith(_SUFFIXES):
        names = [] if len(urls) > 1 else source.finder.remote_names
        urls = [f"{urls[0]}/{name}" for name in names if name.lower().endswith(_SUFFIXES)]
    return [(pack_folder(url.rpartition("/")[0]), url.rpartition("/")[2]) for url in urls]


def _parts(source: Source, files: dict[Path, Any], splits: dict[Path, Row]) -> Iterator[Listing]:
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
                if not is_spare(path):
                    yield Listing.of_rows([{"path": path, **split}])  # Enough to say that the split exists.
                continue
            with parquet_file(files[path], parts_ahead) as file:
                fields = Fields(source, path, file.schema_arrow)
                first_line = 1
                for groups, table in _group_runs(fields, file):
                    part = _Part(path, files[path], split, prefix, counts[prefix], first_line)
                    yield _listing(source, fields, part, groups, table)
                    counts[prefix] += sum(groups.values())
                    first_line += sum(groups.values())
        except (BadMediaError, pa.ArrowException) as error:
            source.report(Problem(str(files[path]), None, str(error)))


def _with_validated(source: Source, files: dict[Path, Any], splits: dict[Path, Row]) -> Listing:
    """As in Common Voice's own lists: it loses the held-out clips that were not asked for, and no clip comes twice."""
    listing = Listing.joined(list(_parts(replace(source, splits=(*source.splits, *HELD_OUT_LISTS)), files, splits)))
    nothing = repeated(None, len(listing))
    columns = [listing.hints.get(_FILE_HINT, nothing), *(listing.columns.get(name, nothing) for name in _MARKS)]
    clips = []
    for path, speaker, text, split in zip(*map(listed, columns), strict=True):
        marks = (str(path or "").rpartition("/")[2], speaker, text)  # They tell a clip in any of the lists.
        clips.append((marks if any(marks) else None, canonical_split(str(split))))
    held_out = {clip for clip, split in clips if clip and split in HELD_OUT_LISTS and not source.may_want(split)}
    validated = {clip for clip, split in clips if clip and split == VALIDATED}
    is_kept = np.array([clip not in (held_out if split == VALIDATED else validated) for clip, split in clips], bool)
    source.empty_splits.update(clips[row][1] for row in np.flatnonzero(~is_kept))
    return listing.kept(is_kept)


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


def _group_runs(fields: Fields, file: Any) -> Iterator[tuple[dict[int, int], pa.Table]]:
    """Row groups of audio have few rows, so several are listed at once: each one's count of rows, and their columns."""
    sizes: dict[int, int] = {}
    tables: list[pa.Table] = []
    for group in range(file.num_row_groups):
        try:
            table = file.read_row_group(group, fields.plain)
        except (pa.ArrowException, OSError):
            if tables:  # The rows before the damage can still be used.
                yield sizes, pa.concat_tables(tables)
            raise
        tables.append(spilled([table], table.schema) if any(map(is_bulky, table.columns)) else table)
        sizes[group] = file.metadata.row_group(group).num_rows
        if sum(sizes.values()) >= _ROWS_AT_ONCE or group + 1 == file.num_row_groups:
            yield sizes, pa.concat_tables(tables)
            sizes = {}
            tables = []


def _listing(source: Source, fields: Fields, part: _Part, groups: dict[int, int], table: pa.Table) -> Listing:
    lines = part.first_line + np.arange(sum(groups.values()))
    columns = {name: repeated(value, len(lines)) for name, value in part.split.items()}
    columns |= fields.columns(table)
    if fields.holder is None and not fields.lacks_audio:
        listing = named_listing(source, part.path, lines, columns)
        return replace(listing, hints={_FILE_HINT: listing.places["path"]})
    datasets = map(_dataset_of, listed(columns["source"])) if "source" in columns else [""] * len(lines)
    names = ["/".join(filter(None, [each, part.prefix, str(row)])) for row, each in enumerate(datasets, part.first)]
    if fields.holder is None:
        return listing_without_audio(part.path, lines, columns, names)
    cells = [Cell(part.file, group, row, fields.holder) for group, size in groups.items() for row in range(size)]
    listing = embedded_listing(part.path, cells, columns, names)
    hints = {"_decoder": ["note_lists"] * len(cells)} if fields.holder == "notes" else {}
    return replace(listing, hints=listing.hints | hints | {_FILE_HINT: columns.get("path", repeated(None, len(cells)))})


def _dataset_of(described: Any) -> str:
    """As fortepyan's `source` names it."""
    return str((json_lines.parsed(described and as_text(described)) or {}).get("dataset") or "")
