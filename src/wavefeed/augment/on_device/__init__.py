"""The effects in PyTorch. Each takes the draws that the host's version takes, and never waits for the device."""

from collections.abc import Callable
from typing import Any

from wavefeed.augment import (
    codec,
    fields,
    filters,
    impulse_response,
    level,
    loudness,
    masks,
    moving,
    noise,
    overlay,
    reverb,
    warping,
)
from wavefeed.augment.effect import Drawn, Effect
from wavefeed.augment.groups import OneOf
from wavefeed.augment.on_device import filtering, pointwise, recordings, spectra
from wavefeed.dsp.rows import Rows

Version = Callable[[Any, Rows, Drawn], Rows]

# By exact class, since a user's subclass may do something else.
_VERSIONS: dict[type[Effect], Version] = {
    level.Volume: pointwise.volume,
    level.Gain: pointwise.scale,
    level.Polarity: pointwise.scale,
    level.Clip: pointwise.clip,
    codec.Codec: pointwise.mulaw,
    moving.Shift: pointwise.shift,
    moving.SwapChannels: pointwise.swap_channels,
    fields.Dropout: pointwise.dropout,
    fields.Add: pointwise.add,
    fields.Multiply: pointwise.add,
    masks.TimeMask: pointwise.mask,
    masks.FrequencyMask: pointwise.mask,
    **dict.fromkeys((filters.Lowpass, filters.Highpass, filters.Bandpass, filters.Equalizer), filtering.sections),
    reverb.Reverb: filtering.reverb,
    noise.Noise: filtering.noise,
    loudness.Loudness: filtering.loudness,
    overlay.Overlay: recordings.overlay,
    impulse_response.ImpulseResponse: recordings.impulse_response,
    warping.Pitch: spectra.pitch,
    warping.Tempo: spectra.tempo,
    warping.Warp: spectra.warp,
}


def suits_device(effect: Effect, rate: float) -> bool:
    if type(effect) is OneOf:
        return all(suits_device(member, rate) for member in effect.effects)
    if isinstance(effect, codec.Codec) and effect.format != "mulaw":
        return False
    return hasattr(effect, "apply_torch") or (type(effect) in _VERSIONS and recordings.fit(effect, rate))


def apply_on_device(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    if type(effect) is OneOf:
        for number, member in enumerate(effect.effects):
            rows = apply_on_device(member, rows, effect._of_member(drawn, number))
        return rows
    if not drawn["applied"].any():
        return rows
    result: Rows = (
        effect.apply_torch(rows, drawn)
        if hasattr(effect, "apply_torch")
        else _VERSIONS[type(effect)](effect, rows, drawn)
    )
    return result
