"""Features of an `Audio`, or those that a corpus has stored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.resampler_rows import resampled_length
from wavefeed.effects.chain import ParsedEffects, Specs, Step
from wavefeed.effects.pointwise import Add
from wavefeed.engine.backends import suit_device
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features, as_features
from wavefeed.features.framing import Framing, framing_of
from wavefeed.features.layout import stacked, time_first
from wavefeed.features.padding import filled_with, silence_of
from wavefeed.features.settings import settings_of
from wavefeed.fields.field import Field, Site
from wavefeed.fields.framed import Framed
from wavefeed.fields.padding import packed_keys
from wavefeed.fields.statistics import as_exported, with_corpus_statistics
from wavefeed.fields.tokens import Tokens
from wavefeed.sampling.windows import at_most
from wavefeed.stores.reader import ClipReader

_DITHER_OCCURRENCE = 1 << 20  # Keeps its draws apart from those of the user's own `add`.


class FeatureFrames(Framed):
    """Its values have time last, whatever the batch has."""

    def __init__(self, site: Site, audio: Field, choice: str | Features, specs: Specs, fits: Field | None) -> None:
        super().__init__(site, audio)
        self._given = as_features(choice)
        domains = ["spectrogram", "features"]
        why_not = "these are features. Give it to apply"
        if self._is_stored:
            domains = ["features"]
            why_not = "the corpus holds finished features"
        elif self._given.function:
            domains = ["features"]
            why_not = "a function gives finished features"
        self._chain = site.graph.catalogue.for_any(self.field, lambda: ParsedEffects(specs, domains, why_not))
        self.chains = [self._chain]
        self.identity = "features", settings_of(self._given), self._chain.fingerprint()
        tokens = None if fits is None else site.output(fits)
        if tokens and not (isinstance(tokens, Tokens) and tokens.read.field is self.sound.read.field):
            raise OptionError("fits", "must be tokens of the same Audio, as in fits=audio.tokens(tokenizer).")
        self._tokens = cast(Tokens | None, tokens)

    @cached_property
    def features(self) -> Features:
        """With any statistics of the corpus."""
        given = self._given
        read = self.sound.read
        if self._is_stored:
            return as_exported(given, read.source.clips)
        if given.normalize != "corpus" or given.mean is not None:
            return given
        reader = ClipReader(read.source.clips, given.rate, mono=True) if self._resamples else read.source.reader
        return read.catalogue.for_these(self.field, lambda: with_corpus_statistics(given, reader))

    @cached_property
    def framing(self) -> Framing | None:  # type: ignore[override]
        if self._is_stored:
            return None
        framing = extractor_of(self._given).framing if self._given.function else framing_of(self._given)
        return (framing.before_silence() if self._is_before_silence else framing).stacked(self._stack)

    @property
    def rate(self) -> float:
        return self.sound.rate if self._is_stored else self._given.rate

    @cached_property
    def size(self) -> int | None:
        seconds = self.sound.field._seconds or (self.sound.size or 0) / self.sound.rate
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
        if self.padding.packed and self.sound.channels > 1 and not self._is_stored:
            raise OptionError("packed", "features need one channel. Set channels=1.")
        self.features  # noqa: B018

    def runs_on_device(self) -> bool:
        return not (self._resamples or self._given.function) and suit_device(self._steps, self.rate)

    def longest_seconds(self) -> Reals:
        samples = self._most_samples()
        hop = self.framing.hop if self.framing else 1
        if self.padding.fixed:
            samples = np.full_like(samples, self.padding.width(0) * hop)
        elif not self.size:
            samples = self._chain.longest(samples, least=lambda: self._token_counts() * hop)
        return np.asarray(samples / self.rate)

    def origins(self, job: Job) -> Sequence[Origin]:
        return job.once(self._made)[0].origins

    def values(self, job: Job) -> dict[str, Any]:
        arrays = job.once(self._made)[1]
        return arrays | {"": stacked(arrays[""], self._stack)}

    def batch(self, job: Job, key: str) -> Batch:
        if job.request.plain or not self._given.time_first:
            return super().batch(job, key)
        arrays = job.once(self._made)[1]
        *others, bins, frames = arrays[""].shape
        values = time_first(arrays[""], job.buffers).reshape(*others, frames // self._stack, bins * self._stack)
        return {key + suffix: each for suffix, each in (arrays | {"": values}).items()}

    def _made(self, job: Job) -> tuple[Signal, dict[str, Any]]:
        """The arrays are not stacked yet, but their lengths are."""
        signal = self.sound.signal(job, self, self._steps, is_changed=self._is_stored or bool(self._given.dither))
        has_channels = not (self._is_stored or (self.sound.read.is_mono and self.sound.channels == 1))
        signal.may_upload &= not self._given.function
        if self._resamples:
            signal.resampled(int(self.rate), self.size)
        signal.effects("signal")
        if has_channels:
            signal.channels_as_rows()
        if self._tokens is not None:
            counts = np.append(job.once(self._tokens.values)["_lengths"], 0)  # For the spare row of empty lists.
            signal.token_counts = counts[np.arange(len(signal.rows.lengths)) // signal.spread.channels // self._views]
            signal.token_counts *= self._stack
        if not self._is_stored:
            signal.features(extractor_of(self.features, before_silence=self._is_before_silence), self.size)
        if self.padding.packed:
            lengths = self._in_whole_runs(signal.effects("features")) // self._stack
            return signal, self._with_counts(signal, packed_keys(signal.packed(), lengths))
        self._pad(signal)
        rows = signal.rows_as_channels().rows if has_channels else signal.rows
        return signal, signal.spread.shaped({"": rows.values, "_lengths": rows.lengths // self._stack})

    def _pad(self, signal: Signal) -> None:
        """Silence is taken before the effects on features, and may differ by bin and by row."""
        fill = silence_of(self.features, signal.rows) if self.padding.value is None else float(self.padding.value)
        lengths = self._in_whole_runs(signal.effects("features")) // self._stack
        width = self.padding.width(self._frames(self.size) if self.size else int(lengths.max())) * self._stack
        if isinstance(fill, float):
            signal.padded(width, fill)
        else:
            signal.rows = filled_with(signal.padded(width, 0.0).rows, fill)

    def _in_whole_runs(self, signal: Signal) -> Integers:
        """The rows lose the frames that fill no stacked one. Gives their lengths."""
        if self._stack > 1:
            rows = signal.rows
            signal.rows = replace(rows, lengths=rows.lengths // self._stack * self._stack, tails=0)
        return signal.rows.lengths

    @cached_property
    def _steps(self) -> list[Step]:
        if self._is_stored or not self._given.dither:
            return self._chain.steps()
        dither = Add(stddev=self._given.dither / self._given.scale, domain="signal")  # type: ignore[arg-type]
        return [Step(dither, _DITHER_OCCURRENCE), *self._chain.steps()]

    @property
    def _is_before_silence(self) -> bool:
        """Whisper was trained on clips that silence follows, and Transformers counts every frame that starts in one."""
        return self._given.framing == "whisper"

    @property
    def _stack(self) -> int:
        return 1 if self._is_stored else self._given.stack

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
