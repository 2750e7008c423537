"""One channel of one granule, from its bits to the values of its lines."""

import itertools

import numpy as np

from wavefeed.dsp.bits import bits_at, highest
from wavefeed.dsp.foreign import as_int, clear_bytes, ints_at, move_bytes
from wavefeed.dsp.jit import inlined, subroutine
from wavefeed.dsp.vector import LANES, Value, floats_at, load, multiply, shorts_at, splat, store
from wavefeed.media.mp3.bands import EDGES, LINES, MOST_BANDS, NO_WINDOW, PLACES, WINDOWS
from wavefeed.media.mp3.huffman import unpack_pairs, unpack_quads
from wavefeed.media.mp3.side_info import Granule

# Scale factors come in four runs. These are the runs' lengths in a long, a short and a mixed granule.
_MPEG1_RUNS = (6, 5, 5, 5), (9, 9, 9, 9), (8, 9, 9, 9)
_MPEG1_WIDTHS = (
    "00 01 02 03 30 11 12 13 21 22 23 31 32 33 42 43"  # Bits for each factor in the first two, and the rest.
)
# MPEG-2 numbers its formats by counting through the four widths, below these limits.
_MPEG2_RUNS = {
    (5, 5, 4, 4): ((6, 5, 5, 5), (9, 9, 9, 9), (6, 9, 9, 9)),
    (5, 5, 4, 1): ((6, 5, 7, 3), (9, 9, 12, 6), (6, 9, 12, 6)),
    (4, 3, 1, 1): ((11, 10, 0, 0), (18, 18, 0, 0), (15, 18, 0, 0)),
    (5, 6, 6, 1): ((7, 7, 7, 0), (12, 12, 12, 0), (6, 15, 12, 0)),  # From here, for the positions of intensity stereo.
    (4, 4, 4, 1): ((6, 6, 6, 3), (12, 9, 9, 6), (6, 12, 9, 6)),
    (4, 3, 1, 1, 1): ((8, 8, 5, 0), (15, 12, 9, 0), (6, 18, 9, 0)),
}
_FORMATS = np.array(  # The lengths for each kind of granule, and then the widths.
    [(*_MPEG1_RUNS, np.repeat(list(map(int, pair)), 2)) for pair in _MPEG1_WIDTHS.split()]
    + [
        (*runs, widths[:4]) for limits, runs in _MPEG2_RUNS.items() for widths in itertools.product(*map(range, limits))
    ],
    np.uint8,
)
_FIRST_MPEG2_FORMAT, _FIRST_PREEMPHASISED_FORMAT, _FIRST_POSITION_FORMAT = 16, 516, 528
_PREEMPHASIS = np.array([0] * 11 + [1, 1, 1, 1, 2, 2, 3, 3, 3, 2] + [0] * (MOST_BANDS - 21))
_LEAST_GAIN = -400
_GAINS = (2 ** (np.arange(_LEAST_GAIN, 46) / 4)).astype(np.float32)


@inlined
def _read_factors(data: int, at: int, granule: Granule, form: int, factors: Value) -> int:
    """Returns the bit after them."""
    band = 0
    for run in range(4):
        length, width = as_int(_FORMATS[form, granule.kind, run]), as_int(_FORMATS[form, 3, run])
        if not granule.kept_runs & 8 >> run:
            for index in range(band, band + length):
                factors[index] = highest(bits_at(data, at), width + 1) >> 1
                at += width
        band += length
    factors[band] = factors[band + 1] = factors[band + 2] = 0  # The highest band has none.
    return at


@inlined
def _scale(
    granule: Granule, rate: int, has_preemphasis: bool, factors: Value, lines: int, raw: Value, out: Value
) -> None:
    first_band = (3 * rate + granule.kind) * MOST_BANDS
    edges, windows = shorts_at(EDGES.ctypes.data + 2 * first_band), shorts_at(WINDOWS.ctypes.data + 2 * first_band)
    band = first = 0
    while first < lines:
        gain = granule.gain - granule.factor_step * factors[band]
        if windows[band] != NO_WINDOW:
            gain -= 8 * (granule.window_gains >> 6 - 3 * windows[band] & 7)
        elif has_preemphasis:
            gain -= granule.factor_step * _PREEMPHASIS[band]
        scale = splat(floats_at(_GAINS.ctypes.data)[gain - _LEAST_GAIN])
        end = min(as_int(edges[band + 1]), lines)
        while first < end:  # What this writes past the band, the next one writes again.
            store(out, first, multiply(load(raw, first), scale))
            first += LANES
        band = band + 1
        first = end


@subroutine
def read_spectrum(
    data: int, at: int, granule: Granule, rate: int, has_positions: bool, lines: int, factors: int, spare: int, out: int
) -> None:
    """Write the first `lines` to `out` in the file's order, and the scale factors to `factors` as int32."""
    end = at + granule.bits
    form = granule.factor_format
    if rate >= 3:
        form = _FIRST_POSITION_FORMAT + form // 2 if has_positions else _FIRST_MPEG2_FORMAT + form
    at = _read_factors(data, at, granule, form, ints_at(factors))
    clear_bytes(spare, 4 * (lines + LANES))
    first = 0
    for region in range(3):
        stop = min(granule.region_ends[region], lines)
        table = granule.pair_tables >> 10 - 5 * region & 31
        at = unpack_pairs(data, at, end, table, spare + 4 * first, spare + 4 * stop)
        first = stop
    unpack_quads(data, at, end, granule.quad_table, spare + 4 * first, spare + 4 * min(lines, LINES - 3))
    has_preemphasis = granule.has_preemphasis or _FIRST_PREEMPHASISED_FORMAT <= form < _FIRST_POSITION_FORMAT
    _scale(granule, rate, has_preemphasis, ints_at(factors), lines, floats_at(spare), floats_at(out))


@subroutine
def sort_lines(values: int, spare: int, rate: int, kind: int, lines: int) -> None:
    """Put short blocks in order of frequency, in place."""
    move_bytes(spare, values, 4 * lines)
    places = shorts_at(PLACES.ctypes.data + 2 * (3 * rate + kind) * LINES)
    for line in range(lines):
        floats_at(values)[places[line]] = floats_at(spare)[line]
