"""A corpus's clips end to end, repeated for ever."""

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.augment.source import Residents, bad_source
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.spans import Spans
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.tables.tables import column

SILENCE = 1e-6  # −120 dB: below any 16-bit sample, and above what resampling leaves in digital silence.

_HELD_BYTES = 128 << 20
_SEARCH_SAMPLES = 1 << 17


class NoiseStream:
    """A pack at `rate` is read in place. Other small sources are decoded once; large ones for each batch."""

    def __init__(self, corpus: Corpus, rate: int) -> None:
        self._ids = column(corpus.table, "id")
        self.reader = ClipReader(clips_of(corpus), rate, mono=False)
        self.on_devices = Residents()
        self._bounds = np.concatenate([[0], np.cumsum(self.reader.lengths)])
        self.length = int(self._bounds[-1])
        try:
            self.reader.hold_in_memory(_HELD_BYTES)
        except BadRowsError as error:
            raise bad_source(error) from error
        if self.length == 0 or self.next_sound(0) is None:
            raise WavefeedError("The noise source is empty or wholly silent. Give it at least one audible clip.")

    def clip_at(self, position: int) -> tuple[str, int]:
        """The id of the clip that sounds at a position, and how far into it that is."""
        clip = int(self._bounds.searchsorted(position, "right")) - 1
        return self._ids[clip].as_py(), position - int(self._bounds[clip])

    def locate(self, starts: Integers, counts: Integers, buffers: Buffers) -> tuple[Spans, Integers, Integers]:
        """The spans that make up the windows, each one's window, and where in that it begins. No count may be 0."""
        firsts, lasts = self._clip_numbers(starts), self._clip_numbers(starts + counts - 1)
        ends = np.cumsum(lasts - firsts + 1)
        windows = np.repeat(np.arange(len(starts)), lasts - firsts + 1)
        laps, clips = np.divmod(np.arange(ends[-1]) - (ends - lasts - 1)[windows], len(self._ids))
        begins = starts[windows] - laps * self.length - self._bounds[clips]
        offsets = np.maximum(begins, 0)
        sizes = np.minimum(begins + counts[windows], self.reader.lengths[clips]) - offsets
        try:
            return self.reader.locate(Cuts(clips, offsets, sizes), buffers), windows, offsets - begins
        except BadRowsError as error:
            raise bad_source(error) from error

    def next_sound(self, start: int) -> int | None:
        """The first position from `start` on, wrapping round, at which any channel is audible."""
        position = start
        while position < start + self.length:
            clip = int(self._bounds.searchsorted(position % self.length, "right")) - 1
            offset = position % self.length - int(self._bounds[clip])
            count = min(_SEARCH_SAMPLES, int(self.reader.lengths[clip]) - offset)
            try:
                audible = (np.abs(as_float(self.reader.window(clip, offset, count))) > SILENCE).any(axis=0)
            except BadRowsError as error:
                raise bad_source(error) from error
            if audible.any():
                return (position + int(audible.argmax())) % self.length
            position += count
        return None

    def _clip_numbers(self, positions: Integers) -> Integers:
        """Clips are numbered on through the repeats."""
        laps, within = np.divmod(positions, self.length)
        numbers: Integers = laps * len(self._ids) + self._bounds.searchsorted(within, "right") - 1
        return numbers
