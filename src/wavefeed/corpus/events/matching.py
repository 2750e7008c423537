"""Giving each row the events that lie within it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.corpus.events.finding import Pairs, Rule, rows_named
from wavefeed.corpus.events.index import clip_seconds
from wavefeed.corpus.events.marks import NO_CHANNEL, Annotations
from wavefeed.corpus.events.reading import TEXTGRID_SUFFIX
from wavefeed.errors import BadFileError, Problem, WavefeedError
from wavefeed.media.decode import MIDI_SUFFIXES
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.events import file_column, within_rows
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
    """Where rows lie in their recordings.

    Attributes:
        recording_seconds: Infinite where only a part of the recording is at hand.
    """

    def __init__(self, clips: Clips, times: str = "recording") -> None:
        if clips.holds_notes().any():
            raise WavefeedError("Events belong to audio, but the corpus holds notes.")
        self.seconds = clip_seconds(clips)
        self.starts = np.nan_to_num(_numbers(clips, "start")) * (times != "row")
        whole = np.empty(len(clips))
        for store, places, slots in clips.by_source(np.arange(len(clips))):
            whole[places] = store.recording_seconds(slots)
        is_part = np.isnan(whole) & ("start" in clips.names)
        self.recording_seconds = np.where(whole > 0, whole, np.where(is_part, math.inf, self.starts + self.seconds))


def matched(clips: Clips, name: str, annotations: Annotations, times: str = "recording") -> Matched:
    places = Places(clips, times)
    by_id_alone = times == "row"
    rules, pairs = rows_named(clips, annotations, by_id_alone=by_id_alone)
    is_stray = (rules == 0) & (annotations.counts > 0)
    if is_stray.any() and clips.picks is not None:
        is_stray &= rows_named(replace(clips, picks=None), annotations, by_id_alone=by_id_alone, refuses=False)[0] == 0
    strays = [
        annotations.problem(number, f"has the id {annotations.recording(number)!r}, which matches no row.")
        for number in np.flatnonzero(is_stray).tolist()
    ]
    if "start" in clips.names:
        _refuse_times_from_rows(annotations, places, pairs.kept(rules[pairs.numbers] == Rule.ID))
    else:
        _refuse_unplaced_parts(annotations, places, pairs.kept(rules[pairs.numbers] == Rule.RECORDING))
    beyond = late_events(annotations, np.append(places.recording_seconds, math.inf)[pairs.firsts(len(annotations))])
    # In a telephone call, each side has its own labels.
    theirs = np.asarray(annotations.heads["channel"])[pairs.numbers]
    ours = _numbers(clips, CHANNEL_COLUMN)[pairs.rows]
    pairs = _surest(annotations, rules, pairs.kept((theirs == NO_CHANNEL) | np.isnan(ours) | (theirs == ours)))
    rows_without = np.flatnonzero(np.bincount(pairs.rows, minlength=len(clips)) == 0).tolist()
    files = annotations.heads["file"].unique().to_pylist()
    is_file_each = len(annotations) > 1 and all(file.lower().endswith(_FILE_EACH) for file in files)
    has_events = bool(annotations.counts[pairs.numbers].any())
    with_events = attached(clips, name, places, annotations, pairs, np.zeros(len(clips), bool))
    return Matched(with_events, strays, beyond, rows_without, has_events, is_file_each)


def _refuse_unplaced_parts(annotations: Annotations, places: Places, pairs: Pairs) -> None:
    first_seconds = places.seconds[pairs.firsts(len(annotations))[pairs.numbers]]
    for number in pairs.numbers[np.abs(places.seconds[pairs.rows] - first_seconds) > _SLACK_SECONDS][:1].tolist():
        name = annotations.recording(number)
        cause = f"the rows of {name!r} are parts of it, but the corpus does not say where they start"
        remedy = 'Use the rows\' ids with times="row", or the uncut corpus.'
        raise BadFileError(annotations.problem(number, f"{cause}. {remedy}"))


def _refuse_times_from_rows(annotations: Annotations, places: Places, pairs: Pairs) -> None:
    numbers, rows = pairs.kept(annotations.counts[pairs.numbers] > 0)
    firsts = annotations.events.take(annotations.bounds[numbers])
    is_early = (np.asarray(firsts.field("start")) + np.asarray(firsts.field("end"))) / 2 < places.starts[rows]
    would_fit = annotations.last_ends[numbers] <= places.seconds[rows] + _SLACK_SECONDS
    for place in np.flatnonzero(is_early & would_fit)[:1].tolist():
        number = numbers[place]
        start = places.starts[rows[place]]
        cause = f"the events of {annotations.recording(number)!r} begin before that row, which starts at {start:g} s"
        raise BadFileError(
            annotations.problem(number, f'{cause}. If times count from the row\'s start, set times="row".')
        )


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


def _surest(annotations: Annotations, rules: Integers, pairs: Pairs) -> Pairs:
    """An id that only ends with a row's gives way to one that names it better."""
    is_weak = rules[pairs.numbers] == Rule.ENDS_WITH_ID
    is_kept = ~is_weak | ~np.isin(pairs.rows, pairs.rows[~is_weak])
    named: dict[int, str] = {}
    for number, row in np.transpose(pairs.kept(is_weak & is_kept)).tolist():
        if (known := named.setdefault(row, annotations.recording(number))) != annotations.recording(number):
            ids = sorted([known, annotations.recording(number)])
            cause = f"the ids {ids[0]!r} and {ids[1]!r} fit one row. Use the corpus's ids."
            raise BadFileError(replace(annotations.problem(number, cause), line=None))
    return pairs.kept(is_kept)


def attached(
    clips: Clips, name: str, places: Places, annotations: Annotations, pairs: Pairs, is_absent: Flags
) -> Clips:
    """A row that `is_absent` has no value. One that ends its recording keeps any later events, for a scan to find."""
    firsts = Pairs(pairs.rows, pairs.numbers).firsts(len(clips))
    spans = np.where(firsts[:, None] < 0, 0, annotations.bounds[firsts[:, None] + (0, 1)])
    by_row: dict[int, tuple[int, ...]] = {}
    for number, row in np.transpose(pairs.kept(np.bincount(pairs.rows)[pairs.rows] > 1)).tolist():
        by_row[row] = (*by_row.get(row, ()), number)
    events = [annotations.events]
    merged = {}
    total = len(annotations.events)
    for row, numbers in by_row.items():
        if numbers not in merged:
            events.append(pa.concat_arrays(map(annotations.events_of, numbers)).sort(by="start"))
            merged[numbers] = total, total + len(events[-1])
            total += len(events[-1])
        spans[row] = merged[numbers]
    ends = places.starts + places.seconds
    ends[ends >= places.recording_seconds - 1e-3] = math.inf
    column = within_rows(pa.concat_arrays(events), spans, places.starts, ends, is_absent)
    files = annotations.heads["file"].take(pa.array(firsts, mask=firsts < 0)).combine_chunks()
    return clips.with_column(name, column).with_column(file_column(name), files)


def late_events(annotations: Annotations, seconds: Reals) -> list[Problem]:
    """Given how long each one's recording is. Raises if they are so late that their times cannot be seconds."""
    problems = []
    for number in np.flatnonzero(annotations.last_ends > seconds + LATE_SECONDS).tolist():
        starts, ends = (annotations.events_of(number).field(name).to_numpy() for name in ("start", "end"))
        cause = f"an event ends at {ends.max():g}, but its audio lasts {seconds[number]:.2f} s."
        is_suspect = starts[0] > seconds[number] or not np.concatenate([starts % 1, ends % 1]).any()
        limit = (2 if is_suspect else _MOST_OVERSHOOT) * seconds[number] + _SLACK_SECONDS
        if ends.max() > limit and not annotations.heads["is_in_seconds"][number].as_py():
            remedy = "The times look like milliseconds or samples. Give their unit, as in unit_seconds=0.001."
            raise BadFileError(annotations.problem(number, f"{cause} {remedy}", ends.argmax()))
        problems.append(annotations.problem(number, cause, ends.argmax()))
    return problems


def _numbers(clips: Clips, name: str) -> Reals:
    """NaN where a row has no finite number in that column."""
    kind = clips.column(name).type if name in clips.names else pa.null()
    if not pa.types.is_integer(kind) and not pa.types.is_floating(kind):
        return np.full(len(clips), np.nan)
    values = np.asarray(clips.column(name).chunked(), np.float64)
    return np.where(np.isfinite(values), values, np.nan)
