"""What audio is read from: waveforms, or features that were stored."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.checksums import are_intact
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, summed
from wavefeed.engine.job import Job
from wavefeed.errors import WavefeedError, argument, warn
from wavefeed.features.features import Features
from wavefeed.fields.choosers.trimming import sounding_parts
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError


class Decoding(NamedTuple):
    """The options of `Audio` that hold for whole clips. `features` are what a corpus of `.npy` files must hold."""

    rate: int
    channels: int | tuple[int, ...] | None
    input_rate: int | None = None
    trim_db: float | None = None
    features: Features | None = None
    expects_upsampling: bool = False


class ClipSource(NamedTuple):
    """A corpus's clips as `channels` lines of `rate` values a second. The lines of stored features are their bins.

    Attributes:
        parts: If clips are trimmed, clips × 2: the first sample that is used of each, and how many.
        picks: The numbers of the channels to take, if not all or their mean.
    """

    reader: ClipReader
    channels: int
    rate: float
    parts: Integers | None = None
    picks: Integers | None = None

    @property
    def clips(self) -> Clips:
        return self.reader.clips

    @property
    def lengths(self) -> Integers:
        return self.reader.lengths if self.parts is None else self.parts[:, 1]

    @property
    def holds_features(self) -> bool:
        return self.reader.rate == 0

    def firsts(self, rows: Integers) -> Integers:
        return np.zeros_like(rows) if self.parts is None else self.parts[rows, 0]

    def select(self, rows: Integers) -> "ClipSource":
        return self._replace(reader=self.reader.select(rows), parts=None if self.parts is None else self.parts[rows])

    def locate(self, job: Job, cuts: Cuts, places: Integers, buffers: Buffers) -> Spans:
        """Where the cuts lie in memory, decoded if need be. `places` has the place in the batch of each."""

        def located(*, lazily: bool) -> Spans:
            try:
                return self.reader.locate(cuts, buffers, lazily=lazily)
            except BadRowsError as error:
                raise job.bad_examples(error.problems, places) from None

        def check(unchecked: Spans) -> None:
            if not are_intact(unchecked.records).all():
                located(lazily=False)  # It names the clips.
                raise WavefeedError("A pack changed while a batch was read from it. Replace its files by renaming.")

        spans = located(lazily=True)
        if spans.records["ledger"].any():
            job.last_checks.append(functools.partial(check, Spans(spans.records.copy(), spans.owners)))
        return spans

    def read(self, spans: Sequence[Spans], buffers: Buffers, looped_to: int = 0) -> Rows:
        channels = self.channels if self.picks is None else self.picks
        return summed(spans, channels, self.rate, buffers, "audio", looped_to)


def own_rate(clips: Clips) -> int:
    """0 for stored features."""
    if len(rates := sorted(clips.column("rate").distinct())) == 1:
        return int(rates[0])
    _refuse_both_kinds(rates)
    listed = ", ".join(map(str, rates))
    raise WavefeedError(f"The clips have several sample rates ({listed}). Choose one as {argument('rate')}.")


def source_of(clips: Clips, decoding: Decoding) -> ClipSource:
    _refuse_both_kinds(rates := sorted(clips.column("rate").distinct()))
    if rates == [0]:
        return _stored_features(clips, decoding.features)
    rate, picks = decoding.rate, decoding.channels
    if decoding.trim_db:
        refuse_rows_without_audio(clips)
    if rates[0] < (band_rate := min(rate, decoding.input_rate or rate)) and not decoding.expects_upsampling:
        low = np.flatnonzero((own := clips.integers("rate")) < band_rate)
        warn(
            "Upsampling %d clip(s) to %d Hz, which leaves their top band empty. The first is %s, at %d Hz.",
            *(len(low), rate, clips.column("path")[low[0]], own[low[0]]),
        )
    reader = ClipReader(clips, rate, mono=picks == 1, band_rate=decoding.input_rate)
    parts = sounding_parts(reader, decoding.trim_db) if decoding.trim_db else None
    channels = _channel_count(reader, picks)
    return ClipSource(reader, channels, rate, parts, np.array(picks) if isinstance(picks, tuple) else None)


def refuse_rows_without_audio(clips: Clips) -> None:
    if (is_silent := clips.lacks_audio()).any():
        raise WavefeedError(
            f"{clips.describe(int(is_silent.argmax()))}: has no audio. Ask for its frames or text, or for the clips "
            f"that a column lists, as with Audio(column=…). If the table has a column of audio files, name it as you "
            f"open it: {argument('columns', {'path': 'yours'})}."
        )


def features_are_no_audio(remedy: str) -> WavefeedError:
    return WavefeedError(f"The corpus lists .npy features, not audio. {remedy}")


def _refuse_both_kinds(rates: list[int]) -> None:
    if 0 in rates and len(rates) > 1:
        raise WavefeedError("The corpus mixes audio with .npy features. List only one kind.")


def _stored_features(clips: Clips, features: Features | None) -> ClipSource:
    if features is None:
        raise features_are_no_audio("Ask for the features that made them.")
    if len(wrong := np.flatnonzero((bins := clips.integers("channels")) != features.bins)):
        raise WavefeedError(
            f"{clips.column('path')[wrong[0]]}: has {bins[wrong[0]]} rows, but the features have {features.bins}. "
            "Save arrays as bins × frames, or give the Features that made them."
        )
    return ClipSource(ClipReader(clips, 0, mono=False), features.bins, features.rate / (features.hop * features.stack))


def _channel_count(reader: ClipReader, choice: int | tuple[int, ...] | None) -> int:
    own = reader.channels
    if isinstance(choice, tuple):
        count = len(choice)
        fits = own > max(choice)
        cause = f"so there is no channel {max(choice)}; they count from 0"
    elif choice is None:
        count = int(own[0])
        fits = own == own[0]
        cause = f"but the first clip has {own[0]}"
    else:
        count = choice
        fits = (own == choice) | (own == 1) | (choice == 1)
        cause = f"not {choice}"
    if not fits.all():
        path = reader.clips.column("path")[fits.argmin()]
        found = own[fits.argmin()]
        raise WavefeedError(f"{path}: has {found} channel(s), {cause}. Set channels=1, or list those to take.")
    return count
