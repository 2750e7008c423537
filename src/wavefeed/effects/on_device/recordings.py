"""Effects whose source stays on the device, if it is small enough."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.gpu import put, resident, within
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import summed
from wavefeed.effects.effect import Drawn, Effect
from wavefeed.effects.noise_stream import SILENCE, spread
from wavefeed.effects.on_device.batches import changed, energies, peaks, per_row, sounding
from wavefeed.effects.overlay import Overlay
from wavefeed.effects.source import SourceEffect
from wavefeed.media.decode import as_float
from wavefeed.sampling.windows import Cuts

_MOST_SAMPLES = 1 << 28  # For each channel: 1 GB, or over three hours at 22050 Hz.
_LOADING = threading.Lock()


def fit(effect: Effect, rate: float) -> bool:
    if not isinstance(effect, SourceEffect):
        return True
    lengths = effect._loaded(rate).reader.lengths
    return bool((lengths.sum() if isinstance(effect, Overlay) else len(lengths) * lengths.max()) <= _MOST_SAMPLES)


def overlay(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    spreads = effect._spreads(effect._loaded(rows.rate), rows.values.shape[1])
    stream = _kept(effect, rows, _spread_stream if spreads else _stream)
    applied = effect._layers(rows, drawn) > 0
    if applied.any():
        effect._audible_noise(rows, drawn)  # The host finds the silences, so that nothing waits for the device.
    clip = sounding(rows)
    noise = torch.zeros_like(rows.values)
    for layer in range(drawn["layers"].max()):
        starts = per_row(rows, drawn["start"] + layer * rows.lengths, np.int64)[:, 0]
        places = starts + torch.arange(clip.shape[2], device=clip.device)
        noise += stream[:, places % stream.shape[1]].transpose(0, 1) * within(
            clip, rows.lengths * (layer < drawn["layers"])
        )
    ratios = per_row(rows, 10 ** (drawn["snr"] / -20))
    if effect.measure == "rms":
        gains = ratios * (energies(clip) / energies(noise).clamp(min=1e-30)).sqrt()
        return changed(rows, applied, clip + noise * gains)
    peak = peaks(clip)
    mixed = clip + noise * (ratios * peak / peaks(noise).clamp(min=SILENCE))
    return changed(rows, applied, (mixed * (peak / peaks(mixed).clamp(min=1e-16))).clamp(-peak, peak))


def impulse_response(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    responses, directs = _kept(effect, rows, _responses)
    dry = sounding(rows)
    width = rows.values.shape[2]
    longest = int(effect._loaded(rows.rate).reader.lengths[drawn["row"]].max())
    size = 1 << (width + longest - 1).bit_length()
    chosen = responses[put(drawn["row"], dry.device), :, :longest]
    whole = torch.fft.irfft(torch.fft.rfft(dry, size) * torch.fft.rfft(chosen, size), size)
    places = per_row(rows, directs[drawn["row"]], np.int64) + torch.arange(width, device=dry.device)
    wet = whole.gather(2, places.expand_as(dry)) * within(dry, rows.lengths)
    return changed(rows, drawn["applied"], wet * (energies(dry) / energies(wet).clamp(min=1e-30)).sqrt())


def _kept(effect: Any, rows: Rows, load: Callable[[Any, int, Any], Any]) -> Any:
    """What `load` makes of the source, once for each device and count of channels."""
    source = effect._loaded(rows.rate)
    key = (rows.values.shape[1], rows.values.device)
    with _LOADING:
        if key not in source.on_devices:
            source.on_devices[key] = load(source, *key)
    return source.on_devices[key]


def _stream(source: Any, channels: int, device: Any) -> Any:
    """All clips end to end, channels × samples."""
    cuts = (Cuts.single(clip, 0, length) for clip, length in enumerate(source.reader.lengths.tolist()))
    clips = (summed([source.reader.locate(each, Buffers())], channels, 1, Buffers(), "") for each in cuts)
    return resident(np.concatenate([clip.computed().row(0) for clip in clips], axis=1), device)


def _spread_stream(source: Any, channels: int, device: Any) -> Any:
    clips = (source.reader.window(clip, 0, length) for clip, length in enumerate(source.reader.lengths.tolist()))
    return resident(np.concatenate([spread(as_float(clip), channels) for clip in clips], axis=1), device)


def _responses(source: Any, channels: int, device: Any) -> tuple[Any, Any]:
    """Responses × channels × samples, and where each has its direct sound."""
    samples = np.zeros((len(source.reader.lengths), channels, source.reader.lengths.max()), np.float32)
    for row, length in enumerate(source.reader.lengths):
        samples[row, :, :length] = source.samples(row, channels)
    return resident(samples, device), np.abs(samples).max(axis=1).argmax(axis=1)
