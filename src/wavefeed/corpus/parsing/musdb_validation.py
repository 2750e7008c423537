"""MUSDB18 has no folder for validation. By custom, these 14 of its training tracks serve, as in the musdb package."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from wavefeed.corpus.parsing.split_columns import families_of
from wavefeed.corpus.parsing.splits import ALL
from wavefeed.stores.tables.values import Values, coded, texts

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


def with_validation_split(splits: Values, tracks: Values, wanted: Sequence[str]) -> Values:
    """The rows' splits, with those tracks as `dev`.

    A corpus with its own `dev` stays as it is. So does a single split that is opened whole, which tasks accept.
    """
    codes, names = coded(tracks)
    is_valid = np.array([str(name).rpartition("/")[2] in _TRACKS for name in names], bool)[codes]
    if not is_valid.any():
        return splits
    families = families_of(splits)
    is_whole = not wanted or ALL in wanted
    if "dev" in families or (is_whole and len(families) == 1):
        return splits
    return pc.if_else(is_valid, "dev", texts(splits))
