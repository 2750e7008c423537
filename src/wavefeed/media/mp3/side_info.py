"""What a frame's header and side information say about it, and about each channel of each of its granules."""

from typing import NamedTuple

from wavefeed.dsp.bits import bits_at, highest
from wavefeed.dsp.foreign import as_int
from wavefeed.dsp.jit import subroutine
from wavefeed.media.mp3.bands import EDGES, LINES, LONG, MIXED, SHORT
from wavefeed.media.mp3.codes import FIRST_QUAD_TABLE

SHORT_SHAPE = 2  # The standard's block types: 0 is the usual, 1 leads to short blocks and 3 back from them.
MOST_HEAD_BYTES = 38

_JOINT_STEREO, _MONO = 1, 3


class Frame(NamedTuple):
    rate: int  # A place in RATES.
    channels: int
    granules: int
    stereo: int  # INTENSITY and MID_SIDE, as bits.
    reach: int  # Its data begins so many bytes back, in the frames before it.
    kept_runs: int  # Four bits for each channel: the runs of scale factors that its second granule keeps.
    granules_at: int  # The bit where the first is described.
    granule_bits: int
    head_bytes: int


class Granule(NamedTuple):
    bits: int  # Of its scale factors and codes together.
    gain: int  # In quarters of a doubling.
    window_gains: int  # Three bits for each short window.
    factor_format: int
    kept_runs: int  # The highest of four bits is for the first.
    factor_step: int  # In quarters of a doubling.
    has_preemphasis: bool
    shape: int
    is_mixed: int
    kind: int  # LONG, SHORT or MIXED
    pair_tables: int  # Five bits for each region.
    region_ends: tuple[int, int, int]
    quad_table: int
    is_valid: bool


@subroutine
def frame_at(head: int) -> Frame:
    """For the address of a header that has one of the nine rates."""
    header = highest(bits_at(head, 0), 32)
    version, mode = header >> 19 & 3, header >> 6 & 3
    rate = (0 if version == 3 else 3 if version == 2 else 6) + (header >> 10 & 3)
    channels, side_at = 1 if mode == _MONO else 2, 32 if header & 1 << 16 else 48  # A checksum may come between.
    granules, reach_bits, granule_bits = (2, 9, 59) if rate < 3 else (1, 8, 63)
    shared_bits = 16 + 2 * channels if rate < 3 else 8 + channels
    side = bits_at(head, side_at)
    return Frame(
        rate,
        channels,
        granules,
        header >> 4 & 3 if mode == _JOINT_STEREO else 0,
        highest(side, reach_bits),
        highest(side, shared_bits) & 255,
        side_at + shared_bits,
        granule_bits,
        (side_at + shared_bits + granules * channels * granule_bits) // 8,
    )


@subroutine
def granule_at(data: int, frame: Frame, index: int, channel: int) -> Granule:
    at = frame.granules_at + (index * frame.channels + channel) * frame.granule_bits
    rate = frame.rate
    is_mpeg1 = rate < 3
    format_bits = 4 if is_mpeg1 else 9
    sizes, blocks = highest(bits_at(data, at), 29 + format_bits), highest(bits_at(data, at + 29 + format_bits), 26)
    flags = blocks & 7 if is_mpeg1 else blocks >> 1 & 3
    paired_lines = 2 * (sizes >> 8 + format_bits & 511)
    is_switched = blocks >> 25
    if is_switched:
        shape, is_mixed, window_gains = blocks >> 23 & 3, blocks >> 22 & 1, blocks >> 3 & 511
        pair_tables = (blocks >> 12 & 1023) << 5
        first_end = EDGES[rate, SHORT, 9] if shape == SHORT_SHAPE else EDGES[rate, LONG, 8]
        second_end = LINES
    else:
        shape = is_mixed = window_gains = 0
        pair_tables = blocks >> 10 & 32767
        first_bands = (blocks >> 6 & 15) + 1
        first_end = EDGES[rate, LONG, first_bands]
        second_end = EDGES[rate, LONG, first_bands + (blocks >> 3 & 7) + 1]
    return Granule(
        sizes >> 17 + format_bits,
        (sizes >> format_bits & 255) - 210,
        window_gains,
        sizes & (1 << format_bits) - 1,
        frame.kept_runs >> 4 * (frame.channels - 1 - channel) & 15 if index and shape != SHORT_SHAPE else 0,
        4 if flags & 2 else 2,
        flags >= 4,
        shape,
        is_mixed,
        LONG if shape != SHORT_SHAPE else MIXED if is_mixed else SHORT,
        pair_tables,
        (min(as_int(first_end), paired_lines), min(second_end, paired_lines), paired_lines),
        FIRST_QUAD_TABLE + (flags & 1),
        paired_lines <= LINES and not (is_switched and shape == 0),
    )
