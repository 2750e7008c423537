"""Splits that no layout states. Plain folders decide, and all else is asked about until `split_from=` answers."""

import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.parsing import split_lists, splits
from wavefeed.corpus.parsing.delimited import column_name
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.split_columns import doubtful_column, families_of, splits_in_column, with_splits
from wavefeed.corpus.parsing.walking import shared_folder
from wavefeed.errors import OptionError
from wavefeed.stores.tables.values import Values, by_chunk, coded, filled, flags, texts


def with_found_splits(source: Source, listing: Listing, *, by_files: bool) -> Listing:
    """With `by_files`, the clips' paths and lists beside them count too."""
    if not source.split_from:
        renamed = {"source_split" if name == "split" else name: each for name, each in listing.columns.items()}
        return replace(listing, columns=renamed)
    if not len(listing):
        return listing
    if source.split_from != splits.AUTO:
        source.read_as["split"] = ", ".join(source.split_from)
        return with_splits(listing, _as_answered(source, listing))
    if _is_divided(listing.columns.get("split", [])):
        return listing
    if source.asks_about_splits and (name := doubtful_column(listing.columns)):
        raise splits.split_question(f"{source.path}: the column {name!r}", name)
    if not by_files or _has_one_purpose(source, listing):
        return listing
    if (_has_manifest(listing) or source.pattern) and _is_divided(found := _by_folders(source, listing)):
        source.read_as["split"] = "folders"
        return with_splits(listing, found)
    if source.asks_about_splits:
        _ask_about_files(source, listing)
    return listing


def _as_answered(source: Source, listing: Listing) -> Values:
    if source.split_from == splits.BY_PATH:
        of_layout = [] if _has_manifest(listing) else listing.columns.get("split", [])
        for found in (of_layout, _by_folders(source, listing), _by_file_names(listing)):
            if len(found) and len(coded(texts(found))[1]) > 1:
                return found
        raise OptionError('split_from="path"', 'finds no two splits. Name their place: pattern="{split}/*.wav".')
    if (name := column_name(source.split_from[0])) in listing.columns:
        return splits_in_column(name, listing.columns[name])
    return split_lists.splits_by_lists(source, listing, split_lists.named_lists(source, listing))


def _ask_about_files(source: Source, listing: Listing) -> None:
    if _is_divided(split_lists.splits_by_lists(source, listing, split_lists.likely_lists(source, listing))):
        names = sorted(file.relative_to(source.path).as_posix() for file in source.read_lists)
        raise splits.split_question(f"{source.path / names[0]}: names clips, and", names if names[1:] else names[0])
    if _is_divided(_by_file_names(listing)):
        raise splits.split_question(f"{listing.places['path'][0]}: file names like this", "path")


def _is_divided(names: Values) -> bool:
    return len(families_of(names)) > 1


def _has_manifest(listing: Listing) -> bool:
    return listing.places["manifest"].null_count < len(listing) or "_content" in listing.hints


def _has_one_purpose(source: Source, listing: Listing) -> bool:
    """`train.csv` says what its rows are for, wherever their files lie."""
    names = listing.columns.get("split", [])
    if filled(names).any() and (_has_manifest(listing) or "train" not in families_of(names)):
        return True
    return source.path.is_file() and bool(splits.family_in(source.path.stem))


def _piece(paths: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
    """The folders, or with 1 the files' names."""
    return by_chunk(lambda some: pc.list_element(pc.split_pattern(some, "/", max_splits=1, reverse=True), place), paths)


def _by_folders(source: Source, listing: Listing) -> Values:
    codes, folders = coded(_piece(listing.places["path"], 0))
    folders = [os.path.normpath(folder or "/") for folder in folders]
    shared = shared_folder([f"{folder}/" for folder in folders]).rstrip("/")
    inner = [folder[len(shared) :].lstrip("/") for folder in folders]
    places = source.places_of(inner, Path(shared))
    names = [places[folder].split for folder in inner]
    home = source.audio_root or (source.path if source.path.is_dir() else source.path.parent)
    is_own = Path(shared).is_relative_to(os.path.normpath(home.absolute()))
    # A list of another corpus's dev and test clips was put together on purpose.
    return texts(list(names)).take(codes) if is_own or "train" in families_of(list(filter(None, names))) else []


def _by_file_names(listing: Listing) -> Values:
    """`test_01.wav` among other words may be about a test. It counts only if most names have such a word."""
    names = _piece(listing.places["path"], 1)
    if 2 * flags(pc.match_substring_regex(names, splits.MENTION)).sum() <= len(names):
        return []
    codes, shapes = coded(pc.replace_substring_regex(names, r"\d+|\.\w+$", "0"))
    families = list(map(splits.family_in, shapes))
    usual = splits.split_names(set(filter(None, families)))
    return texts([family and usual[family] for family in families]).take(codes)
