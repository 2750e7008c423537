"""Values inside Parquet files as Arrow reads them, a row group at a time. Batches use `parquet_places.py`."""

from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers
from wavefeed.media.held import Held
from wavefeed.media.info import BadMediaError
from wavefeed.media.remote import RemoteParquet
from wavefeed.system.forking import lock_of

_KEPT: OrderedDict[tuple[Any, ...], pa.Table] = OrderedDict()  # The group that was used last comes last.
_FEWEST_KEPT, _MOST_KEPT = 8, 32  # Two blocks of `shuffle="shards"` have up to 32.
_MOST_KEPT_BYTES = 2 << 30
_GROUP_LOCKS = [object() for _ in range(256)]  # Groups share them by chance, so that their number has a limit.


class Cell(NamedTuple):
    """It opens as the file that it holds: bytes, or a struct of `bytes` or a `path`."""

    path: Path | RemoteParquet
    group: int
    row: int
    column: str

    def value(self) -> Any:
        """A pyarrow scalar, or None if the file has no such column."""
        table = _kept_group(self.path, self.group, self.column)
        if table.num_columns and self.row >= len(table):
            raise BadMediaError.changed()
        return table[0][self.row] if table.num_columns else None

    def __call__(self) -> BinaryIO:
        value = self.value()
        if value is None:
            raise BadMediaError.changed()
        held = Held([value], 0, self.row)
        if not (named := held.named_path()):
            return held()
        if isinstance(self.path, RemoteParquet):
            raise BadMediaError(f"holds no audio, only the name {named}. Download the dataset, and open the copy.")
        return (self.path.parent / named).open("rb")


def parquet_file(path: Path | RemoteParquet, parts: dict[int, Any] | None = None) -> Any:
    """`parts` are those of a remote file that have been fetched, by their offsets."""
    import pyarrow.parquet as pq  # Slow to import.

    try:
        return path.opened(parts) if isinstance(path, RemoteParquet) else pq.ParquetFile(path)
    except pa.ArrowInvalid as error:
        raise BadMediaError.damaged(error) from error


def row_group_numbers(contents: Iterable[object]) -> Integers | None:
    """For each cell, a number that it shares with its row group. None unless all are cells."""
    groups: dict[tuple[object, int], int] = {}
    numbers = []
    for content in contents:
        if not isinstance(content, Cell):
            return None
        numbers.append(groups.setdefault((content.path, content.group), len(groups)))
    return np.array(numbers, np.int64)


def _kept_group(path: Path | RemoteParquet, group: int, column: str) -> pa.Table:
    key = path, isinstance(path, Path) and path.stat().st_ctime_ns, group, column
    with lock_of(_GROUP_LOCKS[hash(key) % len(_GROUP_LOCKS)]):  # Threads that want the same group read it once.
        if (table := _KEPT.get(key)) is None:
            table = _group(path, group, column)
        with lock_of(_KEPT):
            _KEPT[key] = table
            _KEPT.move_to_end(key)
            while len(_KEPT) > _FEWEST_KEPT and (len(_KEPT) > _MOST_KEPT or _kept_bytes() > _MOST_KEPT_BYTES):
                _KEPT.popitem(last=False)
    return table


def _kept_bytes() -> int:
    return sum(table.get_total_buffer_size() for table in _KEPT.values())


def _group(path: Path | RemoteParquet, group: int, column: str) -> pa.Table:
    chunk = path.chunk(group, column) if isinstance(path, RemoteParquet) else None
    with parquet_file(path, {chunk.start: chunk.cached()} if chunk and chunk.size else None) as file:
        try:
            return file.read_row_group(group, [column], use_threads=False)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise BadMediaError.damaged(error) from error
