"""Audio without a transcript: crops or windows, with classes, views and mixup."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wavefeed.arrays import Reals
from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.features.features import Features
from wavefeed.pipeline.clip_options import ClipOptions
from wavefeed.pipeline.clip_pipeline import ClipPipeline, sizes_of, timed_labels
from wavefeed.pipeline.collating import excerpt_features
from wavefeed.pipeline.columns import ColumnChoice, Columns
from wavefeed.pipeline.excerpt_choosing import Excerpting, Parts, by_view
from wavefeed.pipeline.feature_choices import as_features
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.labels import LabelChoice, Labels
from wavefeed.pipeline.runner import Runner, Signal
from wavefeed.pipeline.timed_labels import EventChoice, RollChoice
from wavefeed.tasks.task import Task

_KEYS = {"ids", "repeat", "audio", "audio_lengths", "start_time", "features", "feature_lengths"}


@dataclass
class ExcerptsPipeline(ClipPipeline):
    chooser: Excerpting
    labels: Labels

    def make(self, job: Job) -> Batch:
        sizes, views, parts = self.sizes, self.chooser.views, self.chooser.choose(job)
        signal = Signal("audio", parts.cuts, sizes.chain.steps(), gains=parts.shares)
        with job.repeated(views, label="view"):
            job.note(lambda at: self._origin(parts, at))
            runner = Runner.read(job, signal, sizes.source).effects(*WAVEFORM_DOMAINS).cut(sizes.size)
            rows = runner.padded(sizes.audio_width(runner.rows.lengths), 0.0)
            start_seconds = parts.cuts[0].starts / sizes.source.rate
            batch = {"audio": rows.values, "audio_lengths": rows.lengths, "start_time": start_seconds}
            batch |= excerpt_features(sizes, self.features, runner, job) if self.features else {}
            batch |= self.timed_keys(job, parts.cuts, runner.time, batch, parts.shares)
        batch = {key: by_view(values, views) for key, values in batch.items()}
        clips = [cuts.rows[::views] for cuts in parts.cuts]
        ids = self.clips.column("id").take(clips[0]).to_pylist()
        job.note(lambda at: {"id": ids[at], "repeat": bool(job.repeat[at])})
        labels = self.labels.mixed(clips, parts.shares and [each[::views] for each in parts.shares])
        return batch | labels | {"ids": ids, "repeat": job.repeat, **self.columns.of(clips[0])}

    def longest_seconds(self) -> Reals:
        seconds, options = self.sizes.longest_seconds(), self.sizes.options
        return seconds.max(keepdims=True) if options.hop_seconds or options.mixup else seconds

    def fingerprint(self) -> dict[str, Any]:
        return {"task": "excerpts", **super().fingerprint(), "labels": self.labels.names}

    def _origin(self, parts: Parts, place: int) -> dict[str, Any]:
        own, *partners = (self.origin(cuts, place) for cuts in parts.cuts)
        return own | ({"partner": partners[0], "share": float(parts.shares[0][place])} if parts.shares else {})


class Excerpts(Task[ExcerptsPipeline]):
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
        labels: Columns with their classes, as in `{"tags": names}`, for one-hot or multi-hot targets.
        mixup: The α of the Beta distribution of the share at which each example is mixed with another.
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
        labels: LabelChoice = None,
        mixup: float | None = None,
        events: EventChoice = (),
        rolls: RollChoice = None,
        roll_rate: float | None = None,
        columns: ColumnChoice = (),
    ) -> None:
        options = ClipOptions.among(locals())
        given = None if features is None else as_features(features)
        sizes, self.left_out, self.features = sizes_of(corpus, options, given, rate, augment, text=None)
        if sizes.source.holds_features:
            raise WavefeedError("The corpus lists .npy features, not audio. Give it to Speech, with text=None.")
        clips, windows = sizes.source.reader.clips, sizes.excerpts()
        if options.mixup and windows.examples < 2:
            raise OptionError("mixup", "needs another example to mix with, but the corpus gives only one.")
        if options.mixup and isinstance(columns, Mapping) and any(names is not None for names in columns.values()):
            raise OptionError("mixup", "cannot mix the class indices of columns. Give those classes as labels instead.")
        timed = timed_labels(sizes, events, rolls, _KEYS)
        classes = Labels(clips, labels, _KEYS | timed.keys)
        copied = Columns(clips, columns, _KEYS | timed.keys | classes.names.keys())
        shared = clips, windows, {"audio": sizes.chain}, copied, self.left_out, sizes, self.features
        self._pipeline = ExcerptsPipeline(*shared, timed, classes)
