"""Where the values of a column lie in a Parquet file, so that one can be read without the rest of its row group.

That is possible where its pages are not compressed, or compressed with Snappy. Arrow tells what the values are, and we
look for those bytes in the pages. So nothing here depends on how a page encodes them.
"""

import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.bits import SLACK_BYTES
from wavefeed.dsp.foreign import as_int
from wavefeed.dsp.jit import kernel
from wavefeed.media.parquet import parquet_file
from wavefeed.media.remote import first_byte
from wavefeed.media.snappy import BLOCK_BYTES, inflate

# But for the row group's number, these are fields of a REQUEST. The size is 0 for a value that was not found.
_FIELDS = ("group", "offset", "size", "crc32", "checked_bytes", "snappy_bytes", "skipped_bytes")
PLACE = np.dtype([(name, np.int64) for name in _FIELDS])

# The numbers of fields in a page's header, and in its part for data pages of version 2.
_SIZE, _STORED_SIZE, _VERSION_1, _VERSION_2 = 2, 3, 5, 8
_DEFINITION_BYTES, _REPETITION_BYTES, _IS_COMPRESSED = 5, 6, 7
_TRUE, _FALSE, _WHOLE_NUMBERS, _BINARY, _STRUCT = 1, 2, (4, 5, 6), 8, 12  # Thrift's compact types.
_MOST_BLOCK_BYTES = BLOCK_BYTES * 7 // 6 + 32  # What Snappy makes of a block at worst.
_LENGTH_BYTES = 4  # Usually all that lies between two values.


class _Page(NamedTuple):
    """`blocks` has the offset in the file of each of Snappy's blocks, and of their end. Else just the page's own."""

    content: bytearray
    blocks: list[int]

    def place_of(self, first: int, value: bytes) -> tuple[int, ...]:
        checks = len(value), zlib.crc32(value), len(value)
        if len(self.blocks) == 1:
            return self.blocks[0] + first, *checks, 0, 0
        offset, end = self.blocks[first // BLOCK_BYTES], self.blocks[-(-(first + len(value)) // BLOCK_BYTES)]
        return offset, *checks, end - offset, first % BLOCK_BYTES


def places_in(path: Path, column: str) -> NDArray[np.void]:
    """A PLACE for each row. The column holds bytes, or a struct with `bytes`."""
    with parquet_file(path) as file, path.open("rb") as raw:
        groups = [places_in_group(file, raw, number, column) for number in range(file.num_row_groups)]
    return np.concatenate([np.zeros(0, PLACE), *groups])


def places_in_group(file: Any, raw: Any, number: int, column: str) -> NDArray[np.void]:
    """The same for one row group, given the file both as a ParquetFile and as bytes."""
    group = file.metadata.row_group(number)
    places = np.full(group.num_rows, np.array((number, 0, 0, 0, 0, 0, 0), PLACE))
    if (chunk := _chunk_of_bytes(group, column)) and chunk.compression in ("UNCOMPRESSED", "SNAPPY"):
        values = file.read_row_group(number, [chunk.path_in_schema], use_threads=False).flatten()[0]
        for row, place in _found(values, _pages(raw, chunk)):
            places[row] = number, *place
    return places


def first_value(file: Any, raw: BinaryIO, number: int, column: str) -> bytes | None:
    """That of a row group, for which little more than itself is read. None unless it lies there plainly."""
    if (chunk := _chunk_of_bytes(file.metadata.row_group(number), column)) is None:
        return None
    raw.seek(first_byte(chunk))
    header = _struct(raw)
    details = header.get(_VERSION_2, {})
    raw.read(details.get(_DEFINITION_BYTES, 0) + details.get(_REPETITION_BYTES, 0))
    codec = chunk.compression if details.get(_IS_COMPRESSED, True) else "UNCOMPRESSED"
    if codec not in ("UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP") or _SIZE not in header:
        return None
    if codec == "SNAPPY":
        page: Any = _SnappyPage(raw)
    else:
        page = raw if codec == "UNCOMPRESSED" else pa.CompressedInputStream(raw, codec)

    def sized() -> bytes:
        size = int.from_bytes(page.read(_LENGTH_BYTES), "little")
        return bytes(page.read(size)) if size <= header[_SIZE] else b""

    leaf = next(each for each in file.schema if each.path == chunk.path_in_schema)
    if _VERSION_1 in header and leaf.max_definition_level:
        sized()  # Which values are null.
    return sized() or None


class _SnappyPage:
    """It inflates only as many blocks as are read."""

    def __init__(self, raw: BinaryIO) -> None:
        self._raw = raw
        self._left = _number(raw)
        self._stored = b""
        self._content = b""

    def read(self, size: int) -> bytes:
        while len(self._content) < size and self._left:
            self._stored += self._raw.read(_MOST_BLOCK_BYTES - len(self._stored))
            block = np.empty(min(self._left, BLOCK_BYTES), np.uint8)
            ends = np.zeros(2, np.int64)
            if not _inflate_blocks(np.frombuffer(self._stored + bytes(SLACK_BYTES), np.uint8), block, ends):
                break
            self._stored = self._stored[ends[1] :]
            self._left = self._left - len(block)
            self._content += block.tobytes()
        wanted, self._content = self._content[:size], self._content[size:]
        return wanted


def _chunk_of_bytes(group: Any, column: str) -> Any:
    chunks = map(group.column, range(group.num_columns))
    names = column, f"{column}.bytes"
    return next((each for each in chunks if each.path_in_schema in names and each.physical_type == "BYTE_ARRAY"), None)


def _found(values: pa.ChunkedArray, pages: Iterator[_Page]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Values lie in their order, but a dictionary holds each only once."""
    known: dict[bytes, tuple[int, ...]] = {}
    page = _Page(bytearray(), [])
    cursor = 0
    for row, value in enumerate(values.to_pylist()):
        while isinstance(value, bytes) and value and value not in known:
            is_next = page.content.startswith(value, cursor + _LENGTH_BYTES)
            if (first := cursor + _LENGTH_BYTES if is_next else page.content.find(value, cursor)) >= 0:
                known[value], cursor = page.place_of(first, value), first + len(value)
            elif following := next(pages, None):
                page = following
                cursor = 0
            else:
                return
        if value in known:
            yield row, known[value]


def _pages(file: BinaryIO, chunk: Any) -> Iterator[_Page]:
    """Up to the first that is not understood."""
    start = first_byte(chunk)
    file.seek(start)
    stored = io.BytesIO(file.read(chunk.total_compressed_size))
    while (header := _struct(stored)) and min(header.get(_SIZE, -1), header.get(_STORED_SIZE, -1)) >= 0:
        details = header.get(_VERSION_2, {})
        level_bytes = len(stored.read(details.get(_DEFINITION_BYTES, 0) + details.get(_REPETITION_BYTES, 0)))
        offset = start + stored.tell()
        body = stored.read(header[_STORED_SIZE] - level_bytes)
        if chunk.compression == "UNCOMPRESSED" or not details.get(_IS_COMPRESSED, True):
            yield _Page(bytearray(body), [offset])
            continue
        size = _number(elements := io.BytesIO(body))
        if size != header[_SIZE] - level_bytes:
            return
        content = bytearray(size)
        blocks = np.full(-(-size // BLOCK_BYTES) + 1, elements.tell())
        if not _inflate_blocks(
            np.frombuffer(body + bytes(SLACK_BYTES), np.uint8), np.frombuffer(content, np.uint8), blocks
        ):
            return
        yield _Page(content, (offset + blocks).tolist())


def _number(stream: BinaryIO) -> int:
    """Seven bits in each byte, the lowest first."""
    total = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(stream.read(1))
        total |= (byte & 127) << shift
        if byte < 128:
            break
    return total


def _struct(stream: BinaryIO) -> dict[int, Any]:
    """One in Thrift's compact form, up to any field of a type that page headers do not have."""
    fields: dict[int, Any] = {}
    number = 0
    while (head := int.from_bytes(stream.read(1))) >> 4:
        number = number + (head >> 4)
        kind = head & 15
        if kind in (_TRUE, _FALSE):
            fields[number] = kind == _TRUE
        elif kind in _WHOLE_NUMBERS:
            folded = _number(stream)
            fields[number] = folded >> 1 ^ -(folded & 1)
        elif kind == _BINARY:
            stream.read(_number(stream))
        elif kind == _STRUCT:
            fields[number] = _struct(stream)
        else:
            return {}
    return fields


@kernel
def _inflate_blocks(body: NDArray[np.uint8], content: NDArray[np.uint8], blocks: Integers) -> bool:
    """`blocks` begins with the place of the first in `body`, and gets those of the others."""
    for number in range(len(blocks) - 1):
        source = body[blocks[number] :]
        target = content[number * BLOCK_BYTES : (number + 1) * BLOCK_BYTES]
        used, made = inflate(
            as_int(source.ctypes.data), len(source) - SLACK_BYTES, as_int(target.ctypes.data), len(target)
        )
        if made != len(target):
            return False
        blocks[number + 1] = blocks[number] + used
    return True
