"""Effects that change every value independently."""

from dataclasses import dataclass

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Flags, Floats, Integers, Reals
from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.ranges import Range
from wavefeed.dsp.random import normals, survivors
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, floats_at, load_first, maximum, multiply, multiply_add, splat, store_first
from wavefeed.jit import kernel
from wavefeed.sampling.keys import Dice

_DROP, _ADD, _MULTIPLY = range(3)


@dataclass(frozen=True, kw_only=True)
class _Field(Effect):
    domain: str = "features"

    def __post_init__(self) -> None:
        checks.choice("domain", self.domain, ("signal", "spectrogram", "features"))
        super().__post_init__()

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"key": dice.keys("key")}

    def _changed(self, rows: Rows, drawn: Drawn, operation: int, amounts: Reals) -> Rows:
        lowest = 0.0 if self.domain == "spectrogram" else -np.inf  # Power cannot be negative.
        _change_values(rows.values, rows.lengths, drawn["applied"], drawn["key"], operation, amounts, lowest)
        return rows


@dataclass(frozen=True, kw_only=True)
class Dropout(_Field):
    """Zero each value with the chance `rate`. The others stay as they are."""

    name = "dropout"
    rate: Range = Range(0.05, limits=(-1, 2))
    domain: str = "spectrogram"

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        return self._changed(rows, drawn, _DROP, drawn["rate"])


@dataclass(frozen=True, kw_only=True)
class Add(_Field):
    """Add normal noise of deviation `stddev` to each value."""

    name = "add"
    stddev: Range = Range(5, limits=(-1e6, 1e6))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        return self._changed(rows, drawn, _ADD, np.abs(drawn["stddev"]))


@dataclass(frozen=True, kw_only=True)
class Multiply(_Field):
    """Multiply each value by a normal draw of mean 1 and deviation `stddev`."""

    name = "multiply"
    stddev: Range = Range(5, limits=(-1e6, 1e6))

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        return self._changed(rows, drawn, _MULTIPLY, np.abs(drawn["stddev"]))


@kernel
def _change_values(
    values: Floats, lengths: Integers, applied: Flags, keys: Integers, operation: int, amounts: Reals, lowest: float
) -> None:
    for row, length in enumerate(lengths):
        key, amount = keys[row], splat(amounts[row])
        for line in range(values.shape[1] if applied[row] else 0):
            target = floats_at(values[row, line].ctypes.data)
            for index in range(0, length, LANES):
                old = load_first(target, index, length - index)
                if operation == _DROP:
                    new = multiply(old, survivors(key, line, index, amount))
                else:
                    new = multiply_add(
                        normals(key, line, index), amount if operation == _ADD else multiply(amount, old), old
                    )
                store_first(target, index, maximum(splat(lowest), new), length - index)
