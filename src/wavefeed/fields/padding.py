"""How rows of different lengths become one array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.errors import OptionError
from wavefeed.limits import MOST_FLOAT32


@dataclass(frozen=True)
class Padding:
    """How a field is padded, where a number in `Examples(pad=)` does not say enough.

    Attributes:
        value: By default 0, and silence for features.
        most: Leave out the clips that could give more samples, frames or tokens.
        fixed: Pad every batch to `most`.
        multiple: Round the padded length up to a multiple of this.
        packed: Lay the rows end to end, without padding. `<key>_offsets` says where each starts and the last ends.
    """

    value: float | None = None
    most: int | None = None
    fixed: bool = False
    multiple: int = 1
    packed: bool = False

    def __post_init__(self) -> None:
        checks.optional_number("pad", self.value, -MOST_FLOAT32, MOST_FLOAT32)
        checks.optional_whole("most", self.most)
        checks.whole("multiple", self.multiple)
        if checks.flag("fixed", self.fixed) and self.most is None:
            raise OptionError("fixed", "needs the length to pad to. Give most too.")
        if checks.flag("packed", self.packed) and (self.fixed or self.multiple > 1):
            raise OptionError("packed", "has no padding. Remove fixed and multiple.")

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("", "_lengths", "_offsets") if self.packed else ("", "_lengths")

    def width(self, longest: int) -> int:
        """Of a batch whose longest row has that length."""
        length = self.most if self.fixed and self.most else longest
        return -(-length // self.multiple) * self.multiple

    def filled(self, joined: NDArray[Any], lengths: Integers) -> dict[str, Any]:
        """By suffix, the arrays for rows that lie end to end along the last axis."""
        if self.packed:
            return packed_keys(joined, lengths)
        longest = int(lengths.max(initial=0))
        value = self.value or 0
        if longest > (width := self.width(longest)):
            raise OptionError("pad", f"has most={self.most}, but a row has {longest} values. Raise it.")
        if value and joined.dtype.kind != "f" and value != np.array(value).astype(joined.dtype):
            raise OptionError("pad", f"has {value}, which an array of {joined.dtype} cannot hold. Choose another.")
        values = np.full((*joined.shape[:-1], len(lengths), width), value, joined.dtype)
        values[..., np.arange(width) < lengths[:, None]] = joined
        if joined.ndim > 1:
            values = np.ascontiguousarray(np.moveaxis(values, -2, 0))
        return {"": values, "_lengths": lengths}


DEFAULT_PADDING = Padding()


def packed_keys(joined: Any, lengths: Integers) -> dict[str, Any]:
    return {"": joined, "_lengths": lengths, "_offsets": np.concatenate([[0], np.cumsum(lengths)])}
