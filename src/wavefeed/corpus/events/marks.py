"""Events as their files give them, before they belong to rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import BadFileError, Problem
from wavefeed.stores.tables.events import LINE_FIELD, events_of


class Mark(NamedTuple):
    """One event, with its times as written. Without a `start`, it only says that its recording was annotated."""

    line: int
    recording: str | None  # None is the one that the file is named after.
    start: Any = None
    end: Any = None
    label: Any = None
    values: dict[str, Any] | None = None
    channel: int | None = None


class Annotation(NamedTuple):
    """The events of one recording, or of one of its channels, from one file."""

    file: str
    recording: str | None
    channel: int | None
    events: pa.StructArray
    is_in_seconds: bool = False  # For certain, as MIDI's are.

    def line(self, event: Any) -> int | None:
        has_lines = len(self.events) and LINE_FIELD in self.events.type.names
        return self.events.field(LINE_FIELD)[event].as_py() if has_lines else None


@dataclass(frozen=True)
class Reading:
    """`Corpus.with_events` describes these."""

    name: str = ""
    tier: str | None = None
    sustain: bool | int = True
    unit_seconds: float = 1.0
    encoding: str = "utf-8-sig"
    times: str = "recording"

    def source(self, file: Path) -> Source:
        return Source(file, (), {}, None, self.encoding, "raise")


def bad(file: object, line: int | None, cause: str) -> BadFileError:
    return BadFileError(Problem(str(file), line, cause))


def seconds_of(file: object, line: int, written: Any) -> float:
    """Audacity writes a decimal comma in some languages."""
    try:
        number = float(written.replace(",", ".") if isinstance(written, str) else written)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if written in (None, ""):
        raise bad(file, line, "lacks a time. Give the event its start and its end.")
    if not math.isfinite(number):
        raise bad(file, line, f"has the time {written!r}, which is no number. Write seconds, as in 1.5.")
    return number


def annotations_of(file: object, marks: Iterable[Mark], unit_seconds: float) -> list[Annotation]:
    """Checked, and by recording."""
    groups: dict[tuple[str | None, int | None], list[Mark]] = {}
    for mark in marks:
        own = groups.setdefault((mark.recording, mark.channel), [])
        if mark.start is None:
            continue
        start, end = (seconds_of(file, mark.line, each) for each in (mark.start, mark.end))
        if not 0 <= start <= end:
            fault = (
                f"ends at {end:g}, before its start at {start:g}" if end < start else f"starts before 0, at {start:g}"
            )
            raise bad(file, mark.line, f"the event {fault}. Give its start, and then its end rather than its duration.")
        own.append(mark._replace(start=start * unit_seconds, end=end * unit_seconds))
    return [Annotation(str(file), *key, _events(own)) for key, own in groups.items()]


def _events(marks: list[Mark]) -> pa.StructArray:
    names = dict.fromkeys(name for mark in marks for name in mark.values or ())
    values = {name: [(mark.values or {}).get(name) for mark in marks] for name in names}
    lines = {LINE_FIELD: pa.array([mark.line for mark in marks], pa.int32())}
    labels = ["" if mark.label is None else str(mark.label) for mark in marks]
    return events_of([mark.start for mark in marks], [mark.end for mark in marks], labels, values | lines)
