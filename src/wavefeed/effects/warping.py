"""DeepSpeech's effects that stretch and bend the spectrogram."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.movement import Movement, unknown
from wavefeed.effects.ranges import Range
from wavefeed.effects.resampling import Pace
from wavefeed.sampling.keys import Dice

CUBIC = -0.75  # The slope of TensorFlow's bicubic kernel at 1.


class Pitch(NativeEffect):
    """Stretch the bin axis by the factor `pitch`. The top is cut, or filled with zeros."""

    name = "pitch"
    domain = "spectrogram"
    pitch: Range = Range(1.075, radius=0.125, limits=(0, 10))

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        return rows.each(_stretch_bins, self._new_bins(drawn, rows.values.shape[1]), where=drawn["applied"])

    def _movement(self) -> Movement:
        return Movement(semitones=lambda drawn, *_: 12 * np.log2(drawn["pitch"].clip(1e-9)))

    def _new_bins(self, drawn: Drawn, bins: int) -> Integers:
        return _floor(bins * drawn["pitch"])


class Tempo(Pace):
    """Divide the frame count by `factor`, and cap it at `max_time` milliseconds. A frame is left for each token."""

    name = "tempo"
    domain = "spectrogram"
    factor: Range = Range(1.1, limits=(0.1, 100))
    max_time: float = -1.0

    _keeps_token_count = True

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        drawn = super().draw(dice, rows)
        longest = self.max_time * rows.rate / 1000 if self.max_time > 0 else math.inf
        least = np.maximum(rows.token_counts, 1)
        frames = np.maximum(_floor(np.minimum(rows.lengths / drawn["factor"], longest)), least)
        return drawn | {"frames": frames * (rows.lengths > 0)}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        frames, tails = self._lengths_and_tails(rows, drawn)
        width = int((frames + tails).max())
        extents, scratch = (rows.lengths + tails, frames + tails), (np.empty((2, width), np.uint32), Scratch(width))
        stretched = rows.into(self.name, (rows.values.shape[1], width), _stretch_frames, extents, *scratch)
        return replace(stretched, lengths=frames, tails=tails)

    def _lengths_and_tails(self, rows: Rows, drawn: Drawn) -> tuple[Integers, Integers]:
        """A row whose length changes loses its tail."""
        frames = np.where(drawn["applied"], drawn["frames"], rows.lengths)
        return frames, rows.tails * (frames == rows.lengths)


class Warp(NativeEffect):
    """Bend the spectrogram smoothly, by normal shifts at the points of an `nt` × `nf` grid.

    Their deviations in time and in frequency are `wt` and `wf` times half the distance between the points.
    """

    name = "warp"
    domain = "spectrogram"
    nt: Range = Range(1, integer=True, limits=(-64, 64))
    nf: Range = Range(1, integer=True, limits=(-64, 64))
    wt: Range = Range(0.1, limits=(-100, 100))
    wf: Range = Range(0, limits=(-100, 100))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        drawn = super().draw(dice, rows)
        grid = (len(rows.lengths), max(0, int(self.nt.highest)), max(0, int(self.nf.highest)))
        for name, axis, extent in (("time_shifts", "t", rows.lengths), ("bin_shifts", "f", rows.values.shape[1])):
            deviations = np.abs(drawn[f"w{axis}"]) * extent / (2 * np.maximum(drawn[f"n{axis}"], 0) + 2)
            drawn[name] = dice.normal(name, grid[1] * grid[2]).reshape(grid) * deviations[:, None, None]
        return drawn

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        _, bins, width = rows.values.shape
        grids = np.stack([drawn["nt"], drawn["nf"]], axis=1)
        shifts = np.stack([drawn["time_shifts"], drawn["bin_shifts"]], axis=1)
        weights = np.empty((shifts.shape[2] + 2, width), np.float32)
        copy = rows.buffers.take(self.name, (bins + 1, width + 1))
        return rows.each(_warp, grids, shifts, weights, copy, where=drawn["applied"] & (grids > 0).all(axis=1))

    def _movement(self) -> Movement:
        return Movement(delay_seconds=unknown, semitones=unknown if self.wf.lowest or self.wf.highest else None)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        used = (row, slice(max(0, values["nt"])), slice(max(0, values["nf"])))
        return values | {name: drawn[name][used].tolist() for name in ("time_shifts", "bin_shifts")}


def _floor(values: Reals) -> Integers:
    return (values + 1e-9).astype(np.int64)  # 33 / 1.1 must not floor to 29.


@row_kernel
def _stretch_bins(turn: int, power: Floats, lengths: Integers, new_bins: Integers) -> None:
    """In place, from the end at which no bin is overwritten before it is read."""
    row, lines, length = this_row(turn, power, lengths)
    bins = len(lines)
    for step in range(bins):
        index = bins - 1 - step if new_bins[row] > bins else step
        place = index * bins / max(new_bins[row], 1)
        below = min(int(place), bins - 1)
        kept = np.float32(index < new_bins[row])
        upper_share = np.float32(place - int(place)) * kept
        lower, upper, target = lines[below], lines[min(below + 1, bins - 1)], lines[index]
        for frame in range(length):
            target[frame] = lower[frame] * (kept - upper_share) + upper[frame] * upper_share


@row_kernel
def _stretch_frames(
    turn: int, power: Floats, lengths: Integers, out: Floats, extents: Any, places: Any, shares: Floats
) -> None:
    """`extents` are the rows' frames before and after."""
    row, lines, _ = this_row(turn, power, lengths)
    count = extents[0][row]
    new_count = extents[1][row]
    for frame in range(new_count):
        place = frame * count / new_count
        places[0, frame], places[1, frame] = int(place), min(int(place) + 1, count - 1)
        shares[frame] = place - int(place)
    for index, source in enumerate(lines):
        target = out[row % len(out), index]
        for frame in range(new_count):
            lower = source[places[0, frame]]
            target[frame] = lower + shares[frame] * (source[places[1, frame]] - lower)


@subroutine
def _line_weight(line: int, lines: int, position: int, extent: int) -> float:
    """The bicubic weight of inner grid line `line` (from 0). The grid's border of zeros lies on the edges."""
    distance = abs(position * (lines + 1) / max(extent - 1, 1) - (line + 1))
    if distance <= 1:
        return ((CUBIC + 2) * distance - (CUBIC + 3)) * distance**2 + 1
    return CUBIC * (distance - 1) * (distance - 2) ** 2 if distance < 2 else 0.0


@row_kernel
def _warp(
    turn: int, power: Floats, lengths: Integers, grids: Integers, shifts: Reals, scratch: Floats, copy: Floats
) -> None:
    """`scratch` holds each time line's weights, then one bin's two shifts. `copy` has a border for the last cells."""
    row, lines, length = this_row(turn, power, lengths)
    bins = len(lines)
    flows = scratch[-2:]
    time_lines = grids[row, 0]
    bin_lines = grids[row, 1]
    for index in range(bins + 1):
        source = lines[min(index, bins - 1)]
        for frame in range(length):
            copy[index, frame] = source[frame]
        copy[index, length] = 0
    for line in range(time_lines):
        for frame in range(length):
            scratch[line, frame] = _line_weight(line, time_lines, frame, length)
    for index in range(bins):
        for axis in range(2):
            flow = flows[axis]
            for frame in range(length):
                flow[frame] = index if axis else frame
            for line in range(time_lines):
                shift = np.float32(0)
                for other in range(bin_lines):
                    shift += np.float32(shifts[row, axis, line, other] * _line_weight(other, bin_lines, index, bins))
                for frame in range(length):
                    flow[frame] -= shift * scratch[line, frame]
            for frame in range(length):
                flow[frame] = min(max(flow[frame], np.float32(0)), np.float32((bins if axis else length) - 1))
        for frame in range(length):
            left, below = np.uint32(flows[0, frame]), np.uint32(flows[1, frame])
            across, up = flows[0, frame] - np.float32(left), flows[1, frame] - np.float32(below)
            right, above = left + np.uint32(1), below + np.uint32(1)
            lower = copy[below, left] + across * (copy[below, right] - copy[below, left])
            upper = copy[above, left] + across * (copy[above, right] - copy[above, left])
            lines[index, frame] = lower + up * (upper - lower)
