"""What the effects on a device share."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.gpu import put, within, zeroed
from wavefeed.dsp.random import ANGLE_BITS, LINE_STEP, POSITION_STEP, ROUNDS
from wavefeed.dsp.rows import Rows


def per_row(rows: Rows, values: Any, dtype: Any = np.float32) -> Any:
    """Rows × 1 × 1."""
    return put(values, rows.values.device, dtype)[:, None, None]


def changed(rows: Rows, applied: Flags, values: Any) -> Rows:
    """`values` within the lengths of the applied rows, and all else as it was."""
    return replace(rows, values=torch.where(within(rows.values, rows.lengths * applied), values, rows.values))


def in_bands(starts: Integers, widths: Integers, extent: int, device: Any) -> Any:
    """From rows × bands to rows × `extent`: true where any band lies."""
    firsts, ends = put([starts, starts + widths], device)[..., None]
    places = torch.arange(extent, device=device)
    return ((places >= firsts) & (places < ends)).any(1)


def sounding(rows: Rows) -> Any:
    return zeroed(rows.values, rows.lengths)


def peaks(values: Any) -> Any:
    return values.abs().amax((1, 2), keepdim=True)


def energies(values: Any) -> Any:
    return values.square().sum((1, 2), keepdim=True)


def uniforms(rows: Rows, keys: Integers) -> Any:
    return (_high_bits(_bits(rows, keys), 9).float() + 0.5) * 2.0**-23


def normals(rows: Rows, keys: Integers) -> Any:
    """The same field as `dsp.random` makes."""
    bits = _bits(rows, keys)
    radius = (-2 * ((_high_bits(bits, ANGLE_BITS).float() + 0.5) * 2.0 ** (ANGLE_BITS - 32)).log()).sqrt()
    return radius * (math.pi * (((bits & 2**ANGLE_BITS - 1).float() + 0.5) * 2.0**-ANGLE_BITS - 0.5)).sin()


def _bits(rows: Rows, keys: Integers) -> Any:
    _, lines, width = rows.values.shape
    line_keys: Any = keys.astype(np.uint64)[:, None] + np.arange(lines, dtype=np.uint64) * np.uint64(LINE_STEP)
    halves = put(np.stack([line_keys, line_keys >> np.uint64(32)]).astype(np.uint32).view(np.int32), rows.values.device)
    bits = torch.arange(width, dtype=torch.int32, device=rows.values.device) * (POSITION_STEP - 2**32)
    for half, (shift, factor) in zip(halves, ROUNDS, strict=True):
        bits = bits + half[..., None]
        bits = (bits ^ _high_bits(bits, shift)) * (factor - 2**32)
    return bits ^ _high_bits(bits, 16)


def _high_bits(bits: Any, shift: int) -> Any:
    """PyTorch shifts only signed numbers."""
    return bits >> shift & 2 ** (32 - shift) - 1
