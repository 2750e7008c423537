"""A block of LANES spectra through sparse filters, a logarithm and a cosine transform, for use inside kernels."""

from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp import vector
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, multiply_add, splat, store


class Logarithm(NamedTuple):
    """`gain` × log(max(x + `guard`, `floor`)). A floor of 0 means that none is taken."""

    floor: float
    guard: float = 0.0
    gain: float = 1.0


class FilterBank(NamedTuple):
    """Filters in groups of four, summed side by side so that no addition waits for the one before.

    Filter 4·g + i weighs the bins from `first_bins[g, i]` on by `weights[bounds[g] : bounds[g + 1], i]`.
    """

    first_bins: Integers
    bounds: Integers
    weights: Floats
    bins: int  # No filter reaches this bin.
    filters: int
    log: Logarithm
    cosines: Floats  # The cosine transform: coefficients (padded to a multiple of 4) × filters. Empty for none.

    def spectrum_size(self, bins: int) -> int:
        """Floats for a block's bins, and for the sums and coefficients behind them."""
        return (bins + self.first_bins.size + len(self.cosines)) * LANES

    @classmethod
    def of(cls, filters: Floats, log: Logarithm, cosines: Floats) -> "FilterBank":
        fours = np.pad(filters, ((0, -len(filters) % 4), (0, 0))).reshape(-1, 4, filters.shape[1])
        used = fours != 0
        ends = np.where(used.any(axis=2), filters.shape[1] - used[..., ::-1].argmax(axis=2), 0)
        widths = (ends - used.argmax(axis=2)).max(axis=1)
        firsts = np.maximum(ends - widths[:, None], 0)
        weights = [
            np.take_along_axis(four, first[:, None] + np.arange(width), axis=1).T
            for four, first, width in zip(fours, firsts, widths, strict=True)
        ]
        cosines = np.pad(cosines, ((0, -len(cosines) % 4), (0, 0)))
        bounds = np.concatenate([[0], np.cumsum(widths)])
        bins = max(1, int(ends.max()))
        return cls(firsts, bounds, np.ascontiguousarray(np.concatenate(weights)), bins, len(filters), log, cosines)


@subroutine
def _logarithm(values: Value, log: Logarithm) -> Value:
    guarded = vector.maximum(splat(log.floor), vector.add(values, splat(log.guard)))
    return vector.multiply(vector.logarithm(guarded), splat(log.gain))


@subroutine
def _transformed(sums: Value, cosines: Floats, out: Value) -> Value:
    for line in range(0, len(cosines), 4):
        a = b = c = d = splat(0.0)
        for index in range(cosines.shape[1]):
            value = load(sums, index * LANES)
            a = multiply_add(splat(cosines[line, index]), value, a)
            b = multiply_add(splat(cosines[line + 1, index]), value, b)
            c = multiply_add(splat(cosines[line + 2, index]), value, c)
            d = multiply_add(splat(cosines[line + 3, index]), value, d)
        for index, total in enumerate((a, b, c, d)):
            store(out, (line + index) * LANES, total)
    return out


@subroutine
def filter_block(spectrum: Value, bank: FilterBank, scale: Value, out: Floats, frame: int, count: int) -> None:
    """Write `count` columns of `out`. The vectors after the bank's bins serve as scratch space."""
    weights = floats_at(bank.weights.ctypes.data)
    sums = advanced(spectrum, bank.bins * LANES)
    for four in range(len(bank.first_bins)):
        start = bank.bounds[four]
        firsts = bank.first_bins[four]
        a = b = c = d = splat(0.0)
        for step in range(bank.bounds[four + 1] - start):
            weight, source = advanced(weights, 4 * (start + step)), advanced(spectrum, step * LANES)
            a = multiply_add(splat(weight[0]), load(source, firsts[0] * LANES), a)
            b = multiply_add(splat(weight[1]), load(source, firsts[1] * LANES), b)
            c = multiply_add(splat(weight[2]), load(source, firsts[2] * LANES), c)
            d = multiply_add(splat(weight[3]), load(source, firsts[3] * LANES), d)
        for index, total in enumerate((a, b, c, d)):
            store(sums, (4 * four + index) * LANES, vector.multiply(total, scale))
    needs_logarithm = bank.log.floor > 0
    if len(bank.cosines):
        for index in range(0, bank.filters * LANES if needs_logarithm else 0, LANES):
            store(sums, index, _logarithm(load(sums, index), bank.log))
        needs_logarithm = False
        sums = _transformed(sums, bank.cosines, advanced(sums, bank.first_bins.size * LANES))
    for line in range(len(out)):
        values = load(sums, line * LANES)
        if needs_logarithm:  # Here, its arithmetic overlaps the slow stores.
            values = _logarithm(values, bank.log)
        vector.store_first(floats_at(out.ctypes.data), line * out.shape[1] + frame, values, count)
