"""The settings of a feature extractor, checked."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.errors import OptionError
from wavefeed.features.framing import FRAMINGS, WINDOW_TYPES
from wavefeed.features.mel_scale import MEL_SCALES

# Normalising by each bin's own mean. Then by a deviation from its squares: their count less the first number, with the
# second added to the variance and the third to its root, and at least the fourth.
BY_CLIP = {
    "utterance": (0, 0.0, 0.0, 1e-3),  # A constant bin varies by rounding alone, which must not be blown up.
    "nemo": (1, 0.0, 1e-5, 0.0),
    "seamless": (1, 1e-7, 0.0, 0.0),
    "mean": None,
}
_ALWAYS_STORED = ("rate", "n_fft", "hop", "window", "mels", "fmin", "fmax")


@dataclass(frozen=True, kw_only=True)
class Settings:
    rate: int = 22050
    n_fft: int = 1024
    hop: int = 256
    window: int | None = None
    mels: int | None = 80
    fmin: float = 0.0
    fmax: float | None = None
    framing: str = "center"
    window_type: str = "hann"
    remove_dc: bool = False
    preemphasis: float = 0.0
    epsilon: float = 0.0
    power: int = 1
    mel_scale: str = "slaney"
    log: str | None = "natural"
    floor: float = 1e-5
    mfcc: int | None = None
    normalize: str | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    scale: float = 1.0
    dither: float = 0.0
    symmetric: bool = False
    preemphasis_over: str = "frame"
    unit_area: bool | None = None
    guard: float = 0.0
    cqt: int | None = None
    bins_per_octave: int = 12
    chroma: bool = False
    stack: int = 1
    time_first: bool = False
    function: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        self._check_frames()
        self._check_filters()
        self._check_constant_q()
        self._check_normalisation()
        if self.function and (self.log or self.normalize or self.cqt or self.mfcc):
            raise OptionError("function", "gives finished features. Use Features.from_function, and no other steps.")

    @property
    def bins(self) -> int:
        """How many values a frame has."""
        return self._lines * self.stack

    @property
    def _lines(self) -> int:
        """The same, before frames are stacked."""
        return self.mfcc or self.mels or (12 if self.chroma else self.cqt) or self.n_fft // 2 + 1

    @property
    def depends_on_clip(self) -> bool:
        """Whether a frame is scaled by the rest of its clip."""
        return self.log == "whisper" or self.normalize in BY_CLIP

    def _check_frames(self) -> None:
        n_fft = checks.whole("n_fft", self.n_fft, 2)
        window = checks.optional_whole("window", self.window, 2) or n_fft
        if window > n_fft:
            raise OptionError(f"window={window}", f"is longer than n_fft={n_fft}. Shorten it, or raise n_fft.")
        checks.choice("framing", self.framing, FRAMINGS)
        checks.choice("window_type", self.window_type, WINDOW_TYPES)
        checks.choice("preemphasis_over", self.preemphasis_over, ("frame", "clip"))
        vars(self).update(
            scale=checks.number("scale", self.scale, 1e-6, 1e6),
            dither=checks.number("dither", self.dither, 0, 1e6),
            symmetric=checks.flag("symmetric", self.symmetric),
            stack=checks.whole("stack", self.stack),
            time_first=checks.flag("time_first", self.time_first),
            rate=checks.whole("rate", self.rate),
            n_fft=n_fft,
            hop=checks.whole("hop", self.hop),
            window=window,
            remove_dc=checks.flag("remove_dc", self.remove_dc),
            preemphasis=checks.number("preemphasis", self.preemphasis, 0, 1),
            epsilon=checks.number("epsilon", self.epsilon, 0, 1),
        )

    def _check_filters(self) -> None:
        mels, mfcc = checks.optional_whole("mels", self.mels), checks.optional_whole("mfcc", self.mfcc)
        fmin = checks.number("fmin", self.fmin, 0)
        fmax = checks.optional_number("fmax", self.fmax) or 0.0
        fmax += self.rate / 2 * (fmax <= 0)
        if mels and not fmin < fmax <= self.rate / 2:
            raise OptionError(
                f"fmax={fmax:g}",
                f"must be above fmin={fmin:g} and at most half the rate, {self.rate / 2:g} Hz. "
                "Set fmax=None to reach half the rate.",
            )
        if checks.whole("power", self.power) > 2:
            raise OptionError("power", f"must be 1 for magnitudes or 2 for their squares, not {self.power}.")
        checks.choice("mel_scale", self.mel_scale, MEL_SCALES)
        if self.log is not None:
            checks.choice("log", self.log, ("natural", "whisper", "decibels", "log1p"))
        if mfcc and (mfcc > (mels or 0) or self.log != "natural"):
            raise OptionError(f"mfcc={mfcc}", 'needs at least as many mels, and log="natural".')
        if self.unit_area is not None:
            checks.flag("unit_area", self.unit_area)
        floor = checks.number("floor", self.floor, 1e-30, 1e30)
        vars(self)["guard"] = checks.number("guard", self.guard, 0, 1e30)
        vars(self).update(mels=mels, mfcc=mfcc, fmin=fmin, fmax=fmax, power=int(self.power), floor=floor)

    def _check_constant_q(self) -> None:
        cqt = checks.optional_whole("cqt", self.cqt)
        per_octave = checks.whole("bins_per_octave", self.bins_per_octave)
        if checks.flag("chroma", self.chroma) and (not cqt or per_octave % 12):
            raise OptionError(
                "chroma", 'needs cqt, with a multiple of 12 bins_per_octave. Start from the preset "chroma".'
            )
        if cqt and (self.mels or not self.fmin or self.framing != "librosa" or self.preemphasis or self.remove_dc):
            raise OptionError(
                f"cqt={cqt}",
                'needs fmin and framing="librosa", and no mels, preemphasis or remove_dc. Start from the preset "cqt".',
            )
        vars(self).update(cqt=cqt, bins_per_octave=per_octave)

    def _check_normalisation(self) -> None:
        if self.normalize is not None:
            checks.choice("normalize", self.normalize, (*BY_CLIP, "corpus", "peak"))
        if self.normalize == "peak" and self.log:
            raise OptionError('normalize="peak"', "divides magnitudes. Set log=None.")
        if self.mean is None and self.std is None:
            return
        if self.normalize not in (None, "corpus"):
            raise OptionError(
                f'normalize="{self.normalize}"', "measures each clip. Leave it out, or leave out mean and std."
            )
        vars(self)["normalize"] = "corpus"
        for name, lowest in (("mean", -1e30), ("std", 0)):
            values = getattr(self, name)
            values = [values] * self._lines if isinstance(values, numbers.Real) else values
            if not hasattr(values, "__len__") or len(values) != self._lines:
                raise OptionError(name, f"must be a number, or a list of {self._lines} numbers, one for each bin.")
            vars(self)[name] = tuple(checks.number(f"Each {name}", value, lowest) for value in values)


def settings_of(features: Settings) -> dict[str, Any]:
    """Plain data, for files and fingerprints. Settings that were added later are left out at their defaults."""
    values = ((field, getattr(features, field.name)) for field in dataclasses.fields(features))
    return {
        field.name: list(value)
        if isinstance(value, tuple)
        else checks.qualified_name(value)
        if callable(value)
        else value
        for field, value in values
        if field.name in _ALWAYS_STORED or value != field.default
    }
