"""The effects in PyTorch. Each takes the draws that the host's version takes, and never waits for the device."""

from collections.abc import Callable
from typing import Any, cast

from wavefeed import effects as augment
from wavefeed.dsp.rows import Rows
from wavefeed.effects.deepspeech import DeepSpeechOverlay, DeepSpeechVolume
from wavefeed.effects.effect import Drawn, Effect
from wavefeed.effects.groups import Group
from wavefeed.effects.on_device import filtering, pointwise, recordings, spectra

Version = Callable[[Any, Rows, Drawn], Rows]

# By exact class, since a user's subclass may do something else.
_VERSIONS: dict[type[Effect], Version] = {
    augment.Volume: pointwise.volume,
    DeepSpeechVolume: pointwise.volume,
    augment.Gain: pointwise.scale,
    augment.Polarity: pointwise.scale,
    augment.Pan: pointwise.scale,
    augment.Clip: pointwise.clip,
    augment.Codec: pointwise.mulaw,
    augment.Shift: pointwise.shift,
    augment.SwapChannels: pointwise.swap_channels,
    augment.Dropout: pointwise.dropout,
    augment.Add: pointwise.add,
    augment.Multiply: pointwise.add,
    augment.TimeMask: pointwise.mask,
    augment.FrequencyMask: pointwise.mask,
    **dict.fromkeys((augment.Lowpass, augment.Highpass, augment.Bandpass, augment.Equalizer), filtering.sections),
    augment.Reverb: filtering.reverb,
    augment.Noise: filtering.noise,
    augment.Loudness: filtering.loudness,
    augment.Overlay: recordings.overlay,
    DeepSpeechOverlay: recordings.overlay,
    augment.ImpulseResponse: recordings.impulse_response,
    augment.Pitch: spectra.pitch,
    augment.Tempo: spectra.tempo,
    augment.SpecAugment: spectra.spec_augment,
    augment.Warp: spectra.warp,
}


def suits_device(effect: Effect, rate: float) -> bool:
    if isinstance(effect, Group):
        return effect._is_ours and all(suits_device(member, rate) for member in effect._members)
    if isinstance(effect, augment.Codec) and effect.format != "mulaw":
        return False
    return hasattr(effect, "apply_torch") or (type(effect) in _VERSIONS and recordings.fit(effect, rate))


def apply_on_device(effect: Any, rows: Rows, drawn: Drawn) -> Rows:
    if isinstance(effect, Group):
        return effect._run_members(rows, drawn, apply_on_device)
    if not drawn["applied"].any():
        return rows
    if hasattr(effect, "apply_torch"):
        return cast(Rows, effect.apply_torch(rows, drawn))
    return _VERSIONS[type(effect)](effect, rows, drawn)
