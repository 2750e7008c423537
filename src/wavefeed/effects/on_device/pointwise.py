"""Effects that scale, move or zero values."""

from typing import Any

import numpy as np
import torch

from wavefeed.dsp.gpu import put
from wavefeed.dsp.rows import Rows
from wavefeed.effects.codec import mulaw_levels
from wavefeed.effects.effect import Drawn
from wavefeed.effects.on_device.batches import changed, in_bands, normals, peaks, per_row, sounding, uniforms
from wavefeed.effects.pointwise import Multiply


def volume(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    gains = per_row(rows, effect._peaks(drawn)) / peaks(sounding(rows)).clamp(min=1e-16)
    return changed(rows, drawn["applied"], (rows.values * gains.clamp(max=1e30)).clamp(-1, 1))


def scale(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    gains = put(effect._gains(drawn), rows.values.device, np.float32)
    return changed(rows, drawn["applied"], rows.values * gains[..., None])


def clip(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    limits = per_row(rows, drawn["threshold"]) * (peaks(sounding(rows)) if effect.relative else 1)
    return changed(rows, drawn["applied"], rows.values.clamp(-limits, limits))


def mulaw(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    levels = put(mulaw_levels(), rows.values.device)
    steps = (sounding(rows).abs().clamp(max=1) * (len(levels) - 1)).long()
    return changed(rows, drawn["applied"], levels[steps].copysign(rows.values))


def shift(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    lengths = per_row(rows, np.maximum(rows.lengths, 1), np.int64)
    delays = per_row(rows, effect._delays(drawn, rows.rate), np.int64)
    places = torch.arange(rows.values.shape[2], device=lengths.device) - delays
    moved = rows.values.gather(2, (places % lengths).expand_as(rows.values))
    return changed(rows, drawn["applied"], moved if effect.wrap else moved * ((places >= 0) & (places < lengths)))


def swap_channels(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    return changed(rows, drawn["applied"], rows.values.flip(1))


def dropout(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    return changed(rows, drawn["applied"], rows.values * (uniforms(rows, drawn["key"]) >= per_row(rows, drawn["rate"])))


def add(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    field = normals(rows, drawn["key"]) * per_row(rows, np.abs(drawn["stddev"]))
    values = rows.values + (field * rows.values if isinstance(effect, Multiply) else field)
    return changed(rows, drawn["applied"], values.clamp(min=0) if effect.domain == "spectrogram" else values)


def mask(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    covered = in_bands(drawn["start"], drawn["width"], rows.values.shape[1 + effect.along_time], rows.values.device)
    return changed(rows, drawn["applied"], rows.values.masked_fill(covered.unsqueeze(2 - effect.along_time), 0))
