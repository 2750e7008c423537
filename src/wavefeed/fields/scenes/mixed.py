"""The sum of several sounds."""

import functools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.effects.chain import Specs
from wavefeed.effects.ranges import DECIBELS, Range
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.errors import OptionError
from wavefeed.fields.field import Field, Site
from wavefeed.fields.scenes.scene import Copies, Pieces, Placing, Scene, checked_range
from wavefeed.fields.sound import Read, Sound
from wavefeed.limits import MOST_PIECES
from wavefeed.sampling.windows import at_most

_SNR, _COUNT = Range(0, limits=DECIBELS), Range(1, integer=True, limits=(0, MOST_PIECES))


class MixOptions(NamedTuple):
    """`mix` describes them."""

    snr: Any
    times: Any
    place: str
    measure: str
    length: str
    master: Specs


class Mixed(Scene):
    """A part that is itself a plain sum, and has no other use, joins this one's pass."""

    _name = "mix"

    def __init__(self, site: Site, options: MixOptions, recorded: Field | None, *parts: Field) -> None:
        super().__init__(site, parts, options.master, recorded)
        self._snr = None if options.snr is None else checked_range("snr", options.snr, _SNR)
        self._count = checked_range("count", options.times, _COUNT)
        self._is_anywhere = checks.choice("place", options.place, ("start", "random")) == "random"
        self._only_active = checks.choice("measure", options.measure, ("all", "active")) == "active"
        self._follows_first = checks.choice("length", options.length, ("first", "longest")) == "first"
        if self._only_active and self._snr is None:
            raise OptionError("measure", "says how snr is measured. Give snr too.")
        self.ranges = {"mix.count": [self._count]} | ({"mix.snr": [self._snr]} if self._snr else {})
        chosen = str(self._snr), str(self._count), options.place, options.measure, options.length
        self.identity = "mix", *chosen, self._master.fingerprint(), recorded is None

    def runs_on_device(self) -> bool:
        return self._is_plain and not self._master.steps()

    def longest(self) -> Integers:
        parts = self.parts[:1] if self._follows_first else self.parts + self._recorded
        return functools.reduce(np.maximum, (part.longest() for part in parts))

    def planned_lengths(self, job: Job) -> Integers:
        lengths = self.parts[0].planned_lengths(job).copy()
        for number, copies in () if self._follows_first else job.once(self._copies).items():
            np.maximum.at(lengths, copies.heard_in, self.parts[number].planned_lengths(copies.job))
        return at_most(lengths, self.needed)

    def may_crop(self) -> list[Read]:
        first, *others = self.parts
        longer = [part for part in others if self._follows_first and part.longest().max() > first.shortest()]
        return super().may_crop() + [read for part in longer for read in part.reads]

    def own_draws(self, job: Job) -> dict[str, Any]:
        """With a column for each of the others, and for `snr` for each of their copies, if there are several."""
        numbers = range(1, len(self.parts))
        drawn = {"mix.count": np.stack([self._counts(job, number) for number in numbers], axis=1)}
        if self._snr:
            snrs = (np.where(self._taken(job, number), self._snrs(job, number), np.nan) for number in numbers)
            drawn["mix.snr"] = np.hstack(list(snrs))
        return {name: values[:, 0] if values.shape[1] == 1 else values for name, values in drawn.items()}

    def _uncropped_size(self) -> int | None:
        return self.parts[0].size if self._follows_first else None

    @cached_property
    def _is_plain(self) -> bool:
        """Whether each part is there once, as it is, from the start."""
        is_cropped_freely = self._follows_first and any(self._crop_of(part) != "start" for part in self.parts[1:])
        return not (self._snr or self._count != _COUNT or self._is_anywhere or is_cropped_freely)

    def _crop_of(self, part: Sound) -> str:
        return "random" if self._is_anywhere else "start" if part.is_composed else part.read.free_crop

    def _counts(self, job: Job, number: int) -> Integers:
        return self._count.draw(self._dice(job).within(number), "count")

    def _taken(self, job: Job, number: int) -> Any:
        """Rows × the most copies: which of them each row has."""
        return np.arange(int(self._count.highest)) < self._counts(job, number)[:, None]

    def _snrs(self, job: Job, number: int) -> Reals:
        assert self._snr is not None
        return self._snr.draw(self._dice(job).within(number), "snr", int(self._count.highest))

    def _copies(self, job: Job) -> dict[int, Copies]:
        """The first copy is the part itself."""
        if self._count == _COUNT:
            return dict.fromkeys(range(1, len(self.parts)), Copies(job))
        copies = {}
        for number in range(1, len(self.parts)):
            if (taken := self._taken(job, number)).any():
                salts = self._dice(job).within(number).keys("copy", taken.shape[1])
                salts[:, 0] = 0
                copies[number] = self._redrawn(job, number, taken.nonzero()[0], salts[taken])
        return copies

    def _arranged(self, job: Job) -> tuple[list[Pieces], Integers]:
        if self._is_plain:
            return self._from_the_start(job)
        first = self.parts[0].signal(job, self, is_changed=False).cut(self.needed)
        all_copies = job.once(self._copies)
        lengths = first.rows.lengths.copy()
        own_lengths = {number: self._lengths_of(number, each) for number, each in all_copies.items()}
        for number, copies in () if self._follows_first else all_copies.items():
            np.maximum.at(lengths, copies.heard_in, own_lengths[number])
        pieces = [self._whole(0, first)]
        for number, copies in all_copies.items():
            placing = self._placing(job, number, own_lengths[number], lengths[copies.heard_in])
            pieces.append(self._laid(number, copies, placing))
        pieces += [self._whole(len(self.parts), each.signal(job, self, is_changed=False)) for each in self._recorded]
        return pieces, lengths

    def _placing(self, job: Job, number: int, own: Integers, room: Integers) -> Placing:
        """Places are drawn for the mix's own size, even where later effects need more of it."""
        taken = self._taken(job, number)
        crop = self._crop_of(self.parts[number])
        spare = at_most(room, self.size) - at_most(own, self.parts[number].size)
        steps = np.abs(spare) // 2 * (crop == "center")
        if crop == "random":
            shares = self._dice(job).within(number).uniform("place", taken.shape[1])[taken]
            steps = (shares * (np.abs(spare) + 1)).astype(np.int64)
        offsets = steps * (spare > 0) * self._is_anywhere
        counts = np.minimum(own, room - offsets)
        skips = np.minimum(steps * (spare < 0), own - counts)
        return Placing(offsets, skips, counts, self._snrs(job, number)[taken] if self._snr else None)

    def _from_the_start(self, job: Job) -> tuple[list[Pieces], Integers]:
        by_part, lengths = self._summands(job)
        return [self._whole(number, signal) for number, own in enumerate(by_part) for signal in own], lengths

    def _summands(self, job: Job) -> tuple[list[list[Signal]], Integers]:
        """Those of each part, and the lengths of the mix."""
        for sound in self._sounds:
            sound.made(job)
        by_part = [
            [signal for own in part._summands(job)[0] for signal in own]
            if isinstance(part, Mixed) and part._joins_its_reader
            else [part.signal(job, self, is_changed=False).cut(self.needed)]
            for part in (*self.parts, *self._recorded)
        ]
        deciding = by_part[:1] if self._follows_first else by_part
        lengths = np.maximum.reduce([signal.rows.lengths for own in deciding for signal in own])
        for own in by_part[1:] if self._follows_first else ():
            for signal in own:
                signal.cut(lengths)
        return by_part, lengths

    @cached_property
    def _sounds(self) -> list[Sound]:
        """All that its pass sums, in the order in which they were written. `explain` lists them so."""
        sounds: list[Sound] = []
        for part in (*self.parts, *self._recorded):
            sounds += part._sounds if isinstance(part, Mixed) and part._joins_its_reader else [part]
        return sorted(sounds, key=lambda sound: sound.field._serial)

    @cached_property
    def _joins_its_reader(self) -> bool:
        has_other_use = len(self.readers) > 1 or self.is_watched
        return self._is_plain and not (has_other_use or self._recorded or self._master.steps())
