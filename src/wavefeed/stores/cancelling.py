"""Noticing channels that cancel when they are averaged, as they do if one was wired the wrong way round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.jit import kernel, subroutine
from wavefeed.dsp.spans import SPAN, span_of
from wavefeed.dsp.vector import Value, floats_at, shorts_at
from wavefeed.errors import Problem
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tables import CHANNEL_COLUMN

CANCELLING = "has channels that cancel, so that their average is nearly silent. Take one channel, or invert the other."

_LEAST_SHARE = 0.01  # Of the energy, which is 20 dB. Unrelated channels keep 1/2, or 1/n.
_PROBED_FRAMES = 32


def mono_and_channel_energy(samples: NDArray[Any]) -> tuple[float, float]:
    """Of the channels' average, and of a channel on average."""
    return _whole_energies(np.array([span_of(samples)], SPAN))


def is_cancelled(mono_energy: float, channel_energy: float) -> bool:
    return bool(mono_energy < _LEAST_SHARE * channel_energy)


def cancels(samples: NDArray[Any]) -> bool:
    return is_cancelled(*mono_and_channel_energy(samples))


def cancelling_places(spans: NDArray[np.void]) -> Integers:
    is_cancelling = np.zeros(len(spans), bool)
    _find_cancelling(spans, is_cancelling)
    return np.flatnonzero(is_cancelling)


def cancelling_problem(clips: Clips, row: int) -> Problem:
    name = clips.column("id")[row]
    cause = (
        f"clip {name} has channels that cancel, so that their average is nearly silent. Keep the channels, or pick one "
        f"with a manifest's column {CHANNEL_COLUMN}. `wavefeed scan` lists all such clips."
    )
    return Problem(clips.column("path")[row], None, cause, name)


@subroutine
def _energies(span: Value, step: int) -> tuple[float, float]:
    mono = each = 0.0
    for frame in range(0, span.count, step):
        total = 0.0
        for channel in range(span.channels):
            place = channel * span.channel_step + frame * span.frame_step
            if span.sample_bytes == 2:
                sample = np.float64(shorts_at(span.address)[place])
            else:
                sample = np.float64(floats_at(span.address)[place])
            total, each = total + sample, each + sample * sample
        mono += total * total
    return mono / span.channels**2, each / span.channels


@kernel
def _whole_energies(spans: NDArray[np.void]) -> tuple[float, float]:
    return _energies(spans[0], 1)


@kernel
def _find_cancelling(spans: NDArray[np.void], is_cancelling: Flags) -> None:
    """A few frames clear nearly every span. Only the others are read whole."""
    for place in range(len(spans)):
        if spans[place].channels > 1:
            mono, each = _energies(spans[place], spans[place].count // _PROBED_FRAMES | 1)
            if mono < _LEAST_SHARE * each:
                mono, each = _energies(spans[place], 1)
                is_cancelling[place] = mono < _LEAST_SHARE * each
