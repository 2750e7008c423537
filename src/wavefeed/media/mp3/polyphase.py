"""From the samples of the subbands to sound, with one granule in each lane.

A slot is one sample of each subband, and a granule has 18. Sample S of subband k adds S·h[n]·cos((2k + 1)(n + 16)π/64)
to the 512 outputs from its slot on, where h is a low-pass filter. With V(m) = Σ S·cos((2k + 1)mπ/64) over a slot's
subbands, output j of a slot is thus Σ h[j + 32i]·V(j + 32i + 16), taking V from i slots ago, for i below 16.

As V(−m) = V(m) = −V(m + 64), outputs j and 32 − j need only V(16 + j) and V(16 − j). So those two rows are made for
all slots, and used up while they are in cache. Subbands that are left out cost nothing.
"""

import numpy as np

from wavefeed.dsp.granules import delayed, weigh_runs
from wavefeed.dsp.jit import inlined
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, store
from wavefeed.media.mp3.bands import SUBBAND_LINES, SUBBANDS

# 65536·h, up to its middle. ISO/IEC 11172-3, table B.3, has it with every other run of 64 negated.
_HALF_FILTER = """
    0 -1 -1 -1 -1 -1 -1 -2 -2 -2 -2 -3 -3 -4 -4 -5 -5 -6 -7 -7 -8 -9 -10 -11 -13 -14 -16 -17 -19 -21 -24 -26 -29 -31 -35
    -38 -41 -45 -49 -53 -58 -63 -68 -73 -79 -85 -91 -97 -104 -111 -117 -125 -132 -139 -147 -154 -161 -169 -176 -183 -190
    -196 -202 -208 -213 -218 -222 -225 -227 -228 -228 -227 -224 -221 -215 -208 -200 -189 -177 -163 -146 -127 -106 -83
    -57 -29 2 36 72 111 153 197 244 294 347 401 459 519 581 645 711 779 848 919 991 1064 1137 1210 1283 1356 1428 1498
    1567 1634 1698 1759 1817 1870 1919 1962 2001 2032 2057 2075 2085 2087 2080 2063 2037 2000 1952 1893 1822 1739 1644
    1535 1414 1280 1131 970 794 605 402 185 -45 -288 -545 -814 -1095 -1388 -1692 -2006 -2330 -2663 -3004 -3351 -3705
    -4063 -4425 -4788 -5153 -5517 -5879 -6237 -6589 -6935 -7271 -7597 -7910 -8209 -8491 -8755 -8998 -9219 -9416 -9585
    -9727 -9838 -9916 -9959 -9966 -9935 -9863 -9750 -9592 -9389 -9139 -8840 -8492 -8092 -7640 -7134 -6574 -5959 -5288
    -4561 -3776 -2935 -2037 -1082 -70 998 2122 3300 4533 5818 7154 8540 9975 11455 12980 14548 16155 17799 19478 21189
    22929 24694 26482 28289 30112 31947 33791 35640 37489 39336 41176 43006 44821 46617 48390 50137 51853 53534 55178
    56778 58333 59838 61289 62684 64019 65290 66494 67629 68692 69679 70590 71420 72169 72835 73415 73908 74313 74630
    74856 74992 75038
"""
_SLOTS = SUBBAND_LINES
_TAPS = 16
_PAIRS = SUBBANDS // 2 + 1
_ROW_FLOATS = (_TAPS - 1 + _SLOTS) * LANES  # The slots before the granule's, and its own.
SPARE_FLOATS = 2 * _ROW_FLOATS
CARRY_FLOATS = 2 * _PAIRS * _TAPS

# The tables' axes are the pair j, the term of a sum, and the side.
_FILTER = np.pad(np.array(_HALF_FILTER.split(), float), (0, 255), "reflect") / 65536
_SIGNED_PAIRS = np.arange(_PAIRS)[:, None, None] * [1, -1]
_COSINES = np.cos((16 + _SIGNED_PAIRS) * np.arange(1, 2 * SUBBANDS, 2)[:, None] * np.pi / 64).astype(np.float32)
_PLACES = _SIGNED_PAIRS % SUBBANDS + 32 * np.arange(_TAPS)[:, None]
_WEIGHTS = (_FILTER[_PLACES] * (-1) ** ((_PLACES + 48) // 64)).astype(np.float32)
_SUBBAND_STARTS = np.arange(SUBBANDS, dtype=np.int32) * _SLOTS * LANES
_TAP_STARTS = np.array([tap % 2 * _ROW_FLOATS + (_TAPS - 1 - tap) * LANES for tap in range(_TAPS)], np.int32)


@inlined
def to_sound(values: Value, subbands: int, carries: Value, spare: Value, out: Value) -> None:
    """Write a granule's 576 outputs, from the samples of its first `subbands`."""
    subband_starts, tap_starts = floats_at(_SUBBAND_STARTS.ctypes.data), floats_at(_TAP_STARTS.ctypes.data)
    own_slots = advanced(spare, (_TAPS - 1) * LANES), advanced(spare, _ROW_FLOATS + (_TAPS - 1) * LANES)
    for pair in range(_PAIRS):
        cosines = advanced(floats_at(_COSINES.ctypes.data), 2 * SUBBANDS * pair)
        weigh_runs(cosines, values, subband_starts, subbands, own_slots, LANES)
        for side in range(2):
            row, kept = advanced(spare, side * _ROW_FLOATS), advanced(carries, (2 * pair + side) * _TAPS)
            for slot in range(_TAPS - 1):
                store(row, slot * LANES, delayed(load(row, (_SLOTS + slot) * LANES), kept, slot))
        weights = advanced(floats_at(_WEIGHTS.ctypes.data), 2 * _TAPS * pair)
        outputs = advanced(out, pair * LANES), advanced(out, -pair % SUBBANDS * LANES)
        weigh_runs(weights, spare, tap_starts, _TAPS, outputs, SUBBANDS * LANES)
