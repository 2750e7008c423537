"""The marks that lossy coding leaves."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Floats, Integers
from wavefeed.dsp.row_kernels import row_kernel, this_row
from wavefeed.dsp.rows import Rows
from wavefeed.effects.effect import Drawn, Effect
from wavefeed.effects.ranges import Range

_MULAW_STEPS = 1 << 13  # G.711 takes a sign and 13 bits.
_MULAW_BIAS = 33


class Codec(Effect):
    """Clip to full scale, encode as `opus`, `mp3`, `vorbis`, `aac` or `mulaw`, and decode. Length and timing are kept.

    MP3 takes the nearest `bitrate` that it has at the clip's rate, and Vorbis the nearest quality. Mu-law always
    has 8 bits a sample.
    """

    name = "codec"
    bitrate: Range = Range(3200, integer=True, limits=(500, 512000))
    format: str = "opus"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("format", self.format, ("opus", "mp3", "vorbis", "aac", "mulaw"))

    @property
    def _is_native(self) -> bool:
        return self._is_ours and self.format == "mulaw"

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        if self.format != "mulaw":
            return super().apply(rows, drawn)
        return rows.each(_quantise, mulaw_levels(), where=drawn["applied"])

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        from wavefeed.media.codecs import round_trip  # FFmpeg is large, and most runs never need it.

        return round_trip(values.clip(-1, 1), int(rate), self.format, int(drawn["bitrate"]))


@functools.cache
def mulaw_levels() -> Floats:
    """For each magnitude, the middle of its step. There are 16 steps in each of 8 octaves."""
    biased = np.minimum(np.arange(_MULAW_STEPS + 1) + _MULAW_BIAS, _MULAW_STEPS - 1)
    step = 2 ** (np.floor(np.log2(biased)) - 4)
    return np.asarray(((biased // step + 0.5) * step - _MULAW_BIAS) / _MULAW_STEPS, np.float32)


@row_kernel
def _quantise(turn: int, audio: Floats, lengths: Integers, levels: Floats) -> None:
    _, clip, length = this_row(turn, audio, lengths)
    for samples in clip:
        for index in range(length):
            size = abs(samples[index])
            step = np.uint32((size if size < 1 else np.float32(1)) * np.float32(_MULAW_STEPS))
            samples[index] = np.copysign(levels[step], samples[index])
