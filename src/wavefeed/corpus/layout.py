"""How a way of arranging a corpus on disk is described."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.decode import AUDIO_SUFFIXES, MIDI_SUFFIXES

Row = dict[str, Any]

_LINE_BREAK = re.compile(r"\r\n|\r|\n")  # Not str.splitlines, which also breaks at characters that transcripts hold.
_HEAD_BYTES = 1 << 16
_BINARY_SUFFIXES = AUDIO_SUFFIXES | MIDI_SUFFIXES | {".sdb", ".h5", ".hdf5", ".parquet", ".tar"}
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|dev|valid|validation|val|test)(?![a-z])")

LISTED_SUFFIXES = (*AUDIO_SUFFIXES, *MIDI_SUFFIXES, ".npy")


class Window(NamedTuple):
    """The part of a file that a row stands for. A `rounded` end near the file's own means that one."""

    start_seconds: float
    end_seconds: float | None
    rounded: bool = False


def _numbered(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def canonical_split(name: str) -> str:
    return "dev" if name in ("val", "valid", "validation") else name


@dataclass(frozen=True)
class Source:
    """What `Corpus.open` was asked for, with the means to read manifests."""

    path: Path
    split: str | None
    columns: Mapping[str, int | str]
    audio_root: Path | None
    encoding: str
    on_error: str
    problems: list[Problem] = field(default_factory=list)

    def lines(self, manifest: Path) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, after its number from 1."""
        return _numbered(self.all_lines(manifest))

    def all_lines(self, manifest: Path) -> list[str]:
        try:
            return _LINE_BREAK.split(manifest.read_bytes().decode(self.encoding))
        except UnicodeDecodeError as error:
            line = len(_LINE_BREAK.split(error.object[: error.start].decode(self.encoding, "replace")))
            raise WavefeedError(
                f"{manifest}:{line}: is not {self.encoding} text ({error.reason}). "
                'Name the encoding that it was saved in, such as encoding="cp1252" or "utf-16".'
            ) from error

    def first_lines(self, manifest: Path) -> Iterator[tuple[int, str]]:
        """Some of `lines`, for recognising a layout; none if there is no such file."""
        if not manifest.is_file() or manifest.suffix.lower() in _BINARY_SUFFIXES:
            return iter(())
        with manifest.open("rb") as file:
            return _numbered(_LINE_BREAK.split(file.read(_HEAD_BYTES).decode(self.encoding, "replace")))

    def first_line(self, manifest: Path) -> str:
        return next(self.first_lines(manifest), (0, ""))[1].lstrip()

    def files(self, *patterns: str) -> list[Path]:
        """The files in the folder that match a pattern, in any case, sorted. Hidden ones are passed over."""
        any_case = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", each) for each in patterns)
        found = {file for pattern in any_case for file in self.path.glob(pattern)}
        return sorted((file for file in found if not file.name.startswith(".") and file.is_file()), key=str)

    def split_named_by(self, file: Path) -> Row:
        """`{"split": name}` if a file was found in the folder by a path such as `dev.csv` or `train/metadata.csv`."""
        named = _SPLIT_WORD.findall(file.relative_to(self.path).as_posix().lower()) if file != self.path else []
        return {"split": canonical_split(named[0])} if named else {}

    def refuse_columns(self, what: str) -> None:
        if self.columns:
            raise WavefeedError(f"{self.path}: is {what}, which has no columns to map. Use Corpus.with_column instead.")

    def locate(self, written: str, folder: Path) -> Path:
        """A path from a manifest. A relative one starts at `audio_root` if that was given, else at `folder`."""
        return (self.audio_root or folder) / written.strip().replace("\\", "/")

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
