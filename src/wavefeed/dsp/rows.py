"""A batch on its way through the stages."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.dsp import vector
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.dsp.levels import energy, is_finite_at
from wavefeed.dsp.row_kernels import (
    Pending,
    RowCall,
    RowMemory,
    Scratch,
    row_kernel,
    run_calls,
    run_on_first_row,
    this_row,
)
from wavefeed.dsp.streaming import move
from wavefeed.dsp.vector import LANES, add, floats_at, load, splat, store

LEAST_VARIANCE = 1e-7  # Added before dividing, as wav2vec 2.0's processor does.

_UNPOOLED = Buffers()


@dataclass(slots=True)
class Rows:
    """Waveforms, spectrograms or features, with time last.

    Attributes:
        values: Batch × channels or bins × time, contiguous and writable, or a tensor. What lies beyond a row's
            length is arbitrary. Between our own stages it may be `Pending`, which has only a shape.
        lengths: Each row's true length.
        rate: Steps of the time axis per second.
        buffers: Where new arrays of this size should come from.
        filled: Shorter rows count as filled with silence up to this length. That part is never augmented.
        tails: In a spectrogram of filled audio, how many frames after each row's length still overlap the clip.
        token_counts: The length of each row's transcript, if it has one.
        has_gain_line: Whether a line after the channels records the gain that effects have applied to them.
    """

    values: Any
    lengths: Integers
    rate: float
    buffers: Buffers
    filled: int = 0
    tails: Integers | int = 0
    token_counts: Integers | int = 0
    has_gain_line: bool = False

    @property
    def measured_lines(self) -> int:
        """How many lines hold sound."""
        return int(self.values.shape[1]) - self.has_gain_line

    @property
    def extents(self) -> Integers:
        """Each row's length with its tail and its fill."""
        if not self.filled and type(self.tails) is int and not self.tails:
            return self.lengths
        return np.asarray(np.maximum(self.lengths + self.tails, self.filled))

    @property
    def calls(self) -> list[RowCall]:
        """What has yet to run before the values exist."""
        return self.values.calls if type(self.values) is Pending else []

    @property
    def _target(self) -> Any:
        return self.values.room if type(self.values) is Pending else self.values

    @classmethod
    def single(cls, values: NDArray[Any], rate: float, gain: float = 1.0) -> "Rows":
        """A batch of one, holding `gain` × `values` (channels or bins × time), which must be finite."""
        source = np.ascontiguousarray(values, np.float32)
        lengths = np.empty(1, np.int64)
        if not _copy_finite(source, gain, copy := np.empty((1, *values.shape), np.float32), lengths):
            checks.finite_floats("Audio", source)
        return cls(copy, lengths, rate, _UNPOOLED)

    @classmethod
    def stacked(cls, parts: list[NDArray[Any]], rate: float, buffers: Buffers, purpose: str) -> "Rows":
        lengths = np.array([part.shape[1] for part in parts], np.int64)
        values = buffers.take(purpose, (len(parts), len(parts[0]), int(lengths.max())), parts[0].dtype)
        for row, part in enumerate(parts):
            values[row, :, : part.shape[1]] = part
        return cls(values, lengths, rate, buffers)

    def row(self, index: int) -> NDArray[Any]:
        return np.asarray(self.values[index, :, : self.lengths.item(index)])

    def each(self, function: Any, *arguments: Any, where: Flags | bool = True, keeping: object = None) -> "Rows":
        """Change rows in place by `function(turn, values, lengths, *arguments)`, later if they are pending.

        `keeping` stays alive until then, for a kernel that reads by address.
        """
        arguments = (self._target, self.lengths, *arguments)
        if type(self.values) is Pending:
            self.values.calls.append(RowCall(function, arguments, where, keeping))
        elif len(self.lengths) > 1:
            run_calls([RowCall(function, arguments, where)], len(self.lengths), self.buffers)
        elif where:
            filled_in = [np.empty(each[0], np.float32) if type(each) is Scratch else each for each in arguments]
            run_on_first_row(function, *filled_in)
        return self

    def into(self, purpose: str, shape: tuple[int, int], function: Any, *arguments: Any, **changes: Any) -> "Rows":
        """New rows of `shape`, written by `function(turn, values, lengths, out, *arguments)`."""
        room = RowMemory(purpose, (len(self.lengths), *shape))
        values = Pending(room, self.calls) if type(self.values) is Pending else room.taken(self.buffers, whole=True)
        out = replace(self, values=values, **changes)
        self.each(function, out._target, *arguments)
        return out

    def deferred(self) -> "Rows":
        """The same rows, on which `each` and `into` only queue their work."""
        is_pending = type(self.values) is Pending
        return self if is_pending else replace(self, values=Pending(RowMemory("", self.values.shape, self.values), []))

    def computed(self) -> "Rows":
        """The same rows, after all that was queued has run."""
        if type(self.values) is not Pending:
            return self
        values = self.values.room.taken(self.buffers, whole=True)
        run_calls(self.values.calls, len(self.lengths), self.buffers)
        return replace(self, values=values)

    def run_queue(self) -> None:
        """For what the queued calls write elsewhere. The rows' own values are not kept."""
        run_calls(self.calls, len(self.lengths), self.buffers)

    def energies(self) -> Reals:
        """Each row's sum of squares."""
        energies = np.zeros(len(self.lengths))
        self.each(_measure_energy, energies).run_queue()
        return energies

    def finite_rows(self) -> Flags:
        """Which rows hold no NaN or infinity. For pending rows, it is filled in as they are computed."""
        is_finite = np.ones(len(self.lengths), bool)
        self.each(_check_finite, np.minimum(self.extents, self.values.shape[2]), is_finite)
        return is_finite

    def padded(self, width: int, fill: float) -> "Rows":
        """These rows cut or widened to `width`, with `fill` beyond each extent. In place if the width is theirs."""
        ends = np.minimum(self.extents, width)
        (_, height, own_width) = self.values.shape
        if width == own_width:
            return self.each(_pad, self._target, ends, fill)
        return self.into("padded", (height, width), _pad, ends, fill, lengths=np.minimum(self.lengths, width))

    def packed(self) -> Floats:
        """Channels or bins × the steps of all rows, end to end."""
        ends = np.cumsum(self.lengths)
        out = self.buffers.take("packed", (self.values.shape[1], int(ends[-1])))
        self.each(_pack, out, ends).run_queue()
        return out

    def standardised(self) -> "Rows":
        """Each line at mean 0 and variance 1."""
        return self.each(_standardise)


@kernel
def _copy_finite(values: Floats, gain: float, out: Floats, lengths: Integers) -> bool:
    """Returns False if there may be a NaN or an infinity, either of which spoils the sum."""
    source = floats_at(values.ctypes.data)
    target = floats_at(out.ctypes.data)
    total = splat(0.0)
    quarter, lengths[0] = values.size // (4 * LANES) * LANES, values.shape[1]
    for first in range(0, quarter, LANES):
        step_sum = splat(0.0)
        for part in range(4):  # Memory delivers four streams sooner than one.
            samples = load(source, first + part * quarter)
            store(target, first + part * quarter, vector.multiply(samples, splat(gain)))
            step_sum = add(step_sum, samples)
        total = add(total, step_sum)
    rest = vector.lane_sum(total)
    for index in range(4 * quarter, values.size):
        target[index], rest = source[index] * np.float32(gain), rest + source[index]
    return math.isfinite(rest)


@row_kernel
def _measure_energy(turn: int, values: Floats, lengths: Integers, energies: Reals) -> None:
    row, lines, length = this_row(turn, values, lengths)
    energies[row] = energy(lines, length)


@row_kernel
def _check_finite(turn: int, values: Floats, lengths: Integers, ends: Integers, is_finite: Flags) -> None:
    row, lines, _ = this_row(turn, values, lengths)
    for line in lines:
        is_finite[row] &= is_finite_at(floats_at(line.ctypes.data), ends[row])


@row_kernel
def _pad(turn: int, values: Floats, lengths: Integers, out: Floats, ends: Integers, fill: float) -> None:
    row, lines, _ = this_row(turn, values, lengths)
    for number, target in enumerate(out[row % len(out)]):
        if values.shape[2] != out.shape[2]:
            move(floats_at(lines[number].ctypes.data), floats_at(target.ctypes.data), ends[row])
        padding = target[ends[row] :]
        for index in range(len(padding)):
            padding[index] = fill


@row_kernel
def _pack(turn: int, values: Floats, lengths: Integers, out: Floats, ends: Integers) -> None:
    row, lines, length = this_row(turn, values, lengths)
    for number, line in enumerate(lines):
        move(floats_at(line.ctypes.data), floats_at(out[number, ends[row] - length :].ctypes.data), length)


@row_kernel
def _standardise(turn: int, values: Floats, lengths: Integers) -> None:
    _, lines, length = this_row(turn, values, lengths)
    for number in range(len(lines)):
        line = lines[number]
        total = 0.0
        for index in range(length):
            total += line[index]
        mean = np.float32(total / max(1, length))
        for index in range(length):
            line[index] -= mean
        variance = energy(lines[number : number + 1], length) / max(1, length)
        scale = np.float32(1 / math.sqrt(variance + LEAST_VARIANCE))
        for index in range(length):
            line[index] *= scale
