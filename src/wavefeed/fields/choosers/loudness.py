"""Drawing again in place of audio that is too quiet."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.spans import Spans
from wavefeed.effects.loudness import loudness_powers
from wavefeed.fields.sources import ClipSource
from wavefeed.sampling.windows import at_most


class Tried(NamedTuple):
    """For some rows: what was drawn, where its samples lie, and its power over the least that is wanted."""

    choices: Integers
    spans: Sequence[Spans]
    margins: Reals


def until_loud(attempt: Callable[[int, Integers], Tried], rows: int, most_attempts: int) -> Tried:
    """Each row's first draw that is loud enough, or else its loudest. `attempt` takes its number, and the rows."""
    best = attempt(0, np.arange(rows))
    for number in range(1, most_attempts):
        if not len(quiet := np.flatnonzero(best.margins < 1)):
            break
        tried = attempt(number, quiet)
        is_louder = tried.margins > best.margins[quiet]
        bettered = quiet[is_louder]
        best.choices[bettered] = tried.choices[is_louder]
        best.margins[bettered] = tried.margins[is_louder]
        for kept, found in zip(best.spans, tried.spans, strict=True):
            kept.records[bettered] = found.records[is_louder]
            kept.owners.append(found.owners)
    return best


def margins(
    source: ClipSource, spans: Sequence[Spans], size: int | None, least_db: float, in_lufs: bool, buffers: Buffers
) -> Reals:
    """The power of each row's sum of the spans, over the least that is wanted."""
    rows = source.read(spans, buffers)
    rows = replace(rows, lengths=at_most(rows.lengths, size))
    powers = loudness_powers(rows) if in_lufs else rows.energies() / np.maximum(rows.lengths * source.channels, 1)
    return np.asarray(powers / max(10 ** (least_db / 10), np.finfo(float).tiny))
