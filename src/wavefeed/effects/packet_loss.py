"""The gaps that a network leaves."""

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.random import uniform_at
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.ranges import Range
from wavefeed.sampling.keys import Dice


class PacketLoss(NativeEffect):
    """Silence the share `rate` of the packets of `ms` milliseconds, in runs of `burst` packets on average."""

    name = "packet_loss"
    rate: Range = Range(between=(0.05, 0.25), limits=(0, 1))
    ms: Range = Range(20, limits=(0.1, 1e6))
    burst: Range = Range(2, limits=(1, 1e6))

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"key": dice.keys("key")}

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        sizes = np.maximum(np.rint(drawn["ms"] * rows.rate / 1000), 1).astype(np.int64)
        return rows.each(_lose, drawn["key"], sizes, drawn["rate"], drawn["burst"], where=drawn["applied"])


@row_kernel
def _lose(
    turn: int, audio: Floats, lengths: Integers, keys: Integers, sizes: Integers, rates: Reals, bursts: Reals
) -> None:
    """Gilbert's model: whether a packet is lost rests only on the one before. A high rate makes runs longer."""
    row, clip, length = this_row(turn, audio, lengths)
    rate = rates[row]
    size = sizes[row]
    recovering = min(1 / bursts[row], (1 - rate) / max(rate, 1e-12))
    failing = recovering * rate / max(1 - rate, 1e-12)
    chance = rate
    for first in range(0, length, size):
        is_lost = uniform_at(keys[row], first // size) < chance
        chance = 1 - recovering if is_lost else failing
        if is_lost:
            clip[:, first : min(first + size, length)] = 0
