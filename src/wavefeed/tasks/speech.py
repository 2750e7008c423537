"""Utterances as features, waveforms and token ids."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.effect import WAVEFORM_DOMAINS
from wavefeed.corpus.corpus import CorpusLike, clips_of
from wavefeed.corpus.stores import BadRowsError
from wavefeed.corpus.tables import column, digest
from wavefeed.dsp.rows import Rows
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features, extractor_of, settings_of
from wavefeed.tasks.columns import ColumnChoice, Columns
from wavefeed.tasks.feature_stages import feature_stages
from wavefeed.tasks.sources import StoredFeatures, speech_source
from wavefeed.tasks.speech_options import SpeechOptions
from wavefeed.tasks.task import BadExamplesError, Batch, Job, Stage, Task, effect_stage, one_split, run_stages
from wavefeed.tasks.tokens import TextChoice, Tokens

Integers = NDArray[np.int64]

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
        options.check_needs(has_text=text is not None)
        self._features = features if isinstance(features, Features | None) else Features.preset(features)
        clips = clips_of(one_split(corpus))
        if len(clips.table) == 0:
            raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
        self._ids, self._paths = column(clips.table, "id"), column(clips.table, "path")
        self._tokens = None if text is None else Tokens(clips.table, text)
        self._source = speech_source(clips, self._features, checks.optional_whole("rate", rate), options)
        self._stored = isinstance(self._source, StoredFeatures)
        self._extractor = None if self._features is None or self._stored else extractor_of(self._features)
        self._chain = self._parsed(augment)
        self._chain.prepare(int(self._source.rate))
        self._crop_samples = None if seconds is None else max(1, round(seconds * self._source.rate))
        self._stages = self._list_stages()

        self.left_out: dict[str, int] = {}
        self._rows = self._rows_within_limits()
        self._refuse_cropping_text()
        self._clips = clips if len(self._rows) == len(clips.table) else clips.select(self._rows)
        self._columns = Columns(self._clips.table, columns, _KEYS - {"text"} if text is None else _KEYS)

    def __len__(self) -> int:
        return len(self._rows)

    def _parsed(self, augment: Specs) -> Chain:
        if self._stored:
            return Chain(augment, ["features"], "the corpus holds finished features")
        if self._features is None:
            return Chain(augment, WAVEFORM_DOMAINS, "the task has no features")
        return Chain(augment, [*WAVEFORM_DOMAINS, "spectrogram", "features"], "speech has no notes")

    def _list_stages(self) -> list[Stage]:
        stages = list(map(effect_stage, self._chain.steps(*WAVEFORM_DOMAINS)))
        if self._crop_samples or self._gives_audio:
            stages.append(Stage("collate", self._finish_audio))
        if self._extractor is not None:
            stages += feature_stages(self._extractor, self._chain.steps("spectrogram"), self._width_for)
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
        frames = samples if self._extractor is None else self._extractor.frame_counts(samples)
        return frames if self._crop_samples else self._chain.longest(frames, "spectrogram", "features")

    def _rows_within_limits(self) -> Integers:
        options, seconds = self._options, self._source.lengths / self._source.rate
        beyond = {
            "empty": seconds == 0,
            "min_seconds": seconds < (options.min_seconds or 0),
            "max_seconds": seconds > (math.inf if options.max_seconds is None else options.max_seconds),
            "max_frames": self._most_frames() > (options.max_frames or math.inf),
        }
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

    def _refuse_cropping_text(self) -> None:
        if self._tokens is None or self._crop_samples is None:
            return
        longest = self._chain.longest(self._source.lengths[self._rows], *WAVEFORM_DOMAINS)
        if longest.max() > self._crop_samples:
            raise WavefeedError(
                f"{self._describe(int(longest.argmax()))}: can last {longest.max() / self._source.rate:.2f} s, "
                f"and a crop to seconds={self._options.seconds:g} would not match its text. Leave long clips out with "
                "max_seconds (allowing for effects that slow them), or set text=None."
            )

    def _width_for(self, longest: int) -> int:
        """The batch's frame count, given its longest row's."""
        if self._options.fixed_size and self._options.max_frames:
            longest = self._options.max_frames
        elif self._crop_samples:
            longest = self._extractor.frame_counts(self._crop_samples) if self._extractor else self._crop_samples
        return -(-longest // self._options.frames_per_step) * self._options.frames_per_step

    def _audio_width_for(self, longest: int) -> int:
        if self._features is None:
            return self._width_for(longest)
        return self._crop_samples or (self._width_for(0) * self._features.hop if self._options.fixed_size else longest)

    def _make(self, job: Job) -> Batch:
        if self._tokens is not None:
            self._add_text(self._tokens, job)
        examples = job.dice.examples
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

    def _add_text(self, tokens: Tokens, job: Job) -> None:
        options = self._options
        rows = self._rows[job.dice.examples]
        ids, counts = tokens.padded(rows, options.max_tokens if options.fixed_size else None, options.token_pad)
        if options.collate == "tacotron2" and not options.fixed_size:
            order = np.argsort(-counts, kind="stable")  # Before reading, so that no audio has to be moved.
            rows, ids, counts = rows[order], ids[order], counts[order]
            job.dice, job.repeat = replace(job.dice, examples=job.dice.examples[order]), job.repeat[order]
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
            notes |= {"id": self._ids[rows[place]].as_py(), "path": self._paths[rows[place]].as_py()}
            notes |= {"start": int(starts[place]), "frames": int(counts[place]), "repeat": bool(job.repeat[place])}
        width = self._audio_width_for(int(counts.max())) if self._gives_audio else self._crop_samples
        try:
            result = self._source.read(rows, starts, counts, width, job.buffers)
        except BadRowsError as error:
            problems = {int(job.dice.examples[place]): problem for place, problem in error.problems.items()}
            raise BadExamplesError(problems) from None
        job.tally.audio_seconds = float(counts.sum()) / result.rate
        job.lap("read")
        return result

    def _finish_audio(self, audio: Rows, job: Job) -> Rows:
        if self._crop_samples:
            audio = replace(audio, lengths=np.minimum(audio.lengths, self._crop_samples))
        audio = audio.padded(self._audio_width_for(int(audio.lengths.max())), 0.0)
        if self._gives_audio:
            job.batch |= {"audio": audio.values[:, 0], "audio_lengths": audio.lengths}
        return replace(audio, filled=self._crop_samples or 0)

    def _finish_features(self, features: Rows, job: Job) -> Rows:
        features = features.padded(self._width_for(int(features.lengths.max())), self._options.feature_pad)
        job.batch |= {"features": features.values, "feature_lengths": features.lengths}
        return features

    def _longest_seconds(self) -> NDArray[np.float64]:
        if self._options.fixed_size and not self._crop_samples:
            steps = np.full(len(self), self._width_for(0) * (self._extractor.hop if self._extractor else 1))
        elif self._crop_samples:
            steps = self._most_samples()[self._rows]
        else:
            steps = self._chain.longest(self._most_samples()[self._rows], "spectrogram", "features")
        return np.asarray(steps / self._source.rate)

    def _describe(self, example: int) -> str:
        return str(self._paths[self._rows[example]])

    def _scheduled(self) -> list[str]:
        return self._chain.scheduled()

    def _fingerprint(self) -> dict[str, Any]:
        return {
            "task": "speech",
            "corpus": digest(self._clips.table),
            "features": f"waveform at {self._source.rate} Hz"
            if self._features is None
            else settings_of(self._features),
            "text": None if self._tokens is None else self._tokens.fingerprint(),
            "augment": self._chain.fingerprint(),
            "columns": self._columns.fingerprint,
            **self._options.changed(),
        }
