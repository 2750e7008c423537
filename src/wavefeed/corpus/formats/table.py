"""CSV, TSV and JSON Lines with named columns: DeepSpeech's, Hugging Face's audio folders, and users' own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing import delimited, json_lines
from wavefeed.corpus.parsing.aliases import ALIASES
from wavefeed.corpus.parsing.delimited import TEXT_COLUMNS
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Row, Source
from wavefeed.corpus.parsing.listing import Listing, located
from wavefeed.corpus.parsing.named_clips import TIMES, faults_of, windows_of
from wavefeed.corpus.parsing.records import Records
from wavefeed.corpus.parsing.spreadsheets import AUDIO_EXPORT_NAME, GUARD_COLUMN, unguarded
from wavefeed.corpus.parsing.text_files import with_text_files
from wavefeed.corpus.parsing.walking import files_in, name_of
from wavefeed.errors import WavefeedError, argument, suggestion
from wavefeed.stores.tables.values import Values, amended, flags, listed, present, repeated, texts

_SUFFIXES = ("*.csv", "*.tsv", "*.jsonl", "*.json")
_METADATA = "metadata"  # The name of Hugging Face's manifests, which may lie at any depth.
_FAIRSEQ_TEXTS = ("src_text", "tgt_text")
_LISTS = re.compile(r"(\w+_)?(labels|tags|classes|ids|mids)")  # In these, `1,25` is two values.


class Table(Layout):
    """A toolkit's own ways with a table are in a subclass."""

    name = "table"

    def recognises(self, source: Source) -> bool:
        return any(self._suits(self._names(source, manifest)) for manifest in _candidates(source))

    def rows(self, source: Source) -> Listing:
        found = [manifest for manifest in _candidates(source) if self._names(source, manifest)]
        if not found:
            raise WavefeedError(
                f"{source.path}: has no header with a column of audio paths, such as `path` or `wav_filename`. "
                f"Add one, or name yours: {argument('columns', {'path': 'clip', 'text': 'words'})}."
            )
        are_per_folder = all(manifest.stem == _METADATA for manifest in found)
        is_apart = are_per_folder and len({manifest.parent for manifest in found}) == len(found)
        splits = source.splits_named_by(found) if is_apart else splits_of_each(source, found)
        parts = [self._listing(source, manifest, split) for manifest, split in splits.items()]
        listing = Listing.joined([part[0] for part in parts])
        as_written = set(TEXT_COLUMNS).union(*(part[1] for part in parts))
        columns = listing.columns.items()
        return replace(
            listing,
            columns={name: each if name in as_written else delimited.as_numbers(each) for name, each in columns},
        )

    def _suits(self, names: list[str]) -> bool:
        return bool(names)

    def _names(self, source: Source, manifest: Path) -> list[str]:
        return _names(source, manifest)

    def _records(self, source: Source, manifest: Path, without: Sequence[int]) -> tuple[Records, dict[str, str]]:
        """Also gives our name for each of their columns. JSON Lines are read `without` the lines of these numbers."""
        return _records(source, manifest, without)

    def _windows(self, records: Records, mapping: dict[str, str]) -> tuple[NDArray[np.void], Flags]:
        return windows_of(records, cut_to_duration="audio_filepath" in mapping)

    def _listing(
        self, source: Source, manifest: Path, split: Row, without: Sequence[int] = ()
    ) -> tuple[Listing, set[str]]:
        """Also gives the columns that hold a JSON null, whose text is not to be read as numbers."""
        records, mapping = self._records(source, manifest, without)
        source.read_as.update({ours: theirs for theirs, ours in mapping.items()})
        records = with_text_files(source, manifest, _renamed(source, records, mapping))
        paths = records.fields.get("path", repeated(None, len(records.lines)))
        windows, has_numbers = self._windows(records, mapping)
        is_good = records.reject_where(source, manifest, faults_of(records, paths, has_numbers))
        if not without and 0 < is_good.sum() < len(is_good) and json_lines.first_object(source, manifest):
            # The skipped lines have had a say in the columns' types and order. They are reported already.
            return self._listing(replace(source, problems=[]), manifest, split, records.lines[~is_good].tolist())
        records = records._replace(fields=records.fields | {"path": paths}).kept(is_good)
        # Columns stand in the order in which rows bring them.
        firsts = {name: has.argmax() for name in records.fields if (has := records.has(name)).any()}
        columns = {name: repeated(value, len(records.lines)) for name, value in split.items()}
        for name in sorted(firsts, key=firsts.__getitem__):
            values = texts(records.fields[name]) if name in TEXT_COLUMNS and name != "path" else records.fields[name]
            columns[name] = _overlaid(columns[name], values, records.has(name)) if name in columns else values
        columns["path"] = located(source, records.fields["path"], manifest.parent)
        with_nulls = {name for name in firsts if (records.has(name) & ~present(records.fields[name])).any()}
        return Listing.of_lines(manifest, records.lines, columns, windows[is_good]), with_nulls


class DeepSpeechTable(Table):
    name = "deepspeech"


def splits_of_each(source: Source, manifests: list[Path]) -> dict[Path, Row]:
    """Several manifests in a folder must say by their names which split each is."""
    splits = source.splits_named_by(manifests)
    if len(manifests) > 1 and not all(splits.values()):
        names = ", ".join(str(manifest.relative_to(source.path)) for manifest in manifests)
        raise WavefeedError(f"{source.path}: holds several manifests ({names}). Open one, or a list of them.")
    return splits


def _candidates(source: Source) -> list[Path]:
    if not source.path.is_dir():
        return [source.path]
    clips = {name_of(name) for name in source.children(source.path)[0] if name.lower().endswith(LISTED_SUFFIXES)}
    own = [file for file in source.files(*_SUFFIXES) if file.suffix != ".json" or file.stem not in clips]
    if any(_names(source, file) for file in own[:256]):
        return own
    names = (f"{_METADATA}.csv", f"{_METADATA}.jsonl", f"{_METADATA}.tsv")
    if not any(file.name.lower() in names and file.parent != source.path for file in source.some_others):
        return own
    return list(
        dict.fromkeys([*own, *(file for file, _ in files_in(source.path, names) if file.name.lower() in names)])
    )


def _names(source: Source, manifest: Path) -> list[str]:
    """The manifest's columns, if one of them holds paths."""
    if first := json_lines.first_object(source, manifest):
        names = list(map(delimited.column_name, first))
        return names if _has_paths(source, manifest, names) else []
    header = None if source.first_line(manifest).startswith(("{", "[")) else _header(source, manifest)
    return header.names if header else []


def _has_paths(source: Source, manifest: Path, names: list[str]) -> bool:
    if "path" in source.columns:
        return delimited.column_name(source.columns["path"]) in names
    return not set(ALIASES["path"]).isdisjoint(names) or bool(_named_files(manifest, names))


def _named_files(manifest: Path, names: list[str]) -> list[str]:
    """Hugging Face's `<feature>_file_name`."""
    found = [name for name in names if name.endswith(("_file_name", "file_names")) and manifest.stem == _METADATA]
    return [name for name in found if not name.startswith(("image", "video", "pdf"))]


def _header(source: Source, manifest: Path) -> delimited.Header | None:
    first_field, bar, _ = source.first_line(manifest).partition("|")
    if bar and (manifest.parent / "wavs" / f"{first_field[:200]}.wav").exists():
        return None  # LJSpeech's, where a text may read like a header.

    def suits(names: list[str]) -> bool:
        # A line that also names an audio file is a row of a list, whose text may be the word "file".
        return _has_paths(source, manifest, names) and not any(name.endswith(LISTED_SUFFIXES) for name in names)

    return delimited.find_header(source, manifest, suits)


def our_names(source: Source, manifest: Path, names: Iterable[str]) -> dict[str, str]:
    """Our name for each of their columns that has one, as in `{"sentence": "text"}`."""
    known = list(names)
    mapping = {}
    for ours, written in source.columns.items():
        theirs = known[written] if isinstance(written, int) and 0 <= written < len(known) else written
        if (theirs := delimited.column_name(theirs)) not in known:
            raise WavefeedError(f"{manifest}: has no column {written!r} for the {ours}. {suggestion(theirs, known)}")
        mapping[theirs] = ours
    for ours, aliases in ALIASES.items():
        free = [alias for alias in aliases if alias in known and alias not in mapping]
        if free and ours not in source.columns:
            mapping[free[0]] = ours
    # fairseq has the transcript in `tgt_text`, unless that is a translation of `src_text`.
    is_fairseq = "n_frames" in known
    others = {
        "path": _named_files(manifest, known),
        "text": [name for name in _FAIRSEQ_TEXTS if is_fairseq and name in known],
    }
    for ours, free in others.items():
        if free and ours not in mapping.values():
            if len(free) > 1:
                row = "".join(
                    f" Its first row is {line!r:.200}." for _, line in list(source.first_lines(manifest))[1:2]
                )
                raise WavefeedError(
                    f"{manifest}: the {ours} may be in {' or in '.join(free)}.{row} "
                    f"Choose one, as in {argument('columns', {ours: free[0]})}."
                )
            mapping[free[0]] = ours
    source.read_as.update({ours: theirs for theirs, ours in mapping.items()})
    return mapping


def _records(source: Source, manifest: Path, without: Sequence[int]) -> tuple[Records, dict[str, str]]:
    if first := json_lines.first_object(source, manifest):
        textual = {alias for ours in TEXT_COLUMNS for alias in ALIASES.get(ours, [ours])}
        for written in (source.columns[ours] for ours in TEXT_COLUMNS if ours in source.columns):
            textual |= set(
                map(delimited.column_name, list(first)[written:][:1] if isinstance(written, int) else [written])
            )
        records = json_lines.records(source, manifest, textual, without)
        return records, our_names(source, manifest, records.fields)
    header = _header(source, manifest)
    assert header is not None
    mapping = our_names(source, manifest, header.names)
    needed = [theirs for theirs, ours in mapping.items() if ours in ("path", "text")]
    records = delimited.records(source, manifest, header, needed)
    if manifest.with_name(AUDIO_EXPORT_NAME).exists() or GUARD_COLUMN in header.names:
        fields = {unguarded(name): _unguarded(each) for name, each in records.fields.items() if name != GUARD_COLUMN}
        records = records._replace(fields=fields)
    times = {theirs: records.fields[theirs] for theirs, ours in mapping.items() if ours in TIMES}
    others = {name: each for name, each in records.fields.items() if _may_be_decimal(mapping.get(name, name))}
    return records._replace(fields=records.fields | delimited.with_points(times, others, header.separator)), mapping


def _may_be_decimal(name: str) -> bool:
    return name not in (*TEXT_COLUMNS, *TIMES) and not _LISTS.fullmatch(name)


def _unguarded(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    is_marked = flags(pc.starts_with(strings, "'"))
    return amended(strings, is_marked, list(map(unguarded, strings.filter(is_marked).to_pylist())))


def _renamed(source: Source, records: Records, mapping: dict[str, str]) -> Records:
    fields = {name: values for name, values in records.fields.items() if name not in mapping}
    given = {name: records.has(name) for name in fields}

    def lay(ours: str, values: Values, where: Flags) -> None:
        fields[ours] = _overlaid(fields[ours], values, where) if ours in fields else values
        given[ours] = given.get(ours, False) | where

    for theirs, ours in mapping.items():
        if theirs in records.fields:
            lay(ours, records.fields[theirs], present(records.fields[theirs]))
    if "text" in fields and "text" in mapping.values() and "text" not in source.columns:  # Lines may differ.
        if not given["text"][:1].all():
            fields["text"] = fields.pop("text")
        for alias in (alias for alias in ALIASES["text"] if alias in records.fields):
            lay("text", records.fields[alias], records.has(alias) & ~given["text"])
        given["text"] = np.ones(len(records.lines), bool)
    return records._replace(fields=fields, given=given)


def _overlaid(under: Values, over: Values, where: Flags) -> Values:
    if where.all() or not where.any():
        return over if where.any() else under
    if isinstance(under, list) or isinstance(over, list) or under.type != over.type:
        return [new if is_new else old for old, new, is_new in zip(listed(under), listed(over), where, strict=True)]
    return pc.if_else(where, over, under)
