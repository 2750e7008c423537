"""Spectrograms and features for whole batches on the host."""

import functools
import math
from dataclasses import dataclass, fields, replace
from typing import Any, cast

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.dsp.fft import Split
from wavefeed.dsp.filter_bank import FilterBank, Logarithm
from wavefeed.dsp.row_kernels import Scratch, run_on_first_row
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError, warn
from wavefeed.features.constant_q import Bank
from wavefeed.features.finishing import Finish, divide_by_peaks, finish
from wavefeed.features.framing import framing_of
from wavefeed.features.kernel import Masks, Phasing, analyser, filter_rows, scratch_sizes
from wavefeed.features.mel_scale import cosines, mel_filters
from wavefeed.features.own_function import FunctionExtractor
from wavefeed.features.settings import Settings
from wavefeed.features.wavelets import chroma_filters, octaves_of

_NO_MASKS = Masks(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32), np.zeros(0, np.int64))


@dataclass(slots=True)
class FeatureRows(Rows):
    """Features that were rescaled. Once they are computed, `silence` (rows × bins) has silence, rescaled alike."""

    silence: Any = None

    @classmethod
    def of(cls, rows: Rows, silence: Any) -> "FeatureRows":
        return cls(**{field.name: getattr(rows, field.name) for field in fields(Rows)}, silence=silence)


class Extractor:
    """Mono rows to features. The silence that fills a short row is never stored, and its frames cost no FFT."""

    def __init__(self, settings: Settings, *, before_silence: bool = False) -> None:
        if settings.normalize == "corpus" and settings.mean is None:
            raise WavefeedError('normalize="corpus" needs a corpus. Build a Speech task, and use its `features`.')
        self.settings = settings
        self.bins = settings.cqt or settings.n_fft // 2 + 1
        self.framing = framing_of(settings).before_silence() if before_silence else framing_of(settings)
        self.filters = _filters_of(settings, self.bins)
        self.log = _logarithm_of(settings)
        self.cosines = cosines(settings.mfcc or 0, len(self.filters))
        self.finish = Finish.of(settings)
        self._bank = FilterBank.of(self.filters, self.log, self.cosines)
        self.octaves = octaves_of(settings) if settings.cqt else []
        self._constant_q = Bank.of(self.octaves, settings.epsilon) if self.octaves else None
        split = None if self.octaves else Split.of(settings.n_fft)
        self._layout = None if split is None else (split, Phasing.of(split, self.framing))

    def features(self, audio: Rows, masks: Masks = _NO_MASKS) -> Rows:
        """`masks` act on the spectrogram on the way."""
        filled = self.filled_frames(audio)
        if self._layout is not None:
            return self._finished(self._analysed(audio, masks, filled, filtered=True), filled)
        power = self.power(audio).computed()
        for row, length in enumerate(masks.frame_counts):
            power.row(row)[...] *= masks.bins[row, :, None] * masks.frames[row, :length]
        return self.filtered(power, filled)

    def of_clip(self, audio: Rows) -> Rows:
        """The features of one whole row. The book-keeping of a batch would cost a quarter as much as the kernel."""
        if self._layout is None:
            return self.features(audio)
        count = self.framing.counts(audio.values.size)
        out = Rows(np.empty((1, self.settings._lines, count), np.float32), np.array([count]), 1, audio.buffers)
        kernel, sizes = self._kernel(count, filtered=True)
        tables = (self._layout[1], self._bank, _NO_MASKS)
        scratch = audio.buffers.take("", (sum(sizes),))
        arguments = audio.values, audio.lengths, out.values, audio.lengths, out.lengths, *tables, scratch, sizes
        run_on_first_row(kernel, *arguments)
        return self._finished(out, 0)

    def power(self, audio: Rows) -> Rows:
        if self._layout is not None:
            return self._analysed(audio, _NO_MASKS, 0, filtered=False)
        outline = self.outline(audio)
        if self._constant_q is not None:
            return replace(outline, values=self._constant_q.power(audio, outline.extents, self.bins).values)
        audio, extents = audio.computed(), self.framing.extents(audio)
        out = audio.buffers.take("power", (len(audio.lengths), self.bins, int(outline.extents.max())))
        for row, (extent, count) in enumerate(zip(extents.tolist(), outline.extents.tolist(), strict=True)):
            if count:
                samples = self.framing.emphasised(audio.row(row)[0])
                samples = np.pad(samples, (0, max(1, extent) - len(samples)))
                out[row, :, :count] = self._power_by_library(samples, count)
        return replace(outline, values=out)

    def filtered(self, power: Rows, filled: int = 0) -> Rows:
        """Spectrograms to features, with those of silence from each row's end up to `filled` frames."""
        return self._finished(self._through_bank(power, filled), filled)

    def filled_frames(self, audio: Rows) -> int:
        return audio.filled and self.framing.counts(audio.filled)

    def outline(self, audio: Rows) -> Rows:
        """The spectrogram's shape, without values. Its tails are the frames of the fill that still reach the clip."""
        counts = self.framing.counts(audio.lengths)
        values = np.empty((len(counts), self.bins, 0), np.float32)
        outline = Rows(values, counts, audio.rate / self.framing.hop, audio.buffers)
        if not audio.filled:
            return outline
        span = max((octave.taps.shape[1] << octave.halvings for octave in self.octaves), default=self.settings.n_fft)
        reach = span // self.framing.hop + 2
        return replace(outline, tails=np.clip(self.framing.counts(audio.filled) - counts, 0, reach))

    def _analysed(self, audio: Rows, masks: Masks, least_width: int, *, filtered: bool) -> Rows:
        outline = self.outline(audio)
        width = max(least_width, int((counts := outline.extents).max()))
        purpose, height = ("features", self.settings._lines) if filtered else ("power", self.bins)
        assert self._layout is not None
        kernel, sizes = self._kernel(width, filtered=filtered)
        arguments = self.framing.extents(audio), counts, self._layout[1], self._bank, masks, Scratch(sum(sizes)), sizes
        return replace(outline, values=audio.into(purpose, (height, width), kernel, *arguments).values)

    def _kernel(self, width: int, *, filtered: bool) -> tuple[Any, tuple[int, ...]]:
        """With the sizes of its scratch space's parts."""
        assert self._layout is not None
        # Rounded up, so that similar filter banks share one compiled kernel.
        bins = min(self.bins, -(-self._bank.bins // 64) * 64) if filtered else self.bins
        magnitude = filtered and self.settings.power == 1
        kernel = analyser(self._layout[0], bins, self.settings.epsilon, magnitude=magnitude, filtered=filtered)
        return kernel, scratch_sizes(*self._layout, self._bank, width)

    def _through_bank(self, power: Rows, least_width: int) -> Rows:
        shape = self.settings._lines, max(least_width, int(power.extents.max()))
        scratch = Scratch(self._bank.spectrum_size(self._bank.bins))
        return power.into("features", shape, filter_rows, power.extents, self._bank, self.settings.power == 1, scratch)

    def _finished(self, features: Rows, filled: int) -> Rows:
        if self.settings.normalize == "peak":
            features.each(divide_by_peaks, features.extents)
        if not (filled or self.settings.normalize or self.settings.log == "whisper"):
            return features
        silence = np.empty((len(features.lengths), self.settings._lines), np.float32)
        features.each(finish, features.extents, self.finish, filled, self._silence, silence)
        return FeatureRows.of(replace(features, filled=filled), silence)

    @functools.cached_property
    def silent_frame(self) -> Floats:
        """The features of a clip that is all silence."""
        return self._finished(Rows.single(self._silence[:, None], 1), 0).row(0).ravel()

    @functools.cached_property
    def _silence(self) -> Floats:
        power = np.full((self.bins, 1), self.settings.epsilon, np.float32)
        return self._through_bank(Rows.single(power, 1), 1).row(0).ravel()

    def _power_by_library(self, samples: Floats, count: int) -> Floats:
        import scipy.fft  # Slow to import, and only odd sizes need it.

        framing = self.framing
        places = framing.folded(np.arange(framing.covered(count)), len(samples))
        extended = np.append(samples, np.float32(0))[places.clip(max=len(samples))]
        frames = np.lib.stride_tricks.sliding_window_view(extended, framing.span)[:: framing.hop]
        spectrum = scipy.fft.rfft(framing.conditioned(frames) * framing.window[: framing.span], len(framing.window))
        return np.asarray(spectrum.real**2 + spectrum.imag**2 + self.settings.epsilon, np.float32).T


def _filters_of(settings: Settings, bins: int) -> Floats:
    if not settings.mels:
        return chroma_filters(settings) if settings.chroma else np.eye(bins, dtype=np.float32)
    assert settings.fmax is not None
    band = settings.fmin, settings.fmax
    filters = mel_filters(settings.mel_scale, settings.rate, settings.n_fft, settings.mels, *band, settings.unit_area)
    is_published = (settings.mel_scale, settings.mels, settings.n_fft) == ("kaldi", 128, 512)  # As AST has them.
    if (empty := int((~filters.any(axis=1)).sum())) and not is_published:
        _warn_of_empty_filters(empty, settings.mels, settings.n_fft)
    return filters


def _logarithm_of(settings: Settings) -> Logarithm:
    """A guard takes the place of the floor."""
    guard = 1.0 if settings.log == "log1p" else settings.guard
    gain = 20 / settings.power / math.log(10) if settings.log == "decibels" else 1.0
    return Logarithm(guard or settings.floor, guard, gain) if settings.log else Logarithm(0.0)


@functools.cache  # A task makes several extractors from one set of filters.
def _warn_of_empty_filters(empty: int, mels: int, n_fft: int) -> None:
    warn("%d of %d mel filters catch no bin, and stay constant. Lower mels, or raise n_fft=%d.", empty, mels, n_fft)


@functools.lru_cache(maxsize=32)
def extractor_of(settings: Settings, *, before_silence: bool = False) -> Extractor:
    """That of a user's function has only `features`, `framing` and `silent_frame`."""
    if settings.function:
        return cast(Extractor, FunctionExtractor(settings))
    return Extractor(settings, before_silence=before_silence)
