"""From `group_by` and `group_size` to the groups of a plan."""

from dataclasses import dataclass

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError, warn
from wavefeed.sampling.buckets import Block
from wavefeed.sampling.groups import Groups
from wavefeed.sampling.order import Units
from wavefeed.stores.clips import Clips


@dataclass
class Grouping:
    """`Loader` describes these options."""

    group_by: str | None
    group_size: int | None

    def __post_init__(self) -> None:
        self.group_size = checks.optional_whole("group_size", self.group_size)
        if (self.group_by is None) != (self.group_size is None):
            raise OptionError("group_by", "and group_size go together. Give both, or neither.")

    def __bool__(self) -> bool:
        return self.group_by is not None

    def groups(self, clips: Clips, units: Units, whole: Block, rows: int) -> tuple[Groups, Integers]:
        """With each unit's value. A batch has room for `rows`."""
        assert self.group_by is not None
        assert self.group_size is not None
        codes, names = clips.codes(self.group_by)
        codes = codes if units.rows is None else codes[units.rows]
        kept = np.arange(len(codes)) if whole.units is None else whole.units
        order = np.argsort(codes[kept], kind="stable")
        kept, rates = kept[order], np.ones(len(kept)) if whole.rates is None else whole.rates[order]
        present, firsts = np.unique(codes[kept], return_index=True)
        if (np.minimum.reduceat(rates, firsts) != np.maximum.reduceat(rates, firsts)).any():
            raise OptionError("group_by", f"needs one weight for all clips of a {self.group_by}. Weigh by that column.")
        examples = np.add.reduceat(units.windows.counts[kept] if units.windows else np.ones_like(kept), firsts)
        if not (per_batch := rows // self.group_size):
            raise OptionError(f"group_size={self.group_size}", f"is more than the {rows} row(s) that fit in a batch.")
        if per_batch > len(present):
            raise WavefeedError(
                f"A batch needs {per_batch} different values of {self.group_by}, but the corpus has {len(present)}. "
                "Make batches smaller, or raise group_size."
            )
        if len(few := np.flatnonzero(examples < self.group_size)):
            message = "%d value(s) of %s, such as %s, have fewer than %d examples, so their groups repeat some."
            warn(message, len(few), self.group_by, names[present[few[0]]], self.group_size)
        if (shares := examples * rates[firsts]).max() > shares.sum() / per_batch + self.group_size:
            message = "The %s %s has more examples than one group in every batch can hold, so a pass leaves some out."
            warn(message, self.group_by, names[present[shares.argmax()]])
        return Groups(kept, examples, shares, self.group_size, per_batch), codes.astype(np.int64)
