"""Waveform effects outside a loader."""

from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.errors import WavefeedError
from wavefeed.pipeline.runner import run_alone
from wavefeed.sampling.keys import Dice

_EXAMPLE = np.zeros(1, np.int64)


class Augment:
    """Waveform effects for single clips.

    Example:
        >>> quiet = Augment(["volume[dbfs=-25..-15]"])(np.ones(16000, np.float32), 16000, seed=0)
    """

    def __init__(self, specs: Specs) -> None:
        self._chain = Chain(specs, WAVEFORM_DOMAINS, "Augment makes waveforms only")
        self._steps, self._prepared_rate = self._chain.steps(), 0

    def __call__(self, audio: Any, rate: int, *, seed: int, clock: float = 0.0) -> Floats:
        """A new array with the effects applied to `audio`, which is samples or channels × samples."""
        samples = checks.floats("Audio", audio)
        if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < len(samples) <= max(samples.shape[1], 8)):
            raise WavefeedError(f"Audio must be samples or channels × samples, not {samples.shape}. Transpose it?")
        if (rate := checks.whole("rate", rate)) != self._prepared_rate:
            self._chain.prepare(rate)
            self._prepared_rate = rate
        dice = Dice((checks.seed(seed),), _EXAMPLE, checks.number("clock", clock))
        result = run_alone(self._steps, samples if samples.ndim == 2 else samples[None], rate, dice)
        return result if samples.ndim == 2 else result[0]
