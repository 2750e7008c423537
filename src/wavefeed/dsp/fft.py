"""A real FFT of LANES frames at once, in two passes over a buffer that stays in cache.

With size = N1·N2, sample n = n1·N2 + n2 and bin k = k1 + N1·k2,

    X[k] = Σ_n2 W_N2^(n2·k2) · [W_size^(n2·k1) · Σ_n1 x[n]·W_N1^(n1·k1)].

The first pass makes the bracket for one n2; as x is real, only k1 ≤ N1/2 is needed. The second pass makes the bins
of one k1; those above size/2 mirror the ones that the first pass left out.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.dsp import vector
from wavefeed.dsp.dft import RADICES, Complex, Real, Transformer
from wavefeed.dsp.vector import INDEX, LANES, POINTER, Value, constant, primitive

_LONGEST_PASS = 64


class Split(NamedTuple):
    """The two factors of an FFT size."""

    first: int
    second: int

    @classmethod
    def of(cls, size: int) -> "Split | None":
        """The split that needs the fewest registers, or None for a size with large prime factors or too many points."""
        rest = size
        for radix in RADICES:
            while rest % radix == 0:
                rest //= radix
        firsts = [n for n in range(2, _LONGEST_PASS + 1) if size % n == 0 and size // n <= _LONGEST_PASS]
        if rest != 1 or not firsts:
            return None
        first = min(firsts, key=lambda n: (max(n, 2 * size // n), -n))  # A complex point needs two registers.
        return cls(first, size // first)

    @property
    def groups(self) -> int:
        """How many times the second pass runs."""
        return self.first // 2 + 1

    @property
    def group_stride(self) -> int:
        """An odd number of vectors, so that groups fall in different cache sets."""
        return (2 * self.second + 1) * LANES

    def by_column(self, per_sample: NDArray[Any]) -> NDArray[Any]:
        """A table with an entry per sample of a frame, in the order that the first pass reads it."""
        return np.ascontiguousarray(per_sample.reshape(self.first, self.second).T)

    def twiddles(self) -> Floats:
        turns = np.outer(np.arange(self.second), np.arange(self.groups)) / (self.first * self.second)
        return np.asarray(np.exp(-2j * np.pi * turns), np.complex64).view(np.float32)


def first_pass(split: Split) -> Callable[..., None]:
    """The primitive for one n2: read vectors at `offsets` from `frames`, and fill a column of the work buffer."""

    @primitive(POINTER, types.intp, POINTER, POINTER, POINTER)
    def run(builder: Any, frames: Value, offsets_address: Value, window: Value, twiddles: Value, work: Value) -> None:
        offsets = builder.inttoptr(offsets_address, cgutils.intp_t.as_pointer())

        def entry(table: Value, index: int) -> Value:
            return builder.load(vector.emit_offset(builder, table, index))

        def windowed(n1: int) -> Complex:
            samples = vector.emit_load(builder, frames, entry(offsets, n1))
            weight = vector.emit_splat(builder, entry(window, n1))
            return Complex(Real(1, builder.fmul(samples, weight, flags=["contract"])))

        transformer = Transformer(builder)
        for k1, value in transformer.transform([functools.partial(windowed, n1) for n1 in range(split.first)]):
            if k1 >= split.groups:
                continue
            real, imag = map(transformer.vector, value)
            if k1:
                cosine, sine = (vector.emit_splat(builder, entry(twiddles, 2 * k1 + part)) for part in (0, 1))
                real, imag = (
                    vector.emit_call(builder, "fmuladd", real, cosine, builder.fneg(builder.fmul(imag, sine))),
                    vector.emit_call(builder, "fmuladd", real, sine, builder.fmul(imag, cosine)),
                )
            vector.emit_store(builder, work, k1 * split.group_stride, real)
            vector.emit_store(builder, work, k1 * split.group_stride + LANES, imag)

    return run


def second_pass(split: Split, bins: int, magnitude: bool, epsilon: float) -> Callable[..., None]:
    """The primitive for one k1: write its share of the lowest `bins` bins to `out`, as power or magnitude."""
    size = split.first * split.second

    @primitive(POINTER, INDEX, POINTER)
    def run(builder: Any, group: Value, k1: Value, out: Value) -> None:
        def fetched(n2: int) -> Complex:
            return Complex(*(Real(1, vector.emit_load(builder, group, (2 * n2 + part) * LANES)) for part in (0, 1)))

        transformer = Transformer(builder)
        rising, falling = (vector.emit_offset(builder, out, builder.mul(k1, k1.type(step))) for step in (LANES, -LANES))
        half = (split.second + 1) // 2
        for k2, value in transformer.transform([functools.partial(fetched, n2) for n2 in range(split.second)]):
            base, k = (rising, split.first * k2) if k2 < half else (falling, size - split.first * k2)
            if (k if k2 < half else k - split.first // 2) < bins:
                real, imag = (transformer.vector(Real(abs(part.scale), part.vector)) for part in value)
                power = vector.emit_call(builder, "fmuladd", imag, imag, constant(epsilon))
                power = vector.emit_call(builder, "fmuladd", real, real, power)
                level = vector.emit_square_root(builder, power) if magnitude else power
                vector.emit_store(builder, base, k * LANES, level)

    return run
