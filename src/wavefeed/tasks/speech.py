"""Utterances as features, waveforms and token ids."""

import copy
import functools
import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.effect import DOMAINS, WAVEFORM_DOMAINS
from wavefeed.corpus.corpus import CorpusLike, clips_of, one_split
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features
from wavefeed.features.presets import WHISPER_SECONDS
from wavefeed.features.settings import settings_of
from wavefeed.stores.store import BadRowsError
from wavefeed.tasks.columns import ColumnChoice, Columns
from wavefeed.tasks.feature_stages import feature_stages
from wavefeed.tasks.sources import StoredFeatures, speech_source
from wavefeed.tasks.speech_options import SpeechOptions
from wavefeed.tasks.statistics import with_corpus_statistics
from wavefeed.tasks.task import BadExamplesError, Batch, Job, Stage, Task, effect_stage, host_stages, padded, run_stages
from wavefeed.tasks.tokens import TextChoice, Tokens

_TACOTRON2_KEYS = {
    "padded_text": "tokens",
    "input_lengths": "token_lengths",
    "padded_mel": "features",
    "padded_gate": "gate",
    "output_lengths": "feature_lengths",
    "filenames": "paths",
    "real_text": "text",
}
_KEYS = {"ids", "repeat", "audio", "audio_lengths", *_TACOTRON2_KEYS, *_TACOTRON2_KEYS.values()} - {"paths"}


class Speech(Task):
    """One example for each clip, averaged to mono. docs/speech.md lists the batch's keys.

    Args:
        corpus: A corpus, a path, or a list of them. If it lists `.npy` files, they are taken as the features.
        features: A preset's name or a `Features`, which sets the rate; None for waveforms alone.
        rate: The sample rate when there are no features. The default is the corpus's own.
        input_rate: Pass audio through this lower rate first, which limits its band.
        text: A cleaner's name, a `Text`, any `str -> ids` callable, or None for audio with no transcripts.
        augment: Effects, as specs or objects.
        seconds: Crop or zero-fill every waveform to this length. Lengths in the batch stay the true ones.
        crop: Where a longer clip is cut: `random`, `center` or `start`.
        audio: Also give the samples that the features came from.
        min_seconds, max_seconds: Leave out clips that are shorter or longer.
        max_frames, max_tokens: Leave out clips that could have more. Without features, frames are samples.
        frames_per_step: Round the batch's frame count up to a multiple of this.
        fixed_size: Pad every batch to `max_frames` and `max_tokens`.
        token_pad, feature_pad: The padding values. In log-mel, 0 is loud and −11.5129 is silence.
        collate: `tacotron2` gives that project's keys, with rows sorted by token count.
        gate: Also give the stop target: 1 from each row's last real frame on.
        columns: Table columns to copy into the batch; `{"speaker": names}` gives indices into `names`.

    Attributes:
        left_out: How many clips each limit removed.
        features: The `Features` in use, with the `mean` and `std` that `normalize="corpus"` measured.
    """

    def __init__(
        self,
        corpus: CorpusLike,
        *,
        features: str | Features | None = "tacotron2",
        rate: int | None = None,
        input_rate: int | None = None,
        text: TextChoice | None = "english_cleaners",
        augment: Specs = (),
        seconds: float | None = None,
        crop: str = "random",
        audio: bool = False,
        min_seconds: float | None = None,
        max_seconds: float | None = None,
        max_frames: int | None = None,
        max_tokens: int | None = None,
        frames_per_step: int = 1,
        fixed_size: bool = False,
        token_pad: int = 0,
        feature_pad: float = 0.0,
        collate: str = "default",
        gate: bool = False,
        columns: ColumnChoice = (),
    ) -> None:
        self._features = features if isinstance(features, Features | None) else Features.preset(features)
        self._options = options = SpeechOptions(
            input_rate=input_rate,
            seconds=seconds,
            crop=crop,
            audio=audio,
            min_seconds=min_seconds,
            max_seconds=max_seconds,
            max_frames=max_frames,
            max_tokens=max_tokens,
            frames_per_step=frames_per_step,
            fixed_size=fixed_size,
            token_pad=token_pad,
            feature_pad=feature_pad,
            collate=collate,
            gate=gate,
        )
        clips = clips_of(one_split(corpus))
        if len(clips) == 0:
            raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
        if clips.holds_notes().any():
            raise WavefeedError("The corpus holds notes, not audio. Give it to Notes.")
        self._ids, self._paths = clips.column("id"), clips.column("path")
        self._tokens = None if text is None else Tokens(clips, text)
        self._source = speech_source(clips, self._features, checks.optional_whole("rate", rate), options)
        self._stored = isinstance(self._source, StoredFeatures)
        self._framing = None
        if self._features is not None and not self._stored:
            self._framing = extractor_of(replace(self._features, normalize=None, mean=None, std=None)).framing
            if self._features.framing == "whisper":
                options.seconds = options.seconds or WHISPER_SECONDS
        options.check_needs(has_text=text is not None)
        self._chain = self._parsed(augment)
        self._chain.prepare(int(self._source.rate))
        self._crop_samples = max(1, round(options.seconds * self._source.rate)) if options.seconds else None

        self.left_out: dict[str, int] = {}
        self._rows = self._rows_within_limits()
        self._crops = self._crops_any()
        self._clips = clips if len(self._rows) == len(clips) else clips.select(self._rows)
        self._columns = Columns(self._clips, columns, _KEYS - {"text"} if text is None else _KEYS)
        self.features = self._source.features if isinstance(self._source, StoredFeatures) else self._features
        if self._framing and self.features and self.features.normalize == "corpus" and self.features.mean is None:
            self.features = with_corpus_statistics(self.features, self._source, self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _previewed(self, *, effects: bool) -> Task:
        task = copy.copy(self)
        task._options = replace(self._options, audio=not self._stored)
        task._chain = self._chain if effects else self._chain.muted()
        return task

    def _parsed(self, augment: Specs) -> Chain:
        if self._stored:
            return Chain(augment, ["features"], "the corpus holds finished features")
        if self._features is None:
            return Chain(augment, WAVEFORM_DOMAINS, "the task has no features")
        return Chain(augment, [*WAVEFORM_DOMAINS, "spectrogram", "features"], "speech has no notes")

    @functools.cached_property
    def _stages(self) -> list[Stage]:
        stages = list(map(effect_stage, self._chain.steps(*WAVEFORM_DOMAINS)))
        if self._crop_samples or self._gives_audio:
            stages.append(Stage("collate", self._finish_audio))
        if self.features is not None and self._framing is not None:
            steps, filled = self._chain.steps("spectrogram"), self._framing.counts(self._crop_samples or 0)
            stages += feature_stages(
                extractor_of(self.features), steps, self._width_for, filled if self._crop_samples else 0
            )
        if self._features is not None:
            stages += [*map(effect_stage, self._chain.steps("features")), Stage("collate", self._finish_features)]
        return stages

    @property
    def _gives_audio(self) -> bool:
        return self._options.audio or self._features is None

    def _most_samples(self) -> Integers:
        """Each clip's length after the waveform effects, at the most."""
        if self._crop_samples:
            return np.full_like(self._source.lengths, self._crop_samples)
        return self._chain.longest(self._source.lengths, *WAVEFORM_DOMAINS)

    def _most_frames(self) -> Integers:
        samples = self._most_samples()
        frames = samples if self._framing is None else self._framing.counts(samples)
        if self._crop_samples:
            return frames
        return self._chain.longest(frames, "spectrogram", "features", least=self._least_frames)

    def _least_frames(self) -> Integers | int:
        """What effects that keep a frame for each token may raise each clip's count to."""
        return 0 if self._tokens is None else self._tokens.counts(np.arange(len(self._source.lengths)))

    def _rows_within_limits(self) -> Integers:
        options, seconds = self._options, self._source.lengths / self._source.rate
        beyond = {
            "empty": seconds == 0,
            "empty text": np.zeros(len(seconds), bool) if self._tokens is None else self._tokens.blank(),
            "min_seconds": seconds < (options.min_seconds or 0),
            "max_seconds": seconds > (math.inf if options.max_seconds is None else options.max_seconds),
        }
        if self._framing is not None:
            one_frame = self._chain.input_length(self._framing.hop - self._framing.slack)
            beyond["shorter than a frame"] = self._source.lengths < one_frame
        if options.max_frames is not None:
            beyond["max_frames"] = self._most_frames() > options.max_frames
        if self._tokens is not None and options.max_tokens is not None:
            beyond["max_tokens"] = self._tokens.counts(np.arange(len(seconds))) > options.max_tokens
        kept = np.ones(len(seconds), bool)
        for limit, too_far in beyond.items():
            if count := int((kept & too_far).sum()):
                self.left_out[limit] = count
            kept &= ~too_far
        counts = ", ".join(f"{limit}: {count}" for limit, count in self.left_out.items())
        if not kept.any():
            raise WavefeedError(f"All {len(kept)} clips were left out ({counts}). Loosen those limits.")
        if counts:
            logging.getLogger("wavefeed").warning("Left out %d of %d clips (%s).", (~kept).sum(), len(kept), counts)
        return np.flatnonzero(kept)

    def _crops_any(self) -> bool:
        if self._crop_samples is None:
            return False
        longest = self._chain.longest(self._source.lengths[self._rows], *DOMAINS)
        if self._framing and any(effect._keeps_token_count for effect, _ in self._chain.steps("spectrogram")):
            needed = np.broadcast_to(self._least_frames(), self._source.lengths.shape)[self._rows]
            longest = np.maximum(longest, needed * self._framing.hop - self._framing.slack)
        if self._tokens is not None and longest.max() > self._crop_samples:
            raise WavefeedError(
                f"{self._describe(int(longest.argmax()))}: can last {longest.max() / self._source.rate:.2f} s, "
                f"and a crop to the task's {self._options.seconds:g} seconds would not match its text. "
                "Leave long clips out with "
                "max_seconds (allowing for effects that slow them), or set text=None."
            )
        return bool(longest.max() > self._crop_samples)

    def _width_for(self, longest: int) -> int:
        """The batch's frame count, given its longest row's."""
        if self._options.fixed_size and self._options.max_frames:
            longest = self._options.max_frames
        elif self._crop_samples:
            longest = self._framing.counts(self._crop_samples) if self._framing else self._crop_samples
        return -(-longest // self._options.frames_per_step) * self._options.frames_per_step

    def _audio_width_for(self, longest: int) -> int:
        if self._features is None:
            return self._width_for(longest)
        return self._crop_samples or (self._width_for(0) * self._features.hop if self._options.fixed_size else longest)

    def _make(self, job: Job) -> Batch:
        if self._tokens is not None:
            self._add_text(self._tokens, job)
        examples = job.examples
        rows = self._rows[examples]
        result = run_stages(self._stages, self._read(rows, job), job)
        job.tally.true_steps, job.tally.padded_steps = int(result.lengths.sum()), len(rows) * result.values.shape[2]
        batch = job.batch
        if self._options.gate or self._options.collate == "tacotron2":
            batch["gate"] = (np.arange(result.values.shape[2]) >= result.lengths[:, None] - 1).astype(np.float32)
        if self._options.collate == "tacotron2":
            if self._features is None:
                batch["features"], batch["feature_lengths"] = batch.pop("audio")[:, None], batch.pop("audio_lengths")
            batch["paths"] = self._paths.take(rows).to_pylist()
            batch = {theirs: batch.pop(ours) for theirs, ours in _TACOTRON2_KEYS.items()} | batch
        batch |= {"ids": self._ids.take(rows).to_pylist(), "repeat": job.repeat, **self._columns.of(examples)}
        job.lap("collate")
        return batch

    def _with_own_keys(self, batch: Batch) -> Batch:
        """A batch of ours under the default keys, however it was collated."""
        if self._options.collate != "tacotron2":
            return batch
        batch = {_TACOTRON2_KEYS.get(key, key): value for key, value in batch.items()}
        if self._features is None:
            batch["audio"], batch["audio_lengths"] = batch.pop("features")[:, 0], batch.pop("feature_lengths")
        return batch

    def _add_text(self, tokens: Tokens, job: Job) -> None:
        options = self._options
        rows = self._rows[job.examples]
        ids, counts = tokens.padded(rows, options.max_tokens if options.fixed_size else None, options.token_pad)
        if not counts.all():
            places = np.flatnonzero(counts == 0)
            raise BadExamplesError({int(job.examples[place]): tokens.no_tokens(rows[place]) for place in places})
        if options.collate == "tacotron2" and not options.fixed_size:
            order = np.argsort(-counts, kind="stable")  # Before reading, so that no audio has to be moved.
            rows, ids, counts = rows[order], ids[order], counts[order]
            job.dice = replace(job.dice, examples=job.dice.examples[order])
            job.examples, job.repeat = job.examples[order], job.repeat[order]
        job.batch |= {"text": tokens.texts.take(rows).to_pylist(), "tokens": ids, "token_lengths": counts}
        job.lap("text")

    def _read(self, rows: Integers, job: Job) -> Rows:
        lengths = self._source.lengths[rows]
        starts, counts = np.zeros_like(lengths), lengths
        if self._crop_samples:
            counts = np.minimum(lengths, self._chain.input_length(self._crop_samples))
            hop = 1 if self._features is None else self._features.hop
            spare_hops = (lengths - counts) // hop
            if self._options.crop == "random":
                starts = hop * (job.dice.uniform("crop") * (spare_hops + 1)).astype(np.int64)
            elif self._options.crop == "center":
                starts = hop * (spare_hops // 2)
        for place, notes in enumerate(job.explanation or ()):
            notes |= {"id": self._ids[rows[place]], "path": self._paths[rows[place]]}
            notes |= {"start": int(starts[place]), "frames": int(counts[place]), "repeat": bool(job.repeat[place])}
        width = self._audio_width_for(int(counts.max())) if self._gives_audio else None
        device = None if host_stages(self._stages, self._source.rate, job) else job.device
        try:
            result = self._source.read(rows, starts, counts, width, job.buffers, device)
        except BadRowsError as error:
            problems = {int(job.examples[place]): problem for place, problem in error.problems.items()}
            raise BadExamplesError(problems) from None
        job.tally.audio_seconds = float(counts.sum()) / result.rate
        job.lap("read")
        return result

    def _finish_audio(self, audio: Rows, job: Job) -> Rows:
        if self._crop_samples:
            audio = replace(audio, lengths=np.minimum(audio.lengths, self._crop_samples))
        if self._gives_audio:
            audio = padded(audio, self._audio_width_for(int(audio.lengths.max())), 0.0)
            job.batch |= {"audio": audio.values[:, 0], "audio_lengths": audio.lengths}
        return replace(audio, filled=self._crop_samples or 0)

    def _finish_features(self, features: Rows, job: Job) -> Rows:
        features = padded(features, self._width_for(int(features.lengths.max())), self._options.feature_pad)
        job.batch |= {"features": features.values, "feature_lengths": features.lengths}
        return features

    def _longest_seconds(self) -> Reals:
        if self._options.fixed_size and (self._options.max_frames or not self._crop_samples):
            steps = np.full(len(self), self._width_for(0) * (self._framing.hop if self._framing else 1))
        elif self._crop_samples:
            steps = self._most_samples()[self._rows]
        else:
            hop = self._framing.hop if self._framing else 1
            steps = self._chain.longest(
                self._most_samples(), "spectrogram", "features", least=lambda: self._least_frames() * hop
            )[self._rows]
        return np.asarray(steps / self._source.rate)

    def _describe(self, example: int) -> str:
        return f"{self._paths[self._rows[example]]} (clip {self._ids[self._rows[example]]})"

    def _scheduled(self) -> list[str]:
        return self._chain.scheduled()

    def _fingerprint(self) -> dict[str, Any]:
        return {
            "task": "speech",
            "corpus": self._clips.digest(),
            "features": f"waveform at {self._source.rate} Hz"
            if self._features is None
            else settings_of(self._features),
            "text": None if self._tokens is None else self._tokens.fingerprint(),
            "augment": self._chain.fingerprint(),
            "columns": self._columns.fingerprint,
            **self._options.changed(),
        }
