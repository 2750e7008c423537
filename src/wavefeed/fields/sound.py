"""What every bound `Audio` can do, and the one that reads its samples."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.spans import Spans
from wavefeed.effects.chain import ParsedEffects, Step
from wavefeed.effects.effect import DOMAINS
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.spread import Spread
from wavefeed.engine.time_map import Origin, TimeMap
from wavefeed.errors import WavefeedError
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.field import Field, Node, Site
from wavefeed.fields.sources import ClipSource
from wavefeed.sampling.windows import Cuts


class Sound(Node, ABC):
    """Audio that other fields are derived from.

    Attributes:
        reads: All that it is made of. Its columns and text are those of the first.
        is_watched: Whether some field needs its draws, lengths or origins, apart from its readers.
        is_composed: Whether a row may hold several clips.
        makers: The scenes and rooms on its way that have draws of their own, the latest first.
    """

    is_watched = is_composed = False
    makers: Sequence["Sound"] = ()
    reads: Sequence["Read"]

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._shrinks = site.shrinks

    @property
    def read(self) -> "Read":
        return self.reads[0]

    @property
    def rate(self) -> float:
        return self.read.source.rate

    @property
    def channels(self) -> int:
        return max(read.source.channels for read in self.reads)

    @cached_property
    def size(self) -> int | None:
        """The samples that every row is cropped or filled to."""
        seconds = self.field._seconds
        return max(1, round(seconds * self.rate)) if seconds else self._uncropped_size()

    @cached_property
    def needed(self) -> int | None:
        """How many samples are sure to leave `size` after later effects."""
        needed = self.size
        for factor in reversed(self._shrinks):
            needed = needed and math.ceil(needed / factor)
        return needed

    @abstractmethod
    def longest(self) -> Integers:
        """The most samples that each of the task's clips can give, or one figure for all."""

    @abstractmethod
    def planned_lengths(self, job: Job) -> Integers:
        """Without making it. They are exact, unless a user's effect changes lengths, and then they are the most."""

    @abstractmethod
    def _make(self, job: Job) -> Signal: ...

    def _uncropped_size(self) -> int | None:
        """The samples that every row is filled to, though none is cropped."""
        return None

    def shortest(self) -> int:
        """No row has fewer samples."""
        lengths = self.read.usable_lengths()
        stretches = (min(1, effect.min_stretch) for chain in self.chains for effect, _ in chain.steps())
        least = int(max(lengths[lengths > 0].min(), self.read.looped_to) * math.prod(stretches))
        return min(least, self.size or least)

    def may_crop(self) -> list["Read"]:
        """The reads of which some clip may not be heard whole."""
        is_too_long = self.size is not None and self.uncropped().max() > self.size
        return [self.read] if is_too_long or self.read.is_cut_to_shortest else []

    def own_draws(self, job: Job) -> dict[str, Any]:
        """By the names that `Audio.drawn` takes, which are those of its `ranges`."""
        return {}

    def made(self, job: Job) -> Signal:
        """Only for its lengths, draws and origins. Its rows belong to its readers."""
        return job.once(self._made)

    def origins(self, job: Job) -> Sequence[Origin]:
        return self.made(job).origins

    def signal(self, job: Job, reader: Node, steps: Sequence[Step] = (), *, is_changed: bool) -> Signal:
        """For one of its readers, which says whether it is going to change the samples."""
        signal = self.made(job)
        if self._is_shared and (is_changed or signal.stored):
            signal = signal.branch()
        return signal.taken_on(reader.scope, steps, may_upload=job.device is not None and reader.may_upload)

    def refuse_cropped_text(self, later: Sequence[ParsedEffects] = (), least_samples: Integers | int = 0) -> None:
        """For audio with a transcript, which no longer fits once a part is cut off."""
        if self.read.is_cut_to_shortest:
            raise WavefeedError('pad="shortest" crops clips, which would not match their text. Leave the text out.')
        if self.size and (longest := self.uncropped(later, least_samples)).max() > self.size:
            raise WavefeedError(
                f"{self.read.source.clips.describe(int(longest.argmax()))}: can last {longest.max() / self.rate:.2f} "
                f"s, and a crop to the task's {self.size / self.rate:g} seconds would not match its text. Leave long "
                "clips out with max_seconds (allowing for effects that slow them), or leave the text out."
            )

    def uncropped(self, later: Sequence[ParsedEffects] = (), least_samples: Integers | int = 0) -> Integers:
        """The samples that each clip which it may read could come to, if it were not cropped."""
        lengths = self.read.usable_lengths()
        for chain in (*self.chains, *later):
            lengths = chain.longest(lengths, *DOMAINS)
        return np.maximum(lengths, least_samples)

    @cached_property
    def _is_shared(self) -> bool:
        return len(self.readers) > 1

    def _made(self, job: Job) -> Signal:
        signal = self._make(job)
        return signal.shared() if self._is_shared else signal


class Derived(Sound):
    """Another sound, changed."""

    def __init__(self, site: Site, audio: Field, shrinks: tuple[float, ...] = ()) -> None:
        super().__init__(site)
        self._before = before = sound_at(site, audio, self, (*shrinks, *site.shrinks))
        self.reads, self.chains = before.reads, before.chains
        self.makers, self.is_composed = before.makers, before.is_composed

    @property
    def channels(self) -> int:
        return self._before.channels

    @property
    def all_chains(self) -> list[ParsedEffects]:
        return self._before.all_chains

    def longest(self) -> Integers:
        return self._before.longest()

    def planned_lengths(self, job: Job) -> Integers:
        return self._before.planned_lengths(job)

    def may_crop(self) -> list["Read"]:
        return super().may_crop() + self._before.may_crop()

    def _uncropped_size(self) -> int | None:
        return self._before.size


def sound_at(
    site: Site, audio: Any, reader: Node | None = None, shrinks: tuple[float, ...] = (), *, is_room: bool = False
) -> Sound:
    """Bind an `Audio`. A `reader` is going to use its samples."""
    if not isinstance(audio, Field) or not issubclass(audio._kind, Sound):
        raise WavefeedError(f"An Audio is needed here, not {audio!r:.80}.")
    sound = site.graph.node(audio, site.key, shrinks, is_room or site.is_room)
    assert isinstance(sound, Sound)
    if reader is None:
        sound.is_watched = True
    else:
        sound.readers.append(reader)
    return sound


class Picks(NamedTuple):
    """The clips of one batch: their `rows` in a catalogue, and which of its windows each takes."""

    rows: Integers
    windows: Integers
    spread: Spread


class SummedCuts(NamedTuple):
    """Cuts that are summed with others into rows. They have `spans` if choosing them took reading them."""

    cuts: Cuts
    spans: Spans | None = None
    shares: Reals | None = None


class Read(Sound):
    """Samples from a corpus. A subclass is a *chooser*: it says which clips, and which part of each.

    Attributes:
        is_own: Whether the clips are the examples' own, so that it has a figure for each of the task's clips.
        is_mono: Whether the user asked for one channel, so that features have no axis for channels.
        is_listed: Whether an example has any number of clips.
        is_whole: Whether each row is just one whole clip.
        free_crop: Where a mix crops a clip that is too long: `start`, or for a drawn one its option `crop`.
    """

    is_own = is_mono = is_listed = is_looped = is_cut_to_shortest = is_whole = False
    free_crop = "start"
    views = 1

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.reads = [self]

    @property
    @abstractmethod
    def source(self) -> ClipSource: ...

    @property
    @abstractmethod
    def catalogue(self) -> Catalogue:
        """Where the columns of its `picks` are."""

    @property
    def readable(self) -> Catalogue:
        """Where the events of the clips that it reads are."""
        return self.catalogue

    @abstractmethod
    def picks(self, job: Job) -> Picks:
        """Call it through `job.once`, like `parts`."""

    @abstractmethod
    def planned(self, job: Job) -> list[Integers]:
        """The source's rows that a batch is going to read, as far as that is known without reading."""

    @abstractmethod
    def parts(self, job: Job) -> list[SummedCuts]: ...

    @abstractmethod
    def _explained(self, job: Job, row: int) -> list[dict[str, Any]]: ...

    @property
    def looped_to(self) -> int:
        """Short cuts are looped before their effects, so that those do not repeat too."""
        return (self.needed or 0) * self.is_looped

    def by_example(self, by_clip: Any) -> Any:
        """The most that a figure for each clip of its source can add up to for each of the task's clips."""
        return by_clip if self.is_own else np.max(by_clip, keepdims=True)

    def pickable_rows(self) -> Integers:
        return np.arange(len(self.catalogue.clips))

    def weighted_rows(self, job: Job) -> list[tuple[Integers, Any]]:
        """The catalogue's rows that labels come from, each with its shares if there is mixup."""
        return [(job.once(self.picks).rows, None)]

    def usable_lengths(self) -> Integers:
        """Of the source's clips, with 0 for those that it never reads."""
        return self.source.lengths

    def spread(self, job: Job) -> Spread:
        return job.once(self.picks).spread.in_views(self.views)

    def origins(self, job: Job) -> Sequence[Origin]:
        return job.once(self._origins)

    def _origins(self, job: Job) -> Sequence[Origin]:
        parts = job.once(self.parts)
        rate = self.rate
        for row, notes, labels in self.spread(job).explained(job):
            reads = [{**self.scope.labels, **labels, **facts} for facts in self._explained(job, row)]
            if self.scope.labels or labels:
                notes.setdefault("reads", []).extend(reads)
            else:
                notes.update(*reads)
        time = TimeMap(last_seconds=self.planned_lengths(job) / rate if job.follows_time else math.inf)
        return [
            Origin(self.field, self.source.clips, cuts, time, rate, self.is_looped, share) for cuts, _, share in parts
        ]

    def planned_lengths(self, job: Job) -> Integers:
        return np.asarray(
            np.maximum.reduce([part.cuts.counts for part in job.once(self.parts)], initial=self.looped_to)
        )

    def window(self, job: Job, skips: Integers, counts: Integers) -> Signal:
        """Only this part of each row, for one that `is_whole`. Its origins are still those of the whole."""
        cuts = job.once(self.parts)[0].cuts
        return self._signal_of(job, [SummedCuts(Cuts(cuts.rows, cuts.starts + skips, counts))])

    def _make(self, job: Job) -> Signal:
        return self._signal_of(job, job.once(self.parts))

    def _signal_of(self, job: Job, parts: list[SummedCuts]) -> Signal:
        source = self.source
        spread = self.spread(job)
        buffers = job.buffers.of(self.key)
        stored = []
        for cuts, spans, shares in parts:
            stored.append(spans or source.locate(job, cuts, spread.places, buffers))
            if shares is not None:
                stored[-1].records["scale"] *= shares
        rows = source.read(stored, buffers, self.looped_to)
        job.tally.audio_seconds = max(job.tally.audio_seconds, float(rows.lengths.sum()) / rows.rate)
        is_as_stored = source.picks is None and not self.is_looped
        return Signal(job, rows, spread, self.origins(job)).done("read", rows, stored if is_as_stored else ())

    def _clip_facts(self, cuts: Cuts, row: int) -> dict[str, Any]:
        clip = {name: self.source.clips.column(name)[cuts.rows[row]] for name in ("id", "path")}
        return clip | {"start": int(cuts.starts[row]), "frames": int(cuts.counts[row])}
