"""A corpus's events of one name as arrays, in which those of any span are quick to find."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.errors import Problem, WavefeedError, suggestion
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.column import Column
from wavefeed.stores.tables.events import LINE_FIELD, NO_VALUES, event_names, events_of, file_column
from wavefeed.stores.tables.tags import is_list

_LONGEST_SECONDS = 360_000
_MARGIN_SECONDS = 1.0  # Between clips on the line that is searched.


class EventIndex:
    """A column's events end to end, on a line of time along which the clips follow each other, to be bisected."""

    def __init__(self, clips: Clips, name: str, *, may_lack: bool = False) -> None:
        self._is_of_column = name in clips.names and name not in event_names(clips.stored)
        if self._is_of_column:
            clips = _as_whole_clip_events(clips, name)
        if name not in (known := event_names(clips.stored)):
            remedy = suggestion(name, known) if known else "Add them with Corpus.with_events."
            raise WavefeedError(f"The corpus has no events {name!r}. {_of_beats(clips, name)}{remedy}")
        self._clips, self.name = clips, name
        if not may_lack and (row := clips.column(name).first_missing()) is not None:
            remedy = f'Add them, or leave such clips out: corpus.filter(pyarrow.compute.field("{name}").is_valid()).'
            raise WavefeedError(
                f"{clips.column('path')[row]}: has no readable {name}. {_of_beats(clips, name)}{remedy}"
            )
        # Windows of one recording are rows that share it, and its events are held once.
        stored_rows, firsts, self._places = np.unique(clips.stored_rows(), return_index=True, return_inverse=True)
        lists = pa.chunked_array(list(Column(clips.stored[name], stored_rows).slices()))
        self.by_clip = Windows(
            np.concatenate([np.diff(each.offsets) * np.asarray(each.is_valid()) for each in lists.chunks])
        )
        events = pa.Table.from_struct_array(pa.chunked_array([each.flatten() for each in lists.chunks]))
        self.start, self.end = (np.asarray(events[each], np.float64) for each in ("start", "end"))
        self.codes, labels = Column(events["label"].fill_null(""), None).codes()
        self.labels = np.array(labels, object)
        self.values = {field.name: _numbers(events[field.name]) for field in events.schema if _is_value(field)}
        self._lines = events[LINE_FIELD] if LINE_FIELD in events.column_names else None

        seconds = clip_seconds(clips)[firsts]
        self._bases = np.cumsum(seconds + _MARGIN_SECONDS) - seconds
        bases, limits = np.repeat(self._bases, self.by_clip.counts), np.repeat(seconds, self.by_clip.counts)
        self._starts = bases + self.start.clip(0, limits)
        self._reach = np.maximum.accumulate(bases + self.end.clip(0, limits))
        if not (np.diff(self._starts) >= 0).all() or not (self.end >= self.start).all():
            raise WavefeedError(f"The events {name!r} are not in order of time. Add them with Corpus.with_events.")

    def of_clip(self, row: int) -> slice:
        first = int(self.by_clip.firsts(place := self._places[row]))
        return slice(first, first + int(self.by_clip.counts[place]))

    def of_clips(self, rows: Integers) -> tuple[Integers, Integers]:
        """The number of each one's first event, and how many it has."""
        return self.by_clip.firsts(self._places[rows]), self.by_clip.counts[self._places[rows]]

    def names_globally(self) -> Flags:
        """For each event, whether its label is a column's value or its clip's speaker, and so holds beyond that clip.

        Other labels may not, since recordings often number their speakers from 0.
        """
        if self._is_of_column or "speaker" not in self._clips.names:
            return np.full(len(self.codes), self._is_of_column)
        codes, speakers = self._clips.column("speaker").codes()
        by_place = np.empty(len(self.by_clip.counts), object)
        by_place[self._places] = np.array([*map(str, speakers), None], object)[codes]
        return np.asarray(np.repeat(by_place, self.by_clip.counts) == self.labels[self.codes], bool)

    def clip_of(self, number: int) -> int:
        return int(np.argmax(self._places == self.by_clip.locate(number)[0]))

    def problem(self, row: int, number: int, cause: str) -> Problem:
        """At the line that the event was read from, where that is known."""
        clips = self._clips
        column = file_column(self.name)
        file = clips.column(column)[row] if column in clips.names else None
        name = clips.column("id")[row]
        line = self._lines[number].as_py() if file and self._lines is not None else None
        return Problem(file or clips.column("path")[row], line, f"clip {name} {cause}", name)

    def near(self, rows: Integers, low: Reals, high: Reals) -> tuple[Integers, Integers]:
        """For spans of clips: each event that may lie in one, as the span's place and the event's number."""
        bases = self._bases[self._places[rows]]
        firsts = self._reach.searchsorted(bases + low)
        counts = Windows(np.maximum(self._starts.searchsorted(bases + high) - firsts, 0))
        places, steps = counts.locate(np.arange(counts.total))
        return places, firsts[places] + steps


def clip_seconds(clips: Clips) -> Reals:
    """Stored features do not say how long they last, so they count as longer than any recording."""
    rates = clips.integers("rate")
    return np.where(rates > 0, clips.integers("frames") / rates.clip(1), _LONGEST_SECONDS)


def _of_beats(clips: Clips, name: str) -> str:
    if name != "beats" or "notes" not in event_names(clips.stored):
        return ""
    return (
        "A performance's MIDI has only a placeholder tempo, so it brings none. "
        'To take its tempo map\'s beats anyway, call with_events("beats", folder of the MIDI files). '
    )


def _as_whole_clip_events(clips: Clips, name: str) -> Clips:
    """An ordinary column's value, or each of its list, as an event that lasts for the whole clip."""
    values = pa.concat_arrays(list(clips.column(name).slices()))
    is_listed = is_list(values.type)
    counts = np.asarray(pc.list_value_length(values).fill_null(0) if is_listed else values.is_valid(), np.int32)
    try:
        labels = (pc.list_flatten(values) if is_listed else values.drop_null()).cast(pa.string())
    except pa.ArrowException:
        raise WavefeedError(f"The column {name!r} holds {values.type}, which cannot label events.") from None
    events = events_of(np.zeros(len(labels)), np.repeat(clip_seconds(clips), counts), labels)
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return clips.with_column(name, pa.ListArray.from_arrays(offsets, events, mask=values.is_null()))


def _is_value(field: pa.Field) -> bool:
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_boolean(field.type)
    return bool(is_number and field.name not in NO_VALUES)


def _numbers(values: pa.ChunkedArray) -> Any:
    """A missing one is NaN."""
    return np.asarray(values.cast(pa.float64()) if values.null_count else values)
