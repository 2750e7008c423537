"""Mixing in recorded noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.augment.effect import Drawn
from wavefeed.augment.noise_stream import SILENCE, NoiseStream
from wavefeed.augment.ranges import DECIBELS, Range
from wavefeed.augment.source import SourceEffect
from wavefeed.dsp.levels import add_scaled, amplify_and_clip, energy, peak
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import place
from wavefeed.dsp.vector import advanced, floats_at
from wavefeed.jit import kernel
from wavefeed.sampling.keys import Dice


@dataclass(frozen=True, kw_only=True)
class Overlay(SourceEffect):
    """Add the sum of `layers` consecutive stretches of `source`, `snr` dB below the clip.

    With `measure=peak` peaks are compared, and the result keeps the clip's. With `rms` powers are, and the clip itself
    stays as it is. Where the drawn stretches are silent, they move on to the next sound.
    """

    name = "overlay"
    snr: Range = Range(3, limits=DECIBELS)
    layers: Range = Range(1, integer=True, limits=(-1000, 1000))
    measure: str = "peak"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("measure", self.measure, ("peak", "rms"))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        starts = dice.uniform("start") * self._loaded(rows.rate).length
        return super().draw(dice, rows) | {"start": starts.astype(np.int64)}

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        chosen = np.flatnonzero(drawn["applied"] & (drawn["layers"] > 0) & (rows.lengths > 0))
        silent = self._mix(rows, drawn, chosen)
        for row in silent:
            drawn["start"][row] = self._loaded(rows.rate).next_sound(int(drawn["start"][row]))
        self._mix(rows, drawn, silent)
        return rows

    def _mix(self, rows: Rows, drawn: Drawn, chosen: Integers) -> Integers:
        """Returns the chosen rows that were left alone because their noise was silent."""
        if len(chosen) == 0:
            return chosen
        layers = drawn["layers"][chosen]
        targets = np.repeat(chosen, layers)
        counts = rows.lengths[targets]
        layer_numbers = np.arange(len(targets)) - np.repeat(np.cumsum(layers) - layers, layers)
        starts = drawn["start"][targets] + layer_numbers * counts
        spans, span_ends = self._loaded(rows.rate).locate(starts, counts, rows.buffers)
        noise = rows.buffers.take("noise", rows.values.shape[1:])
        silent = np.zeros(len(rows.lengths), bool)
        ratios, by_rms = 10 ** (drawn["snr"] / -20), self.measure == "rms"
        _overlay(rows.values, rows.lengths, targets, span_ends, spans.records, ratios, by_rms, noise, silent)
        return np.flatnonzero(silent)

    def _load(self, rate: int) -> NoiseStream:
        return NoiseStream(self._corpus, rate)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        source_id, start = self._loaded(rate).clip_at(values["start"])
        return values | {"source_id": source_id, "start": start}


@kernel
def _overlay(
    audio: Floats,
    lengths: Integers,
    targets: Integers,
    span_ends: Integers,
    spans: NDArray[np.void],
    ratios: Reals,
    by_rms: bool,
    scratch: Floats,
    silent: Flags,
) -> None:
    """Layer i goes to row `targets[i]`, and is made of the spans up to `span_ends[i]`."""
    _, channels, stride = audio.shape
    noise = floats_at(scratch.ctypes.data)
    for layer, row in enumerate(targets):
        position = 0
        for span in range(span_ends[layer - 1] if layer else 0, span_ends[layer]):
            place(spans[span], advanced(noise, position), channels, stride, layer > 0 and targets[layer - 1] == row)
            position += spans[span].count
        if layer + 1 < len(targets) and targets[layer + 1] == row:
            continue
        noise_peak = peak(noise, channels, stride, lengths[row])
        if noise_peak <= SILENCE:
            silent[row] = True
            continue
        clip = floats_at(audio[row].ctypes.data)
        if by_rms:
            power_ratio = energy(clip, channels, stride, lengths[row]) / energy(noise, channels, stride, lengths[row])
            add_scaled(clip, noise, channels, stride, lengths[row], ratios[row] * math.sqrt(power_ratio))
            continue
        clip_peak = peak(clip, channels, stride, lengths[row])
        mixed_peak = add_scaled(clip, noise, channels, stride, lengths[row], ratios[row] * clip_peak / noise_peak)
        amplify_and_clip(clip, channels, stride, lengths[row], clip_peak / max(mixed_peak, 1e-16), clip_peak)
