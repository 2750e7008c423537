"""The stages' arithmetic in our own kernels. It is queued, and runs a row at a time when its result is needed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wavefeed.dsp.mixing import mix, sum_with_gain_line
from wavefeed.dsp.placing import Laid, balance, placed
from wavefeed.dsp.row_kernels import Pending, RowMemory
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, spans_of
from wavefeed.effects.effect import Drawn, Effect, result_of
from wavefeed.features.extractor import Extractor
from wavefeed.features.kernel import Masks

Summand = Sequence[Spans] | Rows | Laid  # A signal that nothing has changed is still where it is stored.

MIXTURE = "mixture"  # A stem of this name takes the place of the sum.


class StemSums(NamedTuple):
    """Each stem's sum, and the mixture: their total, unless it is among them. All exist once that is computed."""

    stems: dict[str, Any]
    mixture: Rows
    finite_rows: Any


class Host:
    """`Device` has the same methods."""

    suffix = ""  # Of a stage's name in the tally.

    def uploaded(self, signal: Summand, outline: Rows) -> Rows:
        return outline

    def applied(self, effect: Effect, rows: Rows, drawn: Drawn) -> Rows:
        return result_of(effect, rows, drawn)

    def extractor(self, extractor: Extractor) -> Any:
        return extractor

    def padded(self, rows: Rows, width: int, fill: float) -> Rows:
        return rows.padded(width, fill).computed()

    def finite_rows(self, rows: Rows) -> Any:
        return rows.finite_rows()

    def packed(self, rows: Rows) -> Any:
        return rows.packed()

    def standardised(self, rows: Rows) -> Rows:
        return rows.standardised()


HOST = Host()


class Mixer:
    """The summands of each stem, with the work that is queued for them and in the outline."""

    def __init__(
        self, stems: dict[str, list[Summand]], outline: Rows, width: int, *, only_active: bool = False
    ) -> None:
        self._names = list(stems)
        self._room = RowMemory("mixture", (*outline.values.shape[:2], width))
        calls = [call for each in stems.values() for part in each if isinstance(part, Rows) for call in part.calls]
        self._mixture = replace(outline, values=Pending(self._room, [*outline.calls, *calls]))
        self._laid = [[laid for part in each for laid in _as_laid(part)] for each in stems.values()]
        self._spans, ratios = placed(self._laid, len(outline.lengths))
        if ratios.any():
            balance(self._mixture, self._spans, ratios, only_active=only_active)

    def to_master(self) -> Rows:
        """The mixture, with a line that records the gains which it then gets."""
        first_stem = self._names.index(MIXTURE) if MIXTURE in self._names else 0
        return sum_with_gain_line(self._spans, first_stem, self._mixture)

    def mixed(self, wanted: Collection[str], mastered: Rows | None = None) -> StemSums:
        """The stems that are wanted, which may include the mixture, are written around the cache."""
        out = {name: self._mixture.buffers.take(f"stem {name}", self._room.shape) for name in wanted}
        self._room.array = out.get(MIXTURE)
        outputs = list(map(out.get, dict.fromkeys([*self._names, MIXTURE])))
        return StemSums(out, self._mixture, mix(self._spans, outputs, self._mixture, mastered, self._laid))


def _as_laid(summand: Summand) -> list[Laid]:
    if isinstance(summand, Laid):
        return [summand]
    return [Laid(spans_of(summand))] if isinstance(summand, Rows) else list(map(Laid, summand))


def masked_features(extractor: Extractor, audio: Rows, masks: list[tuple[Effect, Drawn]]) -> Rows:
    """The feature kernel zeroes masked bins and frames on its way, so no spectrogram is formed."""
    outline = extractor.outline(audio)
    count = len(audio.lengths)
    bins = Rows(np.ones((count, extractor.bins, 1), np.float32), np.ones(count, np.int64), 1, audio.buffers)
    frames = replace(outline, values=np.ones((count, 1, int(outline.extents.max())), np.float32))
    for effect, drawn in masks:
        effect._cover(bins, frames, drawn)
    return extractor.features(audio, Masks(bins.values[:, :, 0], frames.values[:, 0], outline.lengths))
