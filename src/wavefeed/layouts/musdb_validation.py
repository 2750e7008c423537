"""MUSDB18 has no folder for validation. By custom, these 14 of its training tracks serve, as in the musdb package."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags
from wavefeed.errors import warn

_TRACKS = [
    "ANiMAL - Rockshow",
    "Actions - One Minute Smile",
    "Alexander Ross - Goodbye Bolero",
    "Clara Berry And Wooldog - Waltz For My Victims",
    "Fergessen - Nos Palpitants",
    "James May - On The Line",
    "Johnny Lokke - Promises & Lies",
    "Leaf - Summerghost",
    "Meaxic - Take A Step",
    "Patrick Talbot - A Reason To Leave",
    "Skelpolu - Human Mistakes",
    "Traffic Experiment - Sirens",
    "Triviul - Angelsaint",
    "Young Griffo - Pennies",
]


def validation_rows(split: str, tracks: pa.Array | pa.ChunkedArray | None) -> Flags | None:
    """For a corpus that lacks this split. None unless that is `dev`, and these are MUSDB18's tracks."""
    if split != "dev" or tracks is None:
        return None
    names = pc.replace_substring_regex(tracks.cast(pa.string()), "^.*/", "")
    if not (is_wanted := np.asarray(pc.is_in(names, pa.array(_TRACKS)))).any():
        return None
    remedy = 'train.filter(~pyarrow.compute.field("track").isin(valid.classes("track")))'
    warn("MUSDB18's validation tracks are in its train split too. To keep them out of training: %s", remedy)
    return is_wanted
