"""A manifest's lines as Arrow strings, and the fields that were parsed from them."""

import codecs
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.layouts.layout import MOST_LINE_CHARACTERS, Row, Source
from wavefeed.tables.values import WHITESPACE, Values, kept, listed

_BLOCK_CHARACTERS = 1 << 20

Fault = tuple[int, str]  # A bad line's number, and its cause and remedy.


class Records(NamedTuple):
    """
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


def trimmed(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(strings, WHITESPACE)


def end_to_end(lines: pa.StringArray) -> pa.BufferReader:
    """The lines as a file, for Arrow's parsers."""
    _, offsets, content = lines.buffers()
    first, last = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
    return pa.BufferReader(content[first:last])
