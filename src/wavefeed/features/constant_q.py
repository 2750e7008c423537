"""The power of a constant-Q transform on the host, with a filter in each lane of a vector."""

from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp import vector
from wavefeed.dsp.foreign import clear_bytes, move_bytes
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, Value, advanced, floats_at, load, multiply_add, splat, store
from wavefeed.features.wavelets import Octave, halving_filter

_TOGETHER = 4  # Frames that share each load of the taps.
_RUN = 8 * LANES  # Samples that are halved together.


class Bank(NamedTuple):
    """Each of the `groups` is up to LANES filters: their halvings, hop, first bin, count, length and first tap.

    Attributes:
        taps: For each tap of a group, a vector of real parts and one of imaginary parts.
        margin: The zeros on each side of the samples.
    """

    groups: Integers
    taps: Floats
    low_pass: Floats
    margin: int
    epsilon: float

    @classmethod
    def of(cls, octaves: list[Octave], epsilon: float) -> "Bank":
        groups = []
        taps = list[Floats]()
        for halvings, hop, first_bin, filters in octaves:
            for first in range(0, len(filters), LANES):
                own = filters[first : first + LANES]
                groups.append((halvings, hop, first_bin + first, len(own), own.shape[1], sum(map(len, taps))))
                parts = np.pad(np.stack([own.real, own.imag]), ((0, 0), (0, LANES - len(own)), (0, 0)))
                taps.append(parts.transpose(2, 0, 1).ravel())
        low_pass = halving_filter()
        margin = max(octave.taps.shape[1] + _TOGETHER * octave.hop for octave in octaves) + 2 * _RUN + len(low_pass)
        return cls(np.array(groups, np.int64), np.concatenate(taps), low_pass, margin, epsilon)

    def power(self, audio: Rows, counts: Integers, bins: int) -> Rows:
        """That many frames of each row, which is silent beyond its length."""
        scratch = Scratch(2 * int(audio.extents.max()) + 4 * self.margin + 2 * LANES)
        return audio.into("power", (bins, max(1, int(counts.max()))), _transform, audio.extents, counts, self, scratch)


@subroutine
def _halve(samples: Value, count: int, bank: Bank, room: Value) -> int:
    """In place. With the even and the odd samples apart, each tap is one load of neighbouring lanes."""
    reach, kept = len(bank.low_pass) // 2, (count + 1) // 2
    extent = kept + reach + _RUN
    even = room
    odd = advanced(room, extent)
    source = advanced(samples, -reach)
    for index in range(extent):
        even[index] = source[2 * index]
        odd[index] = source[2 * index + 1]
    for first in range(0, kept, _RUN):
        a = b = c = d = e = f = g = h = splat(0.0)
        for tap in range(len(bank.low_pass)):
            weight = splat(bank.low_pass[tap])
            run = advanced(room, (tap & 1) * extent + first + (tap >> 1))
            a, b = multiply_add(weight, load(run, 0), a), multiply_add(weight, load(run, LANES), b)
            c, d = multiply_add(weight, load(run, 2 * LANES), c), multiply_add(weight, load(run, 3 * LANES), d)
            e, f = multiply_add(weight, load(run, 4 * LANES), e), multiply_add(weight, load(run, 5 * LANES), f)
            g, h = multiply_add(weight, load(run, 6 * LANES), g), multiply_add(weight, load(run, 7 * LANES), h)
        for part, total in enumerate((a, b, c, d, e, f, g, h)):
            store(samples, first + part * LANES, total)
    for index in range(kept, kept + bank.margin):
        samples[index] = 0
    return kept


@subroutine
def _filter(samples: Value, group: Integers, bank: Bank, frames: int, out: Floats, room: Value) -> None:
    hop, first_bin, bins, length = group[1], group[2], group[3], group[4]
    taps = advanced(floats_at(bank.taps.ctypes.data), group[5])
    for frame in range(0, frames, _TOGETHER):
        a = b = c = d = e = f = g = h = splat(0.0)
        source = advanced(samples, frame * hop - length // 2)
        for tap in range(length):
            real, imag = load(taps, 2 * tap * LANES), load(taps, (2 * tap + 1) * LANES)
            w, x = splat(source[tap]), splat(source[tap + hop])
            y, z = splat(source[tap + 2 * hop]), splat(source[tap + 3 * hop])
            a, b = multiply_add(real, w, a), multiply_add(imag, w, b)
            c, d = multiply_add(real, x, c), multiply_add(imag, x, d)
            e, f = multiply_add(real, y, e), multiply_add(imag, y, f)
            g, h = multiply_add(real, z, g), multiply_add(imag, z, h)
        for part, (real, imag) in enumerate(((a, b), (c, d), (e, f), (g, h))):
            store(room, 0, multiply_add(real, real, multiply_add(imag, imag, splat(bank.epsilon))))
            for lane in range(bins if frame + part < frames else 0):
                out[first_bin + lane, frame + part] = room[lane]


@row_kernel
def _transform(
    turn: int,
    audio: Floats,
    lengths: Integers,
    out: Floats,
    extents: Integers,
    counts: Integers,
    bank: Bank,
    scratch: Floats,
) -> None:
    row, clip, length = this_row(turn, audio, lengths)
    vector.align_stack()
    count = extents[row]
    start = scratch.ctypes.data
    halvings = 0
    clear_bytes(start, 4 * bank.margin)
    move_bytes(start + 4 * bank.margin, clip.ctypes.data, 4 * length)
    clear_bytes(start + 4 * (bank.margin + length), 4 * (count - length + bank.margin))
    samples = advanced(floats_at(start), bank.margin)
    room = advanced(samples, count + bank.margin)
    for group in bank.groups:
        while halvings < group[0]:
            count = _halve(samples, count, bank, room)
            halvings += 1
        _filter(samples, group, bank, counts[row], out[row % len(out)], room)
