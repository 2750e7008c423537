"""Effects whose source stays on the device, if it is small enough."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.noise_stream import SILENCE
from wavefeed.augment.on_device.batches import changed, energies, peaks, per_row, sounding
from wavefeed.augment.overlay import Overlay
from wavefeed.augment.source import SourceEffect
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import summed
from wavefeed.gpu.transfers import put, resident, within
from wavefeed.sampling.windows import Cuts

_MOST_SAMPLES = 1 << 28  # For each channel: 1 GB, or over three hours at 22050 Hz.
_LOADING = threading.Lock()


def fit(effect: Effect, rate: float) -> bool:
    if not isinstance(effect, SourceEffect):
        return True
    lengths = effect._loaded(rate).reader.lengths
    return bool((lengths.sum() if isinstance(effect, Overlay) else len(lengths) * lengths.max()) <= _MOST_SAMPLES)


def overlay(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    stream, silences = _kept(effect, rows, _stream)
    total, applied = stream.shape[1], drawn["applied"] & (drawn["layers"] > 0) & (rows.lengths > 0)
    # Where a row's noise would be silent it moves on, as on the host. The silences are known without asking the device.
    begins, ends = silences[silences[:, 0].searchsorted(drawn["start"], "right") - 1].T
    hushed = applied & (begins <= drawn["start"]) & (drawn["start"] + drawn["layers"] * rows.lengths <= ends)
    drawn["start"][hushed] = ends[hushed] % total
    clip, noise = sounding(rows), torch.zeros_like(rows.values)
    for layer in range(drawn["layers"].max()):
        starts = per_row(rows, drawn["start"] + layer * rows.lengths, np.int64)[:, 0]
        places = starts + torch.arange(clip.shape[2], device=clip.device)
        noise += stream[:, places % total].transpose(0, 1) * within(clip, rows.lengths * (layer < drawn["layers"]))
    ratios = per_row(rows, 10 ** (drawn["snr"] / -20))
    if effect.measure == "rms":
        gains = ratios * (energies(clip) / energies(noise).clamp(min=1e-30)).sqrt()
        return changed(rows, applied, clip + noise * gains)
    peak = peaks(clip)
    mixed = clip + noise * (ratios * peak / peaks(noise).clamp(min=SILENCE))
    return changed(rows, applied, (mixed * (peak / peaks(mixed).clamp(min=1e-16))).clamp(-peak, peak))


def impulse_response(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    responses, directs = _kept(effect, rows, _responses)
    dry, width = sounding(rows), rows.values.shape[2]
    longest = int(effect._loaded(rows.rate).reader.lengths[drawn["row"]].max())
    size = 1 << (width + longest - 1).bit_length()
    chosen = responses[put(drawn["row"], dry.device), :, :longest]
    whole = torch.fft.irfft(torch.fft.rfft(dry, size) * torch.fft.rfft(chosen, size), size)
    places = per_row(rows, directs[drawn["row"]], np.int64) + torch.arange(width, device=dry.device)
    wet = whole.gather(2, places.expand_as(dry)) * within(dry, rows.lengths)
    return changed(rows, drawn["applied"], wet * (energies(dry) / energies(wet).clamp(min=1e-30)).sqrt())


def _kept(effect: Any, rows: Rows, load: Callable[[Any, int], tuple[Any, Any]]) -> Any:
    """A tensor on the rows' device, and an array on the host."""
    source, key = effect._loaded(rows.rate), (rows.values.device, rows.values.shape[1])
    with _LOADING:
        if key not in source.on_devices:
            samples, notes = load(source, key[1])
            source.on_devices[key] = resident(samples, key[0]), notes
    return source.on_devices[key]


def _stream(source: Any, channels: int) -> tuple[Any, Any]:
    """Channels × samples, and where each silence begins and ends. The last goes on into the next round."""
    parts = []
    for clip, length in enumerate(source.reader.lengths.tolist()):
        spans = source.reader.locate(Cuts.single(clip, 0, length), Buffers())
        parts.append(summed([spans], channels, 1, Buffers(), "").computed().row(0))
    samples = np.concatenate(parts, axis=1)
    silent = np.abs(samples).max(axis=0) <= SILENCE
    silences = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    if len(silences) > 1 and silences[0, 0] == 0 and silences[-1, 1] == samples.shape[1]:
        silences[-1, 1] += silences[0, 1]
    return samples, np.concatenate([[[-1, -1]], silences])


def _responses(source: Any, channels: int) -> tuple[Any, Any]:
    """Responses × channels × samples, and where each has its direct sound."""
    samples = np.zeros((len(source.reader.lengths), channels, source.reader.lengths.max()), np.float32)
    for row, length in enumerate(source.reader.lengths):
        samples[row, :, :length] = source.samples(row, channels)
    return samples, np.abs(samples).max(axis=1).argmax(axis=1)
