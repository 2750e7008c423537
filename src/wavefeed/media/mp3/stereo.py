"""Left and right from the two channels of a joint-stereo granule, in place.

With mid/side, the channels are the sum and the difference. With intensity, the second is empty from some band on,
and there its scale factors give the position at which the first is heard.
"""

import numpy as np

from wavefeed.dsp.foreign import as_int
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import Value
from wavefeed.media.mp3.bands import EDGES, LINES, MOST_BANDS, NO_WINDOW, WINDOWS
from wavefeed.media.mp3.side_info import Frame, Granule

INTENSITY, MID_SIDE = 1, 2

_ROOT_HALF = np.float32(0.5**0.5)
# A higher position means that a band has none. For MPEG-2 that is FFmpeg's rule, which most files are heard by.
_POSITIONS = np.array([7, 16, 16])


def _shares() -> list[list[tuple[float, float]]]:
    """Left's and right's share at each position: in MPEG-1, and at the two step sizes of MPEG-2."""
    angles = np.minimum(np.arange(16), 6) * np.pi / 12
    shares = [[(left, 1 - left) for left in np.sin(angles) / (np.sin(angles) + np.cos(angles))]]
    for step in (2**-0.25, 2**-0.5):
        shares.append([(step ** (n // 2 + 1), 1) if n % 2 else (1, step ** (n // 2)) for n in range(16)])
    return shares


_SHARES = np.array(_shares(), np.float32)


@subroutine
def undo_mid_side(left: Value, right: Value, first: int, end: int) -> None:
    for line in range(first, end):
        mid = left[line]
        side = right[line]
        left[line], right[line] = (mid + side) * _ROOT_HALF, (mid - side) * _ROOT_HALF


@subroutine
def undo_intensity(left: Value, right: Value, positions: Value, frame: Frame, granule: Granule) -> None:
    """`positions` and `granule` are the second channel's. It needs all of the lines."""
    rate = frame.rate
    kind = granule.kind
    scale = 0 if rate < 3 else 1 + (granule.factor_format & 1)
    sounding = 0  # A bit for each window in which the second channel has sounded, in this band or a higher one.
    for band in range(MOST_BANDS - 2, -1, -1):
        first = EDGES[rate, kind, band]
        end = EDGES[rate, kind, band + 1]
        window = WINDOWS[rate, kind, band]
        if first == end:
            continue
        own = 7 if window == NO_WINDOW else 1 << window
        for line in range(first, end):
            sounding |= own if right[line] else 0
        windows = 1 if window == NO_WINDOW else 3
        is_highest = first + (end - first) * (1 if window == NO_WINDOW else 3 - window) == LINES
        position = positions[band - windows if is_highest else band]
        if not sounding & own and position < _POSITIONS[scale]:
            for line in range(first, end):
                right[line] = left[line] * _SHARES[scale, position, 1]
                left[line] *= _SHARES[scale, position, 0]
        elif frame.stereo & MID_SIDE:
            undo_mid_side(left, right, as_int(first), as_int(end))
