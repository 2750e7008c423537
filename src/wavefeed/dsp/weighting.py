"""The filter, the weights and the gate of loudness by ITU-R BS.1770."""

import math

import numpy as np

from wavefeed.arrays import Reals

# The analogue filters whose transforms at 48 kHz are the standard's coefficients.
_SHELF_HZ, _SHELF_Q, _SHELF_GAIN, _SHELF_MIDDLE_GAIN = 1681.97445, 0.70717524, 1.58486470, 1.25872093
_HIGHPASS_HZ, _HIGHPASS_Q, _HIGHPASS_GAIN = 38.1354709, 0.50032704, 1.00499490
OFFSET_DB = -0.691
ABSOLUTE_GATE = 10 ** ((-70 - OFFSET_DB) / 10)
STEPS_PER_SECOND, STEPS_PER_BLOCK = 10, 4
_SURROUND_WEIGHTS = {5: [1, 1, 1, 1.41, 1.41], 6: [1, 1, 1, 0, 1.41, 1.41]}


def weighting(rate: float) -> Reals:
    shelf = math.tan(math.pi * _SHELF_HZ / rate), 1 / _SHELF_Q, _SHELF_GAIN, _SHELF_MIDDLE_GAIN / _SHELF_Q, 1
    highpass = math.tan(math.pi * _HIGHPASS_HZ / rate), 1 / _HIGHPASS_Q, _HIGHPASS_GAIN, 0, 0
    return np.array([shelf, highpass])


def channel_weights(channels: int) -> Reals:
    return np.array(_SURROUND_WEIGHTS.get(channels, [1] * channels), float)
