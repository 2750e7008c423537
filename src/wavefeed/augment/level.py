"""Effects that change the level."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import Range
from wavefeed.dsp.levels import amplify_and_clip, peak
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import floats_at
from wavefeed.jit import kernel

_FULL_SCALE_DBFS = 3.0103  # On DeepSpeech's scale a full-scale sine's RMS is 0 dBFS, so its peak reads this.


@dataclass(frozen=True, kw_only=True)
class Volume(Effect):
    """Bring the peak to `dbfs`. Above 3.0103, which is full scale, the clip is clipped."""

    name = "volume"
    dbfs: Range = Range(_FULL_SCALE_DBFS, limits=(-300, 300))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        _set_peaks(rows.values, rows.lengths, drawn["applied"], 10 ** ((drawn["dbfs"] - _FULL_SCALE_DBFS) / 20))
        return rows


@kernel
def _set_peaks(
    audio: NDArray[np.float32], lengths: NDArray[np.int64], applied: NDArray[np.bool_], peaks: NDArray[np.float64]
) -> None:
    _, channels, stride = audio.shape
    for row in range(len(lengths)):
        if applied[row]:
            clip = floats_at(audio[row].ctypes.data)
            gain = peaks[row] / max(peak(clip, channels, stride, lengths[row]), 1e-16)
            amplify_and_clip(clip, channels, stride, lengths[row], gain)
