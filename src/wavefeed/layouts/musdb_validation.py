"""MUSDB18 has no folder for validation. By custom, these 14 of its training tracks serve, as in the musdb package."""

import numpy as np

from wavefeed.arrays import Flags
from wavefeed.errors import warn
from wavefeed.tables.values import Values, coded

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


def validation_rows(split: str, tracks: "Values | None") -> Flags | None:
    """For a corpus that lacks this split. None unless that is `dev`, and these are MUSDB18's tracks."""
    if split != "dev" or tracks is None:
        return None
    codes, names = coded(tracks)
    if not (is_wanted := np.array([str(name).rpartition("/")[2] in _TRACKS for name in names])[codes]).any():
        return None
    remedy = 'train.filter(~pyarrow.compute.field("track").isin(valid.classes("track")))'
    warn("MUSDB18's validation tracks are in its train split too. To keep them out of training: %s", remedy)
    return is_wanted
