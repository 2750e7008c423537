"""Keeping the stems of one example apart in a column, such as the speaker."""

from dataclasses import replace

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError
from wavefeed.fields.choosers.pools import Pool
from wavefeed.sampling.keys import Dice
from wavefeed.stores.clips import Clips

_MOST_DRAWS = 20_000


class Distinct:
    """Stems with few values draw first, so that the others cannot use those up."""

    def __init__(self, clips: Clips, column: str, pools: list[Pool]) -> None:
        self.column, values = column, clips.column(column)
        if (row := values.first_missing()) is not None:
            raise OptionError("distinct", f"needs a {column} for the clip {clips.column('id')[row]}. Add one.")
        if values.type.num_fields:
            raise OptionError("distinct", f"needs one value for each clip, but {column} holds several.")
        codes, _ = values.codes()
        self._codes = {pool.name: codes[pool.first_rows] for pool in pools}
        self._choices = {pool.name: set(self._codes[pool.name][pool.windows.counts > 0].tolist()) for pool in pools}
        pools = sorted(pools, key=self.turn_of)
        for turn, pool in enumerate(pools):
            own = self._choices[pool.name]
            if len(own) <= sum(min(each.layers, len(own & self._choices[each.name])) for each in pools[:turn]):
                raise OptionError(
                    "distinct",
                    f"finds {len(own)} value(s) of {column} for {pool.name}, and the other stems can take them all. "
                    "Add more, or mix fewer stems.",
                )

    def turn_of(self, pool: Pool) -> int:
        return len(self._choices[pool.name])

    def apart(
        self,
        pool: Pool,
        layer: int,
        segments: Integers,
        dice: Dice,
        taken: list[tuple[str, Integers]],
        task_examples: int,
        cause: str,
    ) -> Integers:
        """`taken` has the tracks that other stems drew for the same examples."""
        used = np.array([self._codes[stem][tracks] for stem, tracks in taken]).reshape(-1, len(segments))
        segments, places = segments.copy(), np.arange(len(segments))
        for attempt in range(_MOST_DRAWS):
            own = self._codes[pool.name][pool.locate(segments[places])[0]]
            if not len(places := places[(used[:, places] == own).any(axis=0)]):
                return segments
            clashing = replace(dice, examples=dice.examples[places])
            segments[places] = pool.redrawn(clashing, layer, task_examples, attempt, cause)
        raise OptionError(
            "distinct", f"drew no other {self.column} for {pool.name} in {_MOST_DRAWS:,} tries. Even out their shares."
        )
