"""An `Audio` as it goes into a batch."""

from typing import Any

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.engine.job import Job
from wavefeed.fields.field import Field, Site
from wavefeed.fields.framed import Framed
from wavefeed.fields.padding import packed_keys
from wavefeed.fields.sources import features_are_no_audio


class Waveform(Framed):
    def __init__(self, site: Site, audio: Field) -> None:
        super().__init__(site, audio)
        # Padding is done in place, so only one key can have the array itself.
        self._needs_copy = sum(isinstance(reader, Waveform) for reader in self.sound.readers) > 1

    def limits(self) -> dict[str, Any]:
        return self._beyond_most(self.sound.longest()) if self.padding.most else {}

    def prepare(self) -> None:
        if self.sound.read.source.holds_features:
            raise features_are_no_audio("Ask for its features alone.")
        super().prepare()

    def longest_seconds(self) -> Reals:
        samples = self.sound.longest()
        return (np.full_like(samples, self.padding.width(0)) if self.padding.fixed else samples) / self.rate

    def values(self, job: Job) -> dict[str, Any]:
        signal = self.sound.signal(job, self, is_changed=self._needs_copy)
        if self.padding.packed:
            return self._with_counts(signal, packed_keys(signal.packed(), signal.rows.lengths.copy()))
        width = self.padding.width(self.size or int(signal.rows.lengths.max()))
        rows = signal.padded(width, float(self.padding.value or 0)).rows
        return signal.spread.shaped({"": rows.values, "_lengths": rows.lengths.copy()})
