"""The bytes of a MIDI track, as the events that bear on notes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.media.info import BadMediaError

EVENT = np.dtype(
    [
        ("tick", np.int64),
        ("end_tick", np.int64),  # Of a note; −1 while it is open.
        ("value", np.int32),  # A velocity, a pedal's position, a program, microseconds a beat, or a metre.
        ("later", np.int32),  # The next open note of the same key.
        ("channel", np.int16),
        ("program", np.int16),  # −1 if the track has set none for the channel.
        ("kind", np.int16),
        ("pitch", np.int16),
        ("chunk", np.int64),  # The number of its track in the file.
    ]
)
NOTE_ON, PEDAL, PROGRAM, TEMPO, METRE = range(5)

_KEYS = 16 * 128


class Track(NamedTuple):
    events: NDArray[np.void]
    end_tick: int
    stray_bytes: int


def read_track(track: bytes, first_byte: int) -> Track:
    """Stray bytes are passed over only in a track that can be followed to its end mark."""
    events = np.empty(len(track) // 2 + 1, EVENT)
    # The zeros behind the track end any number, so the kernel has to check its place only once for each event.
    data = np.frombuffer(track + bytes(16), np.uint8)
    state = np.full(2 * _KEYS + 16, -1)
    filled = len(track.rstrip(b"\0"))
    count, tick, strays, bad_byte, end_byte = _parse(data, len(track), filled, state, events)
    if 0 < end_byte <= bad_byte and end_byte < filled:  # What follows the end mark is no music.
        whole = read_track(track[:end_byte], first_byte)
        return whole._replace(stray_bytes=whole.stray_bytes + len(track) - end_byte)
    if bad_byte >= 0 and end_byte < filled:
        raise BadMediaError.damaged(f"no MIDI event can be read at byte {first_byte + bad_byte}")
    return Track(_without_running_on(events[:count]), tick, strays)


def _without_running_on(events: NDArray[np.void]) -> NDArray[np.void]:
    """Where a key lacks a note-off, end its newest note first. Otherwise each note would get the next one's end."""
    struck = events["kind"] == NOTE_ON
    keys = events["channel"].astype(np.int64) * 128 + events["pitch"]
    for key in np.unique(keys[struck & (events["end_tick"] < 0)]):
        notes = np.flatnonzero(struck & (keys == key))
        starts, ends = events["tick"][notes].tolist(), events["end_tick"][notes].tolist()
        mended = [-1] * len(notes)
        sounding = list[int]()
        begun = 0
        for end in (end for end in ends if end >= 0):
            while begun < len(notes) and (starts[begun] < end or not sounding):
                sounding.append(begun)
                begun += 1
            mended[sounding.pop()] = end
        events["end_tick"][notes] = mended
    return events


@subroutine
def _byte(data: NDArray[np.uint8], place: int) -> Any:
    return np.int64(data[place])


@subroutine
def _number(data: NDArray[np.uint8], place: int) -> tuple[int, int]:
    """A number of up to four bytes and the place after it. A longer one ends far beyond the track."""
    value = 0
    for index in range(place, place + 4):
        value = value << 7 | _byte(data, index) & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return 0, 1 << 40


@kernel
def _parse(
    data: NDArray[np.uint8], size: int, filled: int, state: Integers, events: NDArray[np.void]
) -> tuple[int, int, int, int, int]:
    """A note-off ends the oldest open note of its key. Running status outlives other events, as players let it.

    Only zeros follow the first `filled` bytes. Returns the count of events, the last tick, the count of stray bytes,
    the place of the last fault or −1, and the place behind the last end mark.
    """
    oldest, newest, programs = state[:_KEYS], state[_KEYS : 2 * _KEYS], state[2 * _KEYS :]
    place = count = tick = running = port = strays = end_byte = 0
    bad_byte = -1
    while place < size:
        begin = place
        delta, place = _number(data, place)
        if place >= size:
            return count, tick, strays, begin, end_byte
        tick += delta
        status = running
        if data[place] >= 0x80:
            status = _byte(data, place)
            place = place + 1
        first = _byte(data, place)
        second = _byte(data, place + 1)
        kind = -1
        if status in (0xF0, 0xF7, 0xFF):
            length, place = _number(data, place + (status == 0xFF))
            if place + length > size:
                return count, tick, strays, begin, end_byte
            if status == 0xFF and first == 0x2F:
                end_byte = place + length
                if end_byte >= filled:
                    break
            if status == 0xFF and first == 0x21 and length == 1:
                port = _byte(data, place)
            if status == 0xFF and first == 0x51 and length == 3:
                kind = TEMPO
                second = _byte(data, place) << 16 | _byte(data, place + 1) << 8 | _byte(data, place + 2)
            if status == 0xFF and first == 0x58 and length >= 2:
                kind = METRE
                second = _byte(data, place) << 8 | _byte(data, place + 1)
            place += length
        elif not 0x80 <= status < 0xF0:  # A message that belongs on a cable, such as a clock, or data without a status.
            length = 2 if status == 0xF2 else 1 if status in (0, 0xF1, 0xF3) else 0
            place = place + length
            strays = strays + length + (status > 0)
            bad_byte = begin
        else:
            running = status
            command = status >> 4
            key = (status & 15) << 7 | first & 0x7F
            is_short = command in (0xC, 0xD)
            place += 2 - is_short
            if place > size:
                return count, tick, strays, begin, end_byte
            if first >= 0x80:  # No such key, control or program.
                command = 0
                strays = strays + 1
                bad_byte = begin
            elif second >= 0x80 and not is_short:
                second = 0x7F
                strays = strays + 1
                bad_byte = begin
            if command == 0x9 and second > 0:
                kind = NOTE_ON
                if oldest[key] < 0:
                    oldest[key] = count
                else:
                    events[newest[key]].later = count
                newest[key] = count
            elif command in (0x8, 0x9) and oldest[key] >= 0:
                events[oldest[key]].end_tick = tick
                oldest[key] = events[oldest[key]].later
            elif command == 0xB and first == 64:
                kind = PEDAL
            elif command == 0xC:
                kind, second, programs[status & 15] = PROGRAM, first, first
        if kind >= 0:
            event = events[count]
            event.tick = tick
            event.end_tick = -1
            event.later = -1
            event.kind = kind
            event.channel = 16 * port + (status & 15)
            event.program = programs[status & 15]
            event.pitch, event.value = first, second
            count += 1
    return count, tick, strays, bad_byte, end_byte
