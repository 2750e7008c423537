"""DeepSpeech's reverb."""

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp import vector
from wavefeed.dsp.levels import amplify, peak
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, add, advanced, floats_at, flushed, load, load_first, splat, store, store_first
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range

_COMB_PRIMES = np.array([17, 19, 23, 29, 31])
_SHORTEST_DELAY = 16  # Also lets a whole vector of samples be made at once.


class Reverb(NativeEffect):
    """Add five feedback combs, the first with `delay` milliseconds, that lose `decay` dB an echo. The peak is kept."""

    name = "reverb"
    delay: Range = Range(20, limits=(-1e5, 1e5))
    decay: Range = Range(10, limits=(0, 300))

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        delays = self._delays(drawn, rows)
        gains = 10 ** (drawn["decay"] / -20)
        ring_size = 1 << int(delays.max() + LANES).bit_length()
        rings = Scratch(len(_COMB_PRIMES) * (ring_size + LANES))
        return rows.each(_add_combs, delays, gains, ring_size, rings, where=drawn["applied"])

    def _delays(self, drawn: Drawn, rows: Rows) -> Integers:
        """Rows × combs, in samples."""
        delays = (drawn["delay"][:, None] * (_COMB_PRIMES / _COMB_PRIMES[0]) * rows.rate / 1000).astype(np.int64)
        return np.asarray(np.maximum(np.minimum(delays, rows.lengths[:, None]), _SHORTEST_DELAY))


@row_kernel
def _add_combs(
    turn: int, audio: Floats, lengths: Integers, delays: Integers, gains: Reals, size: int, rings: Floats
) -> None:
    """Each ring holds a comb's latest output, and its first vector again at its end, so that no load has to wrap."""
    row, clip, length = this_row(turn, audio, lengths)
    gain = splat(gains[row])
    dry_peak = peak(clip, length)
    for channel in range(len(clip)):
        samples = floats_at(clip[channel].ctypes.data)
        for index in range(delays.shape[1] * (size + LANES)):
            rings[index] = 0
        for index in range(0, length, LANES):
            total = dry = load_first(samples, index, length - index)
            for comb in range(delays.shape[1]):
                ring = advanced(floats_at(rings.ctypes.data), comb * (size + LANES))
                wet = flushed(vector.multiply_add(gain, load(ring, (index - delays[row, comb]) & (size - 1)), dry))
                store(ring, index & (size - 1), wet)
                if index & (size - 1) == 0:
                    store(ring, size, wet)
                total = add(total, wet)
            store_first(samples, index, total, length - index)
    amplify(clip, length, dry_peak / max(peak(clip, length), 1e-16), np.inf)
