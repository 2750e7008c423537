"""How a way of arranging a corpus on disk is described."""

import fnmatch
import functools
import gzip
import itertools
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

from wavefeed.corpus.parsing.splits import ALL, AUTO, BY_PATH, may_be_in_split, split_question, splits_of_manifests
from wavefeed.corpus.parsing.tree import FolderPlace, Tree
from wavefeed.corpus.parsing.walking import children, first_file
from wavefeed.errors import BadFileError, Problem, WavefeedError, argument
from wavefeed.media.decode import AUDIO_SUFFIXES, MIDI_SUFFIXES
from wavefeed.system.finding import Finder
from wavefeed.system.places import is_url

Row = dict[str, Any]

_LINE_BREAK = re.compile(r"\r\n|\r|\n")  # Not str.splitlines, which also breaks at characters that transcripts hold.
_HEAD_BYTES = 1 << 16
_MOST_INFLATION = 200  # Real manifests shrink by about 10.
_BINARY_SUFFIXES = AUDIO_SUFFIXES | MIDI_SUFFIXES | {".sdb", ".h5", ".hdf5", ".parquet", ".tar"}
_MOST_FOLDERS = 400
_USUAL_AUDIO_FOLDERS = ("wavs", "wav", "audio", "clips")

LISTED_SUFFIXES = (*AUDIO_SUFFIXES, *MIDI_SUFFIXES, ".npy")
MOST_LINE_CHARACTERS = 10_000_000
ROOT_SEARCHES = 20
ROOT_VARIABLE = r"^(?:\$\w+|\$?\{\w+\})/+"  # SpeechBrain's `$data_root/` and `{data_root}/`.


class Window(NamedTuple):
    """The part of a file that a row stands for. A `rounded` end near the file's own means that one."""

    start_seconds: float
    end_seconds: float | None
    rounded: bool = False
    in_samples: bool = False  # The two times count samples instead, at a rate that only the file knows.


def _numbered(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _matching(names: list[str], pattern: str) -> Iterator[str]:
    return filter(re.compile(fnmatch.translate(pattern), re.IGNORECASE).match, names)


def _content(manifest: Path, most_bytes: int = -1) -> bytes:
    with manifest.open("rb") as file:
        if manifest.suffix.lower() != ".gz":
            return file.read(most_bytes)
        content = bytearray()
        limit = _MOST_INFLATION * manifest.stat().st_size + MOST_LINE_CHARACTERS
        try:
            with gzip.open(file) as inflated:
                while not 0 <= most_bytes <= len(content) and (part := inflated.read(_HEAD_BYTES)):
                    content += part
                    if len(content) > limit:
                        raise EOFError(f"it grows over {_MOST_INFLATION}-fold")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise WavefeedError(f"{manifest}: cannot be unpacked ({error}). Copy it again, or unpack it.") from error
        return bytes(content)


@dataclass(frozen=True)
class Source:
    """What `Corpus.open` was asked for, with the means to read manifests."""

    path: Path
    splits: tuple[str, ...]  # Those that were asked for, if any.
    columns: Mapping[str, int | str]
    audio_root: Path | None
    encoding: str
    on_error: str
    split_from: tuple[str, ...] = AUTO
    pattern: str | None = None
    problems: list[Problem] = field(default_factory=list)
    read_as: dict[str, str] = field(default_factory=dict)  # The `layout`, and where each of our columns came from.
    read_lists: set[Path] = field(default_factory=set)  # The lists that said which split a clip is in.
    used_files: set[Path] = field(default_factory=set)  # Those beside the clips that gave columns.
    empty_splits: set[str] = field(default_factory=set)  # Those that exist, but may give no row.
    _roots: dict[Path, Path] = field(default_factory=dict, init=False)
    _misses: Counter[Path] = field(default_factory=Counter, init=False)
    _listings: dict[Path, tuple[list[str], list[str]]] = field(default_factory=dict, init=False)

    @functools.cached_property
    def first_audio(self) -> Path | None:
        """The first audio file in or below the folder."""
        return first_file(self.path, AUDIO_SUFFIXES)

    @functools.cached_property
    def finder(self) -> Finder:
        """For the layouts that also read URLs and patterns."""
        return Finder(self.path)

    @functools.cached_property
    def some_audio(self) -> list[Path]:
        """A few files from each of the first folders, so that one odd clip does not hide a layout."""
        found: list[Path] = []
        folders = [self.path.absolute()]
        for folder in itertools.islice(folders, 200):
            files, inner = self.children(folder)
            found += [folder / name for name in files[:200] if name.lower().endswith(tuple(AUDIO_SUFFIXES))][:8]
            folders += [folder / name for name in inner[:8] if not (folder / name).is_symlink() or folder == folders[0]]
        return found

    @functools.cached_property
    def some_others(self) -> list[Path]:
        """The files of the first folders that hold no audio or notes, outermost first."""
        found: list[Path] = []
        folders = [self.path]
        for folder in itertools.islice(folders, _MOST_FOLDERS):
            files, inner = self.children(folder)
            found += [folder / name for name in files if not name.lower().endswith(LISTED_SUFFIXES)][:200]
            folders += [folder / name for name in inner[:50] if not (folder / name).is_symlink() or folder == self.path]
        return found

    @property
    def names_a_split(self) -> bool:
        return bool(self.splits) and ALL not in self.splits

    @property
    def asks_about_splits(self) -> bool:
        return self.split_from == AUTO and ALL not in self.splits and "{split}" not in (self.pattern or "")

    def may_want(self, split: str) -> bool:
        """False if a split need not be read."""
        return (
            not self.splits or self.split_from != AUTO or any(may_be_in_split(split, wanted) for wanted in self.splits)
        )

    def children(self, folder: Path) -> tuple[list[str], list[str]]:
        """The names of a folder's files and of its folders. Hidden ones are passed over."""
        if folder not in self._listings:
            self._listings[folder] = children(folder) if folder.is_dir() and os.access(folder, os.R_OK) else ([], [])
        return self._listings[folder]

    def lines(self, manifest: Path) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, after its number from 1."""
        return _numbered(self.all_lines(manifest))

    def all_lines(self, manifest: Path) -> list[str]:
        lines = _LINE_BREAK.split(self.text(manifest))
        if len(longest := max(lines, key=len)) > MOST_LINE_CHARACTERS:
            cause = f"has over {MOST_LINE_CHARACTERS:,} characters, the limit for a line. Write one clip to a line."
            raise BadFileError(Problem(str(manifest), lines.index(longest) + 1, cause))
        return lines

    def text(self, manifest: Path) -> str:
        try:
            return _content(manifest).decode(self.encoding)
        except UnicodeDecodeError as error:
            line = len(_LINE_BREAK.split(error.object[: error.start].decode(self.encoding, "replace")))
            remedy = f"Name the encoding that it was saved in, such as {argument('encoding', 'cp1252')} or utf-16."
            cause = f"is not {self.encoding} text ({error.reason}). {remedy}"
            raise BadFileError(Problem(str(manifest), line, cause)) from error

    def first_lines(self, manifest: Path) -> Iterator[tuple[int, str]]:
        """Some of `lines`, for recognising a layout; none if there is no such file."""
        if not manifest.is_file() or manifest.suffix.lower() in _BINARY_SUFFIXES:
            return iter(())
        return _numbered(_LINE_BREAK.split(_content(manifest, _HEAD_BYTES).decode(self.encoding, "replace")))

    def first_line(self, manifest: Path) -> str:
        return next(self.first_lines(manifest), (0, ""))[1].lstrip()

    def files(self, *patterns: str, folder: Path | None = None) -> list[Path]:
        """The files in the folder that match a lower-case pattern, in any case, sorted."""
        found = set()
        for pattern in patterns:
            *levels, name = pattern.split("/")
            folders = [folder or self.path]
            for level in levels:
                folders = [outer / inner for outer in folders for inner in _matching(self.children(outer)[1], level)]
            found |= {outer / file for outer in folders for file in _matching(self.children(outer)[0], name)}
        return sorted(found, key=str)

    def split_named_by(self, file: Path) -> Row:
        """`{"split": name}` if a file was found in the folder by a path such as `dev.csv` or `train/metadata.csv`."""
        return self.splits_named_by([file])[file]

    def splits_named_by(self, files: Sequence[Path]) -> dict[Path, Row]:
        """The same for several, whose names can be told better together."""
        names = splits_of_manifests([file.relative_to(self.path).as_posix() for file in files])
        found: dict[Path, Row] = {}
        for file, name in zip(files, names, strict=True):
            # `split="train-100"` finds `train-100.csv`, which otherwise counts as `train`.
            is_asked = file.stem in self.splits and name and may_be_in_split(file.stem, name)
            found[file] = {"split": file.stem if is_asked else name} if name else {}
        return found

    def places_of(
        self, folders: Iterable[str], root: Path | None = None, *, is_known: bool = False
    ) -> dict[str, FolderPlace]:
        """What their paths say of the folders that hold the clips. They start at `root`, or else at the corpus.

        In a layout that `is_known`, any folder with a split's name is one.
        """
        distinct = dict.fromkeys(folders)
        tree = Tree(distinct, self.splits, BY_PATH if is_known else self.split_from)
        if tree.doubts and self.asks_about_splits:
            raise split_question(f"{(root or self.path) / min(tree.doubts)}: this folder's name", "path")
        return {folder: tree[folder] for folder in distinct}

    def refuse_columns(self, what: str) -> None:
        if self.columns:
            raise WavefeedError(f"{self.path}: is {what}, which has no columns to map. Use Corpus.with_column instead.")

    def locate(self, written: str, folder: Path) -> Path:
        """A path from a manifest. A relative one starts at `audio_root` if that was given, else at `folder`.

        Toolkits write paths from their own root: if the first files lie under a folder above, they start there.
        A bare file name may lie in `wavs/` or the like.
        """
        if is_url(written.strip()):
            address, mark, query = written.strip().partition("?" if written.strip().startswith("http") else "\0")
            return Path(address + mark + quote(query, safe=""))  # pathlib would change the slashes of a signature.
        path = re.sub(ROOT_VARIABLE, "", written.strip().replace("\\", "/"))
        path = f"{Path.home()}{path[1:]}" if path.startswith("~/") else path
        if self.audio_root or path.startswith("/"):
            return (self.audio_root or folder) / path
        if folder not in self._roots and self._misses[folder] < ROOT_SEARCHES:
            others = folder.absolute().parents if "/" in path else [folder / name for name in _USUAL_AUDIO_FOLDERS]
            if root := next((each for each in (folder, *others) if os.path.isfile(each / path)), None):  # noqa: PTH113
                self._roots[folder] = root
            self._misses[folder] += 1
        return self.root_of(folder) / path

    def root_of(self, folder: Path) -> Path:
        """Where `locate` now starts relative paths."""
        return self.audio_root or self._roots.get(folder, folder)

    def reject(self, manifest: Path, line: int, cause: str) -> None:
        """Report a bad line with its cause and remedy: this raises, or lists it if the user asked to skip."""
        self.report(Problem(str(manifest), line, cause))

    def report(self, problem: Problem) -> None:
        if self.on_error == "raise":
            raise problem.error()
        self.problems.append(problem)


class Layout(ABC):
    """A way of arranging a corpus on disk. Subclass it and decorate the class with `wavefeed.register`."""

    name: ClassVar[str]

    @abstractmethod
    def recognises(self, source: Source) -> bool:
        """Whether `source.path` looks like this layout. It should be quick."""

    @abstractmethod
    def rows(self, source: Source) -> Iterable[Row]:
        """A dict for each clip: its `path` and any other columns. `_origin` may give (manifest, line) for errors."""
