"""How long clips can get through their effects, which of them that leaves out, and how wide their batches are."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.corpus.summary import left_out_counts
from wavefeed.effects.chain import Chain
from wavefeed.effects.effect import DOMAINS, WAVEFORM_DOMAINS
from wavefeed.errors import WavefeedError, warn
from wavefeed.features.features import Features
from wavefeed.features.framing import Framing, framing_of
from wavefeed.pipeline.choosing import Crops
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.excerpt_choosing import Excerpting, Slides
from wavefeed.pipeline.sources import Samples
from wavefeed.pipeline.tokens import Tokens


@dataclass(frozen=True)
class Sizes:
    """A frame is a column of the features, or a sample if there are none."""

    source: Samples
    options: ClipOptions
    chain: Chain
    features: Features | None
    tokens: Tokens | None

    @cached_property
    def size(self) -> int | None:
        """The samples that every row is cropped or filled to."""
        return max(1, round(self.options.seconds * self.source.rate)) if self.options.seconds else None

    @cached_property
    def framing(self) -> Framing | None:
        return None if self.features is None or self.source.holds_features else framing_of(self.features)

    def of_extra(self, features: Features) -> "Sizes":
        """For a second set of features. A `feature_pad` other than 0 is on the first set's scale, so it is not used."""
        pad = 0.0 if self.options.feature_pad == 0 else None
        return replace(self, features=features, options=replace(self.options, feature_pad=pad))

    def crops(self) -> Crops:
        hop = self.features.hop if self.features else 1
        return Crops(self.source, self.size and self.chain.input_length(self.size), hop, self.options.crop)

    def excerpts(self) -> Excerpting:
        """Unlike speech's crops, these may start at any sample."""
        options, count = self.options, self.size and self.chain.input_length(self.size)
        crops = Crops(self.source, count, 1, options.crop)
        if self.size and options.hop_seconds:
            crops = Slides(
                self.source, count, max(1, round(options.hop_seconds * self.source.rate)), "start", self.size
            )
        return Excerpting(crops, self.size, options.views, options.min_dbfs, options.mixup)

    def looping(self) -> "Sizes":
        """With `pad="repeat"`, short cuts are looped before their effects, so that those do not repeat too."""
        if self.options.pad != "repeat" or not self.size:
            return self
        return replace(self, source=self.source._replace(looped_to=self.chain.input_length(self.size)))

    def within_limits(self) -> tuple["Sizes", dict[str, int]]:
        """The same for the clips that are kept, and how many each limit left out."""
        options, lengths = self.options, self.source.lengths
        seconds = lengths / self.source.rate
        beyond = {
            "empty": seconds == 0,
            "empty text": self.tokens is not None and self.tokens.blank(),
            "min_seconds": seconds < (options.min_seconds or 0),
            "max_seconds": seconds > (math.inf if options.max_seconds is None else options.max_seconds),
            "shorter than a frame": self.framing is not None
            and np.maximum(lengths, self.source.looped_to) < self.chain.input_length(self._samples(1)),
            "max_frames": options.max_frames is not None and self._most_frames() > options.max_frames,
            "max_tokens": self._has_too_many_tokens(),
        }
        kept, left_out = np.ones(len(seconds), bool), {}
        for limit, too_far in beyond.items():
            if count := int((kept & too_far).sum()):
                left_out[limit], kept = count, kept & np.logical_not(too_far)
        if not (counts := ", ".join(left_out_counts(left_out))):
            return self, left_out
        if not kept.any():
            raise WavefeedError(f"All {len(kept)} clips were left out ({counts}). Loosen those limits.")
        warn("Left out %d of %d clips (%s).", (~kept).sum(), len(kept), counts)
        source = self.source.select(rows := np.flatnonzero(kept))
        return replace(self, source=source, tokens=self.tokens and self.tokens.select(rows)), left_out

    def crops_any(self) -> bool:
        """Whether a clip can outlast `size`. That is refused if it has a transcript."""
        if self.size is None:
            return False
        longest = self.chain.longest(self.source.lengths, *DOMAINS)
        if self.framing and any(effect._keeps_token_count for effect, _ in self.chain.steps("spectrogram")):
            longest = np.maximum(longest, self._samples(self._token_counts()))
        if self.tokens is not None and longest.max() > self.size:
            raise WavefeedError(
                f"{self.crops().describe(int(longest.argmax()))}: can last {longest.max() / self.source.rate:.2f} s, "
                f"and a crop to the task's {self.options.seconds:g} seconds would not match its text. Leave long "
                "clips out with max_seconds (allowing for effects that slow them), or set text=None."
            )
        return bool(longest.max() > self.size)

    def width(self, lengths: Integers) -> int:
        """The frames of a batch whose rows have these."""
        longest, step = int(lengths.max()), self.options.frames_per_step
        if self.options.fixed_size and self.options.max_frames:
            longest = self.options.max_frames
        elif self.size:
            longest = self.framing.counts(self.size) if self.framing else self.size
        return -(-longest // step) * step

    def audio_width(self, lengths: Integers) -> int:
        if self.features is None:
            return self.width(lengths)
        return self.size or (self.width(lengths) * self.features.hop if self.options.fixed_size else int(lengths.max()))

    def longest_seconds(self) -> Reals:
        steps, hop = self._most_samples(), self.framing.hop if self.framing else 1
        if self.options.fixed_size and (self.options.max_frames or not self.size):
            steps = np.full_like(steps, self.width(steps) * hop)
        elif not self.size:
            steps = self.chain.longest(steps, "spectrogram", "features", least=lambda: self._token_counts() * hop)
        return np.asarray(steps / self.source.rate)

    def most_tokens(self) -> Integers:
        assert self.tokens is not None
        if self.options.fixed_size:
            return np.full(len(self.source.lengths), self.options.max_tokens)
        return np.maximum(self.tokens.counts(), 1)

    def _samples(self, frames: Any) -> Any:
        """How many it takes to make that many frames."""
        assert self.framing is not None
        return frames * self.framing.hop - self.framing.slack

    def _most_samples(self) -> Integers:
        """Each clip's length after the waveform effects, at the most."""
        lengths = self.source.lengths
        return np.full_like(lengths, self.size) if self.size else self.chain.longest(lengths, *WAVEFORM_DOMAINS)

    def _most_frames(self) -> Integers:
        frames = self.framing.counts(self._most_samples()) if self.framing else self._most_samples()
        return frames if self.size else self.chain.longest(frames, "spectrogram", "features", least=self._token_counts)

    def _has_too_many_tokens(self) -> Any:
        if self.options.max_tokens is not None:
            return self._token_counts() > self.options.max_tokens
        return self.tokens is not None and self.options.collate == "whisper" and self.tokens.beyond_whisper()

    def _token_counts(self) -> Integers | int:
        return 0 if self.tokens is None else self.tokens.counts()
