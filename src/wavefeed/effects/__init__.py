"""The effects as classes. Each takes the parameters of its spec, and prints as that spec.

Example:
    >>> print(OneOf([Gain(db="-6..0"), Lowpass(cutoff="2500..3500")], p=0.5))
    one_of[gain[db=-6..0],lowpass[cutoff=2500..3500],p=0.5]
"""

from wavefeed.effects.call import Call
from wavefeed.effects.codec import Codec
from wavefeed.effects.dynamics import Compressor, Limiter
from wavefeed.effects.effect import make_dataclass
from wavefeed.effects.filters import Bandpass, Equalizer, Highpass, Lowpass
from wavefeed.effects.groups import Chain, OneOf, SomeOf
from wavefeed.effects.impulse_response import ImpulseResponse
from wavefeed.effects.level import AvoidClipping, Clip, Distortion, Gain, Pan, Polarity, Volume
from wavefeed.effects.loudness import Loudness
from wavefeed.effects.masks import FrequencyMask, TimeMask
from wavefeed.effects.moving import Reverse, Shift, SwapChannels
from wavefeed.effects.noise import Noise
from wavefeed.effects.notes import Jitter, Stretch, Transpose, Velocity
from wavefeed.effects.overlay import Overlay
from wavefeed.effects.packet_loss import PacketLoss
from wavefeed.effects.pointwise import Add, Dropout, Multiply
from wavefeed.effects.resampling import Resample, Speed
from wavefeed.effects.reverb import Reverb
from wavefeed.effects.spec import EFFECTS
from wavefeed.effects.spec_augment import SpecAugment
from wavefeed.effects.stretch import PitchShift, TimeStretch
from wavefeed.effects.warping import Pitch, Tempo, Warp

__all__ = [
    "Add", "AvoidClipping", "Bandpass", "Call", "Chain", "Clip", "Codec", "Compressor", "Distortion", "Dropout",
    "Equalizer", "FrequencyMask", "Gain", "Highpass", "ImpulseResponse", "Jitter", "Limiter", "Loudness", "Lowpass",
    "Multiply", "Noise", "OneOf", "Overlay", "PacketLoss", "Pan", "Pitch", "PitchShift", "Polarity", "Resample",
    "Reverb", "Reverse", "Shift", "SomeOf", "SpecAugment", "Speed", "Stretch", "SwapChannels", "Tempo", "TimeMask",
    "TimeStretch", "Transpose", "Velocity", "Volume", "Warp",
]  # fmt: skip

for _effect in map(globals().__getitem__, __all__):
    make_dataclass(_effect)
    if _effect is not Call:  # No spec can name a function.
        EFFECTS[_effect.name] = _effect
