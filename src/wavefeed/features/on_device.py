"""Spectrograms and features in differentiable PyTorch, for a loader's batches and for users' tensors."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import conv1d, pad

from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.gpu import full_precision, put, resident, within, zeroed
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import Extractor, FeatureRows
from wavefeed.features.finishing import LEAST_DEVIATION, LEAST_PEAK, WHISPER_RANGE, WHISPER_SCALE
from wavefeed.features.wavelets import halving_filter

_TINY = torch.finfo(torch.float32).tiny
_FRAME_STEP = 32  # cuFFT makes a plan for each shape, so a loader's shapes are kept few.


def power_of_tensor(host: Extractor, audio: Any) -> Any:
    """… × samples to … × bins × frames."""
    if not audio.is_floating_point() or audio.ndim == 0 or audio.shape[-1] == 0:
        raise WavefeedError(f"Features need floating-point samples, not {audio.dtype} of shape {tuple(audio.shape)}.")
    framing = host.framing
    if framing.counts(audio.shape[-1]) == 0:
        raise WavefeedError(f"{audio.shape[-1]} samples make no frame. Give at least {framing.hop - framing.slack}.")
    return _as_rows(host, audio[..., None, :], lambda own, rows: own.power(rows, frame_step=1))


def features_of_tensor(host: Extractor, power: Any) -> Any:
    return _as_rows(host, power, DeviceExtractor.filtered)


def _as_rows(host: Extractor, values: Any, stage: Callable[["DeviceExtractor", Rows], Rows]) -> Any:
    """Run a stage on … × lines × time, in at least float32: squares of samples overflow in half precision."""
    if not (count := values.shape[:-2].numel()):
        return _as_rows(host, values.new_zeros((1, *values.shape[-2:])), stage)[:0].unflatten(0, values.shape[:-2])
    flat = values.reshape(count, *values.shape[-2:]).to(torch.promote_types(values.dtype, torch.float32))
    with full_precision(values.device):
        rows = Rows(flat, np.full(count, flat.shape[2]), 1, Buffers())
        result = stage(extractor_on(host, values.device), rows).values
    return result.reshape(*values.shape[:-2], *result.shape[1:])


class DeviceExtractor:
    """`Extractor`'s methods, for tensors. Each row is framed by its own length."""

    def __init__(self, host: Extractor, device: Any) -> None:
        self._host = host
        self._device = device
        self._settings = host.settings
        self._framing = host.framing
        self._bins = int(np.flatnonzero(host.filters.any(axis=0)).max(initial=0)) + 1
        tables = (host.framing.window[: host.framing.span], host.filters[:, : self._bins], host.cosines)
        self._window, self._filters, self._cosines = (resident(table, device) for table in tables)
        self._low_pass = resident(halving_filter()[None, None], device)
        self._taps = [resident(np.concatenate([each.taps.real, each.taps.imag]).T, device) for each in host.octaves]

    def features(self, audio: Rows) -> Rows:
        return self.filtered(self.power(audio, self._bins), self._host.filled_frames(audio))

    def power(self, audio: Rows, bins: int | None = None, frame_step: int = _FRAME_STEP) -> Rows:
        framing = self._framing
        outline = self._host.outline(audio)
        count = -(-max(1, int(outline.extents.max())) // frame_step) * frame_step
        if self._host.octaves:
            return replace(outline, values=self._constant_q(audio, count)[:, :bins] + self._settings.epsilon)
        extents, lengths = put([framing.extents(audio).clip(1), audio.lengths], self._device, np.int32)[..., None]
        places = framing.folded(torch.arange(framing.covered(count), dtype=torch.int32, device=self._device), extents)
        samples = framing.emphasised(audio.values[:, 0]).gather(1, places.clamp(max=audio.values.shape[2] - 1).long())
        frames = framing.conditioned(torch.where(places < lengths, samples, 0).unfold(1, framing.span, framing.hop))
        spectrum = torch.fft.rfft(frames * self._window, len(framing.window))[..., :bins]
        power = spectrum.real.square() + spectrum.imag.square() + self._settings.epsilon
        return replace(outline, values=power.transpose(1, 2))

    def filtered(self, power: Rows, filled: int = 0) -> Rows:
        return self._finished(replace(power, values=self._summed(power.values)), filled)

    def _constant_q(self, audio: Rows, count: int) -> Any:
        samples = zeroed(audio.values, audio.lengths)
        extents = audio.extents
        halvings = 0
        samples = pad(samples, (0, max(0, int(extents.max()) - samples.shape[2])))
        powers = []
        for octave, taps in zip(self._host.octaves, self._taps, strict=True):
            for _ in range(octave.halvings - halvings):
                halved = conv1d(
                    samples, self._low_pass.to(samples.dtype), stride=2, padding=self._low_pass.shape[2] // 2
                )
                samples = zeroed(halved, extents := (extents + 1) // 2)
            halvings = octave.halvings
            margin = len(taps) // 2
            covered = pad(samples[:, 0], (margin, (count - 1) * octave.hop + margin - samples.shape[2]))
            parts = covered.unfold(1, len(taps), octave.hop) @ taps.to(samples.dtype)
            powers.append(parts.square().unflatten(2, (2, -1)).sum(2))
        return torch.cat(powers[::-1], 2).transpose(1, 2)

    def _summed(self, power: Any) -> Any:
        values = power[:, : self._bins]
        if self._settings.power == 1:  # The root's slope is infinite at 0, which would make silence's gradient NaN.
            values = values.clamp(min=_TINY).sqrt()
        return self._filters.to(values.dtype) @ values if self._settings.mels or self._settings.chroma else values

    def _finished(self, sums: Rows, filled: int) -> Rows:
        settings = self._settings
        width = max(filled, int(sums.extents.max()))
        silence = self._summed(sums.values.new_full((1, self._bins, 1), settings.epsilon))
        values = pad(sums.values, (0, width - sums.values.shape[2]))
        if settings.depends_on_clip:  # A last frame of silence shows what becomes of it in each row.
            values = pad(values, (0, 1))
        sounding = within(values, sums.extents)
        values = torch.where(sounding, values, silence)
        if (log := self._host.log).floor:
            values = (values + log.guard).clamp(min=log.floor).log() * log.gain
        if settings.mfcc:
            values = self._cosines.to(values.dtype) @ values
        if settings.log == "whisper":
            values = values.maximum(values.amax((1, 2), keepdim=True) - WHISPER_RANGE) * WHISPER_SCALE + 1
        if settings.normalize == "peak":
            values = values / values.amax(1, keepdim=True).clamp(min=LEAST_PEAK)
        elif settings.normalize:
            centred, deviations = self._centred(values, sums)
            scaled = centred / deviations.clamp(min=self._host.finish.deviation[3])
            values = torch.where(sounding | (deviations > LEAST_DEVIATION), scaled, 0)
        finished = replace(sums, values=values[..., :width].contiguous(), filled=filled)
        return FeatureRows.of(finished, values[..., width]) if settings.depends_on_clip else finished

    def _centred(self, values: Any, rows: Rows) -> tuple[Any, Any]:
        """The values less each bin's mean, and each bin's deviation."""
        if self._settings.normalize == "corpus":
            means, deviations = put([self._settings.mean, self._settings.std], self._device, np.float32)[..., None]
            return values - means, deviations
        weights = within(values, rows.lengths).to(values.dtype) / put(rows.lengths.clip(1), self._device)[:, None, None]
        values = values - values[..., :1]  # So that a constant bin becomes exactly 0, whatever the sum's rounding.
        centred = values - (values * weights).sum(2, keepdim=True)
        if not self._host.finish.scales:
            return centred, torch.ones_like(centred[..., :1])
        fewer, to_variance, to_deviation, _ = self._host.finish.deviation
        correction = put(rows.lengths / (rows.lengths - fewer).clip(1), self._device, np.float32)[:, None, None]
        variances = (centred.square() * weights).sum(2, keepdim=True) * correction + to_variance
        return centred, variances.clamp(min=_TINY).sqrt() + to_deviation


@functools.lru_cache(maxsize=32)
def extractor_on(host: Extractor, device: Any) -> DeviceExtractor:
    return DeviceExtractor(host, device)
