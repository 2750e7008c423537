"""What `Speech` and `Excerpts` share: one signal, cut from one clip."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Reals
from wavefeed.corpus.corpus import CorpusLike, as_audio, clips_of, one_split
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.presets import WHISPER_SECONDS
from wavefeed.features.settings import settings_of
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.heard_events import Origin
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.pipeline.rolls import Frames
from wavefeed.pipeline.sizes import Sizes
from wavefeed.pipeline.sources import as_exported, source_of
from wavefeed.pipeline.statistics import with_corpus_statistics
from wavefeed.pipeline.time_map import TimeMap
from wavefeed.pipeline.timed_labels import EventChoice, RollChoice, TimedLabels
from wavefeed.pipeline.tokens import TextChoice, Tokens
from wavefeed.pipeline.word_windows import word_windows
from wavefeed.sampling.windows import Cuts


@dataclass
class ClipPipeline(Pipeline):
    sizes: Sizes
    features: Features | None  # With any statistics of the corpus, unlike those that `sizes` has.
    timed: TimedLabels

    def longest_seconds(self) -> Reals:
        return self.sizes.longest_seconds()

    def fingerprint(self) -> dict[str, Any]:
        sizes = self.sizes
        return {
            "corpus": self.clips.digest(),
            "features": settings_of(sizes.features) if sizes.features else f"waveform at {sizes.source.rate} Hz",
            "augment": sizes.chain.fingerprint(),
            "columns": self.columns.fingerprint,
            **sizes.options.changed(),
            **self.timed.fingerprint(),
        }

    def timed_keys(self, job: Job, cuts: list[Cuts], time: TimeMap, batch: Batch, shares: Any = None) -> Batch:
        """Those of `events` and `rolls`, for a batch that has its audio or features."""
        if not self.timed:
            return {}
        source = self.sizes.source
        origins = [Origin(each, time, source.rate, source.looped_to > 0) for each in cuts]
        return self.timed.batch(job, origins, self._frames(batch) if self.timed.rolls else None, shares)

    def _frames(self, batch: Batch) -> Frames:
        rate, framing = self.sizes.source.rate, self.sizes.framing
        key, lengths = ("features", batch["feature_lengths"]) if framing else ("audio", batch["audio_lengths"])
        step_rate, width = rate / (framing.hop if framing else 1), batch[key].shape[-1]
        if (roll_rate := self.sizes.options.roll_rate) is None:
            assert framing is not None
            return Frames(step_rate, (framing.span / 2 - framing.margin) / rate, width, lengths)
        seconds = self.sizes.size / rate if self.sizes.size else (width + bool(framing)) / step_rate
        width = math.ceil(seconds * roll_rate - 1e-9)
        return Frames(roll_rate, 0.0, width, np.full_like(lengths, width))

    def origin(self, cuts: Cuts, place: int) -> dict[str, Any]:
        """Where a row was read, for its explanation."""
        return {name: self.clips.column(name)[cuts.rows[place]] for name in ("id", "path")} | cuts.explained(place)


def sizes_of(
    corpus: CorpusLike,
    options: ClipOptions,
    features: Features | None,
    rate: int | None,
    augment: Specs,
    text: TextChoice | None,
) -> tuple[Sizes, dict[str, int], Features | None]:
    """For the clips within the limits. Also how many each limit left out, and the features with their statistics."""
    clips = clips_of(as_audio(one_split(corpus)))
    if len(clips) == 0:
        raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
    if clips.holds_notes().any():
        raise WavefeedError("The corpus holds notes, not audio. Give it to Notes.")
    tokens = None if text is None or options.text_from else Tokens(clips, text)
    source, measured = source_of(clips, features, checks.optional_whole("rate", rate), options), features
    if features is None:
        chain = Chain(augment, WAVEFORM_DOMAINS, "the task has no features")
    elif source.holds_features:
        measured = as_exported(features, clips)
        chain = Chain(augment, ["features"], "the corpus holds finished features")
    else:
        options.seconds = options.seconds or (WHISPER_SECONDS if features.framing == "whisper" else None)
        chain = Chain(augment, [*WAVEFORM_DOMAINS, "spectrogram", "features"], "audio has no notes")
    options.check_needs(has_text=text is not None)
    chain = chain.suited_to(clips)
    chain.prepare(int(source.rate), source.channels)
    wordless = 0
    if options.text_from and options.seconds and text is not None:
        most_samples = chain.longest_input(round(options.seconds * source.rate))
        source, texts, wordless = word_windows(source, options.text_from, most_samples)
        tokens = Tokens(texts, text)
    sizes, left_out = Sizes(source, options, chain, features, tokens).looping().within_limits()
    if wordless:
        left_out["without words"] = wordless
    if sizes.framing and features and features.normalize == "corpus" and features.mean is None:
        measured = with_corpus_statistics(features, sizes.source.reader)
    return sizes, left_out, measured


def timed_labels(sizes: Sizes, events: EventChoice, rolls: RollChoice, taken_keys: Collection[str]) -> TimedLabels:
    if rolls and sizes.source.holds_features:
        raise OptionError("rolls", "needs audio, but the corpus holds finished features. Ask for events instead.")
    if rolls and not (sizes.features or sizes.options.roll_rate):
        raise OptionError("rolls", "needs frames. Give features, or roll_rate.")
    if (sizes.options.roll_rate and not rolls) or (rolls and sizes.options.collate == "packed"):
        raise OptionError("rolls", 'must be given with roll_rate, and cannot be with collate="packed".')
    rate = sizes.options.roll_rate or sizes.source.rate / (sizes.framing.hop if sizes.framing else 1)
    return TimedLabels(sizes.source.reader.clips, events, rolls, [sizes.chain], taken_keys, roll_rate=rate)
