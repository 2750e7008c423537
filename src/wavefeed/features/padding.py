"""Padding features with those of silence. In a log-mel, 0 would be louder than nearly all speech."""

from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.features.extractor import FeatureRows, extractor_of
from wavefeed.features.finishing import WHISPER_RANGE, WHISPER_SCALE
from wavefeed.features.settings import Settings
from wavefeed.system.extras import is_tensor


def silence_of(features: Settings, rows: Rows) -> Any:
    """A frame of silence for `rows`, before any effect on them: one number, or else rows × bins.

    It differs from row to row with Whisper's scaling and with `normalize="utterance"`. Rows that no extractor has
    just made, such as stored ones, must be on the host.
    """
    if not features.depends_on_clip and (features.normalize in (None, "peak") or features.mean is not None):
        frame = extractor_of(features).silent_frame
        runs = rows.values.shape[1] // len(frame)  # Stored features may be stacked.
        return float(frame[0]) if len(set(frame.tolist())) == 1 else np.tile(frame, (len(rows.lengths), runs))
    if isinstance(rows, FeatureRows):
        return rows.silence
    stored = list(map(rows.computed().row, range(len(rows.lengths))))
    if features.normalize:  # The statistics were not stored, so each bin's lowest value is the nearest to silence.
        return np.stack([row.min(axis=1) for row in stored])
    peaks = np.array([row.max() for row in stored], np.float32)
    return np.maximum(
        np.tile(extractor_of(features).silent_frame, features.stack),
        peaks[:, None] - np.float32(WHISPER_RANGE * WHISPER_SCALE),
    )


def filled_with(rows: Rows, silence: Any) -> Rows:
    """Computed rows, with each one's frame of `silence` (rows × bins) beyond its extent."""
    if not is_tensor(rows.values):
        return rows.each(_fill, rows.extents, silence)
    from wavefeed.dsp.gpu import put, within  # It imports PyTorch.

    frames = silence if is_tensor(silence) else put(silence, rows.values.device)
    return replace(rows, values=rows.values.where(within(rows.values, rows.extents), frames[:, :, None]))


@row_kernel
def _fill(turn: int, values: Floats, lengths: Integers, extents: Integers, silence: Floats) -> None:
    row, lines, _ = this_row(turn, values, lengths)
    for number, line in enumerate(lines):
        line[extents[row] :] = silence[row, number]
