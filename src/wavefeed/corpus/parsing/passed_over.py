"""Saying which files no layout read, or their texts, labels and splits would be lost without a word."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from wavefeed.corpus.parsing.clip_names import ClipNames
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.side_tables import read_side_table
from wavefeed.corpus.parsing.split_columns import doubtful_column, families_of
from wavefeed.errors import Problem, WavefeedError, argument, warn

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".lst", ".list")
_ANNOTATION_SUFFIXES = (
    *(".stm", ".ctm", ".rttm", ".srt", ".vtt", ".trn", ".trs", ".eaf", ".cha", ".lab", ".phn", ".wrd", ".jams", ".ann"),
    *(".parquet", ".xlsx", ".tar"),
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".yaml", ".lst", ".list", ".scp", ".data", "")
_MOST_READ, _MOST_NAMED = 50, 5
_ENOUGH_NAMED = 1000


def note_passed_over(source: Source, places: pa.Table) -> None:
    """A table about the clips is a problem, with the call that joins it. Other annotations get one warning."""
    used = {Path(name) for chunk in places["manifest"].chunks if len(chunk) for name in chunk.dictionary.to_pylist()}
    if used or not source.some_others:
        return
    texts = [file for file in source.some_others if file.suffix.lower() in _TABLE_SUFFIXES and not _is_prose(file)]
    names = ClipNames(*(places[name].to_pylist() if texts else [] for name in ("id", "path")))
    for file in [file for file in texts if not names.names_a_clip(file.stem)][:_MOST_READ]:
        if file not in source.used_files and not _is_only_a_list(source, file) and _note_table(source, file, names):
            return
    _warn_of_annotations(source, {path.rpartition("/")[2].partition(".")[0] for path in places["path"].to_pylist()})


def _columns_of(source: Source, file: Path, names: ClipNames) -> dict[str, pa.ChunkedArray]:
    """Those that `with_table` would add, if the file is mostly about these clips."""
    try:
        table = read_side_table(replace(source, columns={}, on_error="raise"), file, names.names_a_clip)
        key = names.best_key(table.columns)
        if 2 * names.named_count(table.columns[key]) < min(len(table.origins), len(names), _ENOUGH_NAMED):
            return {}
        names.places_in(table, key)  # Raises if it names a clip twice.
    except (WavefeedError, ValueError, csv.Error):
        if file.suffix.lower() in (".csv", ".tsv", ".jsonl") and file.parent == source.path:
            source.text(file)  # Raises if it is in another encoding.
        return {}
    return table.under_our_names(key, {})


def _note_table(source: Source, file: Path, names: ClipNames) -> bool:
    """Whether it is one. If it also holds splits, going on without it is refused."""
    if not (columns := _columns_of(source, file, names)):
        return False
    mapping: dict[str, str | int] = {}
    if "split" not in columns and (name := doubtful_column(columns)):
        mapping["split"] = int(name.removeprefix("field_")) if name.startswith("field_") else name
    elif list(columns) in (["field_1"], ["value"]):
        mapping["text"] = "value" if "value" in columns else 1
    call = f'Corpus.open({str(source.path)!r}, layout="folder").with_table({str(file)!r}'
    call += f", columns={mapping})" if mapping else ")"
    cause = f"describes the clips, but was left out. Join it with {call}, or give {argument('layout', 'folder')}."
    has_splits = len(families_of(columns.get("split", []))) > 1 or "split" in mapping
    if has_splits and source.asks_about_splits:
        raise WavefeedError(f"{file}: says which clips are held out. It {cause}")
    source.problems.append(Problem(str(file), None, cause))
    return True


def _warn_of_annotations(source: Source, stems: set[str]) -> None:
    known = {Path(problem.file) for problem in source.problems} | source.used_files
    others = [file for file in source.some_others if file not in known and not _is_only_a_list(source, file)]
    texts = [file for file in others if file.suffix.lower() in _TEXT_SUFFIXES]
    found = [file for file in others if file.suffix.lower() in _ANNOTATION_SUFFIXES]
    found += [file for file in texts if file.name.partition(".")[0] in stems]
    # Plain numbers stand in any text.
    words = {stem for stem in stems if len(stem) > 3 or not stem.isdecimal()}
    for file in [file for file in texts if file.name.partition(".")[0] not in stems][:_MOST_READ]:
        if not _is_prose(file) and not words.isdisjoint(re.findall(r"[\w-]+", _head(source, file))):
            found.append(file)
    if found:
        shown = ", ".join(str(file.relative_to(source.path)) for file in found[:_MOST_NAMED])
        warn(
            "%s: was opened as plain audio, without %s%s, which may hold transcripts or labels. Add them as in "
            '.with_events("labels", "%s"), or with with_table; or give %s.',
            source.path,
            shown,
            " and others" * (len(found) > _MOST_NAMED),
            source.path / f"**/*{found[0].suffix}",
            argument("layout", "folder"),
        )


def _is_only_a_list(source: Source, file: Path) -> bool:
    """Whether it gave a split, and has no further fields."""
    is_json = file.suffix.lower() == ".json"
    return file in source.read_lists and (is_json or not re.search(r"[\t,;|]", _head(source, file)))


def _is_prose(file: Path) -> bool:
    return file.name.lower().startswith(("readme", "licen"))


def _head(source: Source, file: Path) -> str:
    return "\n".join(line for _, line in source.first_lines(file))
