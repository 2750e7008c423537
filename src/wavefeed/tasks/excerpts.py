"""Audio without a transcript: crops or windows, with classes, views and mixup."""

from collections.abc import Mapping, Sequence
from typing import Any

from wavefeed import checks
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.job import Batch, Job
from wavefeed.engine.spread import Scope
from wavefeed.errors import OptionError
from wavefeed.features.features import Features, as_features
from wavefeed.fields.audio import Audio
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.field import Field
from wavefeed.fields.labels import checked_classes
from wavefeed.fields.padding import Padding
from wavefeed.fields.sources import features_are_no_audio
from wavefeed.limits import MOST_FLOAT32
from wavefeed.tasks import presets
from wavefeed.tasks.binding import Binding
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.presets import ColumnChoice, EventChoice, RollChoice
from wavefeed.tasks.released import ExcerptRead, PresetFeatures, scoped

_KEYS = {"ids", "repeat", "audio", "audio_lengths", "start_time", "features", "feature_lengths"}


class Excerpts(Examples):
    """Crops or sliding windows of clips. docs/excerpts.md lists the batch's keys.

    Args:
        corpus: A corpus, a path, or a list of them.
        seconds: The length of each excerpt. Without it, examples are whole clips.
        hop_seconds: Give every window that starts at a multiple of this, rather than one crop of each clip.
        crop: Where a longer clip is cut: `random`, `center` or `start`.
        pad: What follows a short excerpt: `zero`, or `repeat` to loop it.
        rate: The sample rate when there are no features. The default is the corpus's own.
        channels: 1 averages them, None keeps the corpus's, and a list picks some by their numbers from 0.
        features: A preset's name or a `Features`, which sets the rate.
        feature_pad: A number to pad the features with, in place of the features of silence.
        augment: Effects, as specs or objects.
        views: How many crops of each clip an example has, each with its own draws.
        min_dbfs: Draw a crop again, up to 10 times, if its RMS level is below this. The loudest is then taken.
        min_lufs: The same by its loudness.
        labels: Columns with their classes, as in `{"tags": names}`, for one-hot or multi-hot targets.
        mixup: The α of the Beta distribution of the share at which each example is mixed with another.
        mixup_share: The share of the rows that get mixup.
        events: Names of the corpus's events to give as arrays, moved as the sound was. docs/events.md has the keys.
        rolls: Events to give as rolls, each with its labels, its range of pitches, or a number of places.
        roll_rate: The rolls' frames a second. By default they are the features' frames.
        columns: Table columns to copy into the batch; `{"speaker": names}` gives indices into `names`.

    Attributes:
        left_out: How many clips were left out, by the reason.
        features: The `Features` in use, with the `mean` and `std` that `normalize="corpus"` measured.
    """

    def __init__(
        self,
        corpus: CorpusLike,
        *,
        seconds: float | None = None,
        hop_seconds: float | None = None,
        crop: str = "random",
        pad: str = "zero",
        rate: int | None = None,
        channels: int | list[int] | None = 1,
        features: str | Features | None = None,
        feature_pad: float | None = None,
        augment: Specs = (),
        views: int = 1,
        min_dbfs: float | None = None,
        min_lufs: float | None = None,
        labels: Mapping[str, Sequence[Any]] | None = None,
        mixup: float | None = None,
        mixup_share: float = 1.0,
        events: EventChoice = (),
        rolls: RollChoice = None,
        roll_rate: float | None = None,
        columns: ColumnChoice = (),
    ) -> None:
        checks.choice("pad", pad, ("zero", "repeat"))
        feature_pad = checks.optional_number("feature_pad", feature_pad, -MOST_FLOAT32, MOST_FLOAT32)
        if not isinstance(labels, Mapping | None):
            raise OptionError("labels", f'must map columns to their classes, as in {{"tags": names}}, not {labels!r}.')
        classes = {name: checked_classes("labels", name, each) for name, each in (labels or {}).items()}
        presets.refuse_taken(classes, _KEYS, "Copy the column to another name first.")
        if mixup and any(names is not None for names in presets.column_classes(columns).values()):
            raise OptionError("mixup", "cannot mix the class indices of columns. Give those classes as labels instead.")
        self._timed = presets.Timed(events, rolls, roll_rate)
        catalogue = Catalogue.of_audio(corpus)
        features = None if features is None else as_features(features)
        if presets.holds_features(catalogue.clips):
            raise features_are_no_audio("Give it to Speech, with text=None.")
        chain = presets.clip_chain(catalogue.clips, augment, features, rate)

        clip = Audio(
            seconds=seconds,
            hop_seconds=hop_seconds,
            crop=crop,
            pad=pad,
            channels=channels,
            min_dbfs=min_dbfs,
            min_lufs=min_lufs,
            views=views,
            mixup=mixup,
            mixup_share=mixup_share,
        )
        audio = scoped(scoped(clip, Scope(), ExcerptRead).apply(chain.steps(*WAVEFORM_DOMAINS)))
        fields: dict[str, Field] = {"audio": audio, "start_time": audio.start_time()}
        if features is not None:
            fields["features"] = scoped(
                audio.features(features, chain.steps("spectrogram", "features")), chooser=PresetFeatures
            )
        fields |= self._timed.fields(audio, fields.get("features", audio), has_frames=features is not None)
        presets.refuse_taken(classes, fields, "Copy the column to another name first.")
        fields |= {name: audio.labels(name, names) for name, names in classes.items()}
        self._columns = presets.column_fields(audio, columns, _KEYS | fields.keys())

        paddings = {"features": Padding(feature_pad)} if features else {}
        self._bind(catalogue, Binding(fields | self._columns, paddings, checks.optional_whole("rate", rate)))
        self._timed.refuse_taken(self, _KEYS | classes.keys() | self._columns.keys())
        self._numbering.ignores_weights = mixup is not None
        self._chains, self.features = {"audio": chain}, features and self.features_of("features")
        self._described = {
            "task": "excerpts",
            **presets.clip_fingerprint(self, features, chain, columns),
            **({} if feature_pad is None else {"feature_pad": feature_pad}),
            **self._timed.fingerprint(),
            "labels": classes,
        }

    def _formatted(self, batch: Batch, job: Job) -> Batch:
        batch = presets.last(self._timed.renamed(batch), *self._columns)
        return {"feature_lengths" if key == "features_lengths" else key: values for key, values in batch.items()}
