"""Spectrograms and features for whole batches in PyTorch, with each row framed by its own length."""

import functools
import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from wavefeed.dsp.rows import Rows
from wavefeed.extras import require
from wavefeed.features import finishing
from wavefeed.features.extractor import Extractor
from wavefeed.gpu.transfers import put, resident, within

_FRAME_STEP = 32  # cuFFT makes a plan for each shape, so shapes are kept few.


class DeviceExtractor:
    """`Extractor`'s methods, for tensors."""

    def __init__(self, host: Extractor, device: Any) -> None:
        self._host, self._device, self._settings, self._framing = host, device, host.settings, host.framing
        self._bins = int(np.flatnonzero(host.filters.any(axis=0)).max(initial=0)) + 1
        tables = (host.framing.window[: host.framing.span], host.filters[:, : self._bins], host.cosines)
        self._window, self._filters, self._cosines = (resident(table, device) for table in tables)

    def features(self, audio: Rows, width: int) -> Rows:
        filled = audio.filled and self._framing.counts(audio.filled)
        can_run = self._device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
        if os.environ.get("WAVEFEED_TRITON") == "1" and can_run and self._settings.mels and self._settings.mels <= 128:
            outline = self._host.outline(audio)
            return self._finished(
                replace(outline, values=self._fused(audio, int(outline.extents.max()))), width, filled
            )
        return self.filtered(self.power(audio, self._bins), width, filled)

    def power(self, audio: Rows, bins: int | None = None) -> Rows:
        framing, outline = self._framing, self._host.outline(audio)
        count = (int(outline.extents.max()) // _FRAME_STEP + 1) * _FRAME_STEP
        places = torch.arange(
            (count - 1) * framing.hop + framing.span,
            dtype=torch.int32,
            device=self._device,
        )
        periods = put(np.maximum(1, 2 * audio.extents - 2 + 2 * framing.repeats_edge), self._device, np.int32)[:, None]
        places = (places - framing.margin) % periods
        places = torch.minimum(places, periods - int(framing.repeats_edge) - places)
        samples = audio.values[:, 0].gather(1, places.clamp(max=audio.values.shape[2] - 1).long())
        frames = torch.where(places < put(audio.lengths, self._device)[:, None], samples, 0).unfold(
            1, framing.span, framing.hop
        )
        if framing.remove_dc:
            frames = frames - frames.mean(2, keepdim=True)
        if framing.preemphasis:
            frames = frames - framing.preemphasis * torch.cat([frames[..., :1], frames[..., :-1]], 2)
        spectrum = torch.fft.rfft(frames * self._window, len(framing.window))[..., :bins]
        return replace(
            outline, values=(spectrum.real.square() + spectrum.imag.square() + self._settings.epsilon).transpose(1, 2)
        )

    def filtered(self, power: Rows, width: int, filled: int = 0) -> Rows:
        return self._finished(replace(power, values=self._summed(power.values)), width, filled)

    def _summed(self, power: Any) -> Any:
        values = power[:, : self._bins].sqrt() if self._settings.power == 1 else power[:, : self._bins]
        return self._filters @ values if self._settings.mels else values

    def _finished(self, sums: Rows, width: int, filled: int) -> Rows:
        settings = self._settings
        silence = self._summed(sums.values.new_full((1, self._bins, 1), settings.epsilon))
        values = torch.nn.functional.pad(sums.values, (0, width - sums.values.shape[2]))
        sounding = within(values, sums.extents)
        values = torch.where(sounding, values, silence)
        if settings.log:
            values = values.clamp(min=settings.floor).log()
        if settings.mfcc:
            values = self._cosines @ values
        if settings.log == "whisper":
            values = (
                values.maximum(values.amax((1, 2), keepdim=True) - finishing.WHISPER_RANGE) * finishing.WHISPER_SCALE
                + 1
            )
        if settings.normalize:
            means, deviations = self._statistics(values, sums)
            scaled = (values - means) / deviations.clamp(min=finishing.LEAST_DEVIATION)
            values = torch.where(sounding | (deviations > finishing.LEAST_DEVIATION), scaled, 0)
        return replace(sums, values=values, filled=filled)

    def _statistics(self, values: Any, rows: Rows) -> tuple[Any, Any]:
        if self._settings.normalize == "corpus":
            means, deviations = put([self._settings.mean, self._settings.std], self._device, np.float32)[..., None]
            return means, deviations
        weights = within(values, rows.lengths) / put(np.maximum(rows.lengths, 1), self._device)[:, None, None].double()
        means = (values * weights).sum(2, keepdim=True)
        return means.float(), ((values - means).square() * weights).sum(2, keepdim=True).sqrt().float()

    def _fused(self, audio: Rows, width: int) -> Any:
        require("triton", "torch", "WAVEFEED_TRITON=1")
        from wavefeed.gpu.mel_kernel import filtered_sums

        framing, settings = self._framing, self._settings
        counts = put(np.stack([audio.lengths, audio.extents], axis=1), self._device, np.int32)
        shape = (framing.hop, framing.margin, framing.repeats_edge)
        sums = filtered_sums(
            audio.values.contiguous(), counts, *self._matrices, shape, width, settings.epsilon, settings.power == 1
        )
        return sums[:, : settings.mels]

    @functools.cached_property
    def _matrices(self) -> tuple[Any, Any]:
        """Taking the mean off, pre-emphasis, the window and the transform are all linear, so they make one matrix."""
        from wavefeed.gpu.mel_kernel import TILE

        framing, mels = self._framing, len(self._host.filters)
        impulses = framing.conditioned(np.eye(framing.span)) * framing.window[: framing.span]
        basis = np.pad(
            np.fft.rfft(impulses, len(framing.window))[:, : self._bins],
            [(0, -size % TILE) for size in (framing.span, self._bins)],
        )
        filters = np.pad(
            self._host.filters.T[: self._bins],
            ((0, -self._bins % TILE), (0, max(16, 1 << (mels - 1).bit_length()) - mels)),
        )
        return resident(np.array([basis.real, basis.imag], np.float32), self._device), resident(filters, self._device)


@functools.lru_cache(maxsize=32)
def extractor_on(host: Extractor, device: Any) -> DeviceExtractor:
    return DeviceExtractor(host, device)
