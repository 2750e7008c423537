"""A small corpus of synthetic vowels in the LJSpeech layout, and some noise."""

from pathlib import Path

import numpy as np
import soundfile

from wavefeed.arrays import Reals

RATE_HZ = 22050

_WORDS = ("amber", "bell", "cedar", "delta", "ember", "fjord", "grove", "harbour", "iris", "Dr.", "1984", "$5")
_WORD_SECONDS = 0.4
_FORMANT_RANGES_HZ = ((300, 800), (900, 2300))


def write_speech(folder: Path, clips: int) -> None:
    random = np.random.default_rng(0)
    sounds = [_vowel(random) for _ in _WORDS]
    (folder / "wavs").mkdir(parents=True)
    lines = []
    for number in range(clips):
        words = random.integers(len(_WORDS), size=random.integers(5, 25))
        soundfile.write(folder / "wavs" / f"demo-{number:03}.wav", np.concatenate([sounds[w] for w in words]), RATE_HZ)
        lines.append(f"demo-{number:03}|{' '.join(_WORDS[word] for word in words)}.\n")
    (folder / "metadata.csv").write_text("".join(lines), "utf-8")


def write_noise(folder: Path) -> None:
    folder.mkdir(parents=True)
    soundfile.write(folder / "hiss.wav", np.random.default_rng(1).normal(0, 0.1, 10 * RATE_HZ), RATE_HZ)


def _vowel(random: np.random.Generator) -> Reals:
    """Harmonics of one pitch, loudest near two formants, under a smooth envelope."""
    times = np.arange(round(_WORD_SECONDS * RATE_HZ)) / RATE_HZ
    harmonics_hz = random.uniform(100, 220) * np.arange(1, 30)
    weights = sum(1 / (1 + ((harmonics_hz - random.uniform(*limits)) / 120) ** 2) for limits in _FORMANT_RANGES_HZ)
    sound = weights @ np.sin(2 * np.pi * np.outer(harmonics_hz, times)) * np.hanning(len(times))
    return np.asarray(0.5 * sound / np.abs(sound).max())
