"""Notes as a standard MIDI file, with a track for each program of each of their own tracks."""

import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.media.midi.reading import DRUM_CHANNEL

Event = tuple[int, int, bytes]  # Its tick, its rank among those of that tick, and its bytes.

_TICKS_PER_BEAT = 2000
_MOST_DELTA_TICKS = (1 << 28) - 1
_PEDAL_KEYS = ("pedal_value", "pedal_program")
_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]


def midi_bytes(notes: Mapping[str, Any]) -> bytes:
    """With a tempo, the file starts where that does."""
    instruments = np.asarray(notes["program"]) + 128 * np.asarray(notes["is_drum"])
    voices = _voices(np.asarray(notes.get("midi_track", np.zeros_like(instruments))), instruments)
    ticks_at, tempo_events = _tempo(notes)
    tracks = [_track(tempo_events)] if tempo_events or not len(voices) else []
    firsts, ends = ticks_at(notes["start"]), ticks_at(notes["end"])
    columns = np.stack([notes["pitch"], np.maximum(1, notes["velocity"]), firsts, np.maximum(firsts + 1, ends)], axis=1)
    voices += len(voices) * _overlaps(voices, columns)
    pedals = np.stack([ticks_at(notes.get("pedal_time", [])), *(notes.get(key, []) for key in _PEDAL_KEYS)], axis=1)
    for number, voice in enumerate(np.unique(voices).tolist()):
        port, place = divmod(number, len(_PITCHED_CHANNELS))
        instrument = int(instruments[voices == voice][0])
        channel = DRUM_CHANNEL if instrument & 128 else _PITCHED_CHANNELS[place]
        events = [(0, -3, bytes([0xFF, 0x21, 1, port % 128])), (0, -2, bytes([0xC0 | channel, instrument % 128]))]
        for pitch, velocity, first, end in columns[voices == voice].tolist():
            # On one tick, a key comes up before it goes down again.
            events += [
                (first, 1, bytes([0x90 | channel, pitch, velocity])),
                (end, 0, bytes([0x80 | channel, pitch, 0])),
            ]
        own = pedals[pedals[:, 2] == instrument].astype(np.int64).tolist()
        tracks.append(_track(events + [(tick, -1, bytes([0xB0 | channel, 64, value])) for tick, value, _ in own]))
    return struct.pack(">4sIHHH", b"MThd", 6, 1, len(tracks), _TICKS_PER_BEAT) + b"".join(tracks)


def _voices(tracks: Integers, instruments: Integers) -> Integers:
    """The file's track for each note. The instruments of one track come in the order of their first notes."""
    _, firsts, pairs = np.unique(256 * tracks + instruments, return_index=True, return_inverse=True)
    return np.asarray(np.lexsort((firsts, tracks[firsts])).argsort()[pairs])


def _tempo(notes: Mapping[str, Any]) -> tuple[Callable[[Any], Integers], list[Event]]:
    """What turns seconds into ticks, and the events that set tempo and metre."""
    times, bpm = np.asarray(notes.get("tempo_time", [0.0]), float), np.asarray(notes.get("tempo_bpm", [120]), float)
    beats_us = np.rint(60e6 / bpm).clip(1, 0xFFFFFF)
    per_second = _TICKS_PER_BEAT * 1e6 / beats_us
    firsts = np.rint(np.append(0, np.cumsum(np.diff(times) * per_second[:-1])))
    times = times[0] + np.append(0, np.cumsum(np.diff(firsts) / per_second[:-1]))  # As a player will find them.

    def ticks_at(seconds: Any) -> Integers:
        section = np.maximum(times.searchsorted(seconds, "right") - 1, 0)
        return np.asarray(np.rint(firsts[section] + (seconds - times[section]) * per_second[section]).clip(0), np.int64)

    events: list[Event] = []
    metres = list(zip(notes.get("tempo_numerator", []), notes.get("tempo_denominator", []), strict=True))
    for number, (count, unit) in enumerate(metres):
        tick = int(firsts[number])
        if number == 0 or beats_us[number - 1] != beats_us[number]:
            events.append((tick, 0, b"\xff\x51\3" + int(beats_us[number]).to_bytes(3)))
        if number == 0 or metres[number - 1] != (count, unit):
            events.append((tick, 0, bytes([0xFF, 0x58, 4, count, int(unit).bit_length() - 1, 24, 8])))
    return ticks_at, events


def _track(events: list[Event]) -> bytes:
    events = sorted(events, key=lambda event: event[:2])
    deltas = np.diff([tick for tick, _, _ in events], prepend=0).tolist()
    if max(deltas, default=0) > _MOST_DELTA_TICKS:
        raise WavefeedError("Two events are too far apart for a MIDI file at this tempo. Correct their times, or it.")
    body = b"".join(_number(delta) + event[2] for delta, event in zip(deltas, events, strict=True))
    body += b"\0\xff\x2f\0"  # The end of the track.
    return struct.pack(">4sI", b"MTrk", len(body)) + body


def _overlaps(voices: Integers, columns: Integers) -> Integers:
    """A note that starts while its key is down needs another track, since readers differ on what a note-off ends."""
    latest_ends: dict[tuple[int, int], list[int]] = {}
    depths = []
    for voice, (pitch, _, start, end) in zip(voices.tolist(), columns.tolist(), strict=True):
        ends = latest_ends.setdefault((voice, pitch), [])
        depths.append(depth := next((depth for depth, latest in enumerate(ends) if latest <= start), len(ends)))
        ends[depth : depth + 1] = [end]
    return np.array(depths, np.int64)


def _number(value: int) -> bytes:
    return bytes([*(0x80 | value >> shift & 0x7F for shift in (21, 14, 7) if value >> shift), value & 0x7F])
