"""The labels stage: the keys that `events` and `rolls` add to a batch."""

import functools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.corpus.events.index import EventIndex
from wavefeed.effects.chain import Chain
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.pipeline.heard_events import Found, Origin, events_heard
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.rolls import Frames, Roll
from wavefeed.stores.clips import Clips

EventChoice = str | Sequence[str] | None
RollChoice = Mapping[str, Sequence[Any] | int] | None


class TimedLabels:
    """With `of_stems`, rows may lack events, and one that several stems have is given once. Exports need the first."""

    def __init__(
        self,
        clips: Clips,
        events: EventChoice,
        rolls: RollChoice,
        chains: Iterable[Chain],
        taken_keys: Collection[str] = (),
        *,
        of_stems: bool = False,
        roll_rate: float = 0.0,
    ) -> None:
        if not isinstance(events, str | list | tuple | None):
            raise OptionError("events", f'must be a list of names, as in ["words"], not {events!r}.')
        if not isinstance(rolls, Mapping | None):
            raise OptionError("rolls", f'must map events to their classes, as in {{"speakers": 4}}, not {rolls!r}.')
        self._listed, self._of_stems = [events] if isinstance(events, str) else list(events or ()), of_stems
        self.roll_rate = roll_rate
        self.names = list(dict.fromkeys([*self._listed, *(rolls or ())]))
        if self.names and (lost := next(filter(None, (chain.unfollowed() for chain in chains)), None)):
            raise WavefeedError(
                f"Effect {lost} moves sound in a way that labels cannot follow. Remove it, or if it is your own, "
                "give it a method label_movement."
            )
        self.indexes = {name: EventIndex(clips, name, may_lack=of_stems) for name in self.names}
        self.rolls = {name: Roll(self.indexes[name], classes) for name, classes in (rolls or {}).items()}
        fields = {name: ["start", "end", "label", "lengths", *self.indexes[name].values] for name in self._listed}
        self.keys = {f"{name}_{field}" for name in fields for field in fields[name]}
        self.keys.update(key for roll in self.rolls.values() for key in roll.keys)
        if clashes := self.keys.intersection(taken_keys):
            raise WavefeedError(f"Batches have a key {min(clashes)!r} already. Give the events another name.")

    def __bool__(self) -> bool:
        return bool(self.names)

    def fingerprint(self) -> dict[str, Any]:
        rolls = {name: roll.fingerprint for name, roll in self.rolls.items()}
        return {name: value for name, value in (("events", self._listed), ("rolls", rolls)) if value}

    def batch(
        self, job: Job, origins: Sequence[Origin], frames: Frames | None = None, shares: list[Reals] | None = None
    ) -> Batch:
        batch: Batch = {}
        for name, index in self.indexes.items():
            found = events_heard(index, origins)
            if name in self._listed or job.request.plain:
                batch |= _listing(
                    index, _distinct(index, found) if self._of_stems else found, len(origins[0].cuts.rows)
                )
            if name in self.rolls and frames is not None:
                batch |= self.rolls[name].batch(found, frames, shares, job)
        job.lap("labels")
        return batch

    def of_row(self, batch: Batch, place: tuple[int, ...]) -> dict[str, list[dict[str, Any]]]:
        """A dict for each event of a row, or of a row's view, by the events' name."""
        found = {}
        for name, index in self.indexes.items():
            fields = {field: batch[f"{name}_{field}"][place].tolist() for field in ("start", "end", *index.values)}
            labels = functools.reduce(operator.getitem, place, batch[f"{name}_label"])
            found[name] = [
                {"label": label} | {field: fields[field][at] for field in fields} for at, label in enumerate(labels)
            ]
        return found

    def listed(self, origins: Sequence[Origin]) -> Batch:
        """The keys of `events` alone, outside a loader."""
        rows = len(origins[0].cuts.rows)
        listings = (_listing(index, events_heard(index, origins), rows) for index in self.indexes.values())
        return {key: values for listing in listings for key, values in listing.items()}


def _values(index: EventIndex, found: Found) -> dict[str, Any]:
    values = {name: each[found.numbers] for name, each in index.values.items()}
    values = {name: each.astype(np.float32 if each.dtype.kind == "f" else np.int64) for name, each in values.items()}
    if "pitch" in values:
        values["pitch"] += found.semitones
    return values


def _distinct(index: EventIndex, found: Found) -> Found:
    facts: Any = [
        found.rows,
        found.start.round(6),
        found.end.round(6),
        index.codes[found.numbers],
        *_values(index, found).values(),
    ]
    return found.kept(np.sort(np.unique(np.nan_to_num(facts), axis=1, return_index=True)[1]))


def _listing(index: EventIndex, found: Found, rows: int) -> Batch:
    """Rows × events, padded with 0."""
    lengths = np.bincount(found.rows, minlength=rows)
    is_real, batch = np.arange(lengths.max()) < lengths[:, None], {}
    for name, values in ({"start": found.start, "end": found.end} | _values(index, found)).items():
        batch[name] = np.zeros(is_real.shape, values.dtype)
        batch[name][is_real] = values
    labels, ends = index.labels[index.codes[found.numbers]].tolist(), np.cumsum(lengths).tolist()
    lists = {"label": [labels[first:end] for first, end in zip([0, *ends], ends, strict=False)], "lengths": lengths}
    return {f"{index.name}_{name}": values for name, values in (batch | lists).items()}
