"""The text of an `Audio`'s row, as token ids."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.engine.job import Job
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Counted, Field, Output, Site
from wavefeed.fields.joined_text import joined_texts, refuse_cropped_parts, speaking_reads
from wavefeed.fields.sound import Read, sound_at
from wavefeed.fields.text_checks import refuse_lossy_text
from wavefeed.fields.transcripts import TextChoice, Transcripts, encoder_of, fingerprint_of, joined_ids
from wavefeed.limits import MOST_FIXED_TOKENS


class Tokens(Output, Counted):
    """The column `text` is a transcript: it must not be blank, and its audio must not be cropped.

    That of a scene is the transcripts of all its clips, joined.
    """

    def __init__(self, site: Site, audio: Field, choice: TextChoice, column: str, lossy_text: bool) -> None:
        super().__init__(site)
        self._sound = sound_at(site, audio)
        self._column = column
        self.read = self._sound.read
        self._may_lose = checks.flag("lossy_text", lossy_text)
        self._encoder = site.graph.catalogue.for_any(self.field, lambda: encoder_of(choice))
        self.identity = "tokens", column, fingerprint_of(self._encoder)
        self._is_transcript = column == "text"
        self.follows_time = self._is_joined = self._is_transcript and self._sound.is_composed
        self._reads = speaking_reads(self._sound) if self._is_joined else [self.read]
        self.read = self._reads[0]
        if self._is_transcript:
            site.graph.transcribed.add(self.read.field)
        if self.padding.fixed:
            checks.whole("max_tokens", self.padding.most, most=MOST_FIXED_TOKENS)

    @property
    def suffixes(self) -> Sequence[str]:
        return [*self.padding.suffixes, *["_counts"] * self.read.is_listed]

    @cached_property
    def transcripts(self) -> Transcripts:
        return self._transcripts_of(self.read)

    def _transcripts_of(self, read: Read) -> Transcripts:
        catalogue = read.catalogue
        column = self._column
        return catalogue.by_clip(self.field, lambda: Transcripts(catalogue.holder_of(column), self._encoder, column))

    def counts(self) -> Integers:
        """For each of the task's clips, or the most of any clip that may be drawn."""
        if self._is_joined:
            raise WavefeedError(
                "How many tokens a scene has is not known ahead. Give Examples a cost, and leave out fits."
            )
        counts = self.transcripts.counts()
        return counts if self.read.is_own else counts[self.read.pickable_rows()].max(keepdims=True)

    def limits(self) -> dict[str, Any]:
        if not self.read.is_own:
            return {}
        limits = {"empty text": self.transcripts.blank()} if self._is_transcript else {}
        return limits | ({"max_tokens": self.transcripts.longer_than(self.padding.most)} if self.padding.most else {})

    def prepare(self) -> None:
        self.padding.filled(np.zeros(1, np.int64), np.ones(1, np.int64))  # It refuses a value that is no id.
        if (
            self.padding.most
            and not (self.read.is_own or self._is_joined)
            and (most := self.counts()[0]) > self.padding.most
        ):
            raise OptionError("pad", f"has most={self.padding.most}, but can get {most}. Filter long texts out.")
        for read in () if self._may_lose else self._reads:
            refuse_lossy_text(self._transcripts_of(read))
        if self._is_joined:
            refuse_cropped_parts(self._sound)
        elif self._is_transcript:
            self._sound.refuse_cropped_text()

    def most_tokens(self) -> Integers:
        return np.array([self.padding.width(0)]) if self.padding.fixed else np.maximum(self.counts(), 1)

    def values(self, job: Job) -> dict[str, Any]:
        rows, _, spread = job.once(self.read.picks)
        dice = spread.dice_in(self.scope.names, job)
        if self._is_joined:
            encoded = self.transcripts.of_texts(joined_texts(self._sound, job), rows, dice)
            job.lap("text")
            return self.padding.filled(*joined_ids(encoded))
        most = min(self.padding.most or math.inf, (job.batch_tokens or math.inf) / len(job.repeat))
        encoded = self.transcripts.encoded(rows, dice, most)
        if self._is_transcript and not all(encoded):
            problems = {at: self.transcripts.problem(rows[at]) for at, ids in enumerate(encoded) if not ids}
            raise job.bad_examples(problems, spread.places)
        job.lap("text")
        if spread.counts is None:
            return self.padding.filled(*joined_ids(encoded))
        return self.padding.filled(*joined_ids(encoded[: spread.counts.sum()])) | {"_counts": spread.counts.copy()}
