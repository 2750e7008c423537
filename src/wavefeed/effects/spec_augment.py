"""SpecAugment, as in Park et al., "SpecAugment: A Simple Data Augmentation Method for Automatic Speech Recognition"."""

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import brief_kernel, subroutine
from wavefeed.dsp.row_kernels import Scratch, row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.vector import LANES, add, floats_at, lane_sum, load_first, splat
from wavefeed.effects.effect import Drawn, NativeEffect
from wavefeed.effects.movement import Movement, unknown
from wavefeed.effects.ranges import Range
from wavefeed.sampling.keys import Dice

_MASKS, _SIZES = (0, 1000), (0, 1e6)


class SpecAugment(NativeEffect):
    """Warp time, then fill bands of bins and of frames. Each band's width is uniform from 0 to its size.

    Attributes:
        frequency_share: The most of the bins that one frequency mask may take.
        time_share: The most of a row that one time mask may take.
        warp: How many frames one point of the row may move. The frames on each side of it stretch to follow.
        fill: `mean` is that of the row's true frames, before masking.
    """

    name = "spec_augment"
    domain = "features"
    frequency_masks: Range = Range(2, integer=True, limits=_MASKS)
    frequency_size: Range = Range(27, integer=True, limits=_SIZES)
    frequency_share: Range = Range(0.5, limits=(0, 1))
    time_masks: Range = Range(2, integer=True, limits=_MASKS)
    time_size: Range = Range(100, integer=True, limits=_SIZES)
    time_share: Range = Range(0.2, limits=(0, 1))
    warp: Range = Range(0, integer=True, limits=_SIZES)
    fill: str = "mean"

    def __post_init__(self) -> None:
        checks.choice("fill", self.fill, ("mean", "zero"))
        super().__post_init__()

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        drawn = super().draw(dice, rows)
        frames = rows.lengths
        for axis, extents in (("frequency", dice.constant(rows.values.shape[1])), ("time", frames)):
            most = int(self._ranges[f"{axis}_masks"].highest)
            uniforms = dice.uniform(f"{axis}_width", most), dice.uniform(f"{axis}_start", most)
            widths, starts = bands = np.empty((2, len(frames), most), np.int64)
            _draw_bands(
                drawn[f"{axis}_masks"], drawn[f"{axis}_size"], drawn[f"{axis}_share"], extents, *uniforms, bands
            )
            drawn[f"{axis}_width"], drawn[f"{axis}_start"] = widths, starts
        drawn["warp_from"], drawn["warp_to"] = points = np.empty((2, len(frames)), np.int64)
        _draw_warps(drawn["warp"], frames, dice.uniform("warp_from"), dice.uniform("warp_to"), points)
        return drawn

    def _movement(self) -> Movement:
        return Movement(unknown if self.warp.highest else None)

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        if (is_warped := drawn["applied"] & (drawn["warp_from"] != drawn["warp_to"])).any():
            rows.each(_warp, drawn["warp_from"], drawn["warp_to"], Scratch(rows.values.shape[2]), where=is_warped)
        bands = [drawn[f"{axis}_{part}"] for axis in ("frequency", "time") for part in ("start", "width")]
        return rows.each(_fill_bands, *bands, self.fill == "mean", where=drawn["applied"])


@brief_kernel
def _draw_bands(
    masks: Integers,
    sizes: Integers,
    shares: Reals,
    extents: Integers,
    for_widths: Reals,
    for_starts: Reals,
    out: Integers,
) -> None:
    """`out` gets the widths and the starts, from uniform numbers."""
    for row, extent in enumerate(extents):
        size = min(sizes[row], int(shares[row] * extent + 1e-9))
        for band in range(out.shape[2]):
            width = int(for_widths[row, band] * (size + 1))
            out[0, row, band] = width if band < masks[row] else 0
            out[1, row, band] = int(for_starts[row, band] * (extent - width + 1))


@brief_kernel
def _draw_warps(warps: Integers, frames: Integers, for_points: Reals, for_moves: Reals, out: Integers) -> None:
    """`out` gets each point, and where it moves. It stays off the first and the last frame."""
    for row, count in enumerate(frames):
        reach = min(max((count - 3) // 2, 0), warps[row])
        out[0, row] = reach + 1 + int(for_points[row] * (max(count - 3 - 2 * reach, 0) + 1))
        out[1, row] = out[0, row] - reach + int(for_moves[row] * (2 * reach + 1))


@row_kernel
def _warp(turn: int, values: Floats, lengths: Integers, sources: Integers, targets: Integers, copy: Floats) -> None:
    row, lines, length = this_row(turn, values, lengths)
    source = sources[row]
    target = targets[row]
    last = length - 1
    before, after = source / target, (last - source) / (last - target)
    for line in lines:
        for frame in range(length):
            copy[frame] = line[frame]
        for frame in range(last):
            place = frame * before if frame < target else source + (frame - target) * after
            left = int(place)
            line[frame] = copy[left] + np.float32(place - left) * (copy[left + 1] - copy[left])


@subroutine
def _mean(lines: Floats, length: int) -> float:
    total = 0.0
    for line in lines:
        sums = splat(0.0)
        for frame in range(0, length, LANES):
            sums = add(sums, load_first(floats_at(line.ctypes.data), frame, length - frame))
        total += lane_sum(sums)
    return total / max(1, len(lines) * length)


@row_kernel
def _fill_bands(
    turn: int,
    values: Floats,
    lengths: Integers,
    first_bins: Integers,
    bins: Integers,
    first_frames: Integers,
    frames: Integers,
    with_mean: bool,
) -> None:
    row, lines, length = this_row(turn, values, lengths)
    fill = np.float32(_mean(lines, length) if with_mean else 0)
    for band in range(bins.shape[1]):
        lines[first_bins[row, band] : first_bins[row, band] + bins[row, band], :length] = fill
    for band in range(frames.shape[1]):
        lines[:, first_frames[row, band] : first_frames[row, band] + frames[row, band]] = fill
