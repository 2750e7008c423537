"""Spectrograms and log-mel for whole batches on the host."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from wavefeed.dsp.fft import Split
from wavefeed.dsp.rows import Rows
from wavefeed.features.kernel import FilterBank, Floats, Framing, Integers, analyser, filter_rows, scratch_sizes

Count = TypeVar("Count", int, Integers)

_NO_GAINS = np.zeros((0, 0), np.float32)


class Extractor:
    """Centred frames under `window`, which spans the FFT, and `filters` (mels × bins) over their magnitudes."""

    def __init__(self, hop: int, window: Floats, filters: Floats) -> None:
        self.hop, self.window, self.filters = hop, window, filters
        self.bins = filters.shape[1]
        self._bank = FilterBank.of(filters)
        split = Split.of(len(window))
        self._layout = None if split is None else (split, Framing.of(split, hop, window))

    def frame_counts(self, samples: Count) -> Count:
        return 1 + (samples - len(self.window) % 2) // self.hop

    def log_mel(self, audio: Rows, width: int, kept: tuple[Floats, Floats] | None = None) -> Rows:
        """Mono rows to features in an array `width` frames wide, which no row may exceed.

        `kept` masks the spectrogram on the way: ones and zeros for each row's bins, and for its frames.
        """
        if self._layout is not None:
            return self._analyse(audio, len(self.filters), width, kept, to_mel=True)
        power = self.power(audio)
        if kept is not None:
            for row, length in enumerate(power.lengths):
                power.row(row)[...] *= kept[0][row, :, None] * kept[1][row, :length]
        return self.filtered(power, width)

    def power(self, audio: Rows) -> Rows:
        counts = self.frame_counts(audio.extents)
        if self._layout is not None:
            return self._analyse(audio, self.bins, int(counts.max()), None, to_mel=False)
        out = audio.buffers.take("power", (len(counts), self.bins, int(counts.max())))
        out[...] = 0
        for row, extent in enumerate(audio.extents):
            out[row, :, : counts[row]] = self._power_by_library(audio.values[row, 0, :extent])
        return self.framed(audio, out)

    def filtered(self, power: Rows, width: int) -> Rows:
        assert power.extents.max() <= width
        out = power.buffers.take("features", (len(power.lengths), len(self.filters), width))
        scratch = power.buffers.take("spectrum", (self._bank.spectrum_size(self._bank.bins),))
        filter_rows(power.values, power.extents, self._bank, scratch, out)
        return replace(power, values=out)

    def framed(self, audio: Rows, values: Floats) -> Rows:
        """`values` as the frames of `audio`."""
        filled = audio.filled and self.frame_counts(audio.filled)
        return Rows(values, self.frame_counts(audio.lengths), audio.rate / self.hop, audio.buffers, filled)

    def _analyse(
        self, audio: Rows, height: int, width: int, kept: tuple[Floats, Floats] | None, *, to_mel: bool
    ) -> Rows:
        assert self._layout is not None
        split, framing = self._layout
        extents = audio.extents
        counts = self.frame_counts(extents)
        assert counts.max() <= width
        # Rounded up, so that similar filter banks share one compiled kernel.
        bins = min(self.bins, -(-self._bank.bins // 64) * 64) if to_mel else self.bins
        sizes = scratch_sizes(split, framing, self._bank, width)
        scratch = audio.buffers.take("fft", (sum(sizes),))
        out = audio.buffers.take("features" if to_mel else "power", (len(counts), height, width))
        bin_gains, frame_gains = kept or (_NO_GAINS, _NO_GAINS)
        result = self.framed(audio, out)
        analyser(split, bins, to_mel=to_mel)(
            audio.values,
            extents,
            counts,
            result.lengths,
            framing,
            self._bank,
            bin_gains,
            frame_gains,
            scratch,
            sizes,
            out,
        )
        return result

    def _power_by_library(self, samples: Floats) -> Floats:
        import scipy.fft  # Slow to import, and only odd sizes need it.

        size = len(self.window)
        extended = np.pad(samples, size // 2, "reflect") if len(samples) else np.zeros(size, np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(extended, size)[:: self.hop]
        spectrum = scipy.fft.rfft(frames[: self.frame_counts(len(samples))] * self.window)
        return np.asarray(spectrum.real**2 + spectrum.imag**2, np.float32).T
