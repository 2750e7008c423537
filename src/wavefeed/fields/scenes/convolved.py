"""Audio as it is heard in a room."""

from dataclasses import replace

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.dsp.responses import convolved, peak_places
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.errors import Problem, WavefeedError
from wavefeed.fields.field import Field, Site
from wavefeed.fields.scenes.shoebox import Shoebox
from wavefeed.fields.sound import Derived, sound_at
from wavefeed.limits import MOST_RESPONSE_SECONDS


class Convolved(Derived):
    """The response is taken as it is, at its own gain."""

    def __init__(self, site: Site, audio: Field, room: Field, early_ms: float | None) -> None:
        super().__init__(site, audio)
        self._room = sound_at(site, room, self, is_room=True)
        self._early_ms = checks.optional_number("early_ms", early_ms, 0, 1000 * MOST_RESPONSE_SECONDS)
        self.makers = [*self._room.makers, *self.makers]
        self.identity = "convolve", self._early_ms

    @property
    def channels(self) -> int:
        return max(self._before.channels, self._room.channels)

    def prepare(self) -> None:
        dry, room = self._before, self._room
        if room.read.views > 1 or room.read.is_listed or dry.read.source.holds_features:
            raise WavefeedError("convolve needs audio, and one room for each example. Remove the room's views or list.")
        if room.rate != dry.rate:
            raise WavefeedError(
                f"convolve has sound at {dry.rate:g} Hz and a room at {room.rate:g}. Give them one rate."
            )
        if dry.channels != room.channels and 1 not in (dry.channels, room.channels):
            raise WavefeedError(
                f"convolve has sound of {dry.channels} channels and a room of {room.channels}. "
                "Make them equal, or one of them mono."
            )
        if room.longest().max() > MOST_RESPONSE_SECONDS * room.rate:
            clip = room.read.source.clips.describe(int(room.read.usable_lengths().argmax()))
            raise WavefeedError(f"{clip}: lasts over {MOST_RESPONSE_SECONDS} s. Give convolve only impulse responses.")

    def runs_on_device(self) -> bool:
        return False

    def _make(self, job: Job) -> Signal:
        room = self._room.signal(job, self, is_changed=False)
        responses = room.done("read", room.rows.computed()).rows
        directs = self._room.directs(job) if isinstance(self._room, Shoebox) else peak_places(responses)
        self._refuse_silence(job, room, directs)
        ends = responses.lengths
        if self._early_ms is not None:
            ends = np.minimum(ends, directs + 1 + round(self._early_ms * self.rate / 1000))
        signal = self._before.signal(job, self, is_changed=False)
        places = signal.spread.places
        if len(places) != len(directs) or signal.spread.counts is not None:  # Views and listed clips share the room.
            responses = replace(responses, values=responses.values[places])
        return signal.done("convolve", convolved(signal.rows.deferred(), responses, directs[places], ends[places]))

    def _refuse_silence(self, job: Job, room: Signal, directs: Integers) -> None:
        problems = {}
        for row in np.flatnonzero(directs < 0).tolist():
            clips = room.origins[0].clips
            clip = room.origins[0].cuts.rows[row]
            cause = "is silent, so it is no impulse response. Remove it."
            problems[row] = Problem(clips.column("path")[clip], None, cause, clips.column("id")[clip])
        if problems:
            raise job.bad_examples(problems, room.spread.places)
