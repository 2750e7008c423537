"""Which rows of a corpus an annotation's id names."""

import enum
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from wavefeed.corpus.events.marks import Annotation, bad
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES


class Rule(enum.Enum):
    """In the order in which they are tried."""

    RECORDING = enum.auto()
    FILE = enum.auto()  # The id is the end of the rows' path.
    ID = enum.auto()
    TRACK = enum.auto()
    ENDS_WITH_ID = enum.auto()  # As `audio/a` does for the row `a`.


class RowFinder:
    def __init__(self, values_of: Callable[[str], list[Any]], *, by_id_alone: bool) -> None:
        self._paths = [_without_suffix(path) for path in values_of("path")]
        keys = {name: values_of(name) for name in ("id", "recording", "track")}
        keys["stem"] = [path.rpartition("/")[2] for path in self._paths]
        self._rows = {name: defaultdict[Any, list[int]](list) for name in keys}
        for name in ["id"] if by_id_alone else keys:
            for row, value in enumerate(keys[name]):
                self._rows[name][value].append(row)

    def rows_named(self, annotation: Annotation) -> tuple[Rule, list[int]]:
        name = _without_suffix(written := str(annotation.recording))

        def having(column: str) -> list[int]:
            return self._rows[column].get(written) or self._rows[column].get(name, [])

        if rows := having("recording"):
            return Rule.RECORDING, rows
        own, alike = having("id"), self._rows["stem"].get(name.rpartition("/")[2], [])
        files = [row for row in alike if f"/{self._paths[row]}".endswith(f"/{name.lstrip('/')}")]
        if own:  # Parts of a file that have no ids of their own are `a`, `a#2` and so on, and `a` means them all.
            files = [row for row in files if self._paths[row] == self._paths[own[0]]]
        if len(paths := sorted({self._paths[row] for row in files})) > 1 and not having("track"):
            cause = f"the id {written!r} fits {paths[0]} and {paths[1]}. Use the corpus's ids."
            raise bad(annotation.file, annotation.line(0), cause)
        for rule, rows in ((Rule.FILE, files * (len(paths) == 1)), (Rule.ID, own), (Rule.TRACK, having("track"))):
            if rows:
                return rule, rows
        endings = (name.split("/", count)[-1] for count in range(1, name.count("/") + 1))
        return Rule.ENDS_WITH_ID, next(filter(None, map(self._rows["id"].get, endings)), [])


def _without_suffix(name: str) -> str:
    name = name.replace("\\", "/")
    return name.removesuffix(PurePosixPath(name).suffix) if name.lower().endswith(LISTED_SUFFIXES) else name
