"""The first stage of a speech batch: waveforms from a corpus, or features that were stored."""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import gather
from wavefeed.dsp.vector import LINE
from wavefeed.errors import Problem, WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.layouts.exported import read_settings, settings_files
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.tasks.speech_options import SpeechOptions


class Source(ABC):
    """Clips of `lengths` steps, at `rate` steps a second."""

    lengths: Integers
    rate: float

    @abstractmethod
    def read(
        self,
        rows: Integers,
        starts: Integers,
        counts: Integers,
        width: int | None,
        buffers: Buffers,
        device: Any = None,
    ) -> Rows:
        """Windows of clips, in an array `width` wide if that is given, and perhaps on `device`. Raises BadRowsError."""


class Waveforms(Source):
    def __init__(self, clips: Clips, rate: int, input_rate: int | None) -> None:
        self._reader = ClipReader(clips, rate, mono=True, band_rate=input_rate)
        self.lengths, self.rate = self._reader.lengths, rate
        rates = clips.integers("rate")
        if len(low := np.flatnonzero(rates < min(rate, input_rate or rate))):
            logging.getLogger("wavefeed").warning(
                "Upsampling %d clip(s) to %d Hz, which leaves their top band empty. The first is %s, at %d Hz.",
                *(len(low), rate, clips.column("path")[low[0]], rates[low[0]]),
            )

    def read(
        self,
        rows: Integers,
        starts: Integers,
        counts: Integers,
        width: int | None,
        buffers: Buffers,
        device: Any = None,
    ) -> Rows:
        spans = self._reader.locate(rows, starts, counts, buffers)
        longest = int(counts.max())
        if device is not None:
            from wavefeed.gpu.transfers import upload_spans

            return Rows(upload_spans(spans, 1, longest, device), counts, self.rate, buffers)
        values = buffers.take("audio", (len(rows), 1, max(width, longest) if width else -(-longest // LINE) * LINE))
        gather(spans.records, values)
        return Rows(values, counts, self.rate, buffers)


class StoredFeatures(Source):
    def __init__(self, clips: Clips, features: Features) -> None:
        self._clips, self.features = clips, features
        self.lengths, self.rate = clips.integers("frames"), features.rate / features.hop
        bins = clips.integers("channels")
        if len(wrong := np.flatnonzero(bins != features.bins)):
            raise WavefeedError(
                f"{clips.column('path')[wrong[0]]}: has {bins[wrong[0]]} rows, but the features have {features.bins}. "
                "Save arrays as bins × frames, or give the Features that made them."
            )
        for file in settings_files(clips.table["path"].to_pylist()):
            self.features = _checked_settings(file, self.features)

    def read(
        self,
        rows: Integers,
        starts: Integers,
        counts: Integers,
        width: int | None,
        buffers: Buffers,
        device: Any = None,
    ) -> Rows:
        parts = []
        problems: dict[int, Problem] = {}
        for place, (row, start, count) in enumerate(zip(rows, starts, counts, strict=True)):
            store, slot = self._clips.source(row)
            try:
                parts.append(store.read(slot, start, count))
            except BadRowsError as error:
                problems[place] = error.problems[0]
        if problems:
            raise BadRowsError(problems)
        return Rows.stacked(parts, self.rate, buffers, "features")


def _checked_settings(file: Path, features: Features) -> Features:
    """The features, with the corpus statistics that the export was normalised by."""
    stored = read_settings(file)["features"]
    if features.normalize == "corpus" and features.mean is None:
        features = replace(features, mean=stored.get("mean"), std=stored.get("std"))
    if stored != (wanted := settings_of(features)):
        differences = ", ".join(
            f"{name}={stored.get(name)!s:.40}" for name in stored | wanted if stored.get(name) != wanted.get(name)
        )
        raise WavefeedError(
            f"{file}: these features were made with {differences}. Give the task those, or export again."
        )
    return features


def speech_source(clips: Clips, features: Features | None, rate: int | None, options: SpeechOptions) -> Source:
    rates = sorted(clips.column("rate").distinct())
    if features is not None and rate not in (None, features.rate):
        raise WavefeedError(
            f"rate={rate} differs from the features' {features.rate} Hz. Leave it out, and set the rate of the "
            f'features: Features.preset("tacotron2", rate={rate}).'
        )
    if 0 in rates:
        if len(rates) > 1:
            raise WavefeedError("The corpus mixes audio with .npy features. List only one kind.")
        if features is None or options.audio or options.seconds or options.input_rate:
            raise WavefeedError(
                "The corpus lists .npy features, not audio. Remove features=None, audio, seconds and input_rate."
            )
        return StoredFeatures(clips, features)
    if features is None and rate is None and len(rates) > 1:
        raise WavefeedError(f"The clips have several sample rates ({', '.join(map(str, rates))}). Choose one as rate=.")
    return Waveforms(clips, features.rate if features else rate or rates[0], options.input_rate)
