"""What waveforms and features share: they have frames, which labels can line up with."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.engine.job import Job
from wavefeed.engine.signal import Signal
from wavefeed.engine.time_map import Origin
from wavefeed.errors import OptionError
from wavefeed.features.framing import Framing
from wavefeed.fields.field import Field, Output, Site
from wavefeed.fields.sound import sound_at
from wavefeed.fields.sources import refuse_rows_without_audio
from wavefeed.sampling.windows import at_most

if TYPE_CHECKING:
    from wavefeed.fields.audio import Audio


class Framed(Output):
    """A frame is a column of the features, or a sample if there is no `framing`."""

    framing: Framing | None = None

    def __init__(self, site: Site, audio: Field) -> None:
        super().__init__(site)
        self.audio, self.sound = cast("Audio", audio), sound_at(site, audio, self)
        self._transcribed = site.graph.transcribed
        for read in self.sound.reads:
            refuse_rows_without_audio(read.readable.clips)

    @property
    def suffixes(self) -> Sequence[str]:
        return [*self.padding.suffixes, *["_counts"] * self.sound.read.is_listed]

    @property
    def rate(self) -> float:
        """Of the samples."""
        return self.sound.rate

    @property
    def frame_rate(self) -> float:
        return self.rate / (self.framing.hop if self.framing else 1)

    @property
    def size(self) -> int | None:
        """The samples that every row is cropped or filled to."""
        return self.sound.size

    @property
    def first_seconds(self) -> float:
        """Where the middle of the first frame lies."""
        return (self.framing.span / 2 - self.framing.margin) / self.rate if self.framing else 0.0

    def most_true_frames(self) -> Integers:
        """Without padding, for each clip that it may read, or one figure for all."""
        sound = self.sound
        samples = sound.longest().max(keepdims=True) if sound.is_composed else sound.uncropped(self.chains)
        samples = at_most(np.ceil(samples * (self.rate / sound.rate)).astype(np.int64), self.size)
        return self.framing.counts(samples) + 1 if self.framing else samples

    def prepare(self) -> None:
        if self.padding.packed and self.sound.read.views > 1:
            raise OptionError("packed", "lays examples end to end, so it cannot have views. Remove one of the two.")
        if self.sound.read.field in self._transcribed:
            self.sound.refuse_cropped_text(self.chains, self._least_samples())

    @abstractmethod
    def longest_seconds(self) -> Reals:
        """The most room in a batch that each of the task's clips can take, or one figure for all."""

    def origins(self, job: Job) -> Sequence[Origin]:
        """After all of its effects."""
        return self.sound.origins(job)

    def _least_samples(self) -> Integers | int:
        return 0

    def _beyond_most(self, frames: Integers) -> dict[str, Any]:
        """A clip that is drawn has no example to leave out."""
        assert self.padding.most is not None
        if not self.sound.read.is_own and frames.max() > self.padding.most:
            raise OptionError("pad", f"has most={self.padding.most}, but can get {frames.max()}. Give it seconds.")
        return {"max_frames": frames > self.padding.most}

    def _with_counts(self, signal: Signal, packed: dict[str, Any]) -> dict[str, Any]:
        if (counts := signal.spread.counts) is None:
            return packed
        clips = int(counts.sum())
        lengths = packed["_lengths"][:clips]
        offsets = packed["_offsets"][: clips + 1]
        values = packed[""] if clips else packed[""][..., :0]  # Without any clip, it has a spare row.
        return {"": values, "_lengths": lengths, "_offsets": offsets, "_counts": counts.copy()}
