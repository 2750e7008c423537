"""Audio files and Parquet files on object storage."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from wavefeed.media.info import BadMediaError
from wavefeed.system.finding import Located
from wavefeed.system.ranges import ByteRange, RangedFile, fetched_together

_MOST_UNCACHED_BYTES = 4 << 20  # Each download searches the cache, which millions of small files would make slow.
_TAIL_BYTES = 4096  # Enough for a short footer.


class RemoteFile(NamedTuple):
    """It opens as the whole file."""

    file: Located

    @property
    def whole(self) -> ByteRange:
        return ByteRange.whole(self.file)

    @property
    def is_cached(self) -> bool:
        return self.whole.size > _MOST_UNCACHED_BYTES

    def __call__(self) -> BinaryIO:
        reader: BinaryIO = pa.BufferReader(self.whole.cached() if self.is_cached else self.whole.fetched())
        return reader


@dataclass(frozen=True)
class RemoteParquet:
    """Its footer is kept as bytes, which take a tenth of the memory of the parsed one."""

    file: Located
    # Not cached properties: before Python 3.12, all files would wait for each other at one lock.
    _known: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return str(self.file)

    def opened(self, parts: dict[int, Any] | None = None) -> Any:
        """A pyarrow ParquetFile, which requests whatever is not among these parts."""
        import pyarrow.parquet as pq  # Slow to import.

        metadata = pq.read_metadata(pa.BufferReader(self._footer))
        return pq.ParquetFile(RangedFile(self.file, parts), metadata=metadata, pre_buffer=False)

    def chunk(self, group: int, column: str) -> ByteRange:
        """Where a row group has a column. It is empty if there is no such column."""
        return ByteRange(self.file, *self._chunks[group].get(column, (0, 0)))

    def fetched(self, columns: Collection[str]) -> dict[int, bytes]:
        """These columns of all row groups, by their offsets. Neighbours are asked for as one."""
        joined: list[ByteRange] = []
        for start, size in sorted(each[name] for each in self._chunks for name in columns if name in each):
            if joined and joined[-1].start + joined[-1].size == start:
                joined[-1] = joined[-1]._replace(size=joined[-1].size + size)
            else:
                joined.append(ByteRange(self.file, start, size))
        return dict(zip((each.start for each in joined), fetched_together(joined), strict=True))

    @property
    def _footer(self) -> Any:
        return self._known.get("footer") or self._known.setdefault("footer", self._fetched_footer())

    @property
    def _chunks(self) -> Any:
        return self._known.get("chunks") or self._known.setdefault("chunks", self._found_chunks())

    def _fetched_footer(self) -> bytes:
        """A file ends with its footer, the footer's size in four bytes, and `PAR1`."""
        if self.file.status is None:
            raise BadMediaError("does not exist. Check the URL.")
        file_bytes = self.file.status.bytes
        tail = ByteRange(self.file, max(0, file_bytes - _TAIL_BYTES), min(file_bytes, _TAIL_BYTES)).fetched()
        size = int.from_bytes(tail[-8:-4], "little") + 8
        if not tail.endswith(b"PAR1") or size > file_bytes:
            raise BadMediaError.damaged("it does not end as Parquet does")
        rest = ByteRange(self.file, file_bytes - size, max(0, size - len(tail))).fetched()
        return b"PAR1" + (rest + tail)[-size:]

    def _found_chunks(self) -> list[dict[str, tuple[int, int]]]:
        """For each row group, the offset and size of each column with all its fields."""
        file = self.opened()
        names = [path[0] for path in file.reader.column_paths]
        chunks: list[dict[str, tuple[int, int]]] = []
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            own: dict[str, tuple[int, int]] = {}
            chunks.append(own)
            for number, name in enumerate(names):
                start = first_byte(leaf := group.column(number))
                first = own.get(name, (start, 0))[0]
                own[name] = first, max(0, start + leaf.total_compressed_size - first)
        return chunks


def first_byte(chunk: Any) -> int:
    return int(min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset))
