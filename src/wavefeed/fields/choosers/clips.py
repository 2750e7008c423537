"""The chooser of `Audio`: a clip for each example, and a crop of it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.corpus.audio_columns import ColumnClips, clips_in_column
from wavefeed.effects.loudness import Loudness
from wavefeed.engine.job import Job
from wavefeed.engine.spread import Spread
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.choosers.crops import AroundEvents, Crops, Slides, WithinEvents, on_grid, shared_rate
from wavefeed.fields.choosers.drawing import RowDrawer
from wavefeed.fields.choosers.loudness import Tried, margins, until_loud
from wavefeed.fields.choosers.options import AudioOptions
from wavefeed.fields.field import Site
from wavefeed.fields.sound import Picks, Read, SummedCuts, sound_at
from wavefeed.fields.sources import ClipSource, Decoding, features_are_no_audio, own_rate, refuse_rows_without_audio
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Cuts, Windows, at_most

_MOST_CROPS = 11  # That are tried for one that is loud enough.
_MOST_ITEMS = 1 << 16  # Listed clips have draws of their own up to this many for an example.


class ClipRead(Read):
    """Nothing is worked out until a field needs it, so that text and columns alone need no sample rate."""

    _crop_step = 1  # Crops start at multiples of this.

    def __init__(self, site: Site, options: AudioOptions) -> None:
        super().__init__(site)
        self.options = options = options.checked()
        self._graph = site.graph
        self._examples = site.graph.catalogue
        self._anchor = None if options.of is None else sound_at(site, options.of).read
        self.is_own = options.is_own
        self.is_mono = options.channels == 1
        self.views = options.views
        self.is_looped, self.is_cut_to_shortest = options.pad == "repeat", options.pad == "shortest"
        self.is_whole = not (options.seconds or options.mixup or self.is_cut_to_shortest)
        self.free_crop = "start" if options.is_own or options.column or options.seconds else options.crop
        self._is_room = site.is_room
        self._given: Catalogue | None = None
        if options.source is not None:
            self._given = self._examples.for_any(self.field, lambda: Catalogue.of_audio(options.source))
        corpus = self._given and (len(self._given.clips), self._given.clips.column("id")[0])
        self.identity = "audio", sorted(options.changed().items()), corpus

    @cached_property
    def catalogue(self) -> Catalogue:
        if self.options.column:
            return self._listed[0]
        if self._given is not None and self._given.clips is not self._examples.whole:
            return self._given
        return self._anchor.catalogue if self._anchor and self._given is None else self._examples

    @cached_property
    def is_listed(self) -> bool:  # type: ignore[override]
        if self.options.column:
            return self._listed[1].counts is not None
        return self._anchor is not None and self._anchor.is_listed

    @cached_property
    def source(self) -> ClipSource:
        options = self.options
        graph = self._graph
        clips = self.catalogue.clips
        holds_features = clips.column("rate")[0] == 0
        if holds_features and (options.seconds or options.input_rate or options.trim_db):
            raise features_are_no_audio("Remove seconds, input_rate and trim_db.")
        whole = self._examples.whole
        rate = options.rate or graph.rate or (not whole.lacks_audio().all() and own_rate(whole)) or own_rate(clips)
        channels = tuple(options.channels) if isinstance(options.channels, list) else options.channels
        if self._is_room and channels == 1:
            channels = (0,)
        features = graph.features if holds_features else None
        decoding = Decoding(rate, channels, options.input_rate, options.trim_db, features, graph.is_one_of_rates)
        return self.catalogue.source(decoding)

    @cached_property
    def crops(self) -> Crops:
        options = self.options
        source = self.source
        by_second = self.options.by == "second"
        if options.hop_seconds and self.size:
            return Slides(source, self.size, max(1, round(options.hop_seconds * source.rate)))
        if marks := options.around or options.within:
            kind = AroundEvents if options.around else WithinEvents
            return kind(source, self.size, self.catalogue.events(marks, may_lack=True), by_second=by_second)
        return Crops(source, self.size, by_second=by_second)

    @property
    def windows(self) -> Windows | None:
        """How many examples each of the task's clips gives, if it decides that."""
        return self.crops.windows if self.is_own and self.options.seconds else None

    def limits(self) -> dict[str, Any]:
        is_measured = self.readers or self.options.changed()
        return self._unusable() if self.is_own and is_measured else {}

    def prepare(self) -> None:
        if self.options.column and not self._is_usable[rows := self._listed[1].rows].all():
            clip = self.catalogue.clips.describe(int(rows[self._is_usable[rows].argmin()]))
            raise WavefeedError(f"{clip}: is empty, or outside the Audio's limits. Filter out the rows that name it.")
        if not self.is_own and not self.options.column:
            anchors = self._anchor.pickable_rows() if self._anchor else np.arange(len(self._examples.clips))
            self._drawer.refuse_lonely(anchors)
        if self.options.mixup:
            self._refuse_lone_example()
        if self.options.least_db is not None:
            refuse_rows_without_audio(self.catalogue.clips)
        if self.options.min_lufs is not None:
            Loudness()._prepare(int(self.rate))

    def pickable_rows(self) -> Integers:
        return self._listed[1].rows if self.options.column else np.flatnonzero(self._is_usable)

    def by_example(self, by_clip: Any) -> Any:
        if not self.options.column:
            return super().by_example(by_clip)
        _, rows, counts = self._listed[1]
        own = np.broadcast_to(by_clip, len(self.source.lengths))[rows]
        return own if counts is None else np.diff(np.append(0, own.cumsum())[np.append(0, counts.counts.cumsum())])

    def usable_lengths(self) -> Integers:
        return self.source.lengths if self.is_own else self.source.lengths * self._is_usable

    def longest(self) -> Integers:
        lengths = self.usable_lengths() if self.size is None else np.full_like(self.source.lengths, self.size)
        return lengths if self.is_own and not self.options.mixup else lengths.max(keepdims=True)

    def picks(self, job: Job) -> Picks:
        if self.options.column:
            return self._named(job)
        anchors = job.once(self._anchor.picks) if self._anchor else Picks(*job.located, Spread.of(job))
        if self.is_own:
            return anchors
        return Picks(*self._drawer.draw(anchors.rows, self._dice(job, anchors), job.neighbours), anchors.spread)

    def partners(self, job: Job) -> Picks:
        """The clips that mixup adds. Call it through `job.once`."""
        own = job.once(self.picks)
        spread = replace(own.spread, dice=own.spread.dice.within("partner"))
        return Picks(
            *self._partner_drawer.draw(own.rows, spread.dice_in(self.scope.names, job), job.neighbours), spread
        )

    def weighted_rows(self, job: Job) -> list[tuple[Integers, Any]]:
        own = job.once(self.picks)
        if not self.options.mixup:
            return [(own.rows, None)]
        import scipy.special  # Slow to import.

        shares = scipy.special.betaincinv(self.options.mixup, self.options.mixup, self._dice(job, own).uniform("mixup"))
        shares[self._dice(job, own).uniform("is mixed") >= self.options.mixup_share] = 1
        return [(own.rows, shares), (job.once(self.partners).rows, 1 - shares)]

    def planned(self, job: Job) -> list[Integers]:
        return [rows for rows, _ in job.once(self.weighted_rows)]

    def parts(self, job: Job) -> list[SummedCuts]:
        picked = [job.once(self.picks), *([job.once(self.partners)] if self.options.mixup else [])]
        count = self.needed
        if self.is_cut_to_shortest:
            shortest = min(int(self.source.lengths[picks.rows].min()) for picks in picked)
            count = min(count or shortest, shortest)
        parts = []
        for picks, (_, shares) in zip(picked, job.once(self.weighted_rows), strict=True):
            part = (
                SummedCuts(self._cuts(job, picks, count, 0))
                if self.options.least_db is None
                else self._loud(job, picks, count)
            )
            parts.append(part._replace(shares=None if shares is None else np.repeat(shares, self.views)))
        if self.options.mixup_share < 1:  # A partner that is not heard adds no length and no events.
            partner = parts[1]
            is_heard = parts[1].shares != 0
            parts[1] = SummedCuts(partner.cuts._replace(counts=partner.cuts.counts * is_heard), None, partner.shares)
        return parts

    def _explained(self, job: Job, row: int) -> list[dict[str, Any]]:
        own, *partners = job.once(self.parts)
        facts = self._clip_facts(own.cuts, row)
        if own.shares is not None:
            facts |= {"partner": self._clip_facts(partners[0].cuts, row), "share": float(own.shares[row])}
        return [facts]

    def _dice(self, job: Job, picks: Picks) -> Dice:
        return picks.spread.dice_in(self.scope.names, job)

    def _crop_dice(self, dice: Dice, view: int, attempt: int) -> Dice:
        return dice.within("view", view, attempt)

    def _drawn_size(self, count: int | None) -> int | None:
        """What starts are drawn for. It is not what effects need, so that a new field moves no other's crop."""
        return min(self.size, count) if self.size and count else count

    def _cuts(self, job: Job, picks: Picks, count: int | None, attempt: int) -> Cuts:
        """Up to `count` samples for each view of each pick."""
        if count is None and self.views == 1:  # Whole clips.
            return Cuts(picks.rows, self.source.firsts(picks.rows), self.source.lengths[picks.rows])
        dice = self._dice(job, picks)
        views = [self._view(picks, count, self._crop_dice(dice, view, attempt)) for view in range(self.views)]
        if len(views) == 1:
            return views[0]
        return Cuts(*(np.stack(by_view, axis=1).ravel() for by_view in zip(*views, strict=True)))

    def _view(self, picks: Picks, count: int | None, dice: Dice) -> Cuts:
        first, stop, earliest, latest = self.crops.bounds(picks.rows, picks.windows, dice, self._drawn_size(count))
        spare_steps = (latest - earliest) // self._crop_step
        if count and self.options.crop == "random":
            steps = (dice.uniform("crop") * (spare_steps + 1)).astype(np.int64)
        else:
            steps = spare_steps // 2 * (self.options.crop == "center")
        counts = at_most(stop - first, count)
        starts = np.minimum(earliest + steps * self._crop_step, stop - counts)
        if self._grid:
            starts = on_grid(starts, np.minimum(earliest, starts), np.minimum(latest, stop - counts), self._grid)
        return Cuts(picks.rows, starts, counts)

    @cached_property
    def _grid(self) -> float | None:
        """The samples between the moments at which a frame of each array in time begins."""
        rates = self._graph.grids.get(self.field)
        return self.rate / shared_rate(rates) if rates else None

    def _loud(self, job: Job, picks: Picks, count: int | None) -> SummedCuts:
        source = self.source
        buffers = job.buffers.of(self.key)
        least_db = self.options.least_db or 0.0
        clips, places = np.repeat(picks.rows, self.views), np.repeat(picks.spread.places, self.views)

        def attempt(number: int, rows: Integers) -> Tried:
            cuts = Cuts(*(each[rows] for each in self._cuts(job, picks, count, number)))
            spans = source.locate(job, cuts, places[rows], buffers)
            levels = margins(source, [spans], self.size, least_db, self.options.min_dbfs is None, buffers)
            levels[cuts.counts >= source.lengths[cuts.rows]] = np.inf  # A whole clip has no other crop.
            return Tried(np.stack([cuts.starts, cuts.counts], axis=1), [spans], levels)

        best = until_loud(attempt, len(clips), _MOST_CROPS)
        return SummedCuts(Cuts(clips, *best.choices.T.copy()), best.spans[0])

    def _unusable(self) -> dict[str, Any]:
        options = self.options
        seconds = self.source.lengths / self.source.rate
        return {
            "empty": seconds == 0,
            "min_seconds": seconds < (options.min_seconds or 0),
            "max_seconds": seconds > (math.inf if options.max_seconds is None else options.max_seconds),
            "no events": self.crops.usable_lengths() == 0,
        }

    @cached_property
    def _is_usable(self) -> Any:
        return ~np.logical_or.reduce(list(self._unusable().values()))

    def _new_drawer(self, relation: str, column: str | None, anchors: Catalogue) -> RowDrawer:
        weights = self._is_usable * (1 if self.crops.windows is None else self.crops.windows.counts)
        return RowDrawer(self.catalogue.clips, weights, relation, column, anchors.clips, self._examples.clips)

    @cached_property
    def _drawer(self) -> RowDrawer:
        same, other = self.options.same, self.options.other
        anchors = self._anchor.catalogue if self._anchor else self._examples
        return self._new_drawer("same" if same else "other" if other else "any", same or other, anchors)

    @cached_property
    def _partner_drawer(self) -> RowDrawer:
        return self._new_drawer("same", None, self.catalogue)

    def _refuse_lone_example(self) -> None:
        if self._is_usable.sum() < 2:
            raise OptionError("mixup", "needs another clip to mix with, but the corpus gives only one.")

    @cached_property
    def _listed(self) -> tuple[Catalogue, ColumnClips]:
        def listed() -> tuple[Catalogue, ColumnClips]:
            among = self._given.clips if self._given else self._examples.whole
            named = clips_in_column(self._examples.clips, str(self.options.column), among)
            return Catalogue(named.clips), named

        return self._examples.for_these(("column", self.options.column, self._given), listed)

    def _named(self, job: Job) -> Picks:
        named = self._listed[1]
        examples = job.located[0]
        if named.counts is None:
            return Picks(named.rows[examples], np.zeros_like(examples), Spread.of(job))
        wanted = Windows(named.counts.counts[examples])
        places, items = wanted.locate(np.arange(wanted.total))
        rows = named.rows[named.counts.firsts(examples)[places] + items]
        if not wanted.total:
            rows = named.rows[:1]
            places = np.zeros(1, np.int64)
            items = np.zeros(1, np.int64)
        dice = replace(job.dice, examples=job.dice.examples[places] * _MOST_ITEMS + items)
        return Picks(rows, np.zeros_like(rows), Spread(dice, places, wanted.counts))
