"""Recursive filters, as products of spectra.

An endless response would wrap round the transform. So the spectrum is taken on a circle outside the unit one, which
damps what wraps; undoing that damping needs float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from wavefeed.arrays import Reals
from wavefeed.dsp import weighting as meter
from wavefeed.dsp.gpu import put, zeroed
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn
from wavefeed.effects.noise import colouring
from wavefeed.effects.on_device.batches import changed, energies, normals, peaks, per_row, sounding

_DAMPING = 1e9  # Over the whole transform.


def sections(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    return changed(rows, drawn["applied"], _cascaded(sounding(rows), effect._section_array(drawn, rows.rate)))


def reverb(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    dry = sounding(rows)
    gains = per_row(rows, 10 ** (drawn["decay"] / -20), np.float64)
    delays = [per_row(rows, each, np.float64) for each in effect._delays(drawn, rows).T]
    wet = _filtered(dry, lambda log_z: 1 + sum(1 / (1 - gains * (-each * log_z).exp()) for each in delays))
    wet = zeroed(wet, rows.lengths)
    return changed(rows, drawn["applied"], wet * (peaks(dry) / peaks(wet).clamp(min=1e-16)))


def noise(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    field = zeroed(_cascaded(normals(rows, drawn["key"]), colouring(effect.color, rows.rate)[None]), rows.lengths)
    ratios = energies(sounding(rows)) / energies(field).clamp(min=1e-30) * per_row(rows, 10 ** (drawn["snr"] / -10))
    return changed(rows, drawn["applied"], rows.values + field * ratios.sqrt())


def loudness(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    device = rows.values.device
    step = round(rows.rate / meter.STEPS_PER_SECOND)
    weights = put(meter.channel_weights(rows.values.shape[1]), device)[:, None]
    squares = (_cascaded(sounding(rows), meter.weighting(rows.rate)[None]).square() * weights).sum(1)
    sizes = np.clip(rows.lengths, 1, meter.STEPS_PER_BLOCK * step)[:, None]
    starts = step * np.arange(max(1, rows.lengths.max() // step))
    fitting = starts + sizes <= rows.lengths[:, None]
    totals = torch.nn.functional.pad(squares.cumsum(1), (1, 0))
    before, after = (totals.gather(1, put(places * fitting, device)) for places in (starts, starts + sizes))
    powers = (after - before) / put(sizes, device)

    def mean_above(gate: Any) -> Any:
        return (powers * (powers > gate)).sum(1, keepdim=True) / (powers > gate).sum(1, keepdim=True).clamp(min=1)

    power = mean_above((mean_above(meter.ABSOLUTE_GATE) / 10).clamp(min=meter.ABSOLUTE_GATE))[..., None]
    gains = torch.where(power > 0, (per_row(rows, effect._powers(drawn), np.float64) / power).sqrt(), 1)
    return changed(rows, drawn["applied"], rows.values * gains.float())


def _cascaded(values: Any, table: Reals) -> Any:
    """`table` is rows or 1 × sections × the five numbers of `dsp.sections`."""

    def response(log_z: Any) -> Any:
        total = torch.ones_like(log_z)
        warped = (log_z / 2).tanh()
        for g, k, n2, n1, n0 in put(table.transpose(1, 2, 0), values.device)[..., None, None]:
            s = warped / torch.where(g > 0, g, 1)
            total = total * torch.where(g > 0, ((n2 * s + n1) * s + n0) / ((s + k) * s + 1), 1)
        return total

    return _filtered(values, response) if table.shape[1] else values


def _filtered(values: Any, response: Callable[[Any], Any]) -> Any:
    width = values.shape[2]
    size = 2 << (width - 1).bit_length()
    real = {"dtype": torch.float64, "device": values.device}
    decay = math.log(_DAMPING) / size
    envelope = (-decay * torch.arange(width, **real)).exp()
    log_z = decay + 2j * math.pi / size * torch.arange(size // 2 + 1, **real)
    damped = torch.fft.irfft(torch.fft.rfft(values * envelope, size) * response(log_z), size)
    return (damped[..., :width] / envelope).float()
