"""Mixing in recorded noise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.dsp.jit import brief_kernel, subroutine
from wavefeed.dsp.levels import amplify, energy_at, peak_at
from wavefeed.dsp.placing import ADDING, WRITING, sum_block
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans
from wavefeed.dsp.vector import Value, floats_at
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.noise_stream import SILENCE, NoisePieces, NoiseStream
from wavefeed.effects.ranges import DECIBELS, Range
from wavefeed.effects.source import SourceEffect
from wavefeed.sampling.keys import Dice

_BLOCK = 2048  # The noise is measured and added in blocks that stay in the first-level cache.

# All rows' spans of noise, where in its row each begins, where each list of spans begins, and the lists of a row:
# one for all its channels, or one for each.
_Noise = tuple[NDArray[np.void], Integers, Integers, int]


class Overlay(SourceEffect, NativeEffect):
    """Add the sum of `layers` consecutive stretches of `source`, whose power is `snr` dB below the clip's.

    The clip itself stays as it is, and each of its channels gets other noise. With `measure=peak` peaks are compared,
    and the result is scaled to the clip's. Where the drawn stretches are silent, they move on to the next sound.
    """

    name = "overlay"
    snr: Range = Range(3, limits=DECIBELS)
    layers: Range = Range(1, integer=True, limits=(-1000, 1000))
    measure: str = "rms"

    _keeps_channels_apart = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("measure", self.measure, ("peak", "rms"))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        starts = dice.uniform("start") * self._loaded(rows.rate).length
        return super().draw(dice, rows) | {"start": starts.astype(np.int64)}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        if not (wanted := self._layers(rows, drawn) > 0).any():
            return rows
        spans, noise = self._audible_noise(rows, drawn)
        ratios = 10 ** (drawn["snr"] / -20)
        by_rms = self.measure == "rms"
        return rows.each(_overlay, noise, ratios, by_rms, Scratch(_BLOCK), where=wanted, keeping=spans)

    def _layers(self, rows: Rows, drawn: Drawn) -> Any:
        return drawn["layers"] * (drawn["applied"] & (drawn["layers"] > 0) & (rows.lengths > 0))

    def _audible_noise(self, rows: Rows, drawn: Drawn) -> tuple[Spans, _Noise]:
        """Where a row's noise would be silent, its drawn `start` moves on to the next sound."""
        stream = self._loaded(rows.rate)
        layers = self._layers(rows, drawn)
        locate = _located_by_channel if self._spreads(stream, rows.values.shape[1]) else _located
        spans, noise = locate(stream, drawn["start"], layers, rows)
        _find_silent(rows.lengths, rows.values.shape[1], noise, np.empty(_BLOCK, np.float32), silent := layers > 0)
        if not silent.any():
            return spans, noise
        drawn["start"][silent] = list(map(stream.next_sound, drawn["start"][silent].tolist()))
        return locate(stream, drawn["start"], layers, rows)

    def _spreads(self, stream: NoiseStream, channels: int) -> bool:
        """Otherwise the channels are paired one to one, or all get the mean of the source's."""
        return channels > 1 and self._keeps_channels_apart and not stream.has_channels(channels)

    def _load(self, rate: int) -> NoiseStream:
        return NoiseStream(self._corpus, rate)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        source_id, start = self._loaded(rate).clip_at(values["start"])
        return values | {"source_id": source_id, "start": start}


def _pieces(stream: NoiseStream, starts: Integers, layers: Integers, rows: Rows) -> NoisePieces:
    """Each piece's window is its row. A row's layers follow each other in the stream."""
    owners = np.repeat(np.arange(len(layers)), layers)
    counts = rows.lengths[owners]
    numbers = np.arange(len(owners)) - owners.searchsorted(owners)
    cuts, windows, places = stream.pieces(starts[owners] + numbers * counts, counts)
    return NoisePieces(cuts, owners[windows], places)


def _located(stream: NoiseStream, starts: Integers, layers: Integers, rows: Rows) -> tuple[Spans, _Noise]:
    cuts, owners, places = _pieces(stream, starts, layers, rows)
    spans = stream.locate(cuts, rows.buffers)
    return spans, (spans.records, places, owners.searchsorted(np.arange(len(layers) + 1)), 1)


def _located_by_channel(stream: NoiseStream, starts: Integers, layers: Integers, rows: Rows) -> tuple[Spans, _Noise]:
    channels = rows.values.shape[1]
    (cuts, owners, places), channel = stream.for_each_channel(_pieces(stream, starts, layers, rows), channels)
    spans = stream.locate(cuts, rows.buffers)
    records = spans.records
    records["address"] += channel % records["channels"] * records["channel_step"] * records["sample_bytes"]
    records["channels"] = 1
    lists = owners * channels + channel
    order = lists.argsort(kind="stable")
    bounds = lists[order].searchsorted(np.arange(len(layers) * channels + 1))
    return spans, (records[order], places[order], bounds, channels)


@subroutine
def _sum_noise(
    noise: _Noise, row: int, channel: int, channels: int, first: int, count: int, out: Value, adding: bool
) -> None:
    """Write or add `count` samples of a row's noise, from `first`."""
    spans, offsets, bounds, lists = noise
    own = row * lists + channel % lists
    sum_block((spans, offsets, bounds), (bounds[own], bounds[own + 1]), channel, channels, first, count, out, adding)


@subroutine
def _block(noise: _Noise, row: int, channel: int, channels: int, first: int, count: int, scratch: Floats) -> Value:
    _sum_noise(noise, row, channel, channels, first, count, floats_at(scratch.ctypes.data), WRITING)
    return floats_at(scratch.ctypes.data)


@subroutine
def _level(so_far: float, samples: Value, count: int, by_rms: bool) -> float:
    """The peak, or the root of the energy, after `count` more samples."""
    return math.sqrt(so_far**2 + energy_at(samples, count)) if by_rms else max(so_far, peak_at(samples, count))


@brief_kernel
def _find_silent(lengths: Integers, channels: int, noise: _Noise, scratch: Floats, silent: Flags) -> None:
    """Clear the flag of each row whose noise can be heard. Its first block nearly always shows that."""
    for row, length in enumerate(lengths):
        for first in range(0, length, _BLOCK):
            for channel in range(channels if silent[row] else 0):
                count = min(_BLOCK, length - first)
                silent[row] &= peak_at(_block(noise, row, channel, channels, first, count, scratch), count) <= SILENCE


@row_kernel
def _overlay(
    turn: int, audio: Floats, lengths: Integers, noise: _Noise, ratios: Reals, by_rms: bool, scratch: Floats
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    clip_level = noise_level = mixed_peak = 0.0
    for channel in range(len(clip)):
        for first in range(0, length, _BLOCK):
            count = min(_BLOCK, length - first)
            samples = floats_at(clip[channel, first:].ctypes.data)
            block = _block(noise, row, channel, len(clip), first, count, scratch)
            clip_level = _level(clip_level, samples, count, by_rms)
            noise_level = _level(noise_level, block, count, by_rms)
    if noise_level <= SILENCE:  # Its channels or layers cancel each other.
        return
    spans, _, bounds, lists = noise
    for index in range(bounds[row * lists], bounds[(row + 1) * lists]):
        spans[index].scale *= ratios[row] * clip_level / noise_level
    for channel in range(len(clip)):
        for first in range(0, length, _BLOCK):
            count = min(_BLOCK, length - first)
            samples = floats_at(clip[channel, first:].ctypes.data)
            _sum_noise(noise, row, channel, len(clip), first, count, samples, ADDING)
            mixed_peak = 0.0 if by_rms else max(mixed_peak, peak_at(samples, count))
    if not by_rms:
        amplify(clip, length, clip_level / max(mixed_peak, 1e-16), clip_level)
