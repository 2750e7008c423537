"""Giving each row the events that lie within it."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.corpus.events.finding import RowFinder, Rule
from wavefeed.corpus.events.index import clip_seconds
from wavefeed.corpus.events.marks import Annotation, bad
from wavefeed.corpus.events.reading import TEXTGRID_SUFFIX
from wavefeed.errors import BadFileError, Problem, WavefeedError
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import as_column, file_column, overlapping
from wavefeed.stores.tables.tables import CHANNEL_COLUMN

LATE_SECONDS = 0.05  # Aligners round their last event's end up, but by less than this.

_MOST_OVERSHOOT = 100  # Times its recording's length. Labels of a whole recording may go with an excerpt of it.
_SLACK_SECONDS = 1
_FILE_EACH = (TEXTGRID_SUFFIX, *MIDI_SUFFIXES)


class Matched(NamedTuple):
    """The clips with their events, and what did not fit.

    Attributes:
        strays: Ids that match no row, nor one that a filter has left out.
        beyond: Events that lie after their recording's end.
        rows_without: The rows that no id names.
        has_events: Whether any id that names a row has events.
        is_file_each: Whether each recording has a file of its own, even if nothing happens in it.
    """

    clips: Clips
    strays: list[Problem]
    beyond: list[Problem]
    rows_without: list[int]
    has_events: bool
    is_file_each: bool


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
        return _values(self._clips, name)

    def recording_seconds(self, row: int) -> float:
        """Infinite where only a part of it is at hand."""
        store, slot = self._clips.source(row)
        if (entry := store.entry(slot)) is not None and entry.is_part:
            return store.info(slot).frames / store.info(slot).rate
        return math.inf if "start" in self._clips.names and entry is None else self.starts[row] + self.seconds[row]

    def check(self, annotation: Annotation, rule: Rule, rows: list[int]) -> None:
        """Refuse events that would land in the wrong place of their rows."""
        name, line = repr(annotation.recording), annotation.line(0)
        if rule == Rule.RECORDING and "start" not in self._clips.names and np.ptp(self.seconds[rows]) > _SLACK_SECONDS:
            cause = f"the rows of {name} are parts of it, but the corpus does not say where they start"
            raise bad(annotation.file, line, f'{cause}. Use the rows\' ids with times="row", or the uncut corpus.')
        starts, ends = (annotation.events.field(each).to_numpy() for each in ("start", "end"))
        if rule == Rule.ID and len(starts) and (starts[0] + ends[0]) / 2 < self.starts[rows[0]]:
            cause = f"the events of {name} begin before that row, which starts at {self.starts[rows[0]]:g} s"
            if ends.max() <= self.seconds[rows[0]] + _SLACK_SECONDS:
                raise bad(annotation.file, line, f'{cause}. If times count from the row\'s start, set times="row".')


def matched(clips: Clips, name: str, annotations: Sequence[Annotation], times: str = "recording") -> Matched:
    places, strays, beyond = Places(clips), list[Problem](), list[Problem]()
    if times == "row":
        places.starts = [0.0] * len(clips)
    finder, claims = RowFinder(places.values, by_id_alone=times == "row"), defaultdict[int, list[Any]](list)

    @functools.cache
    def unfiltered() -> RowFinder:
        return RowFinder(functools.partial(_values, replace(clips, picks=None)), by_id_alone=times == "row")

    for each in annotations:
        rule, rows = finder.rows_named(each)
        if not rows:
            if len(each.events) and not (clips.picks is not None and _names_a_row(unfiltered(), each)):
                strays.append(Problem(each.file, each.line(0), f"has the id {each.recording!r}, which matches no row."))
            continue
        places.check(each, rule, rows)
        beyond += late_events(each, places.recording_seconds(rows[0]))
        for row in rows:  # In a telephone call, each side has its own labels.
            if each.channel is None or _number(places.channels[row]) in (None, each.channel):
                claims[row].append((rule, each))
    by_row = [_best(claims.get(row, [])) for row in range(len(clips))]
    rows_without = [row for row in range(len(clips)) if row not in claims]
    has_events = any(len(each.events) for own in by_row for each in own)
    is_file_each = len(annotations) > 1 and all(each.file.lower().endswith(_FILE_EACH) for each in annotations)
    return Matched(attached(clips, name, places, by_row), strays, beyond, rows_without, has_events, is_file_each)


def refuse_lost_events(found: Matched, name: str) -> None:
    """Spare ids are usual, and so are rows without events. Both at once mean that ids are spelt in two ways."""
    clips = found.clips
    if found.strays and found.rows_without:
        example = clips.column("id")[found.rows_without[0]]
        raise WavefeedError(
            f"{found.strays[0]} That is so for {len(found.strays)} id(s), while {len(found.rows_without)} of "
            f"{len(clips)} rows, such as {example!r}, would get no {name}. Correct the ids, "
            'or pass unmatched="ignore" if those rows truly have none.'
        )
    if found.is_file_each and found.rows_without:  # As where an aligner gave up.
        raise WavefeedError(
            f"{len(found.rows_without)} of {len(clips)} rows, such as {clips.column('id')[found.rows_without[0]]!r}, "
            f'have no file of {name}. Add the files, filter those rows out, or pass unmatched="ignore" if they truly '
            "have none."
        )
    counts = clips.column(name).numpy(lambda lists: pc.list_value_length(lists).fill_null(0))
    if found.has_events and not counts.any():
        raise WavefeedError(
            f"None of the {name} lies within a row. Check their unit_seconds, and whether they need "
            'times="row", or pass unmatched="ignore" if these rows truly have none.'
        )


def _values(clips: Clips, name: str) -> list[Any]:
    return list(clips.column(name).chunked().to_pylist()) if name in clips.names else [None] * len(clips)


def _names_a_row(finder: RowFinder, annotation: Annotation) -> bool:
    try:
        return bool(finder.rows_named(annotation)[1])
    except BadFileError:  # It fits several.
        return True


def _best(claims: list[tuple[Rule, Annotation]]) -> list[Annotation]:
    """An id that only ends with a row's gives way to one that names it better."""
    if sure := [each for rule, each in claims if rule != Rule.ENDS_WITH_ID]:
        return sure
    if len(ids := sorted({str(each.recording) for _, each in claims})) > 1:
        raise bad(claims[-1][1].file, None, f"the ids {ids[0]!r} and {ids[1]!r} fit one row. Use the corpus's ids.")
    return [each for _, each in claims]


def attached(clips: Clips, name: str, places: Places, by_row: Sequence[Sequence[Annotation] | None]) -> Clips:
    """A row with None has no value. One that ends its recording keeps any later events, for a scan to find."""
    prepared: dict[tuple[int, ...], tuple[pa.StructArray, Any]] = {}
    rows: list[Any] = []
    for row, own in enumerate(by_row):
        if own is None:
            rows.append(None)
            continue
        if (key := tuple(map(id, own))) not in prepared:
            events = _merged(own)
            prepared[key] = events, np.maximum.accumulate(events.field("end").to_numpy())
        start, seconds = places.starts[row], places.seconds[row]
        is_last = start + seconds >= places.recording_seconds(row) - 1e-3
        rows.append(overlapping(*prepared[key], start, math.inf if is_last else seconds))
    try:
        column = as_column(rows)
    except pa.ArrowException as error:
        raise WavefeedError(f"The events {name!r} have a value of two kinds ({error}). Give it one type.") from error
    files = pa.array([own[0].file if own else None for own in by_row], pa.string())
    return clips.with_column(name, column).with_column(file_column(name), files)


def late_events(annotation: Annotation, seconds: float) -> list[Problem]:
    """Raises if they are so late that their times cannot be seconds."""
    starts, ends = (annotation.events.field(name).to_numpy() for name in ("start", "end"))
    if not len(ends) or ends.max() <= seconds + LATE_SECONDS:
        return []
    line, cause = (
        annotation.line(ends.argmax()),
        f"an event ends at {ends.max():g}, but its audio lasts {seconds:.2f} s.",
    )
    is_suspect = starts[0] > seconds or not np.concatenate([starts % 1, ends % 1]).any()
    if not annotation.is_in_seconds and ends.max() > (2 if is_suspect else _MOST_OVERSHOOT) * seconds + _SLACK_SECONDS:
        remedy = "The times look like milliseconds or samples. Give their unit, as in unit_seconds=0.001."
        raise bad(annotation.file, line, f"{cause} {remedy}")
    return [Problem(annotation.file, line, cause)]


def _merged(annotations: Sequence[Annotation]) -> pa.StructArray:
    if len(annotations) == 1:
        return annotations[0].events
    return as_column([each.events for each in annotations]).values.sort(by="start")


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
