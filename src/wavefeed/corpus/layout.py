"""How a way of arranging a corpus on disk is described."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from wavefeed.errors import Problem, WavefeedError

Row = dict[str, Any]

_LINE_BREAK = re.compile(r"\r\n|\r|\n")  # Not str.splitlines, which also breaks at characters that transcripts hold.
_HEAD_BYTES = 1 << 16


def canonical_split(name: str) -> str:
    return "dev" if name in ("valid", "validation") else name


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
        try:
            text = manifest.read_bytes().decode(self.encoding)
        except UnicodeDecodeError as error:
            line = len(_LINE_BREAK.split(error.object[: error.start].decode(self.encoding, "replace")))
            raise WavefeedError(
                f"{manifest}:{line}: is not {self.encoding} text ({error.reason}). "
                'Name the encoding that it was saved in, such as encoding="cp1252" or "utf-16".'
            ) from error
        return ((number, line) for number, line in enumerate(_LINE_BREAK.split(text), 1) if line.strip())

    def first_line(self, manifest: Path) -> str:
        """The first line that is not blank, for recognising a layout; empty if there is no such file."""
        if not manifest.is_file():
            return ""
        with manifest.open("rb") as file:
            return _LINE_BREAK.split(file.read(_HEAD_BYTES).decode(self.encoding, "replace").lstrip(), 1)[0]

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
