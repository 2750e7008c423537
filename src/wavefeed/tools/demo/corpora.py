"""The demo's synthetic corpora: vowels in the LJSpeech layout, noise, songs with stems, and MIDI files."""

from pathlib import Path

import numpy as np
import soundfile

from wavefeed.arrays import Reals
from wavefeed.media.midi.writing import midi_bytes

_RATE_HZ = 22050
_WORDS = ("amber", "bell", "cedar", "delta", "ember", "fjord", "grove", "harbour", "iris", "Dr.", "1984", "$5")
_WORD_SECONDS = 0.4
_FORMANT_RANGES_HZ = ((300, 800), (900, 2300))
_BEATS, _BEAT_SECONDS = 40, 0.5
_NOTES = 3000
_SCALE_SEMITONES = (0, 2, 4, 7, 9)


def write_speech(folder: Path, clips: int) -> None:
    random = np.random.default_rng(0)
    sounds = [_vowel(random) for _ in _WORDS]
    (folder / "wavs").mkdir(parents=True)
    lines = []
    for number in range(clips):
        words = random.integers(len(_WORDS), size=random.integers(5, 25))
        soundfile.write(folder / "wavs" / f"demo-{number:03}.wav", np.concatenate([sounds[w] for w in words]), _RATE_HZ)
        lines.append(f"demo-{number:03}|{' '.join(_WORDS[word] for word in words)}.\n")
    (folder / "metadata.csv").write_text("".join(lines), "utf-8")


def write_noise(folder: Path) -> None:
    folder.mkdir(parents=True)
    soundfile.write(folder / "hiss.wav", np.random.default_rng(1).normal(0, 0.1, 10 * _RATE_HZ), _RATE_HZ)


def _vowel(random: np.random.Generator) -> Reals:
    """Harmonics of one pitch, loudest near two formants, under a smooth envelope."""
    times = np.arange(round(_WORD_SECONDS * _RATE_HZ)) / _RATE_HZ
    harmonics_hz = random.uniform(100, 220) * np.arange(1, 30)
    weights = sum(1 / (1 + ((harmonics_hz - random.uniform(*limits)) / 120) ** 2) for limits in _FORMANT_RANGES_HZ)
    sound = weights @ np.sin(2 * np.pi * np.outer(harmonics_hz, times)) * np.hanning(len(times))
    return np.asarray(0.5 * sound / np.abs(sound).max())


def write_songs(folder: Path, count: int) -> None:
    random = np.random.default_rng(2)
    times = np.arange(round(_BEAT_SECONDS * _RATE_HZ)) / _RATE_HZ
    for number in range(count):
        hz = 220 * 2 ** (random.choice(_SCALE_SEMITONES, (_BEATS, 1)) / 12)
        stems = {
            "vocals": np.sin(2 * np.pi * hz * times + 3 * np.sin(2 * np.pi * 5 * times)) * np.hanning(len(times)),
            "bass": np.tanh(3 * np.sin(2 * np.pi * hz[::-1] / 4 * times)) * np.exp(-4 * times),
            "drums": random.uniform(-1, 1, (_BEATS, len(times))) * np.exp(-30 * times),
        }
        song = folder / f"song-{number}"
        song.mkdir(parents=True)
        for stem, beats in stems.items():
            soundfile.write(song / f"{stem}.wav", np.outer(beats, random.uniform(0.1, 0.3, 2)), _RATE_HZ)


def write_pieces(folder: Path, count: int) -> None:
    """Random walks over a scale."""
    random = np.random.default_rng(3)
    folder.mkdir(parents=True)
    for number in range(count):
        octaves, degrees = np.divmod(np.abs(random.integers(-2, 3, _NOTES).cumsum() % 40 - 20), len(_SCALE_SEMITONES))
        starts = random.choice([0, 0.125, 0.25, 0.5], _NOTES).cumsum()
        pitches = 40 + 12 * octaves + np.take(_SCALE_SEMITONES, degrees)
        notes = {"pitch": pitches, "velocity": random.integers(40, 110, _NOTES), "start": starts, "end": starts + 0.12}
        notes |= {"program": np.zeros(_NOTES, int), "is_drum": np.zeros(_NOTES, int)}
        (folder / f"piece-{number}.mid").write_bytes(midi_bytes(notes))
