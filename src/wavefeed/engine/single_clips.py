"""Waveform effects outside a loader."""

from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.dsp.rows import Rows
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS, draws_of
from wavefeed.effects.level import Scaling
from wavefeed.engine.signal import Signal
from wavefeed.engine.spread import Spread
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice

_EXAMPLE = np.zeros(1, np.int64)
_NO_ROWS: Any = None  # An effect that is folded into the read draws nothing from the rows.


class Augment:
    """Waveform effects for single clips.

    Example:
        >>> quiet = Augment(["volume[dbfs=-25..-15]"])(np.ones(16000, np.float32), 16000, seed=0)
    """

    def __init__(self, specs: Specs) -> None:
        self._chain = ParsedEffects(specs, WAVEFORM_DOMAINS, "Augment makes waveforms only")
        self._steps = self._chain.steps()
        self._prepared_rate = 0

    def __call__(self, audio: Any, rate: int, *, seed: int, clock: float = 0.0) -> Floats:
        """A new array with the effects applied to `audio`, which is samples or channels × samples."""
        samples = checks.floats("Audio", audio)
        if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < len(samples) <= max(samples.shape[1], 8)):
            raise WavefeedError(f"Audio must be samples or channels × samples, not {samples.shape}. Transpose it?")
        if (rate := checks.whole("rate", rate)) != self._prepared_rate:
            self._chain.prepare(rate)
            self._prepared_rate = rate
        dice = Dice((checks.seed(seed),), _EXAMPLE, checks.number("clock", clock))
        steps = self._steps
        gain = 1.0
        if steps and isinstance(first := steps[0].effect, Scaling) and first._folds_into:  # The copy can apply it.
            gain = first._gains(draws_of(first, dice.within(first.name, steps[0].occurrence), _NO_ROWS)).item()
            steps = steps[1:]
        rows = Rows.single(samples if samples.ndim == 2 else samples[None], rate, gain)
        if steps:
            rows = Signal(None, rows, Spread(dice, _EXAMPLE), steps=steps).effects(*WAVEFORM_DOMAINS).rows
        result = np.ascontiguousarray(rows.row(0))
        return result if samples.ndim == 2 else result[0]
