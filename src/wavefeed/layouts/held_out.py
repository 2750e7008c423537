"""Splits that no layout states: in a column of another name, in the clips' paths, or in lists beside them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.errors import BadFileError, warn
from wavefeed.layouts import splits
from wavefeed.layouts.layout import LISTED_SUFFIXES, Source
from wavefeed.layouts.listing import Listing
from wavefeed.layouts.tree import Tree
from wavefeed.tables.values import Values, by_chunk, coded, filled, flags, listed, texts

_COLUMNS = re.compile(r"(?:\w+_)?(?:splits?|subset|set|partition|part|usage|mode|fold|dataset|phase|stage)(?:_\w+)?")
_FLAGS = {"is_train": ("test", "train"), **{f"is_{name}": ("train", name) for name in ("dev", "val", "test", "eval")}}
_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".fileids", ".scp", ".uem", "")
_MOST_LISTS = 64
_VOXCELEB_LIST, _VOXCELEB_SPLITS = "iden_split.txt", {"1": "train", "2": "dev", "3": "test"}


def with_column_of_splits(source: Source, listing: Listing) -> Listing:
    """From a column such as `subset` or `is_test`, which stays."""
    for name, values in () if _has_splits(listing) else listing.columns.items():
        if name in _FLAGS or _COLUMNS.fullmatch(name):
            codes, written = coded(texts(values))
            names = [_split_in_column(name, value or "") for value in written]
            if 2 * sum(map(bool, names)) >= max(sum(map(bool, written)), 1):
                source.read_as["split"] = name
                return _with(listing, texts([a or b for a, b in zip(names, written, strict=True)]).take(codes))
    return listing


def with_splits_of_files(source: Source, listing: Listing) -> Listing:
    """From the clips' folders, their own names or lists of them, whichever first tells some clips from others."""
    if not len(listing) or len(_families(listing.columns.get("split", []))) > 1:
        return listing
    if source.path.is_file() and splits.family_in(source.path.stem):  # `train.csv` says what its rows are for.
        return listing
    has_manifest = listing.places["manifest"].null_count < len(listing)
    if _has_splits(listing) and (has_manifest or "train" not in _families(listing.columns["split"])):
        return listing
    ways = {"folders": _by_folders} if has_manifest or "_content" in listing.hints else {}
    for way, find in (ways | {"lists": _by_lists, "file names": _by_file_names}).items():
        if len(_families(found := find(source, listing))) > 1:
            source.read_as["split"] = way
            return _with(listing, found)
    return listing


def _has_splits(listing: Listing) -> bool:
    return bool(filled(listing.columns.get("split", [])).any())


def _families(names: Values) -> set[str]:
    distinct = set(names) if isinstance(names, list) else names.unique().to_pylist()
    return {splits.split_family(str(name or "train")) for name in distinct}


def _with(listing: Listing, names: Values) -> Listing:
    return replace(listing, columns=listing.columns | {"split": names})


def _split_in_column(column: str, value: str) -> str | None:
    if column in _FLAGS:
        return dict(zip(("0", "1", "false", "true"), _FLAGS[column] * 2, strict=True)).get(value.lower())
    return value if splits.splits_among([value], is_asked=True) else None


def _piece(paths: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
    """The folders, or with 1 the files' names."""
    return by_chunk(lambda some: pc.list_element(pc.split_pattern(some, "/", max_splits=1, reverse=True), place), paths)


def _by_folders(source: Source, listing: Listing) -> Values:
    codes, folders = coded(_piece(listing.places["path"], 0))
    folders = [os.path.normpath(folder or "/") for folder in folders]
    shared = os.path.commonpath(folders)
    inner = [folder[len(shared) :].lstrip("/") for folder in folders]
    tree = Tree(inner, source.split)
    names = [tree[folder].split for folder in inner]
    home = source.audio_root or (source.path if source.path.is_dir() else source.path.parent)
    is_own = Path(shared).is_relative_to(os.path.normpath(home.absolute()))
    # A list of another corpus's dev and test clips was put together on purpose.
    return texts(list(names)).take(codes) if is_own or "train" in _families(list(filter(None, names))) else []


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


def _by_lists(source: Source, listing: Listing) -> Values:
    """A clip that several lists name is held out. Those that none names are for training, unless that has a list."""
    files = [file for file in source.some_others if _may_be_a_list(file)]
    if not files:
        return []
    paths = [path.rpartition(".")[0] for path in listing.places["path"].to_pylist()]
    stems = {path.rpartition("/")[2] for path in paths}
    files = [file for file in files if file.stem not in stems][:_MOST_LISTS]  # Not a clip's own transcript.
    named: dict[str, str] = {}
    origins: dict[str, Path] = {}
    for file, split in zip(files, splits.splits_of_manifests([file.name for file in files]), strict=True):
        for key, own in _entries(source, file, split):
            if splits.split_family(named.get(key, "train")) == "train":
                named[key], origins[key] = own, file
    speakers = listed(listing.columns.get("speaker", [None] * len(paths)))
    root = len(str(source.path.absolute()))

    def split_of(path: str, name: str, speaker: object) -> str | None:
        parts = path.split("/")
        tails = ("/".join(parts[first:]) for first in range(len(parts)))
        keys = (*tails, name, str(speaker or ""), *path[root:].split("/")[1:-1])
        if (key := next((key for key in keys if key in named), None)) is None:
            return None
        source.read_lists.add(origins[key])
        return named[key]

    found = list(map(split_of, paths, listing.places["id"].to_pylist(), speakers))
    rest = None if "train" in _families(list(filter(None, found))) else "train"
    return [each or rest for each in found]


def _may_be_a_list(file: Path) -> bool:
    is_named = splits.family_in(file.name) and file.suffix.lower() in _LIST_SUFFIXES
    return bool(is_named) or file.name == _VOXCELEB_LIST


def _entries(source: Source, file: Path, split: str | None) -> Iterator[tuple[str, str]]:
    """A line names audio files, or else starts with a clip's name, a speaker or a folder."""
    try:
        lines = source.lines(file)
    except BadFileError as error:  # Only its name says that it is a list.
        warn("%s Until then, any split that it lists is not known.", error)
        return
    for _, line in lines:
        fields = [field.strip(' "') for field in re.split(r"[\t,;|]", line.replace("\\", "/"))]
        words = [*fields, *fields[0].split()]
        keys = [word.rpartition(".")[0] for word in words if word.lower().endswith(LISTED_SUFFIXES)]
        if own := split or _VOXCELEB_SPLITS.get(line[0]):
            yield from ((key.removeprefix("./"), own) for key in keys or [fields[0], *fields[0].split()[:1]] if key)
