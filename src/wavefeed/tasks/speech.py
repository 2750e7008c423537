"""Utterances as features, waveforms and token ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.corpus import CorpusLike, as_audio, clips_of, one_split
from wavefeed.effects.chain import Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.errors import OptionError
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.clip_pipeline import ClipPipeline, sizes_of, timed_labels
from wavefeed.pipeline.collating import (
    FORMAT_KEYS,
    TACOTRON2_KEYS,
    as_tacotron2,
    audio_keys,
    feature_keys,
    gate,
    packed_tokens,
)
from wavefeed.pipeline.columns import ColumnChoice, Columns
from wavefeed.pipeline.feature_choices import AUTO, checked_extras, features_and_rate
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.model_formats import (
    IGNORED_LABEL,
    MODEL_FORMATS,
    as_model_inputs,
    refuse_own_alphabet,
    wav2vec2_normalizes,
    wav2vec2_takes_mask,
    whisper_labels,
    whisper_start_ids,
)
from wavefeed.pipeline.runner import Runner, Signal
from wavefeed.pipeline.text_checks import refuse_lossy_text
from wavefeed.pipeline.timed_labels import EventChoice, RollChoice
from wavefeed.pipeline.tokens import TextChoice
from wavefeed.tasks.task import Task

_KEYS = {"ids", "repeat", "audio", "audio_lengths", *TACOTRON2_KEYS, *TACOTRON2_KEYS.values()} - {"paths"}


@dataclass
class SpeechPipeline(ClipPipeline):
    is_cropped: bool
    extra_features: dict[str, Features]
    has_mask: bool  # In a model's format.
    start_ids: tuple[int, ...]  # Whisper's.

    def make(self, job: Job) -> Batch:
        sizes, options, ids, paths = self.sizes, self.sizes.options, *map(self.clips.column, ("id", "path"))
        batch = sizes.tokens.batch(job, options) if sizes.tokens else {}
        (cuts,) = self.chooser.cuts(job.dice)
        job.note(lambda at: self.origin(cuts, at) | {"repeat": bool(job.repeat[at])})
        signal = Signal("audio", [cuts], sizes.chain.steps())
        runner = Runner.read(job, signal, sizes.source, batch.get("token_lengths", 0))
        runner.effects(*WAVEFORM_DOMAINS).cut(sizes.size)
        style, samples = "default" if job.request.plain else options.collate, runner.rows.lengths
        is_packed = style == "packed"
        if style == "wav2vec2" and options.normalize:
            runner.standardised()
        if options.audio or self.features is None or (job.request.audio and sizes.framing):
            batch |= audio_keys(sizes, runner.branch() if self.features else runner, is_packed)
        for name, extra in self.extra_features.items():
            batch |= feature_keys(sizes.of_extra(extra), extra, runner.branch(), is_packed, name)
        if self.features is not None:
            batch |= feature_keys(sizes, self.features, runner, is_packed)
        batch |= self.timed_keys(job, [cuts], runner.time, batch)
        if options.text_from or self.timed:
            batch["start_time"] = cuts.starts / sizes.source.rate
        if options.gate or options.collate == "tacotron2":
            batch["gate"] = gate(runner.rows)
        if style == "tacotron2":
            batch = as_tacotron2(batch | {"paths": paths.take(cuts.rows).to_pylist()})
        elif style == "whisper" and sizes.framing:
            if sizes.tokens:
                batch["tokens"] = whisper_labels(
                    batch["tokens"], self.start_ids, options.token_pad, keeps_width=options.fixed_size
                )
            frames = -(-samples // sizes.framing.hop)  # Its processor also counts the frame in which a clip ends.
            batch = as_model_inputs(batch, "input_features", batch["features"], frames if self.has_mask else None)
        elif style == "wav2vec2":
            batch = as_model_inputs(batch, "input_values", batch["audio"], samples if self.has_mask else None)
        elif is_packed and sizes.tokens:
            batch |= packed_tokens(batch)
        return batch | {"ids": ids.take(cuts.rows).to_pylist(), "repeat": job.repeat, **self.columns.of(cuts.rows)}

    def most_tokens(self) -> Integers:
        return self.sizes.most_tokens() if self.sizes.tokens else super().most_tokens()

    def is_packed(self) -> bool:
        return self.sizes.options.collate == "packed"

    def fingerprint(self) -> dict[str, Any]:
        text = self.sizes.tokens and self.sizes.tokens.fingerprint()
        extras = {f"features {name}": settings_of(each) for name, each in self.extra_features.items()}
        return {"task": "speech", **super().fingerprint(), "text": text, **extras}


class Speech(Task[SpeechPipeline]):
    """One example for each clip, averaged to mono. docs/speech.md lists the batch's keys.

    Args:
        corpus: A corpus, a path, or a list of them. If it lists `.npy` files, they are taken as the features.
        features: A preset's name or a `Features`, which sets the rate; None for waveforms alone. `auto` is those of
            the `collate` format, or of an export of features, or else `tacotron2`.
        rate: The sample rate when there are no features. The default is the corpus's own.
        input_rate: Pass audio through this lower rate first, which limits its band.
        text: `utf8` for any language, a cleaner's name, a `Text`, any `str -> ids` callable, a Transformers processor,
            or None for audio with no transcripts.
        lossy_text: Accept tokens that respell the transcripts, drop their letters, or are often `<unk>`.
        augment: Effects, as specs or objects.
        seconds: Crop or zero-fill every waveform to this length. Lengths in the batch stay the true ones.
        crop: Where a longer clip is cut: `random`, `center` or `start`.
        audio: Also give the samples that the features came from.
        min_seconds: Leave out clips that are shorter.
        max_seconds: Leave out clips that are longer.
        max_frames: Leave out clips that could have more. Without features, frames are samples.
        max_tokens: Leave out clips whose transcripts have more. With `whisper`, the default is the model's limit.
        frames_per_step: Round the batch's frame count up to a multiple of this.
        fixed_size: Pad every batch to `max_frames` and `max_tokens`.
        token_pad: The padding of the tokens: by default 0, or −100 in a model's format.
        feature_pad: The padding of the features: by default the features of silence, or 0 with `tacotron2`.
        collate: `tacotron2` gives that project's keys, with rows sorted by token count. `whisper` and `wav2vec2` give
            those models' inputs, and choose their features and rate. `packed` lays rows end to end, without padding.
        normalize: With `wav2vec2`, whether each waveform gets mean 0 and variance 1. By default it does, unless a
            processor in `text` says otherwise.
        attention_mask: Whether a model's format has one. By default `whisper` does, and `wav2vec2` follows the
            processor or tokenizer in `text`. Without one, this must be given.
        trim_db: Leave out the ends of each clip that are this far below its loudest part. All clips are read once.
        events: Names of the corpus's events to give as arrays, moved as the sound was. docs/events.md has the keys.
        rolls: Events to give as rolls, each with its labels, its range of pitches, or a number of places.
        roll_rate: The rolls' frames a second. By default they are the features' frames.
        text_from: Events, such as `words`, between which clips are cut into windows of up to `seconds`.
        extra_features: More features of the same audio, by their keys: `{"linear": "linear"}`.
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
        features: str | Features | None = AUTO,
        rate: int | None = None,
        input_rate: int | None = None,
        text: TextChoice | None = "english_cleaners",
        lossy_text: bool = False,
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
        token_pad: int | None = None,
        feature_pad: float | None = None,
        collate: str = "default",
        gate: bool = False,
        columns: ColumnChoice = (),
        normalize: bool | None = None,
        attention_mask: bool | None = None,
        trim_db: float | None = None,
        extra_features: Mapping[str, str | Features] | None = None,
        events: EventChoice = (),
        rolls: RollChoice = None,
        roll_rate: float | None = None,
        text_from: str | None = None,
    ) -> None:
        if token_pad is None:
            token_pad = IGNORED_LABEL if collate in MODEL_FORMATS else 0
        if normalize is None:
            normalize = collate != "wav2vec2" or wav2vec2_normalizes(text)
        elif collate != "wav2vec2":
            raise OptionError("normalize", 'goes with collate="wav2vec2". Features have a normalize of their own.')
        options = ClipOptions.among(locals())
        corpus = as_audio(one_split(corpus))
        features, rate = features_and_rate(clips_of(corpus), collate, features, rate)
        refuse_own_alphabet(collate, text)
        has_mask = _has_mask(collate, text, attention_mask)
        sizes, self.left_out, self.features = sizes_of(corpus, options, features, rate, augment, text)
        if not checks.flag("lossy_text", lossy_text) and sizes.tokens:
            refuse_lossy_text(sizes.tokens)
        clips, is_cropped = sizes.source.reader.clips, sizes.crops_any()
        keys = (_KEYS - {"text"} if text is None else _KEYS) | FORMAT_KEYS.get(collate, set())
        timed = timed_labels(sizes, events, rolls, keys)
        keys |= timed.keys | ({"start_time"} if timed or text_from else set())
        extras = checked_extras(extra_features, sizes.source, options, keys)
        copied = Columns(clips, columns, keys | {name + end for name in extras for end in ("", "_lengths")})
        shared = clips, sizes.crops(), {"audio": sizes.chain}, copied, self.left_out
        start_ids = whisper_start_ids(text) if collate == "whisper" else ()
        self._pipeline = SpeechPipeline(*shared, sizes, self.features, timed, is_cropped, extras, has_mask, start_ids)


def _has_mask(collate: str, text: TextChoice | None, asked: bool | None) -> bool:
    if asked is None:
        return wav2vec2_takes_mask(text) if collate == "wav2vec2" else True
    if collate not in MODEL_FORMATS:
        raise OptionError("attention_mask", 'goes with collate="whisper" or "wav2vec2". Other formats have lengths.')
    return checks.flag("attention_mask", asked)
