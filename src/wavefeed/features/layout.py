"""The last step for finished features: joining neighbouring frames, and putting time first."""

from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp import vector
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import kernel
from wavefeed.dsp.vector import LANES, advanced, floats_at
from wavefeed.system.extras import is_tensor


def stacked(values: Any, stack: int) -> Any:
    """An array or a tensor of … × bins × frames, with each run of frames as one. A last part of a run is dropped."""
    if stack == 1:
        return values
    *others, bins, frames = values.shape
    runs = values[..., : frames // stack * stack].reshape(*others, bins, frames // stack, stack)
    return runs.swapaxes(-1, -2).swapaxes(-2, -3).reshape(*others, stack * bins, frames // stack)


def time_first(values: Any, buffers: Buffers) -> Any:
    """… × bins × frames to … × frames × bins."""
    *others, bins, frames = values.shape
    rows = values.reshape(int(np.prod(others)), bins, frames)
    return frames_by_bins(rows, np.full(len(rows), frames), frames, 0.0, buffers).reshape(*others, frames, bins)


def frames_by_bins(values: Any, lengths: Integers, width: int, fill: float, buffers: Buffers) -> Any:
    """Rows × bins × frames to rows × `width` × bins, with `fill` beyond each length."""
    lengths = np.minimum(lengths, width)
    if is_tensor(values):
        from wavefeed.dsp.gpu import within  # It imports PyTorch.

        wide = values.new_full((*values.shape[:2], width), fill)
        wide[..., : values.shape[2]] = values[..., :width]
        return wide.where(within(wide, lengths), fill).transpose(1, 2).contiguous()
    out = buffers.take("time first", (len(values), width, values.shape[1]))
    _transpose(np.ascontiguousarray(values), lengths, fill, out)
    return out


@kernel
def _transpose(values: Floats, lengths: Integers, fill: float, out: Floats) -> None:
    """The last square of each axis overlaps the one before."""
    _, bins, stride = values.shape
    for row in range(len(values)):
        length = lengths[row]
        source = floats_at(values[row].ctypes.data)
        target = floats_at(out[row].ctypes.data)
        has_squares = bins >= LANES and length >= LANES
        for frame in range(0, length if has_squares else 0, LANES):
            for line in range(0, bins, LANES):
                at, on = min(frame, length - LANES), min(line, bins - LANES)
                vector.transpose(advanced(source, on * stride + at), stride, advanced(target, at * bins + on), bins)
        for frame in range(0 if has_squares else length):
            for line in range(bins):
                target[frame * bins + line] = source[line * stride + frame]
        for index in range(length * bins, out.shape[1] * bins):
            target[index] = fill
