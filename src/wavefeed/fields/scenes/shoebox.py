"""A simulated room, drawn anew for each example."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.image_sources import SOUND_METRES_PER_SECOND, decay_seconds, simulate
from wavefeed.dsp.row_kernels import Pending, RowMemory
from wavefeed.dsp.rows import Rows
from wavefeed.effects.ranges import Range
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.spread import Spread
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError
from wavefeed.fields.choosers.clips import ClipRead
from wavefeed.fields.choosers.options import AudioOptions
from wavefeed.fields.field import Site
from wavefeed.fields.scenes.scene import checked_range
from wavefeed.fields.sound import Picks, sound_at
from wavefeed.limits import MOST_CHANNELS, MOST_RESPONSE_SECONDS
from wavefeed.sampling.keys import Dice

_SIDE, _PLACE, _ABSORPTION = Range(5, limits=(1, 100)), Range(0, limits=(0, 100)), Range(0.5, limits=(0.01, 1))
_WALL_METRES = 0.5  # What drawn places keep clear of, where the room allows.
_DECAYS = 1.5  # A response lasts that many of Eyring's times.
_LEAST_TAIL_SECONDS = 0.01


class RoomOptions(NamedTuple):
    """`shoebox` describes them."""

    size: Any
    absorption: Any
    microphones: Any
    position: Any
    source: Any
    rate: int | None


class _Drawn(NamedTuple):
    """In metres, for each row."""

    size: Reals
    absorption: Reals
    position: Reals
    source: Reals


class Shoebox(ClipRead):
    """It reads nothing. Its columns, and its rate unless it has one, are the example's own."""

    def __init__(self, site: Site, options: RoomOptions) -> None:
        other = None if site.field._anchor is None else sound_at(site, site.field._anchor)
        if not isinstance(other, Shoebox | None):
            raise OptionError("like", "must be another shoebox.")
        self._walls: Shoebox = other._walls if other else self
        self._options: RoomOptions = other._options._replace(source=options.source) if other else options
        super().__init__(site, AudioOptions(rate=self._options.rate))
        self.is_own = self.is_whole = False
        self.makers = [self]
        self._offsets = _checked_offsets(self._options.microphones)
        self._size = _checked_point("size", self._options.size, _SIDE)
        self._position, self._source = (
            [] if (point := getattr(self._options, name)) is None else _checked_point(name, point, _PLACE)
            for name in ("position", "source")
        )
        self._absorption = checked_range("absorption", self._options.absorption, _ABSORPTION)
        ranges = self._size, [self._absorption], self._position, self._source
        self.ranges = {f"shoebox.{name}": each for name, each in zip(_Drawn._fields, ranges, strict=True)}
        self.identity = "shoebox", [list(map(str, each)) for each in ranges], self._offsets.tolist(), self._options.rate

    @property
    def channels(self) -> int:
        return len(self._offsets)

    def prepare(self) -> None:
        for axis, side in enumerate(self._size):
            low = self._offsets[:, axis].min()
            high = self._offsets[:, axis].max()
            own = self._position[axis] if self._position else Range(-low)
            if own.lowest + low < 0 or own.highest + high > side.lowest:
                raise OptionError("microphones", "may lie outside the room. Check their position, in metres.")
            if self._source and self._source[axis].highest > side.lowest:
                raise OptionError("source", "may lie outside the room. Check it, in metres.")

    def longest(self) -> Integers:
        size = np.array([[side.highest for side in self._size]])
        return self._lengths(size, np.array([self._absorption.lowest]))

    def picks(self, job: Job) -> Picks:
        return Picks(*job.located, Spread.of(job))

    def planned(self, job: Job) -> list[Integers]:
        return [np.empty(0, np.int64)]

    def planned_lengths(self, job: Job) -> Integers:
        return self._lengths(*job.once(self._drawn)[:2])

    def origins(self, job: Job) -> Sequence[Origin]:
        return []

    def own_draws(self, job: Job) -> dict[str, Any]:
        return dict(zip(self.ranges, job.once(self._drawn), strict=True))

    def directs(self, job: Job) -> Integers:
        """The sample at which the direct sound reaches the first microphone. Reflections that meet can be louder."""
        drawn = job.once(self._drawn)
        metres = np.linalg.norm(drawn.position + self._offsets[0] - drawn.source, axis=1)
        return np.asarray(np.rint(metres / SOUND_METRES_PER_SECOND * self.rate), np.int64)

    def _lengths(self, size: Reals, absorption: Reals) -> Integers:
        travel = np.linalg.norm(size, axis=1) / SOUND_METRES_PER_SECOND
        seconds = travel + np.maximum(_DECAYS * decay_seconds(size, absorption), _LEAST_TAIL_SECONDS)
        return np.asarray(np.minimum(seconds, MOST_RESPONSE_SECONDS) * self.rate, np.int64)

    def _drawn(self, job: Job) -> _Drawn:
        dice = self.spread(job).dice_in(self.scope.names, job)
        if self._walls is self:
            size = _point(self._size, dice, "size")
            absorption = self._absorption.draw(dice, "absorption")
            position = _inside(size, self._position, self._offsets, dice, "position")
        else:
            size, absorption, position, _ = job.once(self._walls._drawn)
        return _Drawn(size, absorption, position, _inside(size, self._source, np.zeros((1, 3)), dice, "source"))

    def _make(self, job: Job) -> Signal:
        drawn = job.once(self._drawn)
        lengths = self.planned_lengths(job)
        spread = self.spread(job)
        room = RowMemory("shoebox", (len(lengths), self.channels, int(lengths.max())))
        rows = Rows(Pending(room, []), lengths, self.rate, job.buffers.of(self.key))
        microphones = drawn.position[:, None] + self._offsets
        keys = spread.dice_in(self.scope.names, job).keys("late")
        rows.each(simulate, drawn.size, drawn.absorption, drawn.source, microphones, keys, float(self.rate))
        for row, notes, _ in spread.explained(job):
            facts = {name: values[row].tolist() for name, values in drawn._asdict().items()}
            notes["effects"].append({"effect": "shoebox", "applied": True, **facts, **self.scope.labels})
        return Signal(job, rows, spread).done("shoebox", rows)


def _checked_point(name: str, point: Any, default: Range) -> list[Range]:
    if not isinstance(point, list | tuple | np.ndarray) or len(point) != 3:
        raise OptionError(name, f"must be three numbers or ranges in metres, for x, y and z, not {point!r:.60}.")
    return [checked_range(name, each, default) for each in point]


def _checked_offsets(microphones: Any) -> Reals:
    try:
        offsets = np.array(microphones, float)
    except (TypeError, ValueError):
        offsets = np.empty(0)
    if offsets.shape[1:] != (3,) or not 0 < len(offsets) <= MOST_CHANNELS or not np.isfinite(offsets).all():
        raise OptionError("microphones", f"must list from 1 to {MOST_CHANNELS} offsets (x, y, z), in metres.")
    return offsets


def _point(ranges: list[Range], dice: Dice, name: str) -> Reals:
    return np.stack([each.draw(dice.within(axis), name) for axis, each in enumerate(ranges)], axis=1)


def _inside(size: Reals, given: list[Range], offsets: Reals, dice: Dice, name: str) -> Reals:
    """The given point, or any from which all of the offsets keep clear of the walls."""
    if given:
        return _point(given, dice, name)
    spare = size - np.ptp(offsets, axis=0)
    margin = np.minimum(_WALL_METRES, spare / 4)
    return np.asarray(margin - offsets.min(axis=0) + dice.uniform(name, 3) * (spare - 2 * margin))
