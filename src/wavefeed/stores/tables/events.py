"""Labels in time as a column: for each row a list of `start`, `end`, `label` and any values, sorted by start.

Times are seconds from the row's start. An event that reaches beyond the row keeps its own times, which shows that it
was cut.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.stores.tables.tables import CORE_COLUMNS

LINE_FIELD = "line"  # Of the file that the event was read from. The column `<name>_file` names that file.
NO_VALUES = ("start", "end", "label", LINE_FIELD)
DRUMS_LABEL = "drums"
SILENCES = ("", "<eps>", "<sil>", "sil", "sp")  # As Kaldi and the Montreal Forced Aligner write pauses.

_USUAL_COLUMNS = (*CORE_COLUMNS, "text", "speaker", "language", "gender", "split", "label", "recording", "start", "end")


def is_events(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)):
        return False
    kinds = {field.name: field.type for field in kind.value_type}
    are_times = all(pa.types.is_floating(kinds.get(name, pa.null())) for name in ("start", "end"))
    return are_times and kinds.get("label") == pa.string()


def event_names(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if is_events(field.type)]


def file_column(name: str) -> str:
    return f"{name}_file"


def free_name(name: str, taken: Collection[str] = ()) -> str:
    """For events that a layout brings, which must not take the place of a column that tasks read."""
    return f"{name}_events" if name in (*taken, *_USUAL_COLUMNS) else name


def event_columns(table: pa.Table) -> set[str]:
    """With those that name their files."""
    return {column for name in event_names(table) for column in (name, file_column(name))}


def events_of(start: Any, end: Any, label: Any, values: Mapping[str, Any] | None = None) -> pa.StructArray:
    times = {"start": pa.array(start, pa.float64()), "end": pa.array(end, pa.float64())}
    fields = (
        times
        | {"label": pa.array(label, pa.string())}
        | {name: pa.array(each) for name, each in (values or {}).items()}
    )
    events = pa.StructArray.from_arrays(fields.values(), list(fields))
    return events.take(np.argsort(times["start"], kind="stable"))


def as_column(rows: Sequence[pa.StructArray | None]) -> pa.ListArray:
    """None stands for a row that was not annotated."""
    tables = [pa.Table.from_struct_array(events_of([], [], []))]
    tables += [pa.Table.from_struct_array(each) for each in rows if each is not None]
    joined = pa.concat_tables(tables, promote_options="permissive").to_struct_array()
    offsets = np.cumsum([0, *(0 if each is None else len(each) for each in rows)], dtype=np.int32)
    absent = pa.array([each is None for each in rows], pa.bool_())
    return pa.ListArray.from_arrays(offsets, joined.combine_chunks(), mask=absent)


def overlapping(events: pa.StructArray, reach: Any, first_seconds: float, seconds: float) -> pa.StructArray:
    """Those in a part of a recording, with times from its start. `reach` is the running maximum of their ends."""
    starts, end_seconds = events.field("start").to_numpy(), first_seconds + seconds
    first = int(reach.searchsorted(first_seconds))
    some = events[first : max(first, int(starts.searchsorted(end_seconds)))]
    start, end = (some.field(name).to_numpy() - first_seconds for name in ("start", "end"))
    fields = dict(zip(some.type.names, some.flatten(), strict=True)) | {"start": start, "end": end}
    return pa.StructArray.from_arrays(fields.values(), list(fields)).filter((end > 1e-9) | (start >= 0))
