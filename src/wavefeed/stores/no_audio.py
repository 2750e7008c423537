"""Rows that have no audio. Their `rate`, `channels` and `frames` are 0."""

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.stores.store import Store


class NoAudio(Store):
    """It reads as silence, from which effects tell how they would move the rows' frames."""

    has_audio = False

    def read(self, slot: int, start: int, count: int, room: Floats | None = None) -> Floats:
        return np.zeros((1, count), np.float32)

    def stamp(self, slot: int) -> str:
        return ""
