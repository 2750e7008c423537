"""The decoder's working memory. Each name is where a part of it starts, in bytes and on a cache line."""

import itertools

from wavefeed.dsp.bits import SLACK_BYTES
from wavefeed.dsp.vector import LANES, LINE
from wavefeed.media.mp3 import imdct, polyphase
from wavefeed.media.mp3.bands import LINES, MOST_BANDS
from wavefeed.media.mp3.side_info import MOST_HEAD_BYTES

RESERVOIR_BYTES, MOST_FRAME_BYTES = 512, 1441
SHAPES_AT = LINES + LINE  # A row has a granule's lines, what its last band may spill, and from this float its shapes.
ROW_FLOATS = SHAPES_AT + imdct.SHAPES_FLOATS
# For each of the two channels.
CARRIES_BYTES, FACTORS_BYTES, ROWS_BYTES = 4 * (LINES + polyphase.CARRY_FLOATS), 4 * MOST_BANDS, 4 * LANES * ROW_FLOATS

_SIZES = (
    2 * CARRIES_BYTES,  # What the filters keep of the last lane.
    2 * FACTORS_BYTES,
    MOST_HEAD_BYTES + SLACK_BYTES,
    RESERVOIR_BYTES + MOST_FRAME_BYTES + SLACK_BYTES,
    2 * ROWS_BYTES,
    4 * max(imdct.SPARE_FLOATS, polyphase.SPARE_FLOATS, LINES + LINE),
    ROWS_BYTES,  # One channel's rows, turned into lanes.
    4 * LANES * LINES,
)
CARRIES, FACTORS, HEAD, DATA, ROWS, SPARE, VALUES, SOUND, ROOM_BYTES = itertools.accumulate(
    (size + -size % (4 * LINE) for size in _SIZES), initial=0
)
