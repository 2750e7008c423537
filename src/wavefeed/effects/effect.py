"""What an effect is: it draws its values, then applies them to a whole batch."""

import dataclasses
import functools
import inspect
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.rows import Rows
from wavefeed.effects.movement import NO_CHANGE, Movement, unknown
from wavefeed.effects.ranges import Range, range_like
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import Dice, seeded, takes_rng

WAVEFORM_DOMAINS = ("sample", "signal")
DOMAINS = (*WAVEFORM_DOMAINS, "spectrogram", "features", "notes")

Drawn = dict[str, NDArray[Any]]


class FailedRowError(WavefeedError):
    """An effect failed on this row. The engine knows which clip that is."""

    def __init__(self, cause: str, row: int = 0) -> None:
        super().__init__(cause)
        self.row = row


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,), frozen_default=True)
@dataclass(frozen=True, kw_only=True)
class Effect:
    """An immutable augmentation. Subclass it, decorate the class with `wavefeed.register`, and write `apply_row`.

    Annotated attributes are its parameters; those whose default is a `Range` are drawn anew for each row.

    Attributes:
        name: What specs call it.
        domain: What it acts on: `sample`, `signal`, `spectrogram`, `features` or `notes`. Domains run in that order.
        p: The chance that a row gets the effect.
    """

    name: ClassVar[str]
    domain = "sample"
    p: float = 1.0

    _is_group = False  # Whether its spec lists other effects.
    _only_sets_gain = False  # Whether `master` takes it: it scales all channels alike, by `Rows.measured_lines`.
    _keeps_token_count = False  # Whether it leaves each row at least a frame for each token, as CTC needs.

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        make_dataclass(cls)  # A user's subclass need not be registered to be used as an object.
        if words := _choices_of_words(cls, named):
            from wavefeed.effects.groups import Worded  # It is built on this module.

            names = (parameter.name for parameter in dataclasses.fields(cls) if not parameter.kw_only)
            return cast(Self, Worded.of(cls, dict(zip(names, positional, strict=False)) | named, words))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for parameter in dataclasses.fields(self):
            try:
                vars(self)[parameter.name] = _converted(parameter, getattr(self, parameter.name))
            except WavefeedError as error:
                raise WavefeedError(f"{parameter.name}: {error}") from None
        checks.number("p", self.p, 0, 1)
        checks.choice("domain", self.domain, DOMAINS)

    def __str__(self) -> str:
        return self._spec(self._settings())

    @property
    def max_stretch(self) -> float:
        """The most that the effect multiplies a row's length by."""
        return 1.0

    @property
    def min_stretch(self) -> float:
        """The least that the effect multiplies a row's length by."""
        return 1.0

    @functools.cached_property
    def _is_ours(self) -> bool:
        """A user's subclass may override anything, so it is never queued or folded, and its result is checked."""
        return type(self).__module__.startswith("wavefeed.")

    @functools.cached_property
    def _acts_as_ours(self) -> bool:
        """Whether our own code makes its result, as in a user's subclass that only has other defaults."""
        ours = next(each for each in type(self).__mro__ if each.__module__.startswith("wavefeed."))
        return _actions(type(self)) == _actions(ours)

    @functools.cached_property
    def _declares_movement(self) -> bool:
        """Whether it has a `label_movement`, and not just one that a parent wrote for code which it has replaced."""
        author = next(each for each in type(self).__mro__ if "label_movement" in vars(each))
        return author is not Effect and _actions(author) in (_actions(type(self)), _actions(Effect))

    @property
    def _is_native(self) -> bool:
        """Whether it only calls our row kernels, and so may be given rows that are still pending."""
        return False

    @property
    def _folds_into(self) -> str | None:
        """The neighbour that can do this effect's work on the way: `read` or `features`. Each has a method below."""
        return None

    def draw(self, dice: Dice, rows: Rows) -> Drawn:
        """Arrays with an entry for each row; `applied` says which rows get the effect. It must not read the values."""
        drawn = {name: values.draw(dice, name) for name, values in self._ranges.items()}
        return {"applied": self._applied(dice), **drawn}

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        """The batch after the effect. It may be changed in place, but only within each row's length."""
        parts = [rows.row(index) for index in range(len(rows.lengths))]
        for index in np.flatnonzero(drawn["applied"]).tolist():
            before = parts[index]
            own = {name: each[index] for name, each in drawn.items()}
            try:
                after = self._checked_row(before, rows.rate, own)
            except Exception as error:
                cause = str(error) if isinstance(error, WavefeedError) else f"Effect {self} raised {error!r}."
                raise FailedRowError(cause, index) from error
            if after.shape == before.shape:
                before[...] = after
            else:
                parts[index] = after.astype(before.dtype, copy=False)
        if [part.shape[1] for part in parts] == rows.lengths.tolist():
            return rows
        return Rows.stacked(parts, rows.rate, rows.buffers, self.name)

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        """One row after the effect. `values` is channels or bins × time, without padding, at `rate` steps a second."""
        raise WavefeedError(f"Effect {self.name} does nothing. Give it an apply_row or an apply method.")

    def label_movement(self, drawn: Drawn) -> dict[str, Any]:
        """Where the effect moves sound, so that labels can follow: from t seconds to t·`stretch` + `delay_seconds`,
        and `semitones` higher. Give those that it changes, each as one number or as an array with one for each row.
        """
        raise NotImplementedError

    def _checked_row(self, before: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        apply_row = seeded(self.apply_row, drawn["rng"] if self._takes_rng else None)
        after = np.asarray(apply_row(before, rate, drawn))
        limit = math.ceil(before.shape[1] * max(1, self.max_stretch))
        if after.ndim != 2 or len(after) != len(before) or after.shape[1] > limit:
            raise WavefeedError(
                f"Effect {self.name} turned shape {before.shape} into {after.shape}. It must return an array with "
                "the first axis kept, and declare a max_stretch if it makes rows longer."
            )
        if not np.isfinite(after).all():
            raise WavefeedError(f"Effect {self.name} returned NaN or infinity. Check it on silent and short clips.")
        return after

    @property
    def _can_be_followed(self) -> bool:
        return unknown not in movement_of(self)

    def _movement(self) -> Movement:
        """How it moves the rows that it is applied to. An effect that changes their length moves time somehow."""
        return Movement(None if self.min_stretch == 1 == self.max_stretch else unknown)

    def _lengths_after(self, rows: Rows, drawn: Drawn) -> Integers:
        """What the rows' lengths will be, or the most that they can be. It must not read the values."""
        stretched = np.ceil(rows.lengths * max(1, self.max_stretch)).astype(np.int64)
        return np.where(drawn["applied"], stretched, rows.lengths)

    def _change_spans(self, spans: NDArray[np.void], drawn: Drawn, channels: int) -> None:
        """For an effect that the read can do: change each row's record of where its samples lie, or their scale."""
        raise NotImplementedError

    def _cover(self, bins: Rows, frames: Rows, drawn: Drawn) -> None:
        """For an effect that only zeroes whole bins or frames: zero them in a column and in a line of ones."""
        raise NotImplementedError

    @functools.cached_property
    def _takes_rng(self) -> bool:
        return takes_rng(self.apply_row)

    def _prepare(self, rate: int) -> None:
        """Load what the effect needs for audio at this rate, so that faults show before training."""

    def _check_channels(self, channels: int) -> None:
        """Refuse sound with this many channels, if the effect has no right result for it."""

    def _keeping_hits(self) -> "Effect":
        """The effect for sound in which each hit has to stay, once and in its place."""
        return self

    def _applied(self, dice: Dice) -> Flags:
        return dice.uniform("p") < self.p if self.p < 1 else dice.constant(True)

    def _explain(self, drawn: Drawn, row: int, rate: float) -> dict[str, Any]:
        return {name: values[row].tolist() for name, values in drawn.items()}

    @functools.cached_property
    def _ranges(self) -> dict[str, Range]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Range)}

    def _scheduled(self) -> bool:
        return any(values.scheduled for values in self._ranges.values())

    def _settings(self) -> dict[str, Any]:
        """The parameters that differ from their defaults, so that a new parameter changes no stored fingerprint."""
        values = ((parameter, getattr(self, parameter.name)) for parameter in dataclasses.fields(self))
        return {parameter.name: value for parameter, value in values if value != parameter.default}

    def _spec(self, settings: dict[str, Any]) -> str:
        return spec_text(self.name, settings)

    def _fingerprint(self) -> str:
        return str(self)


class NativeEffect(Effect):
    """An effect whose `_run` calls row kernels. A user's subclass may still override `apply` or `apply_row`."""

    @property
    def _is_native(self) -> bool:
        return self._is_ours

    def apply(self, rows: Rows, drawn: Drawn) -> Rows:
        by_row = type(self).apply_row is not NativeEffect.apply_row
        return super().apply(rows, drawn) if by_row else self._run(rows, drawn)

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any]) -> NDArray[Any]:
        own = {name: np.array([each]) for name, each in ({"applied": True} | drawn).items()}
        return self._run(Rows.single(values, rate), own).row(0)

    def _run(self, rows: Rows, drawn: Drawn) -> Rows:
        raise NotImplementedError


def draws_of(effect: Effect, dice: Dice, rows: Rows) -> Drawn:
    drawn = effect.draw(dice, rows)
    return drawn | {"rng": dice.keys("rng")} if effect._takes_rng else drawn


def result_of(effect: Effect, rows: Rows, drawn: Drawn) -> Rows:
    """The rows after the effect, in the form that kernels read without checking."""
    after = effect.apply(rows, drawn)
    return after if effect._is_ours else replace(after, values=np.require(after.values, rows.values.dtype, ("C", "W")))


def movement_of(effect: Effect) -> Movement:
    """Unless it says how, a user's own code moves in unknown ways what its parent moves, and time if lengths change."""
    if effect._declares_movement:
        return Movement(*(functools.partial(_declared, effect, name) for name in Movement._fields))
    if type(effect).label_movement is not Effect.label_movement:
        return Movement(unknown, unknown, unknown)
    if effect._acts_as_ours:
        return effect._movement()
    rules = zip(effect._movement(), Effect._movement(effect), strict=True)
    return Movement(*(unknown if any(pair) else None for pair in rules))


def _choices_of_words(effect: type[Effect], named: dict[str, Any]) -> dict[str, str]:
    """Only in our own effects, since a user's may take any text."""
    if not effect.__module__.startswith("wavefeed."):
        return {}
    takes_words = {parameter.name for parameter in dataclasses.fields(effect) if isinstance(parameter.default, str)}
    return {name: value for name, value in named.items() if name in takes_words and "|" in str(value)}


def _actions(effect: type) -> list[Any]:
    """The methods that make an effect's result."""
    return [getattr(effect, name, getattr(Effect, name, None)) for name in ("apply", "apply_row", "_run")]


def _declared(effect: Effect, name: str, drawn: Drawn, *_: Rows) -> Any:
    given = effect.label_movement(drawn)
    if not isinstance(given, dict) or not set(given) <= set(Movement._fields):
        raise WavefeedError(f"label_movement of {effect.name} must give a dict of {', '.join(Movement._fields)}.")
    values = np.asarray(given.get(name, NO_CHANGE[Movement._fields.index(name)]), float)
    if not np.isfinite(values).all() or (name == "stretch" and (values <= 0).any()):
        raise WavefeedError(f"label_movement of {effect.name} gave the {name} {values!r:.60}. Check its arithmetic.")
    return values


def make_dataclass(effect: type[Effect]) -> None:
    """Turn a plain subclass's annotated attributes, and its ranges, into parameters."""
    for each in reversed(effect.__mro__):
        if issubclass(each, Effect) and "__dataclass_fields__" not in vars(each):
            ranges = {name: Range for name, value in vars(each).items() if isinstance(value, Range)}
            each.__annotations__ = ranges | inspect.get_annotations(each)
            dataclass(frozen=True, kw_only=True)(each)
    if not hasattr(effect, "name"):
        effect.name = effect.__name__.lower()


def spec_text(name: str, settings: dict[str, Any]) -> str:
    listed = ",".join(f"{key}={_value_text(value)}" for key, value in settings.items())
    return f"{name}[{listed}]" if listed else name


def _value_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return checks.qualified_name(value) if callable(value) else str(value)


def _converted(parameter: dataclasses.Field[Any], value: Any) -> Any:
    kind = str(getattr(parameter.type, "__name__", parameter.type)).rpartition(".")[2]
    if isinstance(parameter.default, Range):
        return range_like(parameter.default, value)
    if kind == "Range":
        return range_like(Range(0), value)
    if kind == "bool":
        return checks.choice("value", str(value).lower(), ("true", "false")) == "true"
    if kind in ("float", "int"):
        try:
            number = checks.number("It", float(value) if isinstance(value, str) else value)
        except ValueError:
            raise WavefeedError(f"{value!r} must be one plain number.") from None
        if kind == "int" and not number.is_integer():
            raise WavefeedError(f"{value!r} must be a whole number.")
        return int(number) if kind == "int" else number
    return value
