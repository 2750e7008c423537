"""A batch on its way through the stages."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.buffers import Buffers
from wavefeed.jit import kernel


@dataclass(frozen=True)
class Rows:
    """Waveforms, spectrograms or features, with time last.

    Attributes:
        values: Batch × channels or bins × time, contiguous and writable. What lies beyond a row's length is arbitrary.
        lengths: Each row's true length.
        rate: Steps of the time axis per second.
        buffers: Where new arrays of this size should come from.
        filled: Where short rows were zero-filled to on purpose. Values up to there count, but are never augmented.
    """

    values: NDArray[Any]
    lengths: NDArray[np.int64]
    rate: float
    buffers: Buffers
    filled: int = 0

    @property
    def extents(self) -> NDArray[np.int64]:
        """How many values of each row count."""
        return np.maximum(self.lengths, self.filled)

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
        return self.values[index, :, : self.lengths[index]]

    def padded(self, width: int, fill: float) -> "Rows":
        """These rows cut or widened to `width`, with `fill` beyond each extent. In place if the width is theirs."""
        shape = (*self.values.shape[:2], width)
        out = self.values if shape == self.values.shape else self.buffers.take("padded", shape)
        _pad(self.values, np.minimum(self.extents, width), fill, out)
        return replace(self, values=out, lengths=np.minimum(self.lengths, width))


@kernel
def _pad(values: NDArray[np.float32], lengths: NDArray[np.int64], fill: float, out: NDArray[np.float32]) -> None:
    for row in range(out.shape[0]):
        for channel in range(out.shape[1]):
            source, target = values[row, channel], out[row, channel]
            if values.shape[2] != out.shape[2]:
                for index in range(lengths[row]):
                    target[index] = source[index]
            padding = target[lengths[row] :]
            for index in range(len(padding)):
                padding[index] = fill
