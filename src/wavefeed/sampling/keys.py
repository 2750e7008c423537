"""Randomness as a pure function of names and counters.

Stored loader states replay these numbers, so the hashes here must never change.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.jit import brief_kernel, subroutine

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_FEISTEL_ROUNDS = 8
_PERMUTED_TOGETHER = 256


def key_of(*parts: int | str) -> int:
    """A 63-bit key. The parts are kept apart, never summed: with seed + epoch, one run would replay another."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 1


_kept_key_of = functools.lru_cache(maxsize=4096, typed=True)(key_of)  # Each batch of a pass asks for the same ones.


@dataclass(slots=True)
class Dice:
    """Random numbers for the rows of a batch, each a function of (scope, the row's example, the number's name).

    Attributes:
        clock: How far training has come, from 0 to 1.
    """

    scope: tuple[int | str, ...]
    examples: Integers
    clock: float

    def within(self, *parts: int | str) -> "Dice":
        return Dice(self.scope + parts, self.examples, self.clock)

    def uniform(self, name: str, count: int | None = None, centre: float = 0.5, radius: float = 0.5) -> Reals:
        """A number for each row, or rows × `count` of them: in [0, 1), or else within `radius` of `centre`."""
        out = np.empty(len(self.examples) if count is None else (len(self.examples), count))
        _fill_uniform(_kept_key_of(*self.scope, name), self.examples, centre, radius, out.ravel())
        return out

    def constant(self, value: float, count: int | None = None) -> NDArray[Any]:
        """The same value for each row. This is three times as quick as `np.full`, which matters for a single clip."""
        out = np.empty(len(self.examples) if count is None else (len(self.examples), count), type(value))
        out.fill(value)
        return out

    def normal(self, name: str, count: int) -> Reals:
        """Rows × `count` standard normal numbers."""
        uniform = self.uniform(name, 2 * count)
        return np.asarray(np.sqrt(-2 * np.log1p(-uniform[:, ::2])) * np.cos(2 * np.pi * uniform[:, 1::2]))

    def keys(self, name: str, count: int | None = None) -> Integers:
        """53 random bits for each row, from which a kernel can make many more."""
        return (self.uniform(name, count) * 2**53).astype(np.int64)


def takes_rng(function: Any) -> bool:
    """Whether it, or a PyTorch module's `forward`, has a parameter `rng` without a default."""
    try:
        parameter = inspect.signature(getattr(function, "forward", function)).parameters.get("rng")
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return False
    return parameter is not None and parameter.default is parameter.empty


def seeded(function: Callable[..., Any], key: int | None) -> Callable[..., Any]:
    """The function, with `rng` bound to a new generator if there is a key for one."""
    return function if key is None else functools.partial(function, rng=np.random.Generator(np.random.PCG64(key)))


def permuted(key: int, size: int, positions: Integers) -> Integers:
    """The entries at `positions` of a random permutation of range(size), which is never built."""
    return permuted_each(np.array([key]), np.array([size]), positions)


def permuted_each(keys: Integers, sizes: Integers, positions: Integers) -> Integers:
    """With a key and a size for each position, or one for all."""
    out = positions.astype(np.int64)
    _permute(np.ascontiguousarray(keys), sizes, out, np.empty(_PERMUTED_TOGETHER, np.int64))
    return out


@subroutine
def _mixed(state: np.uint64, counter: np.uint64) -> np.uint64:
    """Output number `counter` of the SplitMix64 generator that starts at `state`."""
    bits = state + (counter + np.uint64(1)) * _GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@brief_kernel
def _fill_uniform(key: int, examples: Integers, centre: float, radius: float, out: Reals) -> None:
    count = len(out) // max(1, len(examples))
    for row, example in enumerate(examples):
        state = _mixed(np.uint64(key), np.uint64(example))
        for column in range(count):
            share = (_mixed(state, np.uint64(column)) >> np.uint64(11)) * 2.0**-53
            out[row * count + column] = centre + radius * (2 * share - 1)


@subroutine
def _scrambled(key: int, size: int, number: int) -> int:
    """A Feistel network: it permutes the numbers of the fewest pairs of bits that hold range(size)."""
    half_bits, rest = 3, (size - 1) >> 6  # On fewer than six bits the network visibly favours some permutations.
    while rest > 0:
        half_bits = half_bits + 1
        rest = rest >> 2
    shift, mask = np.uint64(half_bits), np.uint64((1 << half_bits) - 1)
    left = np.uint64(number) >> shift
    right = np.uint64(number) & mask
    for step in range(_FEISTEL_ROUNDS):
        left, right = right, (left + _mixed(_mixed(np.uint64(key), np.uint64(step)), right)) & mask
    return np.int64((left << shift) | right)  # type: ignore[return-value]


@brief_kernel
def _permute(keys: Integers, sizes: Integers, values: Integers, pending: Integers) -> None:
    """Scramble each value until it falls below its size. They take turns, so that the processor overlaps them."""
    for first in range(0, len(values), len(pending)):
        count = min(len(pending), len(values) - first)
        for place in range(count):
            pending[place] = first + place
        while count:
            kept = 0
            for index in pending[:count]:
                own = index if len(keys) > 1 else 0
                values[index] = value = _scrambled(keys[own], sizes[own], values[index])
                pending[kept], kept = index, kept + int(np.uint64(value) >= np.uint64(sizes[own]))
            count = kept
