"""DeepSpeech's sample database: clips and transcripts in one file."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.errors import Problem, WavefeedError
from wavefeed.media.sources import Embedded

_MAGIC = b"SAMPLEDB"
_RAW_OPUS = "application/vnd.mozilla.opus"


class SampleDatabase(Layout):
    name = "sdb"

    def recognises(self, source: Source) -> bool:
        return any(file.suffix.lower() == ".sdb" for file in _files(source))

    def rows(self, source: Source) -> Iterator[Row]:
        source.refuse_columns("an SDB file")
        for path in _files(source):
            with path.open("rb") as file:
                split = source.split_named_by(path)
                yield from (row | split for row in _rows(source, _Reader(file, path)))


def _files(source: Source) -> list[Path]:
    return source.files("*.sdb") if source.path.is_dir() else [source.path]


class _Reader:
    """Big-endian numbers, and blocks whose lengths are checked against what holds them."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file = file
        self.path = path
        self.size = os.fstat(file.fileno()).st_size

    def number(self, width: int, end: int) -> int:
        return int.from_bytes(self.file.read(self._fitting(width, end)), "big")

    def block_end(self, width: int, end: int) -> int:
        """Read a block's length, and return where the block ends."""
        return self._fitting(self.number(width, end), end) + self.file.tell()

    def damaged(self, cause: str) -> WavefeedError:
        return WavefeedError(f"{self.path}: is damaged ({cause}). Copy or build the SDB file again.")

    def _fitting(self, length: int, end: int) -> int:
        if self.file.tell() + length > end:
            raise self.damaged(f"cut short: {length} bytes are due at byte {self.file.tell()}, past the end at {end}")
        return length


def _rows(source: Source, reader: _Reader) -> Iterator[Row]:
    file, path = reader.file, reader.path
    if file.read(len(_MAGIC)) != _MAGIC:
        raise reader.damaged("it does not start with SAMPLEDB")
    try:
        schema = json.loads(file.read(reader.block_end(8, reader.size) - file.tell()))["schema"]
        contents = [column["content"] for column in schema]
        speech = contents.index("speech")
        decoder = "raw_opus" if schema[speech]["mime-type"] == _RAW_OPUS else None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise reader.damaged("its schema names no speech column") from error
    samples_end = reader.block_end(8, reader.size)
    count = reader.number(8, samples_end)
    file.seek(samples_end)
    index_end = reader.block_end(8, reader.size)
    if reader.number(8, index_end) != count or index_end - file.tell() != 8 * count:
        raise reader.damaged(f"its index does not list its {count} samples")
    for number, offset in enumerate([reader.number(8, index_end) for _ in range(count)]):
        file.seek(min(offset, samples_end))
        entry_end = reader.block_end(4, samples_end)
        parts = []
        for _ in contents:
            end = reader.block_end(4, entry_end)
            parts.append((file.tell(), end - file.tell()))
            file.seek(end)
        row: Row = {"id": f"{path.name}:{number}", "path": path, "_decoder": decoder}
        row["_content"] = Embedded(path.absolute(), *parts[speech])
        if "transcript" in contents:
            start, size = parts[contents.index("transcript")]
            file.seek(start)
            try:
                row["text"] = file.read(size).decode()
            except UnicodeDecodeError:
                source.report(Problem(str(path), None, f"sample {number}'s text is not UTF-8. Build the file again."))
                continue
        yield row
