"""Notes as a standard MIDI file, with a track for each program."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.media.midi.reading import DRUM_CHANNEL

_TICKS_PER_BEAT = 2000
_TICKS_PER_SECOND = 2 * _TICKS_PER_BEAT  # At MIDI's default tempo.
_PITCHED_CHANNELS = [channel for channel in range(16) if channel != DRUM_CHANNEL]


def midi_bytes(notes: Mapping[str, Any]) -> bytes:
    voices = np.asarray(notes["program"]) + 128 * np.asarray(notes["is_drum"])
    voices += 256 * _nesting(voices, notes)
    tracks = []
    for number, voice in enumerate(np.unique(voices).tolist()):
        port, place = divmod(number, len(_PITCHED_CHANNELS))
        channel = DRUM_CHANNEL if voice & 128 else _PITCHED_CHANNELS[place]
        own = [np.asarray(notes[name])[voices == voice].tolist() for name in ("pitch", "velocity", "start", "end")]
        events = [(0, -2, bytes([0xFF, 0x21, 1, port % 128])), (0, -1, bytes([0xC0 | channel, voice % 128]))]
        for pitch, velocity, start, end in zip(*own, strict=True):
            first = round(start * _TICKS_PER_SECOND)
            events.append((first, 1, bytes([0x90 | channel, pitch, max(1, velocity)])))
            events.append((max(first + 1, round(end * _TICKS_PER_SECOND)), 0, bytes([0x80 | channel, pitch, 0])))
        events.sort(key=lambda event: event[:2])  # On one tick, a key comes up before it goes down again.
        deltas = np.diff([tick for tick, _, _ in events], prepend=0).tolist()
        body = b"".join(_number(delta) + event[2] for delta, event in zip(deltas, events, strict=True))
        body += b"\0\xff\x2f\0"  # The end of the track.
        tracks.append(struct.pack(">4sI", b"MTrk", len(body)) + body)
    return struct.pack(">4sIHHH", b"MThd", 6, 1, len(tracks), _TICKS_PER_BEAT) + b"".join(tracks)


def _nesting(voices: Integers, notes: Mapping[str, Any]) -> Integers:
    """A note inside a longer one of its key needs another track, since a note-off ends the oldest."""
    latest_ends: dict[tuple[int, int], list[float]] = {}
    depths = []
    for voice, pitch, end in zip(voices.tolist(), notes["pitch"], notes["end"], strict=True):
        ends = latest_ends.setdefault((voice, pitch), [])
        depths.append(depth := next((depth for depth, latest in enumerate(ends) if latest <= end), len(ends)))
        ends[depth : depth + 1] = [end]
    return np.array(depths, np.int64)


def _number(value: int) -> bytes:
    return bytes([*(0x80 | value >> shift & 0x7F for shift in (21, 14, 7) if value >> shift), value & 0x7F])
