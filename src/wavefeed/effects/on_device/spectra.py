"""Effects that stretch and bend the spectrogram."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from wavefeed.arrays import Integers
from wavefeed.dsp.gpu import put, zeroed
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn
from wavefeed.effects.on_device.batches import changed, in_bands, per_row, sounding
from wavefeed.effects.warping import CUBIC


def pitch(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    bins = rows.values.shape[1]
    counts = effect._new_bins(drawn, bins)
    stretched = _stretched(rows.values.transpose(1, 2), np.full(len(counts), bins), counts, bins)
    return changed(rows, drawn["applied"], stretched.transpose(1, 2))


def tempo(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    frames, tails = effect._lengths_and_tails(rows, drawn)
    values = _stretched(rows.values, rows.lengths + tails, frames + tails, int((frames + tails).max()))
    return replace(rows, values=values, lengths=frames, tails=tails)


def warp(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    (count, bins, width), device = rows.values.shape, rows.values.device
    _, time_lines, bin_lines = drawn["time_shifts"].shape
    along_time = put(_line_weights(drawn["nt"], time_lines, rows.lengths, width), device)
    along_bins = put(_line_weights(drawn["nf"], bin_lines, np.full(count, bins), bins), device)
    in_time, in_bins = (put(drawn[name], device).transpose(1, 2) @ along_time for name in ("time_shifts", "bin_shifts"))
    last = per_row(rows, np.maximum(rows.lengths - 1, 0), np.int64)
    frames = (torch.arange(width, device=device) - along_bins.transpose(1, 2) @ in_time).clamp(min=0).minimum(last)
    heights = (torch.arange(bins, device=device)[:, None] - along_bins.transpose(1, 2) @ in_bins).clamp(0, bins - 1)
    left = frames.long()
    below = heights.long()
    flat = rows.values.reshape(count, -1)

    def across(height: Any) -> Any:
        one, other = (
            flat.gather(1, (height * width + frame).flatten(1)).view_as(left)
            for frame in (left, (left + 1).minimum(last))
        )
        return one.lerp(other, (frames - left).float())

    lower, upper = across(below), across((below + 1).clamp(max=bins - 1))
    return changed(rows, drawn["applied"], lower.lerp(upper, (heights - below).float()))


def spec_augment(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    values = sounding(rows)
    (_, bins, width) = rows.values.shape
    if (drawn["warp_from"] != drawn["warp_to"]).any():
        frames = np.arange(width)
        last = np.maximum(rows.lengths - 1, 0)[:, None]
        source = drawn["warp_from"][:, None]
        target = drawn["warp_to"][:, None]
        after = source + (frames - target) * np.maximum(last - source, 1) / np.maximum(last - target, 1)
        places = np.minimum(np.where(frames < target, frames * source / target, after), last)
        values = zeroed(_read_at(values, places, last), rows.lengths)
    mean = values.sum((1, 2), keepdim=True) / per_row(rows, bins * rows.lengths.clip(1))
    in_bins = in_bands(drawn["frequency_start"], drawn["frequency_width"], bins, values.device)
    in_frames = in_bands(drawn["time_start"], drawn["time_width"], width, values.device)
    filled = torch.where(in_bins[:, :, None] | in_frames[:, None], mean if effect.fill == "mean" else 0, values)
    return changed(rows, drawn["applied"], filled)


def _stretched(values: Any, lengths: Integers, new_lengths: Integers, width: int) -> Any:
    """Linearly along the last axis, with zeros after each new length."""
    steps = np.arange(width)
    last = np.maximum(lengths - 1, 0)[:, None]
    places = np.minimum(steps * lengths[:, None] / np.maximum(new_lengths, 1)[:, None], last)
    kept = put(steps < new_lengths[:, None], values.device)[:, None]
    return torch.where(kept, _read_at(values, places, last), 0)


def _read_at(values: Any, places: Any, last: Integers) -> Any:
    """Interpolated at rows × `places` along the last axis, none of which lies beyond its row's `last`."""
    lower, upper = (
        values.gather(2, put(each, values.device, np.int64)[:, None].expand(-1, values.shape[1], -1))
        for each in (places // 1, np.minimum(places // 1 + 1, last))
    )
    return lower.lerp(upper, put(places % 1, values.device, np.float32)[:, None])


def _line_weights(counts: Integers, most: int, extents: Integers, width: int) -> Any:
    """Rows × grid lines × positions."""
    lines = np.arange(most)[:, None]
    counts = counts[:, None, None]
    distance = np.abs(np.arange(width) * (counts + 1) / np.maximum(extents - 1, 1)[:, None, None] - (lines + 1))
    near = ((CUBIC + 2) * distance - (CUBIC + 3)) * distance**2 + 1
    far = CUBIC * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far * (distance < 2)) * (lines < counts)
