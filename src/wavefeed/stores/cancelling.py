"""Noticing channels that cancel when they are averaged, as they do if one was wired the wrong way round."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.dsp.spans import SPAN, span_of
from wavefeed.dsp.vector import Value, floats_at, shorts_at
from wavefeed.errors import warn
from wavefeed.jit import kernel, subroutine
from wavefeed.stores.clips import Clips

CANCELLING = "has channels that cancel, so that their average is nearly silent. Take one channel, or invert the other."

_LEAST_SHARE = 0.01  # Of the energy, which is 20 dB. Unrelated channels keep 1/2, or 1/n.
_PROBED_FRAMES = 32

_warned_of: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


def mono_and_channel_energy(samples: NDArray[Any]) -> tuple[float, float]:
    """Of the channels' average, and of a channel on average."""
    return _whole_energies(np.array([span_of(samples)], SPAN))


def is_cancelled(mono_energy: float, channel_energy: float) -> bool:
    return bool(mono_energy < _LEAST_SHARE * channel_energy)


def first_cancelling(spans: NDArray[np.void]) -> int | None:
    return place if (place := _first_cancelling(spans)) >= 0 else None


def warn_of_cancelling(clips: Clips, row: int) -> None:
    """Once for each store, whichever thread comes first."""
    mark = object()
    if _warned_of.setdefault(clips.source(row)[0], mark) is mark:
        path, name = clips.column("path")[row], clips.column("id")[row]
        warn("%s: clip %s %s `wavefeed scan` lists all such clips.", path, name, CANCELLING)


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
def _first_cancelling(spans: NDArray[np.void]) -> int:
    """A few frames clear nearly every span. Only the others are read whole."""
    for place in range(len(spans)):
        if spans[place].channels > 1:
            mono, each = _energies(spans[place], spans[place].count // _PROBED_FRAMES | 1)
            if mono < _LEAST_SHARE * each:
                mono, each = _energies(spans[place], 1)
                if mono < _LEAST_SHARE * each:
                    return place
    return -1
