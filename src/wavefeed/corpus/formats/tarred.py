"""What the layouts of tarred corpora share: finding the tars, their members, and the manifests beside them."""

import dataclasses
import gzip
import re
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wavefeed.corpus.formats.members import Members
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.listing import Listing
from wavefeed.corpus.parsing.walking import first_file, places_in
from wavefeed.errors import Problem, argument
from wavefeed.system.finding import Located, is_pattern

TAR_ENDINGS = (".tar", ".tar.gz", ".tgz")  # The compressed ones are there to be refused by name.

_MANIFEST_ENDINGS = (".json", ".jsonl", ".jsonl.gz")
_LINE = re.compile(r"[^\n]*\n?")


class TarFiles(NamedTuple):
    """All the files that a corpus's rows rest on."""

    tars: list[Located]
    manifests: list[Located]


class TarLayout(Layout):
    """Its rows are members of tars, which have no paths. `source.path` may be a URL or a pattern."""

    finds_numbers = True  # In columns of text.

    @abstractmethod
    def collect(self, source: Source, members: Members) -> None:
        """Add its rows to the members that it reads."""

    def rows(self, source: Source) -> Listing:
        self.collect(source, members := Members(source))
        return members.listing(finds_numbers=self.finds_numbers)

    @abstractmethod
    def files(self, source: Source) -> TarFiles:
        """What it would read. No tars, if it finds none of its own."""

    def recognises(self, source: Source) -> bool:
        return not source.first_audio and bool(self.files(source).tars)


def named_files(source: Source) -> list[Located]:
    """The file or the pattern's files, or else the tars at any depth of the folder."""
    finder = source.finder
    place = source.finder.places[0]
    if finder.root.is_dir() and not is_pattern(source.path):
        inner = places_in(finder.root, TAR_ENDINGS)[1] if first_file(finder.root, TAR_ENDINGS) else []
    elif finder.is_on_disk or is_pattern(source.path) or place.lower().endswith((*TAR_ENDINGS, *_MANIFEST_ENDINGS)):
        return finder.files(finder.places)
    else:
        inner = [name for name in finder.remote_names if name.lower().endswith(TAR_ENDINGS)]
    return [finder.file(f"{place}/{name}") for name in inner]


def named_tars(source: Source) -> list[Located]:
    """Those of `named_files`, unless it has others too."""
    files = named_files(source)
    return files if all(file.name.lower().endswith(TAR_ENDINGS) for file in files) else []


def names_a_folder(source: Source) -> bool:
    return str(named_files(source)[0]) != source.finder.places[0]


def split_named_by(source: Source, tar: Located) -> Row:
    root = source.finder.root
    path = Path(str(tar))
    return dataclasses.replace(source, path=root).split_named_by(path) if path.is_relative_to(root) else {}


def records(source: Source, manifest: Located) -> Iterator[tuple[int, Row | None]] | None:
    """The object on each line, or None for a line that was rejected. None if the whole manifest was."""
    if manifest.status is None:
        source.report(Problem(str(manifest), None, "does not exist. Restore it, or correct the pattern."))
        return None
    try:
        content = manifest.folder.read(manifest.name)
        text = (gzip.decompress(content) if manifest.name.endswith(".gz") else content).decode(source.encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
        remedy = f"Copy it again, or name its encoding, as {argument('encoding')}."
        source.report(Problem(str(manifest), None, f"is damaged or not {source.encoding} text ({error}). {remedy}"))
        return None
    return _objects(source, manifest, text)


def _objects(source: Source, manifest: Located, text: str) -> Iterator[tuple[int, Row | None]]:
    for number, found in enumerate(_LINE.finditer(text), 1):
        if (line := found[0]) and not line.isspace():
            if (record := json_lines.parsed(line)) is None:
                source.report(Problem(str(manifest), number, "is not a JSON object. Write one on each line."))
            yield number, record
