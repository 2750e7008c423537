"""A batch on its way through the stages."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.levels import energy
from wavefeed.dsp.vector import floats_at
from wavefeed.jit import kernel


@dataclass(frozen=True)
class Rows:
    """Waveforms, spectrograms or features, with time last.

    Attributes:
        values: Batch × channels or bins × time, contiguous and writable, or a tensor. What lies beyond a row's
            length is arbitrary.
        lengths: Each row's true length.
        rate: Steps of the time axis per second.
        buffers: Where new arrays of this size should come from.
        filled: Short rows stand for clips that silence fills up to here. That part is never augmented.
        tails: In a spectrogram of filled audio, how many frames after each row's length still hear the clip.
        token_counts: The length of each row's transcript, if it has one.
    """

    values: Any
    lengths: Integers
    rate: float
    buffers: Buffers
    filled: int = 0
    tails: Integers | int = 0
    token_counts: Integers | int = 0

    @property
    def extents(self) -> Integers:
        """How many values of each row count."""
        return np.asarray(np.maximum(self.lengths + self.tails, self.filled))

    @classmethod
    def single(cls, values: NDArray[Any], rate: float) -> "Rows":
        """A batch of one, holding a copy of `values` (channels or bins × time)."""
        return cls(np.array(values[None], order="C"), np.array([values.shape[1]], np.int64), rate, Buffers())

    @classmethod
    def stacked(cls, parts: list[NDArray[Any]], rate: float, buffers: Buffers, purpose: str) -> "Rows":
        lengths = np.array([part.shape[1] for part in parts], np.int64)
        values = buffers.take(purpose, (len(parts), len(parts[0]), int(lengths.max())), parts[0].dtype)
        for row, part in enumerate(parts):
            values[row, :, : part.shape[1]] = part
        return cls(values, lengths, rate, buffers)

    def row(self, index: int) -> NDArray[Any]:
        return np.asarray(self.values[index, :, : self.lengths[index]])

    def padded(self, width: int, fill: float) -> "Rows":
        """These rows cut or widened to `width`, with `fill` beyond each extent. In place if the width is theirs."""
        shape = (*self.values.shape[:2], width)
        out = self.values if shape == self.values.shape else self.buffers.take("padded", shape)
        _pad(self.values, np.minimum(self.extents, width), fill, out)
        return replace(self, values=out, lengths=np.minimum(self.lengths, width))


def finite(name: str, values: Floats) -> Floats:
    """`checks.finite_floats` for contiguous values, at a fraction of its cost."""
    return values if math.isfinite(_energy_at(values.ctypes.data, values.size)) else checks.finite_floats(name, values)


@kernel
def _energy_at(address: int, count: int) -> float:
    return energy(floats_at(address), 1, 0, count)


@kernel
def _pad(values: Floats, lengths: Integers, fill: float, out: Floats) -> None:
    for row in range(out.shape[0]):
        for channel in range(out.shape[1]):
            source, target = values[row, channel], out[row, channel]
            if values.shape[2] != out.shape[2]:
                for index in range(lengths[row]):
                    target[index] = source[index]
            padding = target[lengths[row] :]
            for index in range(len(padding)):
                padding[index] = fill
