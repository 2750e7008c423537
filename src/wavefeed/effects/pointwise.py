"""Effects that change every value independently."""

from typing import ClassVar

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.random import normals, survivors
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, floats_at, load_first, maximum, multiply, multiply_add, splat, store_first
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range
from wavefeed.sampling.keys import Dice

_DROP, _ADD, _MULTIPLY = range(3)


class _Pointwise(NativeEffect):
    _operation: ClassVar[int]
    domain: str = "features"

    def __post_init__(self) -> None:
        checks.choice("domain", self.domain, ("signal", "spectrogram", "features"))
        super().__post_init__()

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"key": dice.keys("key")}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        operation = self._operation
        amounts = drawn["rate"] if self._operation == _DROP else np.abs(drawn["stddev"])
        lowest = 0.0 if self.domain == "spectrogram" else -np.inf  # Power cannot be negative.
        return rows.each(_change_values, drawn["key"], operation, amounts, lowest, where=drawn["applied"])


class Dropout(_Pointwise):
    """Zero each value with the chance `rate`. The others stay as they are."""

    name = "dropout"
    rate: Range = Range(0.05, limits=(-1, 2))
    domain: str = "spectrogram"
    _operation = _DROP


class Add(_Pointwise):
    """Add normal noise of deviation `stddev` to each value."""

    name = "add"
    stddev: Range = Range(5, limits=(-1e6, 1e6))
    _operation = _ADD


class Multiply(_Pointwise):
    """Multiply each value by a normal draw of mean 1 and deviation `stddev`."""

    name = "multiply"
    stddev: Range = Range(5, limits=(-1e6, 1e6))
    _operation = _MULTIPLY


@row_kernel
def _change_values(
    turn: int, values: Floats, lengths: Integers, keys: Integers, operation: int, amounts: Reals, lowest: float
) -> None:
    row, lines, length = this_row(turn, values, lengths)
    key = keys[row]
    amount = splat(amounts[row])
    for line in range(len(lines)):
        target = floats_at(lines[line].ctypes.data)
        for index in range(0, length, LANES):
            old = load_first(target, index, length - index)
            if operation == _DROP:
                new = multiply(old, survivors(key, line, index, amount))
            else:
                deviation = amount if operation == _ADD else multiply(amount, old)
                new = multiply_add(normals(key, line, index), deviation, old)
            store_first(target, index, maximum(splat(lowest), new), length - index)
