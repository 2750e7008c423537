"""Values inside Parquet files, which can be read only a row group at a time."""

import functools
import io
import threading
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from wavefeed.media.info import BadMediaError

_READING = threading.Lock()  # So that threads which want the same group read it once.


class Cell(NamedTuple):
    """It opens as the file that it holds: bytes, or a struct of `bytes` or a `path`."""

    path: Path
    group: int
    row: int
    column: str

    def value(self) -> Any:
        """A pyarrow scalar, or None if the file has no such column."""
        with _READING:
            table = _group(self.path, self.path.stat().st_ctime_ns, self.group, self.column)
        if table.num_columns and self.row >= len(table):
            raise BadMediaError.changed()
        return table[0][self.row] if table.num_columns else None

    def __call__(self) -> BinaryIO:
        value = self.value()
        if value is None:
            raise BadMediaError.changed()
        value = value.as_py()
        if isinstance(value, dict) and value["bytes"] is None and value.get("path"):
            return (self.path.parent / str(value["path"])).open("rb")
        return io.BytesIO((value["bytes"] if isinstance(value, dict) else value) or b"")


def parquet_file(path: Path) -> Any:
    import pyarrow.parquet as pq  # Slow to import.

    try:
        return pq.ParquetFile(path)
    except pa.ArrowInvalid as error:
        raise BadMediaError.damaged(error) from error


@functools.lru_cache(maxsize=8)
def _group(path: Path, changed_ns: int, group: int, column: str) -> pa.Table:
    with parquet_file(path) as file:
        try:
            return file.read_row_group(group, [column], use_threads=False)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise BadMediaError.damaged(error) from error
