"""Splits from lists of clips, speakers or folders, such as `test.txt`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wavefeed.corpus.parsing import splits
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.split_columns import families_of
from wavefeed.corpus.parsing.walking import matching_files
from wavefeed.errors import BadFileError, OptionError, WavefeedError, suggestion
from wavefeed.stores.tables.values import Values, listed

_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".fileids", ".scp", ".uem", ".json", "")
_MOST_LISTS = 64
_VOXCELEB_LIST = "iden_split.txt"
_VOXCELEB_SPLITS = {"1": "train", "2": "dev", "3": "test"}


def likely_lists(source: Source, listing: Listing) -> list[Path]:
    """Those in the corpus's folder that are named for a split, and are no clip's own transcript."""
    files = [file for file in source.some_others if _may_be_a_list(source, file)]
    stems = {Path(path).stem for path in listing.places["path"].to_pylist()} if files else set()
    return [file for file in files if file.stem not in stems][:_MOST_LISTS]


def named_lists(source: Source, listing: Listing) -> list[Path]:
    """Those of `split_from=`: files or patterns, from the corpus's folder or the working directory."""
    home = source.path if source.path.is_dir() else source.path.parent
    files = []
    for name in source.split_from:
        found = matching_files(home / name) or matching_files(Path(name))
        if not found:
            columns = suggestion(name, ["path", *listing.columns])
            raise OptionError("split_from", f"names {name!r}, which is no column, and no file in {home}. {columns}")
        files += found
    return files


def splits_by_lists(source: Source, listing: Listing, files: list[Path]) -> Values:
    """A clip that several lists name is held out. The others keep their split, or else are for training unless that
    has a list."""
    if not files:
        return []
    paths = [path.rpartition(".")[0] for path in listing.places["path"].to_pylist()]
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
    rest = None if "train" in families_of(list(filter(None, found))) else "train"
    if not any(found) and source.split_from != splits.AUTO:
        raise WavefeedError(
            f"{files[0]}: gives no clip a split. List file names, ids, speakers or folders, and name the split on "
            "each line or in the file's name, as test.txt does."
        )
    earlier = listed(listing.columns.get("split", [None] * len(paths)))
    return [new or old or rest for new, old in zip(found, earlier, strict=True)]


def _may_be_a_list(source: Source, file: Path) -> bool:
    is_named = splits.family_in(file.name) or splits.is_only_a_split(_folder_within(source, file))
    is_json_of_splits = file.suffix.lower() == ".json" and "split" in file.name.lower()
    return bool(is_named and file.suffix.lower() in _LIST_SUFFIXES) or is_json_of_splits or file.name == _VOXCELEB_LIST


def _folder_within(source: Source, file: Path) -> str:
    """The name of the file's folder, unless that is the corpus itself."""
    return "" if file.parent == source.path else file.parent.name


def _entries(source: Source, file: Path, split: str | None) -> Iterator[tuple[str, str]]:
    """A line names audio files, or else starts with a clip's name, a speaker or a folder."""
    try:
        lines = _lines(source, file, split)
    except BadFileError as error:
        if file.suffix:  # Without one, it may well be a program called `test`.
            problem = error.args[0]
            source.report(replace(problem, cause=f"{problem.cause} It may list held-out clips; if not, rename it."))
        return
    for line, own in lines:
        fields = [field.strip(' "') for field in re.split(r"[\t,;|]", line.replace("\\", "/"))]
        words = [*fields, *fields[0].split()]
        keys = [word.rpartition(".")[0] for word in words if word.lower().endswith(LISTED_SUFFIXES)]
        if own := own or next(filter(splits.is_only_a_split, words[1:]), None):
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
