"""Features of an `Audio`, or those that a corpus has stored."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.resampler_rows import resampled_length
from wavefeed.effects.chain import Chain, Specs
from wavefeed.engine.host import suit_device
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features, as_features
from wavefeed.features.framing import Framing, framing_of
from wavefeed.features.padding import filled_with, silence_of
from wavefeed.features.presets import WHISPER_SECONDS
from wavefeed.features.settings import settings_of
from wavefeed.fields.field import Field, Site
from wavefeed.fields.framed import Framed
from wavefeed.fields.padding import packed_keys
from wavefeed.fields.statistics import as_exported, with_corpus_statistics
from wavefeed.fields.tokens import Tokens
from wavefeed.sampling.windows import at_most
from wavefeed.stores.reader import ClipReader


class FeatureFrames(Framed):
    def __init__(self, site: Site, audio: Field, choice: str | Features, specs: Specs, fits: Field | None) -> None:
        super().__init__(site, audio)
        self._given = as_features(choice)
        domains, why_not = ["spectrogram", "features"], "these are features. Give it to apply"
        if self._is_stored:
            domains, why_not = ["features"], "the corpus holds finished features"
        self._chain = site.graph.catalogue.for_any(self.field, lambda: Chain(specs, domains, why_not))
        self.chains = [self._chain]
        self.identity = "features", settings_of(self._given), self._chain.fingerprint()
        tokens = None if fits is None else site.output(fits)
        if tokens and not (isinstance(tokens, Tokens) and tokens.read.field is self.sound.read.field):
            raise OptionError("fits", "must be tokens of the same Audio, as in fits=audio.tokens(tokenizer).")
        self._tokens = cast(Tokens | None, tokens)

    @cached_property
    def features(self) -> Features:
        """With any statistics of the corpus."""
        given, read = self._given, self.sound.read
        if self._is_stored:
            return as_exported(given, read.source.clips)
        if given.normalize != "corpus" or given.mean is not None:
            return given
        reader = ClipReader(read.source.clips, given.rate, mono=True) if self._resamples else read.source.reader
        return read.catalogue.for_these(self.field, lambda: with_corpus_statistics(given, reader))

    @cached_property
    def framing(self) -> Framing | None:  # type: ignore[override]
        return None if self._is_stored else framing_of(self._given)

    @property
    def rate(self) -> float:
        return self.sound.rate if self._is_stored else self._given.rate

    @cached_property
    def size(self) -> int | None:
        """Whisper takes 30 s, whatever they hold."""
        seconds = self.sound.field._seconds or (self.sound.size or 0) / self.sound.rate
        seconds = seconds or (WHISPER_SECONDS if self.framing and self._given.framing == "whisper" else 0)
        return max(1, round(seconds * self.rate)) if seconds else None

    def limits(self) -> dict[str, Any]:
        limits = self._beyond_most(self._most_frames()) if self.padding.most else {}
        if self.framing and (read := self.sound.read).is_own:
            least = int(np.ceil(self._samples(1) * self.sound.rate / self.rate))
            for chain in reversed(self.sound.chains):
                least = chain.input_length(least)
            limits["shorter than a frame"] = np.maximum(read.source.lengths, read.looped_to) < least
        return limits

    def prepare(self) -> None:
        self._chain.prepare(int(self.rate), self.sound.channels)
        super().prepare()
        if self.size and not self.sound.size and (longest := self.sound.longest().max()) > self.size * self._slowness:
            raise WavefeedError(
                f"Whisper's features hold {WHISPER_SECONDS} s, but the audio can last {longest / self.sound.rate:.2f} "
                "s. Give the Audio max_seconds= to leave long clips out, or seconds= to crop them."
            )
        if self.padding.packed and self.sound.channels > 1 and not self._is_stored:
            raise OptionError("packed", "features need one channel. Set channels=1.")
        self.features  # noqa: B018

    def runs_on_device(self) -> bool:
        return not self._resamples and suit_device(self._chain.steps(), self.rate)

    def longest_seconds(self) -> Reals:
        samples, hop = self._most_samples(), self.framing.hop if self.framing else 1
        if self.padding.fixed:
            samples = np.full_like(samples, self.padding.width(0) * hop)
        elif not self.size:
            samples = self._chain.longest(samples, least=lambda: self._token_counts() * hop)
        return np.asarray(samples / self.rate)

    def origins(self, job: Job) -> Sequence[Origin]:
        return job.once(self._made)[0].origins

    def values(self, job: Job) -> dict[str, Any]:
        return job.once(self._made)[1]

    def _made(self, job: Job) -> tuple[Signal, dict[str, Any]]:
        signal = self.sound.signal(job, self, self._chain.steps(), is_changed=self._is_stored)
        has_channels = not (self._is_stored or (self.sound.read.is_mono and self.sound.channels == 1))
        if self._resamples:
            signal.resampled(int(self.rate), self.size)
        if has_channels:
            signal.channels_as_rows()
        if self._tokens is not None:
            counts = np.append(job.once(self._tokens.values)["_lengths"], 0)  # For the spare row of empty lists.
            signal.token_counts = counts[np.arange(len(signal.rows.lengths)) // signal.spread.channels // self._views]
        if not self._is_stored:
            signal.features(extractor_of(self.features), self.size)
        if self.padding.packed:
            lengths = signal.effects("features").rows.lengths
            return signal, self._with_counts(signal, packed_keys(signal.packed(), lengths))
        self._pad(signal)
        rows = signal.rows_as_channels().rows if has_channels else signal.rows
        return signal, signal.spread.shaped({"": rows.values, "_lengths": rows.lengths.copy()})

    def _pad(self, signal: Signal) -> None:
        """Silence is taken before the effects on features, and may differ by bin and by row."""
        fill = silence_of(self.features, signal.rows) if self.padding.value is None else float(self.padding.value)
        lengths = signal.effects("features").rows.lengths
        width = self.padding.width(self._frames(self.size) if self.size else int(lengths.max()))
        if isinstance(fill, float):
            signal.padded(width, fill)
        else:
            signal.rows = filled_with(signal.padded(width, 0.0).rows, fill)

    @cached_property
    def _is_stored(self) -> bool:
        return bool(self.sound.read.catalogue.clips.column("rate")[0] == 0)

    @property
    def _views(self) -> int:
        return self.sound.read.views

    @property
    def _slowness(self) -> float:
        """The sound's samples for each of ours."""
        return self.sound.rate / self.rate

    @property
    def _resamples(self) -> bool:
        return self.sound.rate != self.rate

    def _frames(self, samples: Any) -> Any:
        return self.framing.counts(samples) if self.framing else samples

    def _samples(self, frames: Any) -> Any:
        """How many it takes to make that many frames."""
        assert self.framing is not None
        return frames * self.framing.hop - self.framing.slack

    def _most_samples(self) -> Integers:
        samples = self.sound.longest()
        if self._resamples:
            samples = at_most(resampled_length(samples, int(self.sound.rate), int(self.rate)), self.size)
        return np.full_like(samples, self.size) if self.size else samples

    def _most_frames(self) -> Integers:
        frames: Integers = self._frames(self._most_samples())
        return frames if self.size else self._chain.longest(frames, least=self._token_counts)

    def _least_samples(self) -> Integers | int:
        """An effect such as `tempo` leaves a frame for each token."""
        if self.framing and any(effect._keeps_token_count for effect, _ in self._chain.steps("spectrogram")):
            return np.asarray(self._samples(self._token_counts()) * self._slowness, np.int64)
        return 0

    def _token_counts(self) -> Integers | int:
        return 0 if self._tokens is None else self._tokens.counts()
