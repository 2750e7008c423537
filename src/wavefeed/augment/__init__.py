"""Effects and the language that names them."""

from wavefeed.augment.call import Call
from wavefeed.augment.codec import Codec
from wavefeed.augment.dynamics import Compressor, Limiter
from wavefeed.augment.effect import make_dataclass
from wavefeed.augment.fields import Add, Dropout, Multiply
from wavefeed.augment.filters import Bandpass, Equalizer, Highpass, Lowpass
from wavefeed.augment.groups import OneOf
from wavefeed.augment.impulse_response import ImpulseResponse
from wavefeed.augment.level import Clip, Gain, Pan, Polarity, Volume
from wavefeed.augment.loudness import Loudness
from wavefeed.augment.masks import FrequencyMask, TimeMask
from wavefeed.augment.moving import Shift, SwapChannels
from wavefeed.augment.noise import Noise
from wavefeed.augment.notes import Jitter, Stretch, Transpose, Velocity
from wavefeed.augment.overlay import Overlay
from wavefeed.augment.resampling import Resample, Speed
from wavefeed.augment.reverb import Reverb
from wavefeed.augment.spec import EFFECTS
from wavefeed.augment.spec_augment import SpecAugment
from wavefeed.augment.stretch import PitchShift, TimeStretch
from wavefeed.augment.warping import Pitch, Tempo, Warp

__all__ = [
    "Add", "Bandpass", "Call", "Clip", "Codec", "Compressor", "Dropout", "Equalizer", "FrequencyMask", "Gain",
    "Highpass", "ImpulseResponse", "Jitter", "Limiter", "Loudness", "Lowpass", "Multiply", "Noise", "OneOf", "Overlay",
    "Pan", "Pitch", "PitchShift", "Polarity", "Resample", "Reverb", "Shift", "SpecAugment", "Speed", "Stretch",
    "SwapChannels", "Tempo", "TimeMask", "TimeStretch", "Transpose", "Velocity", "Volume", "Warp",
]  # fmt: skip

for _effect in map(globals().__getitem__, __all__):
    make_dataclass(_effect)
    if _effect is not Call:  # No spec can name a function.
        EFFECTS[_effect.name] = _effect
