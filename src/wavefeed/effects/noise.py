"""Synthetic noise."""

import functools
import math

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.levels import energy, energy_at
from wavefeed.dsp.random import normals
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.sections import MATRIX_FLOATS, run_sections
from wavefeed.dsp.vector import LANES, advanced, floats_at, store_first
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import DECIBELS, Range
from wavefeed.sampling.keys import Dice

_LOWEST_HZ = 20.0  # The slope ends here, or the power would go to rumble that nobody hears.


class Noise(NativeEffect):
    """Add Gaussian noise whose power is `snr` dB below the clip's. Its `color` is white, pink or brown."""

    name = "noise"
    snr: Range = Range(20, radius=10, limits=DECIBELS)
    color: str = "white"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("color", self.color, ("white", "pink", "brown"))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"key": dice.keys("key")}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        _, channels, width = rows.values.shape
        scratch = Scratch(MATRIX_FLOATS + (channels + 1) * width)
        ratios = 10 ** (drawn["snr"] / -10)
        sections = colouring(self.color, rows.rate)
        return rows.each(_add_noise, drawn["key"], ratios, sections, scratch, where=drawn["applied"])


@functools.cache
def colouring(color: str, rate: float) -> Reals:
    """Sections of real poles and zeros. Taking turns an octave apart, they fall by 3 dB an octave."""
    if color == "white":
        return np.zeros((0, 5))
    if color == "brown":
        corners_hz = np.array([_LOWEST_HZ, math.inf, math.inf, math.inf])
    else:
        corners_hz = _LOWEST_HZ * 2.0 ** np.arange(4 * max(1, math.ceil(math.log(rate / _LOWEST_HZ, 16))))
    # With tanh the digital corners lie at exp(−2π·f / rate), which keeps the slope up to half the rate.
    pole, zero, next_pole, next_zero = np.tanh(np.pi * corners_hz / rate).reshape(-1, 4).T
    g = np.sqrt(pole * next_pole)
    return np.stack([g, (pole + next_pole) / g, np.ones_like(g), (zero + next_zero) / g, zero * next_zero / g**2], 1)


@row_kernel
def _add_noise(
    turn: int, audio: Floats, lengths: Integers, keys: Integers, power_ratios: Reals, sections: Reals, scratch: Floats
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    noise = floats_at(scratch.ctypes.data)
    noise_energy = 0.0
    for channel in range(len(clip)):
        line = advanced(noise, channel * clip.shape[1])
        for index in range(0, length, LANES):
            store_first(line, index, normals(keys[row], channel, index), length - index)
        run_sections(sections, line, length, advanced(noise, clip.size))
        noise_energy += energy_at(line, length)
    gain = np.float32(math.sqrt(energy(clip, length) / max(noise_energy, 1e-30) * power_ratios[row]))
    for channel in range(len(clip)):
        samples = clip[channel]
        line = advanced(noise, channel * clip.shape[1])
        for index in range(length):
            samples[index] += gain * line[index]
