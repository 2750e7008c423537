"""Utterances as features, waveforms and token ids."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.spread import Scope
from wavefeed.errors import OptionError
from wavefeed.features.features import Features, as_features
from wavefeed.features.of_transformers import extractor_name
from wavefeed.features.settings import settings_of
from wavefeed.fields.audio import Audio
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.field import Field
from wavefeed.fields.padding import DEFAULT_PADDING, Padding
from wavefeed.fields.sources import features_are_no_audio, own_rate
from wavefeed.fields.transcripts import TextChoice, encoder_of, fingerprint_of
from wavefeed.limits import MOST_FLOAT32
from wavefeed.tasks import presets
from wavefeed.tasks.binding import Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.extractor_formats import DEFAULT_TEXT, format_of
from wavefeed.tasks.model_formats import AUTO, TACOTRON2_KEYS, Wav2Vec2
from wavefeed.tasks.presets import ColumnChoice, EventChoice, RollChoice
from wavefeed.tasks.released import PresetFeatures, UtteranceRead, scoped

_KEYS = {"ids", "repeat", "audio", "audio_lengths", *TACOTRON2_KEYS, *TACOTRON2_KEYS.values()}
_RENAMED = {f"{key}s{end}": key + end for key in ("feature", "token") for end in ("_lengths", "_offsets")}


class Speech(Examples):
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
            A Transformers feature extractor or processor gives its own keys, features, padding and mask.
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
        text: TextChoice | None = DEFAULT_TEXT,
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
        collate: Any = "default",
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
        model = format_of(collate, text, attention_mask, normalize)
        text = model.text
        audio, fixed_size = checks.flag("audio", audio), checks.flag("fixed_size", fixed_size)
        max_frames = checks.optional_whole("max_frames", max_frames)
        max_tokens = checks.optional_whole("max_tokens", max_tokens)
        frames_per_step = checks.whole("frames_per_step", frames_per_step)
        token_pad = model.token_pad if token_pad is None else checks.whole("token_pad", token_pad, -(2**63))
        feature_pad = checks.optional_number("feature_pad", feature_pad, -MOST_FLOAT32, MOST_FLOAT32)
        self._format = model
        self._has_gate = checks.flag("gate", gate) or model.has_gate
        self._timed = presets.Timed(events, rolls, roll_rate)

        catalogue = Catalogue.of_audio(corpus)
        clips = catalogue.clips
        features = model.features(clips, features)
        chain = presets.clip_chain(clips, augment, features, rate)
        if seconds is None and (seconds := model.seconds()) and crop == "random":
            crop = model.crop or crop
        if features and features.time_first and self._has_gate:
            raise OptionError("gate", "and Tacotron 2's format have time last. Remove time_first.")
        if presets.holds_features(clips) and (features is None or audio or extra_features):
            raise features_are_no_audio("Remove features=None, audio and extra_features.")
        rate = features.rate if features else checks.optional_whole("rate", rate) or model.rate() or own_rate(clips)
        taken = (_KEYS - {"text"} if text is None else _KEYS) | {*model.keys}
        taken |= {"start_time"} if self._timed or text_from else set()
        extras = _checked_extras(extra_features, rate, taken)
        taken |= {name + end for name in extras for end in ("", "_lengths")}
        if model.is_packed and (fixed_size or gate or frames_per_step > 1 or rolls):
            raise OptionError('collate="packed"', "has no padding. Remove fixed_size, gate, frames_per_step and rolls.")
        if text_from and not seconds:
            raise OptionError("text_from", "needs the length of the excerpts. Give seconds too.")
        if text_from and (text is None or trim_db):
            raise OptionError("text_from", "makes windows with transcripts. Remove text=None and trim_db.")
        if max_tokens and text is None:
            raise OptionError("max_tokens", "needs transcripts. Remove it, or text=None.")
        if fixed_size and not ((max_frames or seconds) and (max_tokens or text is None)):
            raise OptionError("fixed_size", "needs the sizes. Give max_frames (or seconds), and max_tokens with text.")
        if extras and (fixed_size or isinstance(model, Wav2Vec2)):
            raise OptionError("extra_features", "needs a corpus of audio, and no fixed_size or wav2vec2 format.")

        clip = Audio(
            seconds=seconds,
            crop=crop,
            channels=model.channels,
            trim_db=trim_db,
            input_rate=input_rate,
            min_seconds=min_seconds,
            max_seconds=max_seconds,
            between=text_from,
        )
        scoped(clip, Scope(), UtteranceRead, features.hop * features.stack if features else 1)
        said = scoped(clip.apply(chain.steps(*WAVEFORM_DOMAINS)))
        fields: dict[str, Field] = {}
        if text is not None:
            fields = {"text": said.column("text"), "tokens": scoped(said.tokens(text, lossy_text=lossy_text))}
        if audio or features is None:
            fields["audio"] = said
        fields |= {name: said.features(extra) for name, extra in extras.items()}
        if features is not None:
            later_steps = chain.steps("spectrogram", "features")
            fields["features"] = scoped(
                said.features(features, later_steps, fits=fields.get("tokens")), chooser=PresetFeatures
            )
        fields |= model.fields(said)
        main = "audio" if features is None else "features"
        fields |= self._timed.fields(said, fields[main], has_frames=features is not None)
        if self._timed or text_from:
            fields["start_time"] = said.start_time()
        self._columns = presets.column_fields(said, columns, taken)

        fill = model.feature_pad = model.feature_pad if feature_pad is None else feature_pad
        padding = Padding(multiple=frames_per_step, packed=model.is_packed)
        paddings = dict.fromkeys(extras, replace(padding, value=0.0 if fill == 0 else None))
        is_fixed = fixed_size and max_frames is not None
        paddings[main] = replace(padding, value=fill if features else model.audio_pad, most=max_frames, fixed=is_fixed)
        self._audio_width = None
        if features and audio:
            self._audio_width = (
                paddings[main].width(0) * features.hop * features.stack if is_fixed and not seconds else None
            )
            paddings["audio"] = replace(padding, multiple=self._audio_width or 1)
        if text is not None:
            paddings["tokens"] = Padding(
                token_pad, max_tokens or model.most_tokens(clips), fixed_size, 1, model.is_packed
            )

        self._bind(catalogue, Binding(fields | self._columns, paddings, rate))
        self._timed.refuse_taken(self, taken | self._columns.keys())
        self._longest_first = None if fixed_size else model.longest_first
        self._chains = {"audio": chain}
        self.features = features and self.features_of("features")
        changed = {
            "audio": audio,
            "fixed_size": fixed_size,
            "gate": bool(gate),
            "max_frames": max_frames,
            "max_tokens": max_tokens,
            "frames_per_step": frames_per_step > 1 and frames_per_step,
            "token_pad": token_pad,
            "collate": extractor_name(model.extractor) if model.extractor else collate != "default" and collate,
        }
        self._described = {
            "task": "speech",
            **presets.clip_fingerprint(self, features, chain, columns),
            **{name: value for name, value in changed.items() if value},
            **({} if feature_pad is None else {"feature_pad": feature_pad}),
            **({"normalize": False} if model.normalize is False else {}),
            **self._timed.fingerprint(),
            "text": None if text is None else fingerprint_of(encoder_of(text)),
            **{f"features {name}": settings_of(extra) for name, extra in extras.items()},
        }

    def _formatted(self, batch: Batch, job: Job) -> Batch:
        ending = {key: batch.pop(key) for key in ("ids", "repeat", *self._columns)}
        batch = {_RENAMED.get(key, key): values for key, values in self._timed.renamed(batch).items()}
        if "audio" in batch and not self._format.has_channel_axis:
            batch["audio"] = batch["audio"][..., 0, : self._audio_width]
        if self._audio_width:
            batch["audio_lengths"] = np.minimum(batch["audio_lengths"], self._audio_width)
        if self._has_gate:  # The stop target: 1 from each row's last real frame on.
            values, lengths = ("features", "feature_lengths") if self.features else ("audio", "audio_lengths")
            batch["gate"] = (np.arange(batch[values].shape[-1]) >= batch[lengths][:, None] - 1).astype(np.float32)
        if "token_offsets" in batch:
            batch = presets.last(batch, "token_offsets")
        return (
            self._format.formatted(batch, self._binding.paddings.get("tokens", DEFAULT_PADDING), job.buffers) | ending
        )


def _checked_extras(choice: Any, rate: int, taken: Collection[str]) -> dict[str, Features]:
    if not isinstance(choice, Mapping | None):
        raise OptionError("extra_features", f'must map keys to features, as in {{"linear": "linear"}}, not {choice!r}.')
    extras = {str(name): as_features(each) for name, each in (choice or {}).items()}
    for name, extra in extras.items():
        if name in taken or f"{name}_lengths" in taken:
            raise OptionError("extra_features", f"has the key {name!r}, which batches use already. Choose another.")
        if extra.rate != rate:
            remedy = f"Give both one rate, as in Features.preset(name, rate={rate})."
            raise OptionError("extra_features", f"has {name!r} at {extra.rate} Hz, unlike the task. {remedy}")
    return extras
