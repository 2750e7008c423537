"""What the presets share: their options for columns, events and rolls as fields, and the effects of one clip."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from wavefeed import checks
from wavefeed.effects.chain import ParsedEffects, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.engine.job import Batch
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.fields.audio import Audio
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.events import CUT_FLAGS
from wavefeed.fields.field import Field
from wavefeed.fields.rolls import checked_roll_classes
from wavefeed.stores.clips import Clips
from wavefeed.tasks.examples import Examples

ColumnChoice = str | Sequence[str] | Mapping[str, Sequence[Any] | None] | None
EventChoice = str | Sequence[str] | None
RollChoice = Mapping[str, Sequence[Any] | int] | None

_ROLL = " roll"  # Ends the key of a roll's field, since its events may have their name as their key.


def column_classes(choice: ColumnChoice) -> Mapping[str, Any]:
    """Each column's name, with its classes or None."""
    if not isinstance(choice, str | list | tuple | Mapping | None):
        raise OptionError("columns", f"must be a list of names, or a dict of name to classes, not {choice!r}.")
    names = [choice] if isinstance(choice, str) else choice or ()
    return names if isinstance(names, Mapping) else dict.fromkeys(map(str, names))


def column_fields(audio: Audio, choice: ColumnChoice, taken: Collection[str], prefix: str = "") -> dict[str, Field]:
    named = column_classes(choice).items()
    fields = {prefix + name: audio.column(name, classes, as_lists=True) for name, classes in named}
    refuse_taken(fields, taken, "Copy the column to another name first.")
    return fields


def columns_fingerprint(choice: ColumnChoice) -> dict[str, Any]:
    return {name: None if each is None else list(map(str, each)) for name, each in column_classes(choice).items()}


def refuse_taken(keys: Collection[str], taken: Collection[str], remedy: str) -> None:
    if clashes := [key for key in keys if key in taken]:
        raise WavefeedError(f"Batches have a key {clashes[0]!r} already. {remedy}")


def last(batch: Batch, *keys: str) -> Batch:
    """The batch, with these keys at its end."""
    moved = {key: batch.pop(key) for key in keys}
    return batch | moved


class Timed:
    """The options `events`, `rolls` and `roll_rate`."""

    def __init__(self, events: EventChoice, rolls: RollChoice = None, roll_rate: float | None = None) -> None:
        if not isinstance(events, str | list | tuple | None):
            raise OptionError("events", f'must be a list of names, as in ["words"], not {events!r}.')
        if not isinstance(rolls, Mapping | None):
            raise OptionError("rolls", f'must map events to their classes, as in {{"speakers": 4}}, not {rolls!r}.')
        self._events = [events] if isinstance(events, str) else list(events or ())
        self._rolls = dict(rolls or {})
        self.rate = checks.optional_number("roll_rate", roll_rate, 0.001)
        if self.rate and not self._rolls:
            raise OptionError("rolls", "must be given with roll_rate.")

    def __bool__(self) -> bool:
        return bool(self._events or self._rolls)

    def fields(
        self, audio: Audio, like: Field | None = None, *, has_frames: bool = False, may_lack: bool = False
    ) -> dict[str, Field]:
        if self._rolls and not (has_frames or self.rate):
            raise OptionError("rolls", "needs frames. Give features, or roll_rate.")
        fields = {}
        for name in dict.fromkeys([*self._events, *self._rolls]):
            if name in self._events:
                fields[name] = audio.events(name, like, may_lack=may_lack)
            if name in self._rolls:
                fields[name + _ROLL] = audio.roll(name, self._rolls[name], like, self.rate)
        return fields

    def renamed(self, batch: Batch) -> Batch:
        """With the keys of rolls as `<name>_roll` and so on, and without the keys that only fields give."""
        for name, flag in itertools.product(self._events, CUT_FLAGS):
            del batch[f"{name}_{flag}"]
        for name in self._rolls:
            del batch[f"{name}{_ROLL}_lengths"]
            batch = {key.replace(f"{name}{_ROLL}_", f"{name}_", 1): values for key, values in batch.items()}
        return batch

    def refuse_taken(self, task: Examples, taken: Collection[str]) -> None:
        """Once the fields are bound, since events bring values of their own."""
        outputs = task._graph.outputs
        keys = [name + suffix for name in self._events for suffix in outputs[name].suffixes]
        keys += [name + suffix for name in self._rolls for suffix in outputs[name + _ROLL].suffixes[:-1]]
        refuse_taken(keys, taken, "Give the events another name.")

    def fingerprint(self) -> dict[str, Any]:
        rolls = {name: checked_roll_classes(name, classes) for name, classes in self._rolls.items()}
        return {
            name: each for name, each in [("events", self._events), ("rolls", rolls), ("roll_rate", self.rate)] if each
        }


def clip_chain(clips: Clips, augment: Specs, features: Features | None, rate: int | None) -> ParsedEffects:
    """All effects of a preset that reads one clip, which its features' rate decides."""
    if features is None:
        return ParsedEffects(augment, WAVEFORM_DOMAINS, "the task has no features").suited_to(clips)
    if checks.optional_whole("rate", rate) not in (None, features.rate):
        raise OptionError(
            f"rate={rate}",
            f"differs from the features' {features.rate} Hz. Leave it out, and set the rate of the "
            f"features: Features(rate={rate}), or Features.preset(name, rate={rate}).",
        )
    if features.function and not holds_features(clips):
        return ParsedEffects(augment, [*WAVEFORM_DOMAINS, "features"], "a function gives finished features").suited_to(
            clips
        )
    if holds_features(clips):
        return ParsedEffects(augment, ["features"], "the corpus holds finished features")
    return ParsedEffects(augment, [*WAVEFORM_DOMAINS, "spectrogram", "features"], "audio has no notes").suited_to(clips)


def holds_features(clips: Clips) -> bool:
    return clips.column("rate").distinct() == [0]


def clip_fingerprint(
    task: Examples, features: Features | None, chain: ParsedEffects, columns: ColumnChoice
) -> dict[str, Any]:
    """Options at their defaults are left out, so that more can be added."""
    read = task._graph.nodes(ClipRead)[0]
    options = {"text_from" if name == "between" else name: each for name, each in read.options.changed().items()}
    return {
        "corpus": task._clips.digest(),
        "features": settings_of(features) if features else f"waveform at {read.rate} Hz",
        "augment": chain.fingerprint(),
        "columns": columns_fingerprint(columns),
        **options,
    }
