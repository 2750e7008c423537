"""A column of an `Audio`'s row."""

from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.engine.job import Job
from wavefeed.errors import WavefeedError
from wavefeed.fields.field import Field, Output, Site
from wavefeed.fields.joined_text import joined_texts, refuse_cropped_parts, speaking_reads
from wavefeed.fields.sound import sound_at
from wavefeed.limits import MOST_FLOAT32
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.frames import is_frames
from wavefeed.stores.tables.tables import column_of
from wavefeed.stores.tables.tags import is_list


class ColumnValues(Output):
    """Numbers and lists of them become arrays, values with `classes` become indices, and the rest become lists."""

    def __init__(self, site: Site, audio: Field, name: str, classes: Sequence[Any] | None, as_lists: bool) -> None:
        super().__init__(site)
        if isinstance(classes, str | Set | Mapping):
            raise WavefeedError(f"The classes of column {name!r} must be a list, in the order of their indices.")
        self._sound = sound_at(site, audio)
        self._name = name
        self._classes = classes
        self._read = self._sound.read
        self.follows_time = self._is_joined = name == "text" and self._sound.is_composed and classes is None
        self._as_lists = checks.flag("as_lists", as_lists)
        self.identity = "column", name

    @property
    def suffixes(self) -> Sequence[str]:
        return [*(self.padding.suffixes if self._holds_arrays else [""]), *["_counts"] * self._read.is_listed]

    def prepare(self) -> None:
        if is_frames(self._column.type):
            raise WavefeedError(f"The column {self._name!r} holds frames. Ask for audio.frames({self._name!r}).")
        if self._holds_arrays and (row := self._column.first_missing()) is not None:
            raise self._lacking(row, "no value")
        if self._is_joined:
            refuse_cropped_parts(self._sound)
        self._numbers  # noqa: B018

    def values(self, job: Job) -> dict[str, Any]:
        rows, _, spread = job.once(self._read.picks)
        if self._is_joined:
            return {"": joined_texts(self._sound, job)}
        if self._holds_arrays:
            return spread.shaped(self._arrays(rows))
        return spread.shaped({"": self._column.listed(rows) if self._numbers is None else self._numbers[rows]})

    @cached_property
    def _clips(self) -> Clips:
        read = speaking_reads(self._sound)[0] if self._is_joined else self._read
        return read.catalogue.holder_of(self._name)

    @cached_property
    def _column(self) -> Any:
        return self._clips.column(self._name)

    @cached_property
    def _holds_arrays(self) -> bool:
        kind = self._column.type
        while is_list(kind):
            kind = kind.value_type
        return is_list(self._column.type) and _dtype_of(kind) is not None and not self._as_lists

    @cached_property
    def _numbers(self) -> Any:
        """One for each clip, or None if the column holds something else."""
        if self._classes is not None:
            return self._indices()
        if (dtype := _dtype_of(self._column.type)) is None:
            return None
        if (missing := self._column.first_missing()) is not None:
            raise self._lacking(missing, "no value")
        numbers = self._column.numpy(lambda values: values.fill_null(pa.scalar(False).cast(self._column.type)))
        if dtype is np.float32 and not (is_finite := np.abs(numbers) <= MOST_FLOAT32).all():
            raise self._lacking(int(is_finite.argmin()), "no finite value")
        if numbers.dtype == np.uint64 and (is_too_large := numbers >= 2**63).any():
            raise self._lacking(int(is_too_large.argmax()), "no value that fits int64")
        return np.asarray(numbers, dtype)

    def _indices(self) -> Any:
        try:
            options = pc.SetLookupOptions(column_of(self._name, self._classes or ()))
            indices = self._column.numpy(lambda values: pc.index_in(values, options=options).fill_null(-1))
        except pa.ArrowException as error:
            kind = self._column.type
            raise WavefeedError(f"The classes of column {self._name!r} must be of its type, {kind}.") from error
        if indices.min() < 0:
            row = int(indices.argmin())
            raise self._lacking(row, f"{self._column[row]!r}, which is not among the given classes,")
        return indices.astype(np.int64)

    def _arrays(self, rows: Any) -> dict[str, Any]:
        """Lists of lists are arrays with more axes. Only the innermost may differ in length from row to row."""
        values = self._column.take(rows)
        owners = np.arange(len(rows))
        shape: list[int] = []
        while True:
            lengths = np.asarray(pc.list_value_length(values).fill_null(0), np.int64)
            values = pc.list_flatten(values)
            parents = owners
            owners = np.repeat(owners, lengths)
            if not is_list(values.type):
                break
            if (is_odd := lengths != lengths[0]).any() or not lengths[0]:
                raise self._lacking(rows[parents[is_odd.argmax()]], "another shape than its batch's first clip")
            shape.append(int(lengths[0]))
        by_line = lengths.reshape(len(rows), -1)
        if (is_ragged := (by_line != by_line[:, :1]).any(axis=1)).any():
            raise self._lacking(rows[is_ragged.argmax()], "lists of different lengths")
        numbers = values.to_numpy(zero_copy_only=False)  # A missing number is NaN, or None among flags.
        if values.null_count or not (np.abs(numbers.astype(float)) <= MOST_FLOAT32).all():
            raise self._lacking(rows[owners[np.isfinite(numbers.astype(np.float32)).argmin()]], "no finite value")
        lines = np.repeat(np.arange(len(lengths)) % by_line.shape[1], lengths)
        joined = numbers[lines.argsort(kind="stable")].astype(_dtype_of(values.type)).reshape(*shape, -1)
        return self.padding.filled(joined, by_line[:, 0].copy())

    def _lacking(self, row: int, cause: str) -> WavefeedError:
        clip = self._clips.column("id")[row]
        return WavefeedError(f"Clip {clip} has {cause} in column {self._name!r}. Add it, or filter the clip out.")


def _dtype_of(kind: pa.DataType) -> Any:
    if pa.types.is_integer(kind):
        return np.int64
    return np.float32 if pa.types.is_floating(kind) else np.bool_ if pa.types.is_boolean(kind) else None
