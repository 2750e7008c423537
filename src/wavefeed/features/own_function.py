"""A user's function as features."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features.framing import Framing
from wavefeed.features.settings import Settings
from wavefeed.system.extras import is_tensor

_PROBED_FRAMES = 32  # Or a second, if that is more.


class FunctionExtractor:
    """What a task needs of an `Extractor`. Silence of a few lengths shows how the function frames a clip."""

    def __init__(self, settings: Settings) -> None:
        assert settings.function is not None
        self.settings = settings
        self._function = settings.function
        hop = settings.hop
        name = checks.qualified_name(self._function)
        samples = max(_PROBED_FRAMES, settings.rate // hop) * hop

        def count(extra: int) -> int:
            return int(self._silent(samples + extra).shape[1])

        silence = self._silent(samples)
        if (more := count(8 * hop) - silence.shape[1]) != 8:
            raise WavefeedError(f"{name} gave {more} frames for 8 hops of {hop} more. Check hop, and put time last.")
        step = bisect.bisect_right(range(hop), silence.shape[1], key=count)
        slack = (silence.shape[1] + 1) * hop - samples - step
        self.framing = Framing(hop, hop, slack // 2, slack)  # Its frames are taken to be symmetric.
        self.silent_frame: Floats = silence[:, silence.shape[1] // 2].copy()

    def features(self, audio: Rows) -> Rows:
        audio, counts = audio.computed(), self.framing.counts(audio.lengths)
        out = audio.buffers.take("features", (len(counts), len(self.silent_frame), max(1, int(counts.max()))))
        for row in np.flatnonzero(counts).tolist():
            frames = _called(self._function, audio.row(row)[0].copy())
            if frames.shape != (out.shape[1], counts[row]):
                raise WavefeedError(
                    f"{checks.qualified_name(self._function)} gave the shape {frames.shape} for {audio.lengths[row]} "
                    f"samples, where its hop promises {out.shape[1]} × {counts[row]}. Check hop."
                )
            out[row, :, : counts[row]] = frames
        return Rows(out, counts, audio.rate / self.settings.hop, audio.buffers)

    def _silent(self, samples: int) -> Floats:
        return _called(self._function, np.zeros(samples, np.float32))


def _called(function: Callable[..., Any], samples: Floats) -> Floats:
    try:
        frames = function(samples)
        frames = np.asarray(frames.detach().cpu() if is_tensor(frames) else frames, np.float32)
    except Exception as error:
        cause = f"raised {error!r} for {len(samples)} samples"
        raise WavefeedError(f"{checks.qualified_name(function)} {cause}. It gets a NumPy array.") from error
    if frames.ndim not in (1, 2):
        raise WavefeedError(f"{checks.qualified_name(function)} gave the shape {frames.shape}. Give bins × frames.")
    return np.atleast_2d(frames)
