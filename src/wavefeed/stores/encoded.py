"""A clip as the encoded files that hold it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.media.decode import as_float, decode
from wavefeed.media.info import MediaInfo
from wavefeed.media.resample import resampled_window
from wavefeed.media.sources import Media, SideBySide


class EncodedClip(NamedTuple):
    """One file, or one for each channel where the codec takes too few. `info` describes each of them.

    Attributes:
        stream: Which of a `.stem.mp4`'s audio streams to read.
        channel: The only one to read.
        resampled: The codec lacks the clip's rate, so the files hold it at another.
    """

    files: tuple[Media, ...]
    info: MediaInfo
    stream: int | None = None
    first_frame: int = 0
    channel: int | None = None
    resampled: bool = False
    gain: float = 1.0

    def read(self, rate: int, start: int, count: int, room: Floats | None) -> NDArray[Any]:
        """Like `Store.read`, for a clip of that rate. Raises BadMediaError."""
        if not self.resampled:
            return self._decoded(self.first_frame + start, count, room)
        return resampled_window(lambda *span: as_float(self._decoded(*span)), self.info, rate, start, count)

    def _decoded(self, start: int, count: int, room: Floats | None = None) -> NDArray[Any]:
        files = list(self.files)
        if self.stream is not None:
            files[0] = SideBySide(Path(), self.stream, files[0])
        if len(files) > 1:
            samples = np.concatenate([decode(file, self.info, start, count) for file in files])
        elif self.channel is not None:
            samples = decode(files[0], self.info, start, count)[self.channel, None]
        else:
            samples = decode(files[0], self.info, start, count, room)
        return samples if self.gain == 1 else as_float(samples) * np.float32(self.gain)
