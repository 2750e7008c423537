"""Giving each row the events that lie within it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed.annotations.index import clip_seconds
from wavefeed.annotations.marks import Annotation, bad
from wavefeed.errors import Problem, WavefeedError
from wavefeed.layouts.layout import LISTED_SUFFIXES
from wavefeed.stores.clips import Clips
from wavefeed.tables.events import LINE_FIELD, as_column, events_of, file_column, overlapping
from wavefeed.tables.tables import CHANNEL_COLUMN

LATE_SECONDS = 0.05  # Aligners round their last event's end up, but by less than this.

_MOST_OVERSHOOT = 100  # Times its recording's length. Labels of a whole recording may go with an excerpt of it.
_SLACK_SECONDS = 1


class Matched(NamedTuple):
    """
    Attributes:
        strays: Ids that match no row.
        beyond: Events that lie after their recording's end.
    """

    clips: Clips
    strays: list[Problem]
    beyond: list[Problem]
    rows_without: int


class Places:
    """Where rows lie in their recordings."""

    def __init__(self, clips: Clips) -> None:
        self._clips = clips
        if clips.holds_notes().any():
            raise WavefeedError("Events belong to audio, but the corpus holds notes.")
        self.seconds = clip_seconds(clips)
        self.starts = [_number(each) or 0.0 for each in self.values("start")]
        self.channels = self.values(CHANNEL_COLUMN)

    def values(self, name: str) -> list[Any]:
        if name not in self._clips.names:
            return [None] * len(self._clips)
        return [value for some in self._clips.column(name).slices() for value in some.to_pylist()]

    def recording_seconds(self, row: int) -> float:
        """Infinite where only a part of it is at hand."""
        store, slot = self._clips.source(row)
        if (entry := store.entry(slot)) is not None and entry.is_part:
            return store.info(slot).frames / store.info(slot).rate
        return math.inf if "start" in self._clips.names and entry is None else self.starts[row] + self.seconds[row]


def matched(clips: Clips, name: str, annotations: Sequence[Annotation]) -> Matched:
    places, by_row, strays, beyond = Places(clips), defaultdict[int, list[Annotation]](list), [], list[Problem]()
    rows_of = _Finder(places)
    sides = defaultdict[Any, set[int | None]](set)
    for each in annotations:
        sides[each.recording].add(each.channel)
    for each in annotations:
        if not (rows := rows_of(each)):
            strays.append(Problem(each.file, _line(each, 0), f"has the id {each.recording!r}, which matches no row."))
            continue
        beyond += late_events(each, places.recording_seconds(rows[0]))
        for row in rows:  # In a telephone call, each side has its own labels.
            if len(sides[each.recording]) == 1 or _number(places.channels[row]) in (None, each.channel):
                by_row[row].append(each)
    with_events = attached(clips, name, places, [by_row.get(row, []) for row in range(len(clips))])
    return Matched(with_events, strays, beyond, len(clips) - len(by_row))


def attached(clips: Clips, name: str, places: Places, by_row: Sequence[Sequence[Annotation] | None]) -> Clips:
    """A row with None has no value. One with no annotations has no events."""
    prepared: dict[tuple[int, ...], tuple[pa.StructArray, Any]] = {}
    rows: list[Any] = []
    for row, own in enumerate(by_row):
        if own is not None and (key := tuple(map(id, own))) not in prepared:
            events = _merged(own)
            prepared[key] = events, np.maximum.accumulate(events.field("end").to_numpy())
        rows.append(None if own is None else overlapping(*prepared[key], places.starts[row], places.seconds[row]))
    try:
        column = as_column(rows)
    except pa.ArrowException as error:
        raise WavefeedError(f"The events {name!r} have a value of two kinds ({error}). Give it one type.") from error
    files = pa.array([own[0].file if own else None for own in by_row], pa.string())
    return clips.with_column(name, column).with_column(file_column(name), files)


def late_events(annotation: Annotation, seconds: float) -> Iterator[Problem]:
    """Raises if they are so late that their times cannot be seconds."""
    starts, ends = (annotation.events.field(name).to_numpy() for name in ("start", "end"))
    if not len(ends) or ends.max() <= seconds + LATE_SECONDS:
        return
    line, cause = (
        _line(annotation, ends.argmax()),
        f"an event ends at {ends.max():g}, but its audio lasts {seconds:.2f} s.",
    )
    are_whole = not (starts % 1).any() and not (ends % 1).any()
    if not annotation.is_in_seconds and ends.max() > (2 if are_whole else _MOST_OVERSHOOT) * seconds + _SLACK_SECONDS:
        remedy = "The times look like milliseconds or samples. Give their unit, as in unit_seconds=0.001."
        raise bad(annotation.file, line, f"{cause} {remedy}")
    yield Problem(annotation.file, line, cause)


class _Finder:
    """The rows that an id names: by their own id, their recording's or track's, or the end of their file's path."""

    def __init__(self, places: Places) -> None:
        self._places, self._named, self._by_stem = places, [], defaultdict[str, list[int]](list)
        for column in ("id", "recording", "track"):
            self._named.append(rows := defaultdict[Any, list[int]](list))
            for row, value in enumerate(places.values(column)):
                rows[value].append(row)
        self._paths = [_without_suffix(path) for path in places.values("path")]
        for row, path in enumerate(self._paths):
            self._by_stem[path.rpartition("/")[2]].append(row)

    def __call__(self, annotation: Annotation) -> list[int]:
        """Parts of one file without ids of their own are `a`, `a#2` and so on, so `a` may mean them all."""
        name = _without_suffix(written := str(annotation.recording))
        rows, recordings, tracks = (each.get(written) or each.get(name, []) for each in self._named)
        if recordings or (rows and f"{name}#2" not in self._named[0]):
            return recordings or self._checked(annotation, rows)
        candidates = self._by_stem.get(name.rpartition("/")[2], [])
        files = (
            [row for row in candidates if f"/{self._paths[row]}".endswith(f"/{name.lstrip('/')}")]
            or tracks
            or candidates
        )
        if files is not tracks and len({self._paths[row] for row in files}) > 1:
            both = " and ".join(sorted({self._paths[row] for row in files})[:2])
            raise bad(annotation.file, _line(annotation, 0), f"the id {written!r} fits {both}. Use the corpus's ids.")
        return files or rows

    def _checked(self, annotation: Annotation, rows: list[int]) -> list[int]:
        start, starts = self._places.starts[rows[0]], annotation.events.field("start").to_numpy()
        ends = annotation.events.field("end").to_numpy()
        if (
            len(starts)
            and (starts[0] + ends[0]) / 2 < start
            and ends.max() <= self._places.seconds[rows[0]] + LATE_SECONDS
        ):
            cause = f"the events of {annotation.recording!r} lie before that row, which starts at {start:g} s"
            raise bad(annotation.file, _line(annotation, 0), f"{cause}. Count times from the recording's start.")
        return rows


def _merged(annotations: Sequence[Annotation]) -> pa.StructArray:
    if len(annotations) == 1:
        return annotations[0].events
    return as_column([events_of([], [], []), *(each.events for each in annotations)]).values.sort(by="start")


def _line(annotation: Annotation, event: Any) -> int | None:
    has_lines = len(annotation.events) and LINE_FIELD in annotation.events.type.names
    return annotation.events.field(LINE_FIELD)[event].as_py() if has_lines else None


def _without_suffix(name: str) -> str:
    name = name.replace("\\", "/")
    return name.removesuffix(PurePosixPath(name).suffix) if name.lower().endswith(LISTED_SUFFIXES) else name


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
