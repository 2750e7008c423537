"""A few synthetic songs, with a folder for each."""

from pathlib import Path

import numpy as np
import soundfile

from wavefeed.demo.voices import RATE_HZ

_BEATS, _BEAT_SECONDS = 40, 0.5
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
