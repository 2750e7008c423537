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
from wavefeed.errors import BadFileError
from wavefeed.stores.tables.values import Values, listed

_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".fileids", ".scp", ".uem", ".json", "")
_MOST_LISTS = 64
_VOXCELEB_LIST, _VOXCELEB_SPLITS = "iden_split.txt", {"1": "train", "2": "dev", "3": "test"}


def splits_by_lists(source: Source, listing: Listing) -> Values:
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
    rest = None if "train" in families_of(list(filter(None, found))) else "train"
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
    except BadFileError as error:
        if file.suffix:  # Without one, it may well be a program called `test`.
            problem = error.args[0]
            source.report(replace(problem, cause=f"{problem.cause} It may list held-out clips; if not, rename it."))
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
