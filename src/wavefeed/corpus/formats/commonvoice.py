"""Mozilla Common Voice, in every generation of its header."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.parsing import delimited
from wavefeed.corpus.parsing.layout import Layout, Source
from wavefeed.corpus.parsing.listing import Listing, located
from wavefeed.corpus.parsing.splits import canonical_split
from wavefeed.errors import WavefeedError, argument, suggestion
from wavefeed.stores.tables.values import amended, by_chunk, coded, flags, repeated

VALIDATED = "validated"  # It lists the clips of train, dev and test too.
HELD_OUT_LISTS = ("dev", "test")

_USUAL_LISTS = ("train", "dev", "test")
_COUNTS = ("up_votes", "down_votes")


class CommonVoice(Layout):
    name = "commonvoice"

    def recognises(self, source: Source) -> bool:
        path, text = _theirs(source)["path"], _theirs(source)["text"]

        def suits(manifest: Path, names: list[str]) -> bool:
            own_marks = "up_votes" in names or (manifest.parent / "clips").is_dir()
            return path in names and ("sentence" in names or text in names) and own_marks

        manifests = source.files("*.tsv") if source.path.is_dir() else [source.path]
        return any(delimited.find_header(source, each, functools.partial(suits, each)) for each in manifests)

    def rows(self, source: Source) -> Listing:
        if not source.path.is_dir():
            return _listing(source, source.path)
        lists = {canonical_split(file.stem): file for file in source.files("*.tsv")}
        chosen = {name: _listing(source, lists[name]) for name in _chosen_lists(source, lists)}
        if VALIDATED in chosen:
            for name in (name for name in HELD_OUT_LISTS if name in lists and name not in chosen):
                held_out = _listing(replace(source, on_error="skip", problems=[]), lists[name])
                chosen[VALIDATED] = _without(chosen[VALIDATED], held_out)
            for name in chosen.keys() - {VALIDATED}:
                chosen[name] = _without(chosen[name], chosen[VALIDATED])
        source.empty_splits.update(name for name, listing in chosen.items() if not len(listing))
        return Listing.joined(list(chosen.values()))


def _chosen_lists(source: Source, lists: dict[str, Path]) -> list[str]:
    usual = [name for name in _USUAL_LISTS if name in lists] or (list(lists) if len(lists) == 1 else [VALIDATED])
    names = list(source.splits) if source.names_a_split else usual
    for name in (name for name in names if name not in lists):
        remedy = f"Name a list as {argument('split')}. {suggestion(name, lists)}"
        raise WavefeedError(f"{source.path}: has no {name}.tsv. {remedy}")
    return names


def _without(listing: Listing, others: Listing) -> Listing:
    return listing.kept(~flags(pc.is_in(listing.places["path"], others.places["path"].combine_chunks())))


def _listing(source: Source, manifest: Path) -> Listing:
    source.read_as.update(theirs := _theirs(source))
    header = delimited.find_header(source, manifest, lambda names: not set(theirs.values()).isdisjoint(names))
    header = header or delimited.Header(1, "\t", [], quoted=False)
    for ours in ("path", "text", *source.columns):
        if theirs[ours] not in header.names:
            raise WavefeedError(
                f"{manifest}:{header.line}: the header has no column {theirs[ours]!r}. "
                f"Name the one that holds the {ours} in `columns`. {suggestion(theirs[ours], header.names)}"
            )
    records = delimited.records(source, manifest, header, [theirs["path"], theirs["text"]])
    fields = {name: values for name, values in records.fields.items() if name not in theirs.values()}
    fields |= {ours: records.fields[name] for ours, name in theirs.items() if name in records.fields}
    is_good = np.ones(len(records.lines), bool)
    for name in (name for name in _COUNTS if name in fields):
        codes, written = coded(fields[name])
        counts = [count.removesuffix(".0") for count in written]
        is_whole = [count.isdecimal() and len(count) < 10 for count in counts]
        is_good &= np.array([whole or not count for count, whole in zip(counts, is_whole, strict=True)], bool)[codes]
        numbers = [int(count) if whole else None for count, whole in zip(counts, is_whole, strict=True)]
        fields[name] = pa.chunked_array([numbers], pa.int64()).take(codes)
    cause = "has votes that are not whole numbers. Mend them, or any stray separator."
    records.reject(source, manifest, ((number, cause) for number in records.lines[~is_good].tolist()))
    records = records._replace(fields=fields).kept(is_good)
    paths = located(source, records.fields["path"], manifest.parent / "clips")
    is_bare = ~flags(pc.match_substring_regex(paths, r"[^/]\.[^./]+$"))  # The first release left the suffix out.
    ids = by_chunk(_stems, paths)
    ids = amended(ids, is_bare, [path.rpartition("/")[2] for path in paths.filter(is_bare).to_pylist()])
    if is_bare.any():
        paths = pc.binary_join_element_wise(paths, pc.if_else(is_bare, ".mp3", ""), "")
    columns = {"id": ids, "split": repeated(manifest.stem, len(paths))} | records.fields | {"path": paths}
    return Listing.of_lines(manifest, records.lines, columns)


def _stems(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    names = pc.list_element(pc.split_pattern(paths, "/", max_splits=1, reverse=True), 1)
    return pc.list_element(pc.split_pattern(names, ".", max_splits=1, reverse=True), 0)


def _theirs(source: Source) -> dict[str, str]:
    chosen = {ours: delimited.column_name(name) for ours, name in source.columns.items()}
    return {"path": "path", "text": "sentence", "speaker": "client_id"} | chosen
