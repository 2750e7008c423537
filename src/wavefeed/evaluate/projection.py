"""Least-squares filters from some channels to others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Reals

TAPS = 512

_FFT_SIZE = 4096
_BLOCKS_AT_ONCE = 24
_DEPENDENT = 1e-13  # A mix of channels with less than this share of their power is rounding noise.


def correlations(inputs: NDArray[Any], outputs: NDArray[Any]) -> tuple[Reals, Reals]:
    """Sums of x[m, t]·y[n, t + lag] as lag × m × n, with the inputs as x, and first the inputs, then the outputs as y.

    Short transforms stay in cache, and their products are summed before the one transform back.
    """
    import scipy.fft  # Slow to import.

    count = len(inputs)
    step = _FFT_SIZE - TAPS
    total = np.zeros((_FFT_SIZE // 2 + 1, count, count + len(outputs)), np.complex128)
    for first in range(0, inputs.shape[1], _BLOCKS_AT_ONCE * step):
        reach = slice(first, first + _BLOCKS_AT_ONCE * step + TAPS)
        stretch = np.concatenate([inputs[:, reach], outputs[:, reach]], dtype=np.float64)
        stretch = np.pad(stretch, ((0, 0), (0, reach.stop - first - stretch.shape[1])))
        blocks = np.lib.stride_tricks.sliding_window_view(stretch, _FFT_SIZE, axis=1)[:, ::step]
        own = np.ascontiguousarray(scipy.fft.rfft(blocks[:count, :, :step], _FFT_SIZE).transpose(2, 0, 1))
        total += np.conjugate(own, out=own) @ np.ascontiguousarray(scipy.fft.rfft(blocks).T)
    lagged = scipy.fft.irfft(total, axis=0)[:TAPS]
    return lagged[..., :count], lagged[..., count:]


def best_filters(among: Reals, towards: Reals) -> Reals:
    """Taps × inputs × outputs, from `correlations`.

    Channels are first made orthonormal, which drops those that only repeat others, as the two of a mono recording do.
    """
    scales = 1 / np.sqrt(np.where(among[0].diagonal() > 0, among[0].diagonal(), 1))
    powers, axes = np.linalg.eigh(among[0] * np.outer(scales, scales))
    basis = scales[:, None] * axes[:, powers > _DEPENDENT] / np.sqrt(powers[powers > _DEPENDENT])
    return np.asarray(basis @ _solved(basis.T @ among @ basis, basis.T @ towards))


def _solved(lagged: Reals, wanted: Reals) -> Reals:
    """Levinson's recursion for the system whose block (i, j) is lagged[i − j]. Its cost grows with the taps squared."""
    taps, size, _ = lagged.shape
    descending = np.ascontiguousarray(lagged[::-1].transpose(1, 0, 2)).reshape(size, taps * size)
    # `forward` grows down from the top and `backward` up from the bottom, so that neither has to be moved.
    forward, backward = np.zeros((2, taps * size, size))
    forward[:size] = backward[-size:] = np.eye(size)
    forward_error = backward_error = lagged[0] + _DEPENDENT * np.eye(size)
    solution = np.zeros((taps * size, wanted.shape[2]))
    solution[:size] = np.linalg.solve(forward_error, wanted[0])
    for order in range(1, taps):
        known = order * size
        next_row = descending[:, -(order + 1) * size : -size]
        overshoot = next_row @ forward[:known]
        forward_gain = np.linalg.solve(backward_error, overshoot)
        backward_gain = np.linalg.solve(forward_error, overshoot.T)
        from_backward, from_forward = backward[-known:] @ forward_gain, forward[:known] @ backward_gain
        forward[size : known + size] -= from_backward
        backward[-known - size : -size] -= from_forward
        forward_error = forward_error - overshoot.T @ forward_gain
        backward_error = backward_error - overshoot @ backward_gain
        missing = wanted[order] - next_row @ solution[:known]
        solution[: known + size] += backward[-known - size :] @ np.linalg.solve(backward_error, missing)
    return solution.reshape(taps, size, -1)
