"""The bands of lines that share a scale factor, from ISO/IEC 11172-3 (table B.8) and 13818-3.

A granule's 576 lines are one long block, or three short ones in a row, called windows. A mixed granule is long in its
lowest lines only. In the file, each short band comes three times running, once for each window.
"""

import numpy as np

LINES, SUBBANDS, SUBBAND_LINES = 576, 32, 18
LONG, SHORT, MIXED = range(3)
NO_WINDOW = 3  # That of a long band.
MOST_BANDS = 40  # With one to spare.
RATES = (44100, 48000, 32000, 22050, 24000, 16000, 11025, 12000, 8000)  # The first three are MPEG-1's.

_AT_16_KHZ = "6 6 6 6 6 6 8 10 12 14 16 20 24 28 32 38 46 52 60 68 58 54", "4 4 4 6 8 10 12 14 18 24 30 40 18"
_WIDTHS = {  # Long, and short.
    44100: ("4 4 4 4 4 4 6 6 8 8 10 12 16 20 24 28 34 42 50 54 76 158", "4 4 4 4 6 8 10 12 14 18 22 30 56"),
    48000: ("4 4 4 4 4 4 6 6 6 8 10 12 16 18 22 28 34 40 46 54 54 192", "4 4 4 4 6 6 10 12 14 16 20 26 66"),
    32000: ("4 4 4 4 4 4 6 6 8 10 12 16 20 24 30 38 46 56 68 84 102 26", "4 4 4 4 6 8 12 16 20 26 34 42 12"),
    22050: ("6 6 6 6 6 6 8 10 12 14 16 20 24 28 32 38 46 52 60 68 58 54", "4 4 4 6 6 8 10 14 18 26 32 42 18"),
    24000: ("6 6 6 6 6 6 8 10 12 14 16 18 22 26 32 38 46 54 62 70 76 36", "4 4 4 6 8 10 12 14 18 24 32 44 12"),
    16000: _AT_16_KHZ,
    11025: _AT_16_KHZ,
    12000: _AT_16_KHZ,
    8000: ("12 12 12 12 12 12 16 20 24 28 32 40 48 56 64 76 90 2 2 2 2 2", "8 8 8 12 16 20 24 28 36 2 2 2 26"),
}
_BUTTERFLY_LINES = 8  # Those of the next subband that reach into one.

# By the rate's place in RATES, and the kind of granule.
EDGES = np.full((len(RATES), 3, MOST_BANDS), LINES, np.int16)  # Each band's first line.
WINDOWS = np.full_like(EDGES, NO_WINDOW)
PLACES = np.empty((len(RATES), 3, LINES), np.int16)  # Where each line goes, to be in order of frequency, then window.
NEEDED_LINES = np.empty((len(RATES), 3, SUBBANDS + 1), np.int16)  # How many to unpack for so many subbands.


def _fill(rate: int, kind: int, long_widths: list[int], short_widths: list[int]) -> None:
    edges = np.cumsum([0, *long_widths, *np.repeat(short_widths, 3)])
    EDGES[rate, kind, : len(edges)] = edges
    WINDOWS[rate, kind, len(long_widths) : len(edges) - 1] = [0, 1, 2] * len(short_widths)
    places = np.arange(LINES)
    for first, width in zip(edges[len(long_widths) :: 3], short_widths, strict=False):
        places[first : first + 3 * width] = first + np.arange(3 * width).reshape(width, 3).T.ravel()
    PLACES[rate, kind] = places
    wanted = np.minimum(np.arange(SUBBANDS + 1) * SUBBAND_LINES + _BUTTERFLY_LINES, LINES)
    NEEDED_LINES[rate, kind] = np.maximum.accumulate(np.argsort(places))[wanted - 1] // 2 * 2 + 2


for _number, _rate in enumerate(RATES):
    _long, _short = ([int(width) for width in widths.split()] for widths in _WIDTHS[_rate])
    _fill(_number, LONG, _long, [])
    _fill(_number, SHORT, [], _short)
    _fill(_number, MIXED, _long[: 8 if _rate >= 32000 else 6], _short[3:])
