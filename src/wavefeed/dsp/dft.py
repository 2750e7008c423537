"""Small discrete Fourier transforms on vectors, unrolled into straight-line instructions at compile time.

Each lane is a transform of its own. A number is held as `scale × vector`, with the scale known at compile time, so
multiplying by a constant is free until the next addition takes it in as a fused multiply-add. Plain decimation in time
then needs nearly as few instructions as the best known schemes.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from wavefeed.dsp.vector import Value, constant, emit_barrier, emit_call

RADICES = (2, 3, 5, 7)


class Real(NamedTuple):
    scale: float
    vector: Value

    def times(self, factor: float) -> "Real":
        scale = self.scale * factor
        return Real(round(scale) if math.isclose(scale, round(scale), abs_tol=1e-12) else scale, self.vector)


ZERO = Real(0, None)


class Complex(NamedTuple):
    real: Real
    imag: Real = ZERO

    def conjugate(self) -> "Complex":
        return Complex(self.real, self.imag.times(-1))


class Transformer:
    """Emits the arithmetic of transforms through an LLVM builder."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def transform(self, inputs: Sequence[Callable[[], Complex]]) -> Iterator[tuple[int, Complex]]:
        """The forward DFT, as (k, bin k) in no set order.

        Inputs are fetched when first needed and bins are given as soon as they exist, so that few are in registers.
        """
        size = len(inputs)
        if size == 1:
            yield 0, inputs[0]()
            return
        # Radix 4 does two rounds of radix 2 on values that are in registers, so fewer are spilled.
        radix = next(radix for radix in (4, *RADICES) if size % radix == 0)
        parts = [self._part(inputs[first::radix]) for first in range(radix)]
        step = size // radix
        input_is_real = not any(part[0].imag.scale for part in parts)
        for first in range(step // 2 + 1 if input_is_real else step):
            twiddled = [self.turned(part[first], index * first / size) for index, part in enumerate(parts)]
            for k, value in zip(range(first, size, step), self._butterfly(twiddled), strict=True):
                yield k, value
                if input_is_real and 0 < 2 * first < step:
                    yield size - k, value.conjugate()

    def vector(self, number: Real) -> Value:
        if number.scale == 0:
            return constant(0)
        return number.vector if number.scale == 1 else self._builder.fmul(number.vector, constant(number.scale))

    def _part(self, inputs: Sequence[Callable[[], Complex]]) -> dict[int, Complex]:
        """A smaller transform, finished before the next one fetches its inputs."""
        bins = dict(self.transform(inputs))
        if len(bins) > 1:
            # The upper half of a real input's bins mirrors the lower, and is never used.
            for k in range(len(bins) if bins[0].imag.scale else len(bins) // 2 + 1):
                emit_barrier(self._builder, [part.vector for part in bins[k] if part.scale])
        return bins

    def _butterfly(self, inputs: list[Complex]) -> list[Complex]:
        size = len(inputs)
        head = inputs[0]
        if size == 2:
            return [self._mixed([(1, head), (sign, inputs[1])]) for sign in (1, -1)]
        if size == 4:
            evens, odds = self._butterfly(inputs[::2]), self._butterfly(inputs[1::2])
            zero, two = self._butterfly([evens[0], odds[0]])
            one, three = self._butterfly([evens[1], self.turned(odds[1], 1 / 4)])
            return [zero, one, two, three]
        # For an odd prime, inputs n and size − n share their cosines and sines.
        pairs = range(1, size // 2 + 1)
        sums = {n: self._mixed([(1, inputs[n]), (1, inputs[size - n])]) for n in pairs}
        differences = {n: self._mixed([(1, inputs[n]), (-1, inputs[size - n])]) for n in pairs}
        outputs = {0: self._mixed([(1, head), *((1, sums[n]) for n in pairs)])}
        for k in pairs:
            even = self._mixed([(1, head), *((math.cos(math.tau * n * k / size), sums[n]) for n in pairs)])
            odd = self.turned(self._mixed([(math.sin(math.tau * n * k / size), differences[n]) for n in pairs]), 1 / 4)
            outputs[k], outputs[size - k] = self._butterfly([even, odd])
        return [outputs[k] for k in range(size)]

    def turned(self, number: Complex, turns: float) -> Complex:
        factor = cmath.exp(-1j * math.tau * turns)
        return Complex(
            self._sum(number.real.times(factor.real), number.imag.times(-factor.imag)),
            self._sum(number.imag.times(factor.real), number.real.times(factor.imag)),
        )

    def _mixed(self, terms: list[tuple[float, Complex]]) -> Complex:
        real = imag = ZERO
        for weight, number in terms:
            real, imag = self._sum(real, number.real.times(weight)), self._sum(imag, number.imag.times(weight))
        return Complex(real, imag)

    def _sum(self, left: Real, right: Real) -> Real:
        if left.scale == 0 or right.scale == 0:
            return left if right.scale == 0 else right
        if abs(left.scale) != 1 and abs(right.scale) > abs(left.scale):
            left, right = right, left  # Dividing by the larger scale keeps the ratio, and so the rounding, small.
        ratio = right.times(1 / left.scale).scale
        if abs(ratio) == 1:
            add = self._builder.fadd if ratio == 1 else self._builder.fsub
            return Real(left.scale, add(left.vector, right.vector))
        return Real(left.scale, emit_call(self._builder, "fmuladd", right.vector, constant(ratio), left.vector))
