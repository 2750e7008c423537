"""A few synthetic songs with a folder of stems for each, and some MIDI files."""

from pathlib import Path

import numpy as np
import soundfile

from wavefeed.demo.voices import RATE_HZ
from wavefeed.media.midi.writing import midi_bytes

_BEATS, _BEAT_SECONDS = 40, 0.5
_NOTES = 3000
_SCALE_SEMITONES = (0, 2, 4, 7, 9)


def write_songs(folder: Path, count: int) -> None:
    random = np.random.default_rng(2)
    times = np.arange(round(_BEAT_SECONDS * RATE_HZ)) / RATE_HZ
    for number in range(count):
        hz = 220 * 2 ** (random.choice(_SCALE_SEMITONES, (_BEATS, 1)) / 12)
        stems = {
            "vocals": np.sin(2 * np.pi * hz * times + 3 * np.sin(2 * np.pi * 5 * times)) * np.hanning(len(times)),
            "bass": np.tanh(3 * np.sin(2 * np.pi * hz[::-1] / 4 * times)) * np.exp(-4 * times),
            "drums": random.uniform(-1, 1, (_BEATS, len(times))) * np.exp(-30 * times),
        }
        (folder / f"song-{number}").mkdir(parents=True)
        for stem, beats in stems.items():
            soundfile.write(
                folder / f"song-{number}" / f"{stem}.wav", np.outer(beats, random.uniform(0.1, 0.3, 2)), RATE_HZ
            )


def write_pieces(folder: Path, count: int) -> None:
    """Random walks over a scale."""
    random = np.random.default_rng(3)
    folder.mkdir(parents=True)
    for number in range(count):
        octaves, degrees = np.divmod(np.abs(random.integers(-2, 3, _NOTES).cumsum() % 40 - 20), len(_SCALE_SEMITONES))
        starts = random.choice([0, 0.125, 0.25, 0.5], _NOTES).cumsum()
        notes = {
            "pitch": 40 + 12 * octaves + np.take(_SCALE_SEMITONES, degrees),
            "velocity": random.integers(40, 110, _NOTES),
        }
        notes |= {
            "start": starts,
            "end": starts + 0.12,
            "program": np.zeros(_NOTES, int),
            "is_drum": np.zeros(_NOTES, int),
        }
        (folder / f"piece-{number}.mid").write_bytes(midi_bytes(notes))
