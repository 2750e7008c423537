"""Labels in time as a column: for each row a list of `start`, `end`, `label` and any values, sorted by start.

Times are seconds from the row's start. An event that reaches beyond the row keeps its own times, which shows that it
was cut.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.sampling.windows import Windows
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


def within_rows(events: pa.StructArray, spans: Integers, starts: Reals, ends: Reals, is_absent: Any) -> pa.ListArray:
    """For each row, those of its span of the events that overlap it, with times from its start. Spans are sorted."""
    begun, ended = (events.field(name).to_numpy() for name in ("start", "end"))
    firsts, stops = spans[:, 0].copy(), spans[:, 1].copy()
    _narrow(begun.copy(), ended.copy(), np.lexsort((stops, firsts)), starts, ends, firsts, stops, np.empty(len(events)))
    counts = Windows(stops - firsts)
    rows, steps = counts.locate(np.arange(counts.total))
    numbers = firsts[rows] + steps
    is_heard = (ended[numbers] - starts[rows] > 1e-9) | (begun[numbers] >= starts[rows])
    rows = rows[is_heard]
    numbers = numbers[is_heard]
    fields = dict(zip(events.type.names, events.take(numbers).flatten(), strict=True))
    fields |= {"start": begun[numbers] - starts[rows], "end": ended[numbers] - starts[rows]}
    offsets = np.append(0, np.bincount(rows, minlength=len(spans)).cumsum()).astype(np.int32)
    values = pa.StructArray.from_arrays(fields.values(), list(fields))
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(is_absent, pa.bool_()))


@kernel
def _narrow(
    begun: Reals,
    ended: Reals,
    order: Integers,
    starts: Reals,
    ends: Reals,
    firsts: Integers,
    stops: Integers,
    reach: Reals,
) -> None:
    """Each row's span to the events that may overlap it. In `order`, the rows that share a span come together."""
    known = -1, -1
    for row in order:
        first = firsts[row]
        stop = stops[row]
        for number in range(first, stop if known != (first, stop) else first):
            reach[number] = max(ended[number], reach[number - 1]) if number > first else ended[number]
        known = first, stop
        firsts[row] = first + _count_below(reach[first:stop], starts[row])
        stops[row] = max(firsts[row], first + _count_below(begun[first:stop], ends[row]))


@subroutine
def _count_below(ascending: Reals, value: float) -> int:
    low = 0
    high = len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
