"""DeepSpeech's reverb."""

from dataclasses import dataclass

import numpy as np

from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import Range
from wavefeed.dsp.levels import amplify, peak
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import (
    LANES,
    add,
    floats_at,
    flushed,
    load,
    load_first,
    multiply_add,
    splat,
    store,
    store_first,
)
from wavefeed.jit import kernel

_COMB_PRIMES = np.array([17, 19, 23, 29, 31])
_SHORTEST_DELAY = 16  # Also lets a whole vector of samples be made at once.


@dataclass(frozen=True, kw_only=True)
class Reverb(Effect):
    """Add five feedback combs, the first with `delay` milliseconds, that lose `decay` dB an echo. The peak is kept."""

    name = "reverb"
    delay: Range = Range(20, limits=(-1e5, 1e5))
    decay: Range = Range(10, limits=(0, 300))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        delays = self._delays(drawn, rows)
        ring_floats = 1 << int(delays.max() + LANES).bit_length()
        rings = rows.buffers.take("combs", (len(_COMB_PRIMES), ring_floats + LANES))
        _add_combs(rows.values, rows.lengths, drawn["applied"], delays, 10 ** (drawn["decay"] / -20), rings)
        return rows

    def _delays(self, drawn: Drawn, rows: Rows) -> Integers:
        """Rows × combs, in samples."""
        delays = (drawn["delay"][:, None] * (_COMB_PRIMES / _COMB_PRIMES[0]) * rows.rate / 1000).astype(np.int64)
        return np.asarray(np.maximum(np.minimum(delays, rows.lengths[:, None]), _SHORTEST_DELAY))


@kernel
def _add_combs(audio: Floats, lengths: Integers, applied: Flags, delays: Integers, gains: Reals, rings: Floats) -> None:
    """Each ring holds a comb's latest output, and its first vector again at its end, so that no load has to wrap."""
    _, channels, stride = audio.shape
    size = rings.shape[1] - LANES
    for row, length in enumerate(lengths):
        if not applied[row]:
            continue
        clip, gain = floats_at(audio[row].ctypes.data), splat(gains[row])
        dry_peak = peak(clip, channels, stride, length)
        for start in range(0, channels * stride, max(stride, 1)):
            for ring in rings:
                for index in range(len(ring)):
                    ring[index] = 0
            for index in range(0, length, LANES):
                total = dry = load_first(clip, start + index, length - index)
                for comb in range(len(rings)):
                    line = floats_at(rings[comb].ctypes.data)
                    wet = flushed(multiply_add(gain, load(line, (index - delays[row, comb]) & (size - 1)), dry))
                    store(line, index & (size - 1), wet)
                    if index & (size - 1) == 0:
                        store(line, size, wet)
                    total = add(total, wet)
                store_first(clip, start + index, total, length - index)
        amplify(clip, channels, stride, length, dry_peak / max(peak(clip, channels, stride, length), 1e-16))
