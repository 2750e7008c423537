"""Spectrograms and features for whole batches on the host."""

import functools
import logging
from dataclasses import replace

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.fft import Split
from wavefeed.dsp.filter_bank import FilterBank
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features import finishing
from wavefeed.features.framing import Framing
from wavefeed.features.kernel import Masks, Phasing, analyser, filter_rows, scratch_sizes
from wavefeed.features.mel_scale import cosines, mel_filters
from wavefeed.features.settings import Settings

_NO_MASKS = Masks(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32), np.zeros(0, np.int64))


class Extractor:
    """Mono rows to features. Where audio is `filled`, the zeros need not be stored, and silent frames cost no FFT."""

    def __init__(self, settings: Settings) -> None:
        assert settings.window is not None
        assert settings.fmax is not None
        if settings.normalize == "corpus" and settings.mean is None:
            raise WavefeedError('normalize="corpus" needs a corpus. Build a Speech task, and use its `features`.')
        self.settings, self.bins = settings, settings.n_fft // 2 + 1
        self.framing = Framing.of(
            settings.framing,
            settings.n_fft,
            settings.hop,
            settings.window,
            settings.window_type,
            settings.preemphasis,
            settings.remove_dc,
        )
        self.filters = (
            mel_filters(settings.mel_scale, settings.rate, settings.n_fft, settings.mels, settings.fmin, settings.fmax)
            if settings.mels
            else np.eye(self.bins, dtype=np.float32)
        )
        if empty := int((~self.filters.any(axis=1)).sum()):
            logging.getLogger("wavefeed").warning(
                "%d of %d mel filters catch no bin, and stay constant. Lower mels, or raise n_fft.",
                empty,
                settings.mels,
            )
        self.cosines = cosines(settings.mfcc or 0, len(self.filters))
        self._bank = FilterBank.of(self.filters, settings.floor if settings.log else 0.0, self.cosines)
        split = Split.of(settings.n_fft)
        self._layout = None if split is None else (split, Phasing.of(split, self.framing))

    def features(self, audio: Rows, width: int, masks: Masks = _NO_MASKS) -> Rows:
        """In an array `width` frames wide, which no row may exceed. `masks` act on the spectrogram on the way."""
        filled = audio.filled and self.framing.counts(audio.filled)
        if self._layout is not None:
            return self._finished(self._analysed(audio, width, masks, filtered=True), filled)
        power = self.power(audio)
        for row, length in enumerate(masks.frame_counts):
            power.row(row)[...] *= masks.bins[row, :, None] * masks.frames[row, :length]
        return self.filtered(power, width, filled)

    def of_clip(self, audio: Rows) -> Floats:
        """The features of one whole row. The book-keeping of a batch would cost a third as much as the kernel."""
        count = self.framing.counts(audio.values.size)
        if self._layout is None:
            return self.features(audio, count).row(0)
        counts, out = np.array([count], np.int64), np.empty((1, self.settings.bins, count), np.float32)
        self._analyse(audio, audio.lengths, counts, _NO_MASKS, out, filtered=True)
        return self._finished(Rows(out, counts, 1, audio.buffers), 0).row(0)

    def power(self, audio: Rows) -> Rows:
        outline = self.outline(audio)
        width = int(outline.extents.max())
        if self._layout is not None:
            return self._analysed(audio, width, _NO_MASKS, filtered=False)
        out = audio.buffers.take("power", (len(audio.lengths), self.bins, width))
        for row, (extent, count) in enumerate(zip(audio.extents.tolist(), outline.extents.tolist(), strict=True)):
            if count:
                samples = np.pad(audio.row(row)[0], (0, max(1, extent) - audio.lengths[row]))
                out[row, :, :count] = self._power_by_library(samples, count)
        return replace(outline, values=out)

    def filtered(self, power: Rows, width: int, filled: int = 0) -> Rows:
        """Spectrograms to features, with those of silence from each row's end up to `filled` frames."""
        assert power.extents.max() <= width
        return self._finished(replace(power, values=self._through_bank(power, width)), filled)

    def outline(self, audio: Rows) -> Rows:
        """The spectrogram's shape, without values. Its tails are the frames of the fill that still reach the clip."""
        counts = self.framing.counts(audio.lengths)
        values = np.empty((len(counts), self.bins, 0), np.float32)
        outline = Rows(values, counts, audio.rate / self.framing.hop, audio.buffers)
        if not audio.filled:
            return outline
        reach = self.settings.n_fft // self.framing.hop + 2
        return replace(outline, tails=np.clip(self.framing.counts(audio.filled) - counts, 0, reach))

    def _analysed(self, audio: Rows, width: int, masks: Masks, *, filtered: bool) -> Rows:
        outline = self.outline(audio)
        counts = outline.extents
        assert counts.max() <= width
        purpose, height = ("features", self.settings.bins) if filtered else ("power", self.bins)
        out = audio.buffers.take(purpose, (len(counts), height, width))
        self._analyse(audio, audio.extents, counts, masks, out, filtered=filtered)
        return replace(outline, values=out)

    def _analyse(
        self, audio: Rows, extents: Integers, counts: Integers, masks: Masks, out: Floats, *, filtered: bool
    ) -> None:
        assert self._layout is not None
        split, phasing = self._layout
        # Rounded up, so that similar filter banks share one compiled kernel.
        bins = min(self.bins, -(-self._bank.bins // 64) * 64) if filtered else self.bins
        sizes = scratch_sizes(split, phasing, self._bank, out.shape[2])
        scratch = audio.buffers.take("fft", (sum(sizes),))
        magnitude = filtered and self.settings.power == 1
        analyser(split, bins, self.settings.epsilon, magnitude=magnitude, filtered=filtered)(
            audio.values, audio.lengths, extents, counts, phasing, self._bank, masks, scratch, sizes, out
        )

    def _through_bank(self, power: Rows, width: int) -> Floats:
        out = power.buffers.take("features", (len(power.lengths), self.settings.bins, width))
        scratch = power.buffers.take("spectrum", (self._bank.spectrum_size(self._bank.bins),))
        filter_rows(power.values, power.extents, self._bank, self.settings.power == 1, scratch, out)
        return out

    def _finished(self, features: Rows, filled: int) -> Rows:
        settings = self.settings
        if not (filled or settings.normalize or settings.log == "whisper"):
            return features
        values, counts = features.values, features.extents
        silence = self._silence.repeat(len(counts), axis=0)
        if settings.log == "whisper":
            finishing.rescale_as_whisper(values, counts, silence)
        if settings.normalize:
            finishing.standardise(values, counts, *self._statistics(values, features.lengths), silence)
        if filled:
            finishing.fill(values, counts, filled, silence)
        return replace(features, filled=filled)

    def _statistics(self, values: Floats, counts: Integers) -> tuple[Floats, Floats]:
        means, deviations = np.empty((2, *values.shape[:2]), np.float32)
        if self.settings.normalize == "utterance":
            finishing.measure(values, counts, means, deviations)
        else:
            means[:], deviations[:] = self.settings.mean, self.settings.std
        return means, deviations

    @functools.cached_property
    def _silence(self) -> Floats:
        power = np.full((1, self.bins, 1), self.settings.epsilon, np.float32)
        return self._through_bank(Rows(power, np.ones(1, np.int64), 1, Buffers()), 1)[:, :, 0]

    def _power_by_library(self, samples: Floats, count: int) -> Floats:
        import scipy.fft  # Slow to import, and only odd sizes need it.

        framing = self.framing
        extended = samples[framing.positions(len(samples))]
        frames = np.lib.stride_tricks.sliding_window_view(extended, framing.span)[:: framing.hop][:count]
        spectrum = scipy.fft.rfft(framing.conditioned(frames) * framing.window[: framing.span], len(framing.window))
        return np.asarray(spectrum.real**2 + spectrum.imag**2 + self.settings.epsilon, np.float32).T


@functools.lru_cache(maxsize=32)
def extractor_of(settings: Settings) -> Extractor:
    return Extractor(settings)
