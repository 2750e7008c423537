"""What signals are read from: waveforms, or features that were stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.corpus.formats.exported import read_settings, settings_files
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, summed
from wavefeed.errors import OptionError, WavefeedError, argument, warn
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.trimming import sounding_parts
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader


class Samples(NamedTuple):
    """A corpus's clips as `channels` lines of `rate` values a second. The lines of stored features are their bins.

    Attributes:
        parts: If clips are trimmed, clips × 2: the first sample that is used of each, and how many.
        picks: The numbers of the channels to take, if not all or their mean.
        looped_to: Shorter cuts are repeated up to this length.
    """

    reader: ClipReader
    channels: int
    rate: float
    parts: Integers | None = None
    picks: Integers | None = None
    looped_to: int = 0

    @property
    def is_read_as_stored(self) -> bool:
        return self.picks is None and not self.looped_to

    def read(self, spans: Sequence[Spans], buffers: Buffers, purpose: str) -> Rows:
        channels = self.channels if self.picks is None else self.picks
        return summed(spans, channels, self.rate, buffers, purpose, self.looped_to)

    @property
    def lengths(self) -> Integers:
        return self.reader.lengths if self.parts is None else self.parts[:, 1]

    def select(self, rows: Integers) -> "Samples":
        return self._replace(reader=self.reader.select(rows), parts=None if self.parts is None else self.parts[rows])

    @property
    def holds_features(self) -> bool:
        return self.reader.rate == 0


def source_of(clips: Clips, features: Features | None, rate: int | None, options: ClipOptions) -> Samples:
    rates = sorted(clips.column("rate").distinct())
    if features is not None and rate not in (None, features.rate):
        raise OptionError(
            f"rate={rate}",
            f"differs from the features' {features.rate} Hz. Leave it out, and set the rate of the "
            f"features: Features(rate={rate}), or Features.preset(name, rate={rate}).",
        )
    if 0 in rates:
        if len(rates) > 1:
            raise WavefeedError("The corpus mixes audio with .npy features. List only one kind.")
        if options.collate == "whisper":
            raise OptionError('collate="whisper"', "needs audio, but the corpus holds finished features.")
        if features is None or options.audio or options.seconds or options.input_rate or options.trim_db:
            raise WavefeedError(
                "The corpus lists .npy features, not audio. "
                "Remove features=None, audio, seconds, input_rate and trim_db."
            )
        if len(wrong := np.flatnonzero((bins := clips.integers("channels")) != features.bins)):
            raise WavefeedError(
                f"{clips.column('path')[wrong[0]]}: has {bins[wrong[0]]} rows, but the features have {features.bins}. "
                "Save arrays as bins × frames, or give the Features that made them."
            )
        return Samples(ClipReader(clips, 0, mono=False), features.bins, features.rate / features.hop)
    if features is None and rate is None and len(rates) > 1:
        listed = ", ".join(map(str, rates))
        raise WavefeedError(f"The clips have several sample rates ({listed}). Choose one as {argument('rate')}.")
    rate = features.rate if features else rate or rates[0]
    if rates[0] < (band_rate := min(rate, options.input_rate or rate)):
        low = np.flatnonzero((own := clips.integers("rate")) < band_rate)
        warn(
            "Upsampling %d clip(s) to %d Hz, which leaves their top band empty. The first is %s, at %d Hz.",
            *(len(low), rate, clips.column("path")[low[0]], own[low[0]]),
        )
    reader = ClipReader(clips, rate, mono=options.channels == 1, band_rate=options.input_rate)
    parts, picks = sounding_parts(reader, options.trim_db) if options.trim_db else None, options.channels
    return Samples(
        reader, _channel_count(reader, picks), rate, parts, np.array(picks) if isinstance(picks, list) else None
    )


def _channel_count(reader: ClipReader, choice: int | list[int] | None) -> int:
    own = reader.channels
    if isinstance(choice, list):
        count, fits, cause = len(choice), own > max(choice), f"so there is no channel {max(choice)}; they count from 0"
    elif choice is None:
        count, fits, cause = int(own[0]), own == own[0], f"but the first clip has {own[0]}"
    else:
        count, fits, cause = choice, (own == choice) | (own == 1) | (choice == 1), f"not {choice}"
    if not fits.all():
        path, found = reader.clips.column("path")[fits.argmin()], own[fits.argmin()]
        raise WavefeedError(f"{path}: has {found} channel(s), {cause}. Set channels=1, or list those to take.")
    return count


def as_exported(features: Features, clips: Clips) -> Features:
    """The features, with the corpus statistics that their export was normalised by. Other settings must agree."""
    for file in settings_files(clips.table["path"].to_pylist()):
        stored = read_settings(file)["features"]
        if features.normalize == "corpus" and features.mean is None:
            features = replace(features, mean=stored.get("mean"), std=stored.get("std"))
        wanted = settings_of(features)
        unused = () if features.mels else ("fmin", "fmax")
        names = [name for name in stored | wanted if name not in unused]
        if differing := [name for name in names if stored.get(name) != wanted.get(name)]:
            differences = ", ".join(f"{name}={stored.get(name)!s:.40}" for name in differing)
            raise WavefeedError(
                f"{file}: these features were made with {differences}. "
                "Give the task those, or leave features out to take the export's own, or export again."
            )
    return features
