"""How clean each way of stretching leaves chords, drum hits and a click, beside Signalsmith Stretch."""

import functools
from collections.abc import Callable

import numpy as np
import python_stretch
import scipy.signal

import wavefeed as wf
from benchmarks.timing import print_table
from benchmarks.workload import Workload

Stretcher = Callable[[np.ndarray, float, float], np.ndarray]

_RATE_HZ = 44100
_CHORDS = {"Triad": [60, 64, 67], "Bass fifth": [40, 47], "Dense chord": [48, 52, 55, 58, 62, 65, 69, 72]}
_CHANGES = [(0.8, 0), (1.25, 0), (1, 3), (1, -3)]  # Factors and semitones.
_TONE_WIDTH_HZ = 12  # Signalsmith detunes low notes by several hertz.


def run(_: Workload) -> None:
    ours = {f"`{method}`": functools.partial(_ours, method) for method in ("spectral", "splice")}
    rows = []
    for name, stretch in (ours | {"Signalsmith": _signalsmith}).items():
        purities = [
            " / ".join(f"{_purity_db(stretch, keys, *each):.0f}" for each in _CHANGES) for keys in _CHORDS.values()
        ]
        hits = " / ".join(str(_hits_of_16(stretch, *each)) for each in _CHANGES)
        rows.append([name, *purities, hits, f"{max(_click_gap_ms(stretch, *each) for each in _CHANGES):.2f}"])
    print_table(["Method", *(f"{chord}, dB" for chord in _CHORDS), "Hits of 16", "Click's widest gap, ms"], rows)


def _ours(method: str, samples: np.ndarray, factor: float, semitones: float) -> np.ndarray:
    spec = f"pitch_shift[semitones={semitones}" if semitones else f"time_stretch[factor={factor}"
    return wf.Augment(f"{spec},method={method}]")(samples, _RATE_HZ, seed=0)


def _signalsmith(samples: np.ndarray, factor: float, semitones: float) -> np.ndarray:
    stretch = python_stretch.Signalsmith.Stretch()
    stretch.preset(1, _RATE_HZ)
    stretch.setTimeFactor(factor)
    stretch.setTransposeSemitones(semitones)
    return stretch.process(samples[None].astype(np.float32))[0]


def _tones(hz: np.ndarray, seconds: int) -> np.ndarray:
    return 0.1 * np.sin(2 * np.pi * np.outer(hz, np.arange(seconds * _RATE_HZ)) / _RATE_HZ).sum(axis=0)


def _purity_db(stretch: Stretcher, keys: list[int], factor: float, semitones: float) -> float:
    tones_hz = 440 * 2 ** ((np.array(keys) - 69) / 12)
    middle = stretch(_tones(tones_hz, 4), factor, semitones)[_RATE_HZ // 2 : -_RATE_HZ // 2]
    hz, power = scipy.signal.periodogram(middle.astype(float), _RATE_HZ, "blackmanharris")
    at_tones = (np.abs(hz[:, None] - tones_hz * 2 ** (semitones / 12)) < _TONE_WIDTH_HZ).any(axis=1)
    return 10 * np.log10(power[at_tones].sum() / power[~at_tones].sum())


def _hits_of_16(stretch: Stretcher, factor: float, semitones: float) -> int:
    hits = np.random.default_rng(0).uniform(-1, 1, (16, _RATE_HZ // 4)) * np.exp(-np.arange(_RATE_HZ // 4) / 900)
    changed = stretch(np.pad(hits.ravel(), _RATE_HZ // 4), factor, semitones)
    envelope = np.sqrt(np.convolve(changed**2, np.ones(_RATE_HZ // 200), "same"))
    return len(scipy.signal.find_peaks(envelope, prominence=0.2 * envelope.max())[0])


def _click_gap_ms(stretch: Stretcher, factor: float, semitones: float) -> float:
    """Between two stems that each have their own tones."""
    click, high = np.eye(1, 2 * _RATE_HZ, 40001)[0], scipy.signal.butter(4, 2000, "high", fs=_RATE_HZ, output="sos")
    stems = (stretch(click + _tones(np.array(hz), 2), factor, semitones) for hz in ([55, 110], [440, 554]))
    places = [np.abs(scipy.signal.sosfiltfilt(high, stem))[9000:-9000].argmax() for stem in stems]
    return 1000 * np.ptp(places) / _RATE_HZ
