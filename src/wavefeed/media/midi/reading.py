"""Standard MIDI files. docs/notes.md gives the rules."""

import functools
import itertools
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers, Reals
from wavefeed.media.info import BadMediaError
from wavefeed.media.midi import events as kinds
from wavefeed.media.midi.piece import NOTE, PEDAL, TEMPO_MAP, Piece, records
from wavefeed.media.sources import Media, opened

DRUM_CHANNEL = 9

_MOST_BYTES = 32 << 20
_DEFAULT_BEAT_US = 500000
_DEFAULT_METRE = 4 << 8 | 2  # Four notes of a whole one halved twice.
_MOST_BEATS = 100_000  # In one metre: over twelve hours.
_MOST_BEATS_IN_ALL = 1_000_000
_MOST_TRACKS = 0xFFFF  # What a header can declare.
_MOST_WRAPPER_BYTES = 4096  # RIFF's, a Macintosh's or a tag.
_HEADER, _TRACK, _END_OF_TRACK = b"MThd\0\0\0", b"MTrk", b"\xff\x2f\0"
_SMPTE_FRAME_RATES = {24: 24.0, 25: 25.0, 29: 30000 / 1001, 30: 30.0}


class Beats(NamedTuple):
    """`bar` and `beat` count from 0."""

    seconds: Reals
    bar: Integers
    beat: Integers


def read(media: Media) -> Piece:
    return _piece(*_events(media))


def read_with_beats(media: Media) -> tuple[Piece, Beats]:
    events, division, stray_bytes = _events(media)
    return _piece(events, division, stray_bytes), _beats(events, division)


def _events(media: Media) -> tuple[NDArray[np.void], int, int]:
    """Those of all tracks, the header's division, and how many bytes were passed over."""
    with opened(media) as file:
        if file.seek(0, os.SEEK_END) > _MOST_BYTES:
            raise BadMediaError(f"is over {_MOST_BYTES >> 20} MB, the limit for a MIDI file. Split it.")
        file.seek(0)
        content = file.read()
    start = content.find(_HEADER, 0, len(content) if content.startswith(b"RIFF") else _MOST_WRAPPER_BYTES)
    if start < 0 or len(content) < start + 14:
        raise BadMediaError.damaged("it has no MIDI header")
    file_format, declared, division = struct.unpack_from(">HHH", content, start + 8)
    if file_format > 2 or division == 0 or (division >> 15 and not _smpte_ticks_per_second(division)):
        raise BadMediaError.damaged(f"its header gives format {file_format} and division {division}")
    tracks = list(itertools.islice(_tracks(content, start + 8 + max(6, content[start + 7])), _MOST_TRACKS + 1))
    if len(tracks) > _MOST_TRACKS:
        raise BadMediaError(f"has over {_MOST_TRACKS:,} tracks, which is the limit. Split it.")
    if len(tracks) < max(declared, 1):
        raise BadMediaError.damaged(f"cut short at {len(tracks)} of {declared} tracks")
    for number, track in enumerate(tracks):
        track.events["chunk"] = number
    events = list(_in_turn(tracks)) if file_format == 2 else [track.events for track in tracks]
    return np.concatenate(events), division, sum(track.stray_bytes for track in tracks)


def _tracks(content: bytes, place: int) -> Iterator[kinds.Track]:
    """Other chunks are passed over, and so are bytes that are no chunk."""
    strays = 0
    while place + 8 <= len(content):
        name, size = struct.unpack_from(">4sI", content, place)
        first, end = place + 8, place + 8 + size
        if name != _TRACK:
            is_chunk = name.isalnum() and end <= len(content)
            end = end if is_chunk else _next_track(content, place)
            if (joint := content.find(_HEADER, place, end)) >= 0:
                raise BadMediaError(f"was joined from several files. Split it at byte {joint:,}.")
            strays = strays + (end - place) * (not is_chunk and any(content[place:end]))
            place = end
            continue
        has_mark = end < len(content) and content.endswith(_END_OF_TRACK, first, end)
        if not (has_mark or end == len(content) or content.startswith(_TRACK, end)):
            # Its size may be wrong. Then its end mark is the last before the next track.
            if (mark := content.rfind(_END_OF_TRACK, first, _next_track(content, first))) >= 0:
                strays, end = strays + 1, mark + len(_END_OF_TRACK)
            elif end > len(content):
                raise BadMediaError.damaged(f"cut short at {len(content)} of {end} bytes")
        track = kinds.read_track(content[first:end], first)
        yield track._replace(stray_bytes=track.stray_bytes + strays)
        strays = 0
        place = end


def _next_track(content: bytes, place: int) -> int:
    return found if (found := content.find(_TRACK, place)) >= 0 else len(content)


def _in_turn(tracks: list[kinds.Track]) -> Iterator[NDArray[np.void]]:
    """Each track of format 2 is a sequence of its own, which starts at the default tempo."""
    offset = 0
    for own, length, _ in tracks:
        events = np.concatenate([records(kinds.EVENT, tick=[0], kind=kinds.TEMPO, value=_DEFAULT_BEAT_US), own])
        events["tick"] += offset
        events["end_tick"][events["end_tick"] >= 0] += offset
        offset += length
        yield events


def _of_kind(events: NDArray[np.void], kind: int) -> Any:
    chosen = np.flatnonzero(events["kind"] == kind)
    return events.take(chosen[events["tick"][chosen].argsort(kind="stable")])


def _beats(events: NDArray[np.void], division: int) -> Beats:
    """Up to the last note's end. Each time signature starts a bar. In 6/8, 9/8 and 12/8 a beat is three eighths."""
    metres = _of_kind(events, kinds.METRE)
    last_tick = 0 if division >> 15 else events["end_tick"].max(initial=0)
    firsts = [0, *metres["tick"].tolist()]
    bars = 0
    beats = 0
    sections: list[tuple[Any, ...]] = []
    for first, end, metre in zip(
        firsts, [*firsts[1:], last_tick], [_DEFAULT_METRE, *metres["value"].tolist()], strict=True
    ):
        count = max(1, metre >> 8)
        halvings = min(metre & 255, 6)
        grouped = 3 if count > 3 and count % 3 == 0 else 1
        step = 4 * division * grouped / 2**halvings
        numbers = np.arange(min(_MOST_BEATS, np.ceil((min(end, last_tick) - first) / step)), dtype=np.int64)
        if (beats := beats + len(numbers)) > _MOST_BEATS_IN_ALL:
            raise BadMediaError(f"has over {_MOST_BEATS_IN_ALL:,} beats, which is the limit. Correct its times.")
        sections.append((first + numbers * step, bars + numbers // (count // grouped), numbers % (count // grouped)))
        bars += -(-len(numbers) // (count // grouped))
    ticks, bar, beat = map(np.concatenate, zip(*sections, strict=True))
    return Beats(_seconds(ticks, _of_kind(events, kinds.TEMPO), division), bar, beat)


def _piece(events: NDArray[np.void], division: int, stray_bytes: int) -> Piece:
    of_kind = functools.partial(_of_kind, events)
    tempi, pedals, struck = map(of_kind, (kinds.TEMPO, kinds.PEDAL, kinds.NOTE_ON))
    notes = struck.compress(struck["end_tick"] >= 0)
    programs = np.maximum(notes["program"], 0)
    changes = of_kind(kinds.PROGRAM)
    for channel in np.unique(changes["channel"]):  # Another track may have set the channel's program.
        own = changes[changes["channel"] == channel]
        unset = (notes["channel"] == channel) & (notes["program"] < 0)
        programs[unset] = np.append(0, own["value"])[own["tick"].searchsorted(notes["tick"][unset], "right")]
    starts, ends = (_seconds(notes[name], tempi, division) for name in ("tick", "end_tick"))
    times = _seconds(pedals["tick"], tempi, division)
    fields = {name: notes[name] for name in ("pitch", "channel", "chunk")}
    fields |= {"velocity": notes["value"], "program": programs}
    return Piece(
        records(NOTE, start=starts, end=ends, is_drum=notes["channel"] % 16 == DRUM_CHANNEL, **fields),
        records(PEDAL, time=times, channel=pedals["channel"], value=pedals["value"]),
        len(struck) - len(notes),
        stray_bytes,
        _tempo_map(tempi, of_kind(kinds.METRE), division),
    ).within_limits()


def _tempo_map(tempi: NDArray[np.void], metres: NDArray[np.void], division: int) -> NDArray[np.void]:
    if division >> 15:  # Such a file counts frames of film, not beats.
        tempi = tempi[:0]
        metres = metres[:0]
        division = 1
    ticks = np.unique(np.concatenate([[0], tempi["tick"], metres["tick"]]))
    beat_us = np.append(_DEFAULT_BEAT_US, tempi["value"])[tempi["tick"].searchsorted(ticks, "right")]
    latest = metres["tick"].searchsorted(ticks, "right")
    metre = np.append(_DEFAULT_METRE, metres["value"])[latest]
    metre_ticks = np.append(0, metres["tick"])[latest]
    places = {"quarter": ticks / division, "metre_quarter": metre_ticks / division}
    signatures = {"numerator": np.maximum(1, metre >> 8), "denominator": 2 ** np.minimum(metre & 255, 6)}
    return records(TEMPO_MAP, time=_seconds(ticks, tempi, division), bpm=60e6 / beat_us, **places, **signatures)


def _seconds(ticks: Any, tempi: NDArray[np.void], division: int) -> Reals:
    if division >> 15:
        return np.asarray(ticks / _smpte_ticks_per_second(division))
    if not tempi["value"].all():
        raise BadMediaError.damaged("it has a tempo of 0")
    changes = np.append(0, tempi["tick"])
    beats_us = np.append(_DEFAULT_BEAT_US, tempi["value"]).astype(np.float64)
    before = np.append(0, np.cumsum(np.diff(changes) * beats_us[:-1]))  # Whole numbers, so that no error builds up.
    section = changes.searchsorted(ticks, "right") - 1
    return np.asarray((before[section] + (ticks - changes[section]) * beats_us[section]) / (1e6 * division))


def _smpte_ticks_per_second(division: int) -> float:
    return _SMPTE_FRAME_RATES.get(256 - (division >> 8), 0) * (division & 255)
