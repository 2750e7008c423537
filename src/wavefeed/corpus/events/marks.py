"""Events as their files give them, before they belong to rows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.corpus.parsing.delimited import seconds_in
from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import BadFileError, Problem, WavefeedError
from wavefeed.stores.tables.events import LINE_FIELD, as_column
from wavefeed.stores.tables.values import Values, filled, grouped, repeated, texts, value_at

NO_CHANNEL = -1


class Marks(NamedTuple):
    """A file's events as columns, with their times as written.

    Attributes:
        recordings: None if all belong to the recording that the file is named after.
        ends_are_durations: Whether `ends` count from the starts.
    """

    lines: Any
    starts: Values
    ends: Values
    labels: Values
    recordings: "Values | None" = None
    values: Mapping[str, Values] = {}
    channels: Integers | None = None
    ends_are_durations: bool = False

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[Any, ...]]) -> "Marks":
        """From each event's line, start, end and label, and perhaps its recording."""
        return cls(*(map(list, zip(*rows, strict=True)) if rows else ([], [], [], [])))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Annotations:
    """Each has the events of one recording, or of one of its channels, from one file.

    Attributes:
        heads: Each one's `file`, its `recording` unless that is the file's own, and its `channel`. `is_in_seconds`
            says that its times are so for certain, as MIDI's are.
        events: Those of each lie together, in the order of their starts.
        bounds: Where those of each begin, and where the last end.
    """

    heads: pa.Table
    events: pa.StructArray
    bounds: Integers

    @classmethod
    def of(cls, file: object, events: pa.StructArray, *, is_in_seconds: bool = False) -> "Annotations":
        return cls(_heads(file, [None], [NO_CHANNEL], is_in_seconds), events, np.array([0, len(events)]))

    @classmethod
    def joined(cls, parts: Sequence["Annotations"]) -> "Annotations":
        if len(parts) == 1:
            return parts[0]
        try:
            events = as_column([part.events for part in parts]).values
        except pa.ArrowException as error:
            raise WavefeedError(f"The events have a value of two kinds ({error}). Give it one type.") from error
        counts = np.concatenate([[0], *(part.counts for part in parts)])
        return cls(pa.concat_tables(part.heads for part in parts).combine_chunks(), events, counts.cumsum())

    def __len__(self) -> int:
        return len(self.heads)

    def named(self, recording: str) -> "Annotations":
        """With this recording for those that have none."""
        return Annotations(
            self.heads.set_column(1, "recording", self.heads[1].fill_null(recording)), self.events, self.bounds
        )

    @functools.cached_property
    def counts(self) -> Integers:
        return np.diff(self.bounds)

    @functools.cached_property
    def last_ends(self) -> Reals:
        """0 without events."""
        ends = np.maximum.reduceat(np.append(self.events.field("end"), 0), self.bounds[:-1])
        return np.where(self.counts > 0, ends, 0)

    def events_of(self, number: int) -> pa.StructArray:
        return self.events[self.bounds[number] : self.bounds[number + 1]]

    def recording(self, number: int) -> str:
        return str(self.heads["recording"][number].as_py())

    def problem(self, number: int, cause: str, event: int = 0) -> Problem:
        has_lines = self.counts[number] and LINE_FIELD in self.events.type.names
        line = self.events_of(number).field(LINE_FIELD)[event].as_py() if has_lines else None
        return Problem(self.heads["file"][number].as_py(), line, cause)


@dataclass(frozen=True)
class Reading:
    """`Corpus.with_events` describes these."""

    name: str = ""
    tier: str | None = None
    sustain: bool | int = True
    unit_seconds: float = 1.0
    encoding: str = "utf-8-sig"
    times: str = "recording"
    columns: Mapping[str, int | str] = field(default_factory=dict)

    def source(self, file: Path) -> Source:
        return Source(file, (), {}, None, self.encoding, "raise")


def bad(file: object, line: int | None, cause: str) -> BadFileError:
    return BadFileError(Problem(str(file), line, cause))


def annotations_of(file: object, marks: Marks, unit_seconds: float) -> Annotations:
    """Checked, and by recording. A mark with no start and no label only says that its recording was annotated."""
    lines = np.asarray(marks.lines, np.int32)
    labels = texts(marks.labels).fill_null("")
    is_event = filled(marks.starts) | filled(labels)
    starts, ends = _checked_times(file, marks, is_event)
    channels = np.full(len(lines), NO_CHANNEL) if marks.channels is None else marks.channels
    if marks.recordings is None or not len(lines):
        owners = np.zeros(len(lines), np.int64)
        heads = _heads(file, [None], [NO_CHANNEL], False)
    else:
        keys = recordings = texts(marks.recordings).fill_null("None")
        if (channels != NO_CHANNEL).any():
            keys = pc.binary_join_element_wise(recordings, pa.array(channels).cast(pa.string()), " ")
        codes, is_first = grouped(keys)
        owners = codes.astype(np.int64)
        heads = _heads(file, recordings.filter(is_first), channels[is_first], False)
    fields = {"start": starts * unit_seconds, "end": ends * unit_seconds, "label": labels.combine_chunks()}
    try:
        fields |= {name: pa.array(each) for name, each in marks.values.items()}
    except (pa.ArrowException, OverflowError) as error:
        raise bad(file, None, f"its events have a value of two kinds ({error}). Give it one type.") from error
    fields[LINE_FIELD] = lines
    order = np.lexsort((starts, owners))
    events = pa.table(fields).to_struct_array().combine_chunks().take(order[is_event[order]])
    return Annotations(heads, events, np.append(0, np.bincount(owners[is_event], minlength=len(heads)).cumsum()))


def _heads(file: object, recordings: Any, channels: Any, is_in_seconds: bool) -> pa.Table:
    return pa.table(
        {
            "file": repeated(str(file), len(channels)),
            "recording": texts(recordings),
            "channel": np.asarray(channels, np.int64),
            "is_in_seconds": np.full(len(channels), is_in_seconds),
        }
    )


def _checked_times(file: object, marks: Marks, is_event: Flags) -> tuple[Reals, Reals]:
    starts, ends = _seconds(marks.starts), _seconds(marks.ends)
    if marks.ends_are_durations:
        ends = np.round(starts + ends, 9)
    is_good = (starts >= 0) & (starts <= ends) & np.isfinite(ends)
    for row in np.flatnonzero(is_event & ~is_good)[:1].tolist():
        raise bad(file, int(marks.lines[row]), _fault(marks, row, starts[row], ends[row]))
    return starts, ends


def _fault(marks: Marks, row: int, start: float, end: float) -> str:
    for written, seconds in ((value_at(marks.starts, row), start), (value_at(marks.ends, row), end)):
        if written in (None, ""):
            return "lacks a time. Give the event its start and its end."
        if not np.isfinite(seconds):
            return f"has the time {written!r}, which is no number. Write seconds, as in 1.5."
    fault = f"ends at {end:g}, before its start at {start:g}" if end < start else f"starts before 0, at {start:g}"
    remedy = 'If its second field is no end, say what the fields are, as in columns={"start": 0, "label": 1}.'
    return f"the event {fault}. Give its start, and then its end rather than its duration. {remedy}"


def _seconds(written: Values) -> Reals:
    """Audacity writes a decimal comma in some languages."""
    if isinstance(written, list):
        return seconds_in([each.replace(",", ".") if isinstance(each, str) else each for each in written])
    try:
        return np.asarray(written.cast(pa.float64()))
    except pa.ArrowException:
        return _seconds(written.to_pylist())
