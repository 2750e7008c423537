"""The folder in which `Corpus.map` keeps its outputs. docs/frames.md describes the files.

Each finished batch is appended to its writer's journal. Once all are done, the journals become Parquet files.
"""

import contextlib
import struct
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from wavefeed.arrays import Flags
from wavefeed.corpus.mapping.batches import STAMP
from wavefeed.errors import WavefeedError
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.column import reordered
from wavefeed.system.files import atomic_write
from wavefeed.system.folders import mapped_file
from wavefeed.system.headers import read_header, write_header
from wavefeed.system.spilling import spilled

FORMAT_VERSION = 1
HEADER_NAME = "_wavefeed-map.json"  # Readers of Parquet pass over names that start with _ or a dot.
_RECORD = struct.Struct("<QQ")  # Before each batch in a journal: its bytes, and their XXH3.
_PART_BYTES, _GROUP_BYTES = 256 << 20, 16 << 20


class Outputs:
    """Its methods but for `journal` need the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def header(self) -> dict[str, Any] | None:
        if not (file := self.folder / HEADER_NAME).exists():
            if any(not each.name.startswith(".") for each in self.folder.glob("*")):
                raise WavefeedError(
                    f"{self.folder}: exists and holds no outputs of map. Give a new or an empty folder."
                )
            return None
        return read_header(
            file, file.read_bytes, FORMAT_VERSION, ("function", "audio"), remedy="Map into a new folder."
        )

    def set_header(self, header: dict[str, Any]) -> None:
        write_header(self.folder / HEADER_NAME, FORMAT_VERSION, header)

    @contextlib.contextmanager
    def journal(self) -> Iterator[Callable[[pa.Table], None]]:
        """Gives a function that keeps a batch's outputs. The file is made with the first."""
        path = self.folder / f".journal-{uuid.uuid4().hex}"

        def keep(table: pa.Table) -> None:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
                writer.write_table(table)
            content = sink.getvalue()
            with path.open("ab") as file:
                file.write(_RECORD.pack(content.size, xxhash.xxh3_64_intdigest(content)))
                file.write(content)

        try:
            yield keep
        except OSError as error:
            raise WavefeedError(f"{path}: cannot be written ({error}). Free some space, and map again.") from error

    def is_empty(self) -> bool:
        return not self._files() and next(self._journalled(), None) is None

    def are_done(self, keys: pa.Array) -> Flags:
        found = [keys_of(table) for table in (*self._parts(["id", STAMP]), *self._journalled())]
        return np.asarray(pc.is_in(keys, pa.concat_arrays([keys[:0], *found])))

    def kept(self, keys: pa.Array) -> pa.Table:
        """The outputs of a few rows, in that order. Those that are not done are left out."""
        tables = (table for each in (self._parts(), self._journalled()) for table in each)
        found = pa.concat_tables(
            [table.filter(pc.is_in(keys_of(table), keys)) for table in tables], promote_options="permissive"
        )
        return found.take(pc.index_in(keys, keys_of(found)).drop_null())

    def settle(self, ids: pa.Array, keys: pa.Array) -> None:
        """Turn the journals into Parquet, and drop what was made from older audio. Other corpora's rows stay."""

        def are_current(table: pa.Table) -> Flags:
            return np.asarray(pc.or_(pc.invert(pc.is_in(table["id"], ids)), pc.is_in(keys_of(table), keys)))

        if not (journals := sorted(self.folder.glob(".journal-*"))):
            return
        batches = list(self._journalled())
        known = [keys_of(table) for table in self._parts(["id", STAMP])]
        if batches:
            schema = self._schema([batch.schema for batch in batches])
            all_keys = pa.concat_arrays([*known, *map(keys_of, batches)])
            is_first = np.asarray(pc.index_in(all_keys, all_keys)) == np.arange(len(all_keys))
            bounds = np.cumsum([sum(map(len, known)), *map(len, batches)])
            new = (
                batch.filter(is_first[first : first + len(batch)] & are_current(batch))
                for first, batch in zip(bounds.tolist(), batches, strict=False)
            )
            self._write_parts((batch.select(schema.names).cast(schema) for batch in new), schema)
        for file, table in zip(self._files(), self._parts(["id", STAMP]), strict=True):
            if not (is_current := are_current(table)).any():
                file.unlink()
            elif not is_current.all():
                with atomic_write(file) as out:
                    pq.write_table(_read(file).filter(is_current), out)
        for journal in journals:
            journal.unlink()

    def columns(self, clips: Clips, keys: pa.Array) -> pa.Table:
        """The outputs for all of the clips' stored rows, mapped from a file that is made once."""
        digest = xxhash.xxh3_128(repr([(file.name, file.stat().st_mtime_ns) for file in self._files()]).encode())
        for part in (*keys.buffers()[1:], clips.stored_rows().tobytes(), str(len(clips.stored)).encode()):
            digest.update(part)
        if not (file := self.folder / f".columns-{digest.hexdigest()}.arrow").exists():
            for older in self.folder.glob(".columns-*"):
                older.unlink()
            schema = self._schema([])
            whole = spilled((table.select(schema.names).cast(schema) for table in self._parts()), schema)
            places = np.full(len(clips.stored), -1)
            places[clips.stored_rows()] = pc.index_in(keys, keys_of(whole))
            whole = whole.drop_columns(["id", STAMP])
            with atomic_write(file) as out, pa.ipc.new_file(out, whole.schema) as writer:
                for table in reordered(whole, places):
                    writer.write_table(table)
        return pa.ipc.open_file(mapped_file(file)).read_all()

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("part-*.parquet"))

    def _parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (_read(file, columns) for file in self._files())

    def _journalled(self) -> Iterator[pa.Table]:
        """A batch that was cut short by a kill ends its journal."""
        for path in sorted(self.folder.glob(".journal-*")):
            content = mapped_file(path)
            place = 0
            while place + _RECORD.size <= content.size:
                size, checksum = _RECORD.unpack_from(content, place)
                record = content[place + _RECORD.size :][:size]
                if xxhash.xxh3_64_intdigest(record) != checksum:
                    break
                yield pa.ipc.open_stream(record).read_all()
                place += _RECORD.size + size

    def _schema(self, others: list[pa.Schema]) -> pa.Schema:
        schemas = [*(pq.read_schema(file) for file in self._files()), *others]
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            if fewer := next((each for each in schemas if len(each) < len(schema)), None):
                raise TypeError(f"some have {fewer.names}, of {schema.names}")
        except (pa.ArrowException, TypeError) as error:
            raise WavefeedError(
                f"{self.folder}: the batches gave different outputs ({error}). Have the function return the same keys "
                "and types for all, and map into a new folder."
            ) from error
        return schema

    def _write_parts(self, batches: Iterable[pa.Table], schema: pa.Schema) -> None:
        groups = _gathered(batches)
        number = max((int(file.stem.removeprefix("part-")) for file in self._files()), default=-1)
        for group in groups:
            number += 1
            file = self.folder / f"part-{number:05}.parquet"
            with atomic_write(file) as out, pq.ParquetWriter(out, schema, write_page_checksum=True) as writer:
                writer.write_table(group)
                while out.tell() < _PART_BYTES and (more := next(groups, None)) is not None:
                    writer.write_table(more)


def keys_of(table: pa.Table) -> pa.Array:
    """What tells each row's outputs from those of other clips, and from those of its own older audio."""
    parts = [table[name].cast(pa.large_string()) for name in ("id", STAMP)]
    return pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())).combine_chunks()


def _read(file: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as opened:
            return opened.read(columns)
    except (OSError, pa.ArrowException) as error:
        raise WavefeedError(f"{file}: is damaged ({error}). Remove it, and map again for its rows.") from error


def _gathered(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """As row groups."""
    group: list[pa.Table] = []
    size_bytes = 0
    for batch in filter(len, batches):
        group.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= _GROUP_BYTES:
            yield pa.concat_tables(group)
            group = []
            size_bytes = 0
    if group:
        yield pa.concat_tables(group)
