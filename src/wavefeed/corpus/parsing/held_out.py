"""Splits that neither a layout nor a column states: in the clips' paths, or in lists beside them."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.parsing import splits
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.split_columns import CLASS_COLUMNS, families_of, has_splits, with_splits
from wavefeed.corpus.parsing.split_lists import splits_by_lists
from wavefeed.corpus.parsing.walking import shared_folder
from wavefeed.stores.tables.values import Values, by_chunk, coded, flags, listed, texts


def with_splits_of_files(source: Source, listing: Listing) -> Listing:
    """From the clips' folders, their own names or lists of them, whichever first tells some clips from others."""
    if not len(listing) or len(families_of(listing.columns.get("split", []))) > 1:
        return listing
    if source.path.is_file() and splits.family_in(source.path.stem):  # `train.csv` says what its rows are for.
        return listing
    has_manifest = listing.places["manifest"].null_count < len(listing)
    if has_splits(listing) and (has_manifest or "train" not in families_of(listing.columns["split"])):
        return listing
    ways = {"folders": _by_folders} if has_manifest or "_content" in listing.hints else {}
    for way, find in (ways | {"lists": splits_by_lists, "file names": _by_file_names}).items():
        if len(families_of(found := find(source, listing))) > 1:
            source.read_as["split"] = way
            return with_splits(listing, found)
    return listing


def _piece(paths: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
    """The folders, or with 1 the files' names."""
    return by_chunk(lambda some: pc.list_element(pc.split_pattern(some, "/", max_splits=1, reverse=True), place), paths)


def _by_folders(source: Source, listing: Listing) -> Values:
    codes, folders = coded(_piece(listing.places["path"], 0))
    folders = [os.path.normpath(folder or "/") for folder in folders]
    shared = shared_folder([f"{folder}/" for folder in folders]).rstrip("/")
    inner = [folder[len(shared) :].lstrip("/") for folder in folders]
    if _are_classes({folder.partition("/")[0] for folder in inner}, listing):
        return []
    places = source.places_of(inner, Path(shared))
    names = [places[folder].split for folder in inner]
    home = source.audio_root or (source.path if source.path.is_dir() else source.path.parent)
    is_own = Path(shared).is_relative_to(os.path.normpath(home.absolute()))
    # A list of another corpus's dev and test clips was put together on purpose.
    return texts(list(names)).take(codes) if is_own or "train" in families_of(list(filter(None, names))) else []


def _are_classes(folders: set[str], listing: Listing) -> bool:
    """Whether the manifest has them as labels, as with `train/` and `car/`."""
    columns = [listing.columns[name] for name in CLASS_COLUMNS if name in listing.columns]
    return any(
        folders.issuperset(listed(texts(values[:1]))) and folders == set(coded(texts(values))[1]) for values in columns
    )


def _by_file_names(source: Source, listing: Listing) -> Values:
    """`test_01.wav` among other words may be about a test. It marks a split if most names have such a word."""
    names = _piece(listing.places["path"], 1)
    if 2 * flags(pc.match_substring_regex(names, splits.MENTION)).sum() <= len(names):
        return []
    codes, shapes = coded(pc.replace_substring_regex(names, r"\d+|\.\w+$", "0"))
    among = set(splits.splits_among(shapes))
    families = [splits.family_in(shape) if shape in among else None for shape in shapes]
    if len(marked := set(filter(None, families))) < 2:
        return []
    usual = splits.split_names(marked)
    return texts([family and usual[family] for family in families]).take(codes)
