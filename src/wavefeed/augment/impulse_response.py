"""Convolution with recorded or simulated rooms."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats
from wavefeed.augment.effect import Drawn
from wavefeed.augment.source import Residents, SourceEffect, bad_source
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.sampling.keys import Dice
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError

_KEPT_BYTES = 128 << 20
_CHECKED_AT_ONCE = 64
_LONGEST_SECONDS = 60
_SMALLEST_FFT = 2048


class ImpulseResponse(SourceEffect):
    """Convolve with one clip of `source`, whose peak counts as the direct sound. Timing, length and power are kept.

    A response with as many channels as the clip acts on each with its own; any other acts on all with its first.
    """

    name = "impulse_response"

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        return super().draw(dice, rows) | {"row": (dice.uniform("row") * len(self._corpus)).astype(np.int64)}

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        wet = _convolved(values, self._loaded(rate).response(int(drawn["row"]), len(values)))
        wet *= math.sqrt(_energy(values) / max(_energy(wet), 1e-30))
        return wet

    def _load(self, rate: int) -> "_Responses":
        return _Responses(self._corpus, rate)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        values = super()._explain(drawn, row, rate)
        source_id = self._corpus.table["id"][values.pop("row")].as_py()
        return values | {"source_id": source_id}


class _Response(NamedTuple):
    spectrum: NDArray[np.complex64]
    length: int
    direct: int


class _Responses:
    """Spectra are made when first needed, and kept while there is room."""

    def __init__(self, corpus: Corpus, rate: int) -> None:
        self._paths, self.reader = corpus.table["path"], ClipReader(clips_of(corpus), rate, mono=False)
        self._kept: dict[tuple[int, int], _Response] = {}
        self.on_devices = Residents()
        self._room_bytes = _KEPT_BYTES
        if len(corpus) == 0:
            raise WavefeedError("The source is empty. Give it at least one impulse response.")
        if self.reader.lengths.max() > _LONGEST_SECONDS * rate:
            path = self._paths[self.reader.lengths.argmax()]
            raise WavefeedError(f"{path}: lasts over {_LONGEST_SECONDS} s. Leave only impulse responses in the source.")
        for row in range(min(len(corpus), _CHECKED_AT_ONCE)):
            self.response(row, 1)

    def samples(self, row: int, channels: int) -> Floats:
        """That many channels, or one, with a peak of 1."""
        try:
            samples = as_float(self.reader.window(row, 0, int(self.reader.lengths[row])))
        except BadRowsError as error:
            raise bad_source(error) from error
        samples = samples[: channels if len(samples) == channels else 1]
        if not samples.any():
            raise WavefeedError(f"{self._paths[row]}: is silent, so it is no impulse response. Remove it.")
        return np.asarray(samples / np.abs(samples).max())

    def response(self, row: int, channels: int) -> _Response:
        import scipy.fft  # Slow to import.

        channels = channels if self.reader.channels[row] == channels else 1
        if (row, channels) in self._kept:
            return self._kept[row, channels]
        samples = self.samples(row, channels)
        size = max(_SMALLEST_FFT, 2 << (samples.shape[1] - 1).bit_length())
        spectrum = scipy.fft.rfft(samples, size)[:, None]
        response = _Response(spectrum, samples.shape[1], int(np.abs(samples).max(axis=0).argmax()))
        if self._room_bytes > 0:
            self._room_bytes -= spectrum.nbytes
            self._kept[row, channels] = response
        return response


def _convolved(samples: Floats, response: _Response) -> Floats:
    """By overlap-save, whose many short transforms SciPy runs side by side."""
    import scipy.fft

    (channels, length), size = samples.shape, 2 * (response.spectrum.shape[-1] - 1)
    step, lead = size - response.length + 1, response.length - 1 - response.direct
    padded = np.zeros((channels, (length // step + 1) * step + response.length - 1), np.float32)
    padded[:, lead : lead + length] = samples
    spectra = scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size, axis=1)[:, ::step])
    spectra *= response.spectrum
    blocks: Floats = scipy.fft.irfft(spectra, overwrite_x=True)
    return blocks[..., size - step :].reshape(channels, -1)[:, :length]


def _energy(samples: Floats) -> float:
    return float(np.einsum("ij,ij", samples, samples))  # Not BLAS, whose sums depend on its threads.
