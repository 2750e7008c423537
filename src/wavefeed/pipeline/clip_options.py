"""The plain options of `Speech` and `Excerpts`, which describe them, checked."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.errors import OptionError
from wavefeed.limits import MOST_FIXED_TOKENS, MOST_FLOAT32


@dataclass(kw_only=True)
class ClipOptions:
    input_rate: int | None = None
    seconds: float | None = None
    crop: str = "random"
    audio: bool = False
    min_seconds: float | None = None
    max_seconds: float | None = None
    max_frames: int | None = None
    max_tokens: int | None = None
    frames_per_step: int = 1
    fixed_size: bool = False
    token_pad: int = 0
    feature_pad: float | None = None
    collate: str = "default"
    gate: bool = False
    normalize: bool = True
    trim_db: float | None = None
    hop_seconds: float | None = None
    pad: str = "zero"
    channels: int | list[int] | None = 1
    views: int = 1
    min_dbfs: float | None = None
    mixup: float | None = None
    roll_rate: float | None = None
    text_from: str | None = None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "ClipOptions":
        return cls(**{each.name: arguments[each.name] for each in dataclasses.fields(cls) if each.name in arguments})

    def __post_init__(self) -> None:
        values = vars(self)
        for name in ("input_rate", "max_frames", "max_tokens"):
            values[name] = checks.optional_whole(name, values[name])
        for name in ("min_seconds", "max_seconds", "trim_db"):
            values[name] = checks.optional_number(name, values[name], 0)
        for name in ("audio", "fixed_size", "gate", "normalize"):
            values[name] = checks.flag(name, values[name])
        for name in ("seconds", "hop_seconds", "mixup", "roll_rate"):
            values[name] = checks.optional_number(name, values[name], 0.001)
        self.views, self.min_dbfs = (
            checks.whole("views", self.views),
            checks.optional_number("min_dbfs", self.min_dbfs, high=0),
        )
        if isinstance(self.channels, list | tuple | range) and len(self.channels):
            self.channels = [checks.whole("channels", each, 0) for each in self.channels]
        else:
            self.channels = checks.optional_whole("channels", self.channels)
        checks.choice("pad", self.pad, ("zero", "repeat"))
        self.frames_per_step = checks.whole("frames_per_step", self.frames_per_step)
        self.token_pad = checks.whole("token_pad", self.token_pad, -(2**63))
        self.feature_pad = checks.optional_number("feature_pad", self.feature_pad, -MOST_FLOAT32, MOST_FLOAT32)
        checks.choice("crop", self.crop, ("random", "center", "start"))
        checks.choice("collate", self.collate, ("default", "tacotron2", "whisper", "wav2vec2", "packed"))
        if self.collate == "packed" and (self.fixed_size or self.gate or self.frames_per_step > 1):
            raise OptionError('collate="packed"', "has no padding. Remove fixed_size, gate and frames_per_step.")

    def check_needs(self, *, has_text: bool) -> None:
        for name in ("hop_seconds", "pad", "min_dbfs", "text_from"):
            if name in self.changed() and not self.seconds:
                raise OptionError(name, "needs the length of the excerpts. Give seconds too.")
        if self.hop_seconds and self.crop == "center":
            raise OptionError("hop_seconds", "gives every window of a clip, not one crop. Remove crop.")
        if self.text_from and (not has_text or self.trim_db):
            raise OptionError("text_from", "makes windows with transcripts. Remove text=None and trim_db.")
        if self.min_dbfs is not None and (self.hop_seconds or self.crop != "random"):
            raise OptionError("min_dbfs", "draws crops again, so they must be random. Remove hop_seconds and crop.")
        if not has_text and (self.collate == "tacotron2" or self.max_tokens):
            raise OptionError('collate="tacotron2"', "and max_tokens need transcripts. Remove them, or text=None.")
        if self.fixed_size and not ((self.max_frames or self.seconds) and (self.max_tokens or not has_text)):
            raise OptionError("fixed_size", "needs the sizes. Give max_frames (or seconds), and max_tokens with text.")
        if self.fixed_size and self.max_tokens:
            checks.whole("max_tokens", self.max_tokens, most=MOST_FIXED_TOKENS)

    def changed(self) -> dict[str, Any]:
        return {
            each.name: value for each in dataclasses.fields(self) if (value := vars(self)[each.name]) != each.default
        }
