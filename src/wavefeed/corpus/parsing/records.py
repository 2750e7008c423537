"""A manifest's lines as Arrow strings, and the fields that were parsed from them."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.parsing.layout import MOST_LINE_CHARACTERS, Row, Source
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.values import WHITESPACE, Values, flags, kept, listed

MOST_OPTIONAL_KEYS = 500
SEVERAL_FILES = "names several audio files for one clip. Save them as one file, or give each a row."
ZIPPED = "points into a ZIP file, as fairseq packs features and audio. List the audio files themselves."
HALF_CHARACTER = "has an escape such as \\ud800, which is half a character. Write the whole character."

_BLOCK_CHARACTERS = 1 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")

Fault = tuple[int, str]  # A bad line's number, and its cause and remedy.


class Records(NamedTuple):
    """A manifest's fields by column. A record is one clip's line, or lines if a field is quoted.

    Attributes:
        lines: Each record's line, from 1.
        given: For each field that some records lack, which ones have it. A JSON null counts.
        faults: Lines that gave no record, and have yet to be rejected.
    """

    lines: Integers
    fields: dict[str, Values]
    given: dict[str, Flags]
    faults: list[Fault]

    def has(self, name: str) -> Flags:
        return self.given[name] if name in self.given else np.full(len(self.lines), name in self.fields)

    def kept(self, wanted: Flags) -> "Records":
        fields = {name: kept(values, wanted) for name, values in self.fields.items()}
        given = {name: each[wanted] for name, each in self.given.items()}
        return Records(self.lines[wanted], fields, given, self.faults)

    def rows(self) -> Iterator[tuple[int, Row]]:
        values = zip(*map(listed, self.fields.values()), strict=True)
        return zip(self.lines.tolist(), (dict(zip(self.fields, each, strict=True)) for each in values), strict=True)

    def reject(self, source: Source, manifest: Path, more: Iterable[Fault] = ()) -> None:
        """Report the faults, and more of them, in the order of their lines."""
        for number, cause in sorted([*self.faults, *more]):
            source.reject(manifest, number, cause)

    def reject_where(self, source: Source, manifest: Path, faults: Mapping[str, Flags]) -> Flags:
        """The same, given the records that have each cause. The first cause counts. Returns the good records."""
        is_bad = np.logical_or.reduce(list(faults.values()))
        causes = ((row, next(cause for cause in faults if faults[cause][row])) for row in np.flatnonzero(is_bad))
        self.reject(source, manifest, ((int(self.lines[row]), cause) for row, cause in causes))
        return np.asarray(~is_bad)


def line_blocks(source: Source, manifest: Path) -> Iterator[tuple[Integers, pa.StringArray]]:
    """All lines and their numbers, a megabyte at a time. Each line ends in a line feed."""
    is_plain = manifest.suffix.lower() != ".gz" and codecs.lookup(source.encoding).name.startswith("utf-8")
    first = 1
    with manifest.open(encoding=source.encoding) if is_plain else io.StringIO(source.text(manifest), None) as file:
        try:
            while text := file.read(_BLOCK_CHARACTERS) + file.readline(MOST_LINE_CHARACTERS + 1):
                content = (text if text.endswith("\n") else f"{text}\n").encode()
                bounds = np.r_[0, np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1].astype(np.int32)
                if np.diff(bounds).max() > MOST_LINE_CHARACTERS:
                    source.all_lines(manifest)  # Raises, unless characters of several bytes made it look long.
                lines = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(content))
                yield np.arange(first, first + len(lines)), lines
                first += len(lines)
        except UnicodeDecodeError:
            source.text(manifest)  # Raises, and names the line.
            raise


def keys_of(rows: Sequence[Row], place: object) -> list[str]:
    """In order. Each becomes a column for all rows, so a new key in every row would take quadratic time."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if len(keys) > MOST_OPTIONAL_KEYS + max(map(len, rows), default=0):
        raise WavefeedError(
            f"{place}: its rows have {len(keys):,} different keys, such as {keys[-1]!r:.60}. The limit is "
            f"{MOST_OPTIONAL_KEYS} more than the longest row has. Put what varies into values, not into keys."
        )
    return keys


def has_half_characters(columns: Mapping[str, Values], count: int) -> Flags:
    """Which rows' texts do. Arrow holds no such text, so only lists can."""
    values = columns.get("text")
    if not isinstance(values, list):
        return np.zeros(count, bool)
    return np.array([isinstance(text, str) and bool(_SURROGATE.search(text)) for text in values], bool)


def are_zipped(paths: Values) -> Flags:
    if isinstance(paths, list) or paths.type != pa.string():
        return np.zeros(len(paths), bool)
    return flags(pc.match_substring_regex(paths, r"\.zip:\d+:\d+$"))


def trimmed(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(strings, WHITESPACE)


def end_to_end(lines: pa.StringArray) -> pa.BufferReader:
    """The lines as a file, for Arrow's parsers."""
    _, offsets, content = lines.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
    return pa.BufferReader(content[first:last])
