"""The arguments of `Audio`, checked."""

from dataclasses import dataclass, fields, replace
from typing import Any

from wavefeed import checks
from wavefeed.errors import OptionError


@dataclass(frozen=True, kw_only=True, eq=False)
class AudioOptions:
    """`Audio` describes them."""

    source: Any = None
    column: str | None = None
    same: str | None = None
    other: str | None = None
    of: Any = None
    seconds: float | None = None
    hop_seconds: float | None = None
    crop: str = "random"
    pad: str = "zero"
    channels: Any = 1
    rate: int | None = None
    min_dbfs: float | None = None
    min_lufs: float | None = None
    trim_db: float | None = None
    input_rate: int | None = None
    min_seconds: float | None = None
    max_seconds: float | None = None
    by: str = "clip"
    around: str | None = None
    within: str | None = None
    between: str | None = None
    views: int = 1
    mixup: float | None = None
    mixup_share: float = 1.0

    @property
    def is_own(self) -> bool:
        return self.source is None and not (self.column or self.same or self.other)

    @property
    def least_db(self) -> float | None:
        return self.min_lufs if self.min_dbfs is None else self.min_dbfs

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults, so that a new option changes no draws. Corpora are left out."""
        plain = (each for each in fields(self) if each.name not in ("source", "of"))
        return {each.name: value for each in plain if (value := getattr(self, each.name)) != each.default}

    def checked(self) -> "AudioOptions":
        """With plain Python values."""
        values = vars(self).copy()
        for name in ("column", "same", "other", "around", "within", "between"):
            if not isinstance(values[name], str | None):
                raise OptionError(name, f"must be the name of a column, not {values[name]!r:.80}.")
        for name in ("rate", "input_rate"):
            values[name] = checks.optional_whole(name, values[name])
        for name in ("min_seconds", "max_seconds", "trim_db"):
            values[name] = checks.optional_number(name, values[name], 0)
        for name in ("seconds", "hop_seconds", "mixup"):
            values[name] = checks.optional_number(name, values[name], 0.001)
        values["views"] = checks.whole("views", self.views)
        for name in ("min_dbfs", "min_lufs"):
            values[name] = checks.optional_number(name, values[name], high=0)
        values["mixup_share"] = checks.number("mixup_share", self.mixup_share, 0, 1)
        if isinstance(self.channels, list | tuple | range) and len(self.channels):
            values["channels"] = [checks.whole("channels", each, 0) for each in self.channels]
        else:
            values["channels"] = checks.optional_whole("channels", self.channels)
        checks.choice("crop", self.crop, ("random", "center", "start"))
        checks.choice("pad", self.pad, ("zero", "repeat", "shortest"))
        checks.choice("by", self.by, ("clip", "second"))
        options = replace(self, **values)
        options._refuse_conflicts()
        return options

    def _refuse_conflicts(self) -> None:
        given = self.changed().keys() - ({"pad"} if self.pad == "shortest" else set())
        for name in ("hop_seconds", "pad", "min_dbfs", "min_lufs", "by", "around", "within", "between"):
            if name in given and not self.seconds:
                raise OptionError(name, "needs the length of the excerpts. Give seconds too.")
        if self.hop_seconds and self.crop == "center":
            raise OptionError("hop_seconds", "gives every window of a clip, not one crop. Remove crop.")
        for name in given & {"min_dbfs", "min_lufs"}:
            if self.hop_seconds or self.crop != "random":
                raise OptionError(name, "draws crops again, so they must be random. Remove hop_seconds and crop.")
        if "mixup_share" in given and not self.mixup:
            raise OptionError("mixup_share", "says how many rows get mixup. Give mixup too.")
        if self.of is not None and not (self.same or self.other):
            raise OptionError("of", "says whose value same or other compares with. Give one of those too.")
        if self.between and not self.is_own:
            raise OptionError("between", "cuts the examples' own clips. Give it to an Audio without a source.")
        for rivals in (
            ("column", "same", "other"),
            ("hop_seconds", "around", "within", "between"),
            ("hop_seconds", "around", "by", "column"),
            ("mixup", "column"),
            ("min_dbfs", "min_lufs"),
        ):
            if len(both := [name for name in rivals if name in given]) > 1:
                raise OptionError(both[0], f"and {both[1]} do not go together. Give one of them.")
