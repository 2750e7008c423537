"""The events of an `Audio`, moved as its sound was."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wavefeed import checks
from wavefeed.engine.job import Job
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Field, Output, Site
from wavefeed.fields.framed import Framed
from wavefeed.fields.heard_events import FoundEvents, events_heard
from wavefeed.fields.pooled_events import PooledEvents
from wavefeed.fields.sound import Read, sound_at

if TYPE_CHECKING:
    from wavefeed.fields.audio import Audio

CUT_FLAGS = ("has_onset", "has_offset")


class Following(Output):
    """A field that is made of the events of all of an `Audio`'s parts."""

    follows_time = True

    def __init__(
        self, site: Site, audio: Field, name: str, like: Field | None = None, may_lack: bool = False, **how: bool
    ) -> None:
        super().__init__(site)
        self.audio = cast("Audio", audio)
        self.sound = sound_at(site, audio)
        self.name = name
        self._may_lack = checks.flag("may_lack", may_lack) or len(self.sound.reads) > 1
        output = None if like is None else site.output(like, **how)
        if not isinstance(output, Framed | None):
            raise OptionError("like", "must be features or audio, as in like=audio.features(...).")
        self.like = output
        like_reads = {read.field for read in output.sound.reads} if output else set()
        is_its_own = like_reads >= {read.field for read in self.sound.reads}
        if output and (output.sound.is_composed or self.sound.is_composed):  # A scene moves its parts.
            is_its_own = audio in output.audio._lineage() and output.sound.reads == self.sound.reads
        self._followed = output if is_its_own else None

    @cached_property
    def index(self) -> PooledEvents:
        return PooledEvents(
            {read.field: read.readable.events(self.name, may_lack=self._may_lack) for read in self._reads}
        )

    def prepare(self) -> None:
        chains = [*self.sound.all_chains, *(self.like.sound.all_chains + self.like.all_chains if self.like else ())]
        if lost := next(filter(None, (chain.unfollowed() for chain in chains)), None):
            raise WavefeedError(
                f"Effect {lost} moves sound in a way that labels cannot follow. Remove it, or if it is your own, "
                "give it a method label_movement."
            )
        if self.like and not self._followed and any(chain.moves_time() for chain in chains):
            raise OptionError("like", "is of another sound, and effects move the two apart. Give this one's features.")
        self._load()

    def _load(self) -> None:
        self.index  # noqa: B018

    def heard(self, job: Job) -> tuple[FoundEvents, list[Origin]]:
        """With what each of its parts stands for."""
        wanted = self.index.indexes
        origins = [origin for origin in (self._followed or self.sound).origins(job) if origin.audio in wanted]
        return events_heard(self.index, origins), origins

    @cached_property
    def _reads(self) -> Sequence[Read]:
        """Those whose corpus has the events, which noise does not."""
        return [read for read in self.sound.reads if self.name in read.readable.clips.names] or self.sound.reads[:1]


class Events(Following):
    """One that several parts of a mix have is given once."""

    @property
    def suffixes(self) -> Sequence[str]:
        names = [
            "start",
            "end",
            *self.index.values,
            *CUT_FLAGS,
            "label",
            "lengths",
            *["counts"] * self.sound.read.is_listed,
        ]
        return [f"_{name}" for name in names]

    def values(self, job: Job) -> dict[str, Any]:
        (found, origins) = self.heard(job)
        spread = self.sound.read.spread(job)
        if self._may_lack and not any(origin.rows is not None for origin in origins):
            found = _distinct(self.index, found)
        lengths = np.bincount(found.rows, minlength=len(spread.places))
        is_real = np.arange(lengths.max()) < lengths[:, None]
        arrays = dict[str, Any]()
        for name, values in ({"start": found.start, "end": found.end} | _values(self.index, found)).items():
            arrays[f"_{name}"] = np.full(is_real.shape, self.padding.value or 0, values.dtype)
            arrays[f"_{name}"][is_real] = values
        for name in CUT_FLAGS:
            arrays[f"_{name}"] = np.zeros(is_real.shape, bool)
            arrays[f"_{name}"][is_real] = getattr(found, name)
        labels, ends = self.index.labels[self.index.codes[found.numbers]].tolist(), np.cumsum(lengths).tolist()
        by_row = [labels[first:end] for first, end in zip([0, *ends], ends, strict=False)]
        job.lap("labels")
        return spread.shaped(arrays | {"_label": by_row, "_lengths": lengths})


def _values(index: PooledEvents, found: FoundEvents) -> dict[str, Any]:
    values = {name: each[found.numbers] for name, each in index.values.items()}
    values = {name: each.astype(np.float32 if each.dtype.kind == "f" else np.int64) for name, each in values.items()}
    if "pitch" in values:
        values["pitch"] += found.semitones
    return values


def _distinct(index: PooledEvents, found: FoundEvents) -> FoundEvents:
    facts: Any = [
        found.rows,
        found.start.round(6),
        found.end.round(6),
        index.codes[found.numbers],
        *_values(index, found).values(),
    ]
    return found.kept(np.sort(np.unique(np.nan_to_num(facts), axis=1, return_index=True)[1]))


def event_records(arrays: dict[str, Any]) -> list[dict[str, Any]]:
    """A dict for each of one example's events, from the unpadded value of their field."""
    lists = {name: np.asarray(values, object).tolist() for name, values in ({"label": ()} | arrays).items()}
    lists = {name: values for name, values in lists.items() if name not in CUT_FLAGS}
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
