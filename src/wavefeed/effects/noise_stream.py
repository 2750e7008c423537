"""A corpus's clips end to end, repeated for ever."""

from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Floats, Integers
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.jit import brief_kernel
from wavefeed.dsp.spans import Spans
from wavefeed.effects.source import Residents, bad_source
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.tables import column

SILENCE = 1e-6  # −120 dB: below any 16-bit sample, and above what resampling leaves in digital silence.

_HELD_BYTES = 128 << 20
_NO_ROOM = np.empty((5, 0), np.int64)
_SEARCH_SAMPLES = 1 << 17
_GOLDEN_SHARE = (5**0.5 - 1) / 2  # Its multiples spread evenly, and fall on no period of a noise that was looped.


class NoisePieces(NamedTuple):
    """Cuts of the source's clips, with the window that each is part of and where in that it begins."""

    cuts: Cuts
    windows: Integers
    places: Integers


class NoiseStream:
    """A pack at `rate` is read in place. Other small sources are decoded once; large ones for each batch."""

    def __init__(self, corpus: Corpus, rate: int) -> None:
        self._ids = column(corpus.table, "id")
        self.reader = ClipReader(clips_of(corpus), rate, mono=False)
        self.on_devices = Residents()
        self._bounds = np.concatenate([[0], np.cumsum(self.reader.lengths)])
        self.length = int(self._bounds[-1])
        self._channel_counts = set(np.unique(self.reader.channels).tolist())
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

    def pieces(self, starts: Integers, counts: Integers) -> NoisePieces:
        """What these windows of the stream are made of. No count may be 0."""
        room = np.empty((5, _count_or_fill(self._bounds, starts, counts, _NO_ROOM)), np.int64)
        _count_or_fill(self._bounds, starts, counts, room)
        clips, offsets, sizes, windows, places = room
        return NoisePieces(Cuts(clips, offsets, sizes), windows, places)

    def locate(self, cuts: Cuts, buffers: Buffers) -> Spans:
        try:
            return self.reader.locate(cuts, buffers)
        except BadRowsError as error:
            raise bad_source(error) from error

    def has_channels(self, channels: int) -> bool:
        return self._channel_counts == {channels}

    def for_each_channel(self, pieces: NoisePieces, channels: int) -> tuple[NoisePieces, Integers]:
        """The pieces of the stream as `spread` makes it, and the channel that each is for."""
        number, channel = np.divmod(np.arange(len(pieces.windows) * channels), channels)
        clips, offsets, sizes = (each[number] for each in pieces.cuts)
        lengths = self.reader.lengths[clips]
        offsets = (offsets + _leads(channel, self.reader.channels[clips], lengths)) % np.maximum(lengths, 1)
        # What runs over a clip's end goes on at its start, as a second piece.
        heads = np.minimum(sizes, lengths - offsets)
        wraps = np.flatnonzero(heads < sizes)
        both = np.concatenate([np.arange(len(clips)), wraps])
        cuts = Cuts(clips[both], np.append(offsets, 0 * wraps), np.append(heads, (sizes - heads)[wraps]))
        places = pieces.places[number]
        return NoisePieces(cuts, pieces.windows[number[both]], np.append(places, (places + heads)[wraps])), channel[
            both
        ]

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


@brief_kernel
def _count_or_fill(bounds: Integers, starts: Integers, counts: Integers, out: Integers) -> int:
    """How many pieces there are. Each one that `out` has room for gets its clip, offset, size, window and place."""
    piece = 0
    for window in range(len(starts)):
        position = starts[window] % bounds[-1]
        place = 0
        clip = 0
        beyond = len(bounds) - 1
        while beyond - clip > 1:
            middle = (clip + beyond) // 2
            clip, beyond = (middle, beyond) if bounds[middle] <= position else (clip, middle)
        offset = position - bounds[clip]
        while place < counts[window]:
            size = min(counts[window] - place, bounds[clip + 1] - bounds[clip] - offset)
            if piece < out.shape[1]:
                for line, value in enumerate((clip, offset, size, window, place)):
                    out[line, piece] = value
            piece, place = piece + 1, place + size
            clip = (clip + 1) % (len(bounds) - 1)
            offset = 0
    return piece


def spread(clip: Floats, channels: int) -> Floats:
    """Other noise for each channel: the clip's own channels, and then those again from other places in the clip.

    So all channels hear one scene at one level, which noise from different clips would not give.
    """
    leads = _leads(np.arange(channels), len(clip), clip.shape[1])
    return np.stack([np.roll(clip[channel % len(clip)], -lead) for channel, lead in enumerate(leads)])


def _leads(channel: Integers, own_channels: Integers | int, lengths: Integers | int) -> Integers:
    """How many samples further into its clip each channel reads."""
    return np.asarray(channel // own_channels * _GOLDEN_SHARE % 1 * lengths).astype(np.int64)
