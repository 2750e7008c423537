"""Mixing in recorded noise."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.augment.effect import Drawn, Effect, spec_text
from wavefeed.augment.noise_stream import SILENCE, NoiseStream
from wavefeed.augment.ranges import Range
from wavefeed.corpus.corpus import Corpus, CorpusLike, as_corpus
from wavefeed.corpus.tables import digest
from wavefeed.dsp.levels import add_scaled, amplify_and_clip, peak
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import place
from wavefeed.dsp.vector import advanced, floats_at
from wavefeed.jit import kernel
from wavefeed.sampling.keys import Dice

Integers = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Overlay(Effect):
    """Add the sum of `layers` consecutive stretches of `source`, with its peak `snr` dB below the clip's.

    The result keeps the clip's peak. Where the drawn stretches are silent, they move on to the next sound.
    """

    name = "overlay"
    source: CorpusLike
    snr: Range = Range(3, limits=(-300, 300))
    layers: Range = Range(1, integer=True, limits=(-1000, 1000))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        starts = dice.uniform("start") * self._stream(rows.rate).length
        return super().draw(dice, rows) | {"start": starts.astype(np.int64)}

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        chosen = np.flatnonzero(drawn["applied"] & (drawn["layers"] > 0) & (rows.lengths > 0))
        silent = self._mix(rows, drawn, chosen)
        for row in silent:
            drawn["start"][row] = self._stream(rows.rate).next_sound(int(drawn["start"][row]))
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
        spans, span_ends = self._stream(rows.rate).locate(starts, counts, rows.buffers)
        noise = rows.buffers.take("noise", rows.values.shape[1:])
        silent = np.zeros(len(rows.lengths), bool)
        _overlay(
            rows.values, rows.lengths, targets, span_ends, spans.records, 10 ** (drawn["snr"] / -20), noise, silent
        )
        return np.flatnonzero(silent)

    def _prepare(self, rate: int) -> None:
        self._stream(rate)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        source_id, start = self._stream(rate).clip_at(values["start"])
        return values | {"source_id": source_id, "start": start}

    def _fingerprint(self) -> str:
        return spec_text(self.name, self._settings() | {"source": digest(self._corpus.table)})

    def _stream(self, rate: float) -> NoiseStream:
        if rate not in self._streams:
            self._streams[rate] = NoiseStream(self._corpus, int(rate))
        return self._streams[rate]

    @functools.cached_property
    def _corpus(self) -> Corpus:
        return as_corpus(self.source)

    @functools.cached_property
    def _streams(self) -> dict[float, NoiseStream]:
        return {}


@kernel
def _overlay(
    audio: NDArray[np.float32],
    lengths: Integers,
    targets: Integers,
    span_ends: Integers,
    spans: NDArray[np.void],
    peak_ratios: NDArray[np.float64],
    scratch: NDArray[np.float32],
    silent: NDArray[np.bool_],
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
        clip_peak = peak(clip, channels, stride, lengths[row])
        mixed_peak = add_scaled(clip, noise, channels, stride, lengths[row], peak_ratios[row] * clip_peak / noise_peak)
        amplify_and_clip(clip, channels, stride, lengths[row], clip_peak / max(mixed_peak, 1e-16))
