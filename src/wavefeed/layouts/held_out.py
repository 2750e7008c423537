"""Splits that no layout states: in a column of another name, in the clips' paths, or in lists beside them."""

import json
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
from wavefeed.tables.values import Values, by_chunk, coded, filled, flags, listed, texts

_COLUMNS = re.compile(r"(?:\w+_)?(?:splits?|subset|set|partition|part|usage|mode|fold|dataset|phase|stage)(?:_\w+)?")
_FLAG = re.compile(r"(?:(?:is|in|for)_)?(train(?:ing)?|test(?:ing)?|dev|val|validation|eval|holdout)|is_(valid)")
_FLAG_VALUES = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_CLASS_COLUMNS = ("label", "class", "category", "word", "text")
_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".fileids", ".scp", ".uem", ".json", "")
_MOST_LISTS = 64
_VOXCELEB_LIST, _VOXCELEB_SPLITS = "iden_split.txt", {"1": "train", "2": "dev", "3": "test"}


def with_column_of_splits(source: Source, listing: Listing) -> Listing:
    """From a column such as `subset` or `is_test`, which stays."""
    for name, values in () if _has_splits(listing) else listing.columns.items():
        if name == "train" and _has_tags_as_flags(listing):
            continue
        if _FLAG.fullmatch(name) or _COLUMNS.fullmatch(name) or _starts_with_a_split(name, values):
            codes, written = coded(texts(values))
            names = _splits_in_column(name, [value or "" for value in written])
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


def _has_tags_as_flags(listing: Listing) -> bool:
    """Beside columns `car` and `bus` of 0 and 1, a column `train` is a tag too."""
    firsts = (
        str(first)
        for name, values in listing.columns.items()
        if not _FLAG.fullmatch(name)
        for first in listed(values[:1])
    )
    return sum(first.lower() in _FLAG_VALUES for first in firsts) > 1


def _starts_with_a_split(column: str, values: Values) -> bool:
    """A quick test, which spares us reading all of every column."""
    first = listed(values[:1])
    return column not in _CLASS_COLUMNS and any(isinstance(each, str) and splits.is_bare(each) for each in first)


def _splits_in_column(column: str, values: list[str]) -> list[str | None]:
    """The split that each of a column's distinct values stands for, if any."""
    if flag := _FLAG.fullmatch(column):
        own = flag[1] or flag[2]
        names = {True: own, False: "test" if splits.split_family(own) == "train" else "train"}
        is_flag = all(value.lower() in _FLAG_VALUES for value in values if value)
        return [names[_FLAG_VALUES[value.lower()]] if is_flag and value else None for value in values]
    families = _families(list(filter(None, values)))
    # Without a training set, `cv` is rather Common Voice.
    found = [value if splits.family_in(value, abbreviated="train" in families) else None for value in values]
    holds_only_splits = "train" in families and len(families) > 1 and all(map(splits.is_bare, filter(None, values)))
    return found if _COLUMNS.fullmatch(column) or holds_only_splits else [None] * len(values)


def _piece(paths: pa.ChunkedArray, place: int) -> pa.ChunkedArray:
    """The folders, or with 1 the files' names."""
    return by_chunk(lambda some: pc.list_element(pc.split_pattern(some, "/", max_splits=1, reverse=True), place), paths)


def _by_folders(source: Source, listing: Listing) -> Values:
    codes, folders = coded(_piece(listing.places["path"], 0))
    folders = [os.path.normpath(folder or "/") for folder in folders]
    shared = os.path.commonpath(folders)
    inner = [folder[len(shared) :].lstrip("/") for folder in folders]
    if _are_classes({folder.partition("/")[0] for folder in inner}, listing):
        return []
    places = source.places_of(inner, Path(shared))
    names = [places[folder].split for folder in inner]
    home = source.audio_root or (source.path if source.path.is_dir() else source.path.parent)
    is_own = Path(shared).is_relative_to(os.path.normpath(home.absolute()))
    # A list of another corpus's dev and test clips was put together on purpose.
    return texts(list(names)).take(codes) if is_own or "train" in _families(list(filter(None, names))) else []


def _are_classes(folders: set[str], listing: Listing) -> bool:
    """Whether the manifest has them as labels, as with `train/` and `car/`."""
    columns = [listing.columns[name] for name in _CLASS_COLUMNS if name in listing.columns]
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


def _by_lists(source: Source, listing: Listing) -> Values:
    """A clip that several lists name is held out. Those that none names are for training, unless that has a list."""
    files = [file for file in source.some_others if _may_be_a_list(source, file)]
    if not files:
        return []
    paths = [path.rpartition(".")[0] for path in listing.places["path"].to_pylist()]
    stems = {path.rpartition("/")[2] for path in paths}
    files = [file for file in files if file.stem not in stems][:_MOST_LISTS]  # Not a clip's own transcript.
    named: dict[str, str] = {}
    origins: dict[str, Path] = {}
    list_names = [file.name if splits.family_in(file.name) else _folder_within(source, file) for file in files]
    for file, split in zip(files, splits.splits_of_manifests(list_names), strict=True):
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


def _may_be_a_list(source: Source, file: Path) -> bool:
    is_named = splits.family_in(file.name) or splits.is_only_a_split(_folder_within(source, file))
    is_json_of_splits = file.suffix.lower() == ".json" and "split" in file.name.lower()
    return bool(is_named and file.suffix.lower() in _LIST_SUFFIXES) or is_json_of_splits or file.name == _VOXCELEB_LIST


def _folder_within(source: Source, file: Path) -> str:
    """The name of the file's folder, unless that is the corpus itself."""
    return file.relative_to(source.path).parent.name


def _entries(source: Source, file: Path, split: str | None) -> Iterator[tuple[str, str]]:
    """A line names audio files, or else starts with a clip's name, a speaker or a folder."""
    try:
        lines = _lines(source, file, split)
    except BadFileError as error:  # Only its name says that it is a list.
        warn("%s Until then, any split that it lists is not known.", error)
        return
    for line, own in lines:
        fields = [field.strip(' "') for field in re.split(r"[\t,;|]", line.replace("\\", "/"))]
        words = [*fields, *fields[0].split()]
        keys = [word.rpartition(".")[0] for word in words if word.lower().endswith(LISTED_SUFFIXES)]
        if own:
            yield from ((key.removeprefix("./"), own) for key in keys or [fields[0], *fields[0].split()[:1]] if key)


def _lines(source: Source, file: Path, split: str | None) -> list[tuple[str, str | None]]:
    """Each with its split. JSON holds an array of lines, or an object with such an array for each split."""
    if file.name == _VOXCELEB_LIST:
        return [(line, _VOXCELEB_SPLITS.get(line[0])) for _, line in source.lines(file)]
    if file.suffix.lower() != ".json":
        return [(line, split) for _, line in source.lines(file)]
    try:
        content = json.loads(source.text(file))
    except (ValueError, RecursionError):  # JSON Lines, say, which are manifests and no lists.
        return []
    arrays = [(split, content)]
    if isinstance(content, dict):
        arrays = list(zip(splits.splits_of_manifests(list(content)), content.values(), strict=True))
    return [(line, own) for own, array in arrays if isinstance(array, list) for line in array if isinstance(line, str)]
