"""`Audio`, from which all fields are derived."""

from collections.abc import Sequence
from typing import Any

from wavefeed.corpus.corpus import CorpusLike
from wavefeed.effects.chain import Specs
from wavefeed.features.features import Features
from wavefeed.fields.applied import Applied, Standardised
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.choosers.options import AudioOptions
from wavefeed.fields.columns import ColumnValues
from wavefeed.fields.draws import Draw, Duration, StartTime
from wavefeed.fields.events import Events
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Field, Node
from wavefeed.fields.frames import ArrayInTime
from wavefeed.fields.labels import Labels
from wavefeed.fields.rolls import Roll
from wavefeed.fields.scenes.convolved import Convolved
from wavefeed.fields.scenes.scene import Heard
from wavefeed.fields.tokens import Tokens
from wavefeed.fields.transcripts import TextChoice
from wavefeed.fields.waveform import Waveform


class Audio(Field):
    """A sound for each example: by default its own clip. As a field it is float32, batch × channels × samples.

    It is only a description, and never changes. One object is one sound, however many fields use it. Two equal
    objects draw apart.

    Args:
        source: A corpus or a path to draw the clip from.
        column: A column that holds or names the clip. A list gives any number of clips for each example.
        same: Draw another row that has the same value in this column.
        other: Draw a row that has another value in this column.
        of: Compare with this audio's row, rather than with the example's.
        seconds: Crop or fill the audio to this length, after its effects. Lengths in the batch stay the true ones.
        hop_seconds: Take every window that starts at a multiple of this, rather than one crop of each clip.
        crop: Where a longer clip is cut: `random`, `center` or `start`.
        pad: What follows a short clip: `zero`, or `repeat` to loop it. `shortest` crops all to the batch's shortest.
        channels: 1 averages them, None keeps the corpus's, and a list picks some by their numbers from 0.
        rate: The sample rate. By default the task's.
        min_dbfs: Draw a crop again, up to 10 times, if its RMS level is below this. The loudest is then taken.
        min_lufs: The same by its loudness.
        trim_db: Leave out the ends of each clip that are this far below its loudest part. All clips are read once.
        input_rate: Pass the audio through this lower rate first, which limits its band.
        min_seconds: Leave out clips that are shorter.
        max_seconds: Leave out clips that are longer.
        by: With `second`, a clip gives as many crops as it is long. With `clip`, it gives one.
        around: Events, each of which gives a crop that holds it.
        within: Events that mark the regions in which crops may lie.
        between: Events, such as `words`, between which clips are cut into windows. Their labels become the text.
        views: How many crops of each clip there are, each with its own draws. They get an axis after the batch's.
        mixup: The α of the Beta distribution of the share at which each clip is mixed with another.
        mixup_share: The share of the rows that get mixup.
    """

    def __init__(
        self,
        source: "CorpusLike | None" = None,
        *,
        column: str | None = None,
        same: str | None = None,
        other: str | None = None,
        of: "Audio | None" = None,
        seconds: float | None = None,
        hop_seconds: float | None = None,
        crop: str = "random",
        pad: str = "zero",
        channels: int | Sequence[int] | None = 1,
        rate: int | None = None,
        min_dbfs: float | None = None,
        min_lufs: float | None = None,
        trim_db: float | None = None,
        input_rate: int | None = None,
        min_seconds: float | None = None,
        max_seconds: float | None = None,
        by: str = "clip",
        around: str | None = None,
        within: str | None = None,
        between: str | None = None,
        views: int = 1,
        mixup: float | None = None,
        mixup_share: float = 1.0,
    ) -> None:
        options = AudioOptions(**{name: value for name, value in locals().items() if name != "self"})
        Field.__init__(self, ClipRead, options, anchor=of)
        self._seconds = seconds
        self._parts: dict[Field, Audio] = {}

    def apply(self, *effects: Specs) -> "Audio":
        """The audio after these effects, as specs, objects or functions."""
        listed = (each if isinstance(each, list | tuple) else [each] for each in effects if each is not None)
        return derived_audio(Applied, self._seconds, self, [effect for each in listed for effect in each])

    def convolve(self, room: "Audio", early_ms: float | None = None) -> "Audio":
        """The audio in a room: a corpus's impulse response, or a `shoebox`. It keeps its timing and its length.

        Mono in a room of n channels has n channels. A room with `channels=1` gives its first, not their mean.

        Args:
            early_ms: Keep only so much of the response after its direct sound, at the same gain.
        """
        return derived_audio(Convolved, self._seconds, self, room, early_ms)

    def normalize(self) -> "Audio":
        """The audio with each row at mean 0 and variance 1, as wav2vec 2.0 takes it."""
        return derived_audio(Standardised, self._seconds, self)

    def part(self, audio: "Audio") -> "Audio":
        """Of a `mix` or a `concat`: one of its parts as it is heard there, so that the parts add up."""
        return self._parts.setdefault(audio, derived_audio(Heard, self._seconds, self, audio))

    def features(self, features: str | Features, augment: Specs = (), *, fits: Field | None = None) -> Field:
        """Batch × bins × frames, with an axis for channels before the bins unless `channels` is 1.

        Args:
            features: A preset's name or a `Features`. Audio at another rate is resampled.
            augment: Effects on the spectrogram and on the features.
            fits: Tokens, for each of which `tempo` must leave a frame, as CTC needs.
        """
        return Field(FeatureFrames, self, features, augment, fits)

    def tokens(self, text: TextChoice, column: str = "text", *, lossy_text: bool = False) -> Field:
        """The row's text as int64, batch × tokens.

        Args:
            text: `utf8` for any language, a cleaner's name, a `Text`, a tokenizer, or any `str -> ids` callable.
            column: Where the text is. `text` is the transcript, so its audio must not be cropped.
            lossy_text: Accept tokens that respell the text, drop its letters, or are often `<unk>`.
        """
        return Field(Tokens, self, text, column, lossy_text)

    def column(self, name: str, classes: Sequence[Any] | None = None, *, as_lists: bool = False) -> Field:
        """The row's value, or its index in `classes`. Lists of numbers come as padded arrays, unless `as_lists`."""
        return Field(ColumnValues, self, name, classes, as_lists)

    def labels(self, name: str, classes: Sequence[Any]) -> Field:
        """Batch × classes: 1 for the row's tags in a column, or for the labels of the events that are heard."""
        return Field(Labels, self, name, classes)

    def events(self, name: str, like: Field | None = None, *, may_lack: bool = False) -> Field:
        """The events that are heard, moved as the sound was: `<key>_start`, `_end`, `_label`, `_lengths` and values.

        `_has_onset` and `_has_offset` are false where a crop cut the event off.

        Args:
            like: Features of this audio, whose effects the events follow too.
            may_lack: Take a row that was never annotated as having none.
        """
        return Field(Events, self, name, like, may_lack)

    def roll(
        self,
        name: str,
        classes: Sequence[Any] | int,
        like: Field | None = None,
        rate: float | None = None,
        *,
        crowded: str = "raise",
    ) -> Field:
        """The events as `<key>_roll`, `_onsets` and `_offsets`, each batch × classes × frames.

        Args:
            name: Events, or a column whose value counts as one event over the whole clip.
            classes: Labels, a range of pitches, or a number of places that labels take as they appear.
            like: Features, whose frames it takes.
            rate: Its frames a second, if not those of `like`.
            crowded: With more labels than places, `raise`, or `drop` all but those that are heard longest.
        """
        return Field(Roll, self, name, classes, like, rate, crowded)

    def frames(self, name: str, like: Field | None = None) -> Field:
        """The row's array in time from `Corpus.with_frames`, moved as the sound was: batch × … × frames.

        Crops start on its frames, so that it is an exact slice without effects. Otherwise each frame is the nearest.

        Args:
            like: Features, whose frames it takes in place of its own.
        """
        return Field(ArrayInTime, self, name, like)

    def drawn(self, name: str) -> Field:
        """What an effect drew, as in `speed.factor`. It is NaN where the effect was not applied."""
        return Field(Draw, self, name)

    def start_time(self) -> Field:
        """The second of its clip at which the crop began."""
        return Field(StartTime, self)

    def duration(self) -> Field:
        """Its seconds after its effects, without padding."""
        return Field(Duration, self)

    def _as_output(self) -> tuple[type[Node], tuple[Any, ...]]:
        return Waveform, (self,)


def derived_audio(kind: type[Node], seconds: float | None, *arguments: Any, anchor: Field | None = None) -> Audio:
    audio = object.__new__(Audio)
    Field.__init__(audio, kind, *arguments, anchor=anchor)
    audio._seconds = seconds
    audio._parts = {}
    return audio
