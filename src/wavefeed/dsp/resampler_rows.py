"""Resampling the rows of a batch."""

from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.resampler import resample_channel, room_for
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LINE, floats_at


def resampled_length(frames: Any, from_rate: Any, to_rate: Any) -> Any:
    """frames · to / from, rounded half up, in whole-number arithmetic. It takes numbers or arrays."""
    return (2 * frames * to_rate + from_rate) // (2 * from_rate)


def resampled(rows: Rows, steps: Reals, counts: Integers, firsts: tuple[Integers, Integers] | None = None) -> Rows:
    """`counts` samples of each row, `steps` of its own samples apart.

    For windows of longer clips, `firsts` gives the number of each row's first sample, before and after.
    """
    firsts = firsts or (np.zeros_like(counts),) * 2
    shape = rows.values.shape[1], -(-int(counts.max()) // LINE) * LINE
    room = room_for(steps, rows.buffers)
    return rows.into("resampled", shape, _resample, steps, firsts, counts, room, lengths=counts)


@row_kernel
def _resample(
    turn: int, audio: Floats, lengths: Integers, out: Floats, steps: Reals, firsts: Any, counts: Integers, room: Floats
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    for channel in range(len(clip)):
        source, target = floats_at(clip[channel].ctypes.data), floats_at(out[row % len(out), channel].ctypes.data)
        resample_channel(source, firsts[0][row], length, steps[row], firsts[1][row], counts[row], target, room)
