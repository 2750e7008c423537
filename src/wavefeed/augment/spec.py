"""The spec language: `name[key=value,…]`."""

import dataclasses
import re
from pathlib import Path

from wavefeed import checks
from wavefeed.augment.effect import Effect
from wavefeed.augment.level import Volume
from wavefeed.augment.masks import FrequencyMask, TimeMask
from wavefeed.augment.overlay import Overlay
from wavefeed.augment.speed import Speed
from wavefeed.errors import WavefeedError

EFFECTS: dict[str, type[Effect]] = {effect.name: effect for effect in (FrequencyMask, Overlay, Speed, TimeMask, Volume)}

_SPEC = re.compile(r"\s*(\w+)\s*(?:\[(.*)\])?\s*", re.DOTALL)


def parse(spec: object, folder: Path | None = None) -> Effect:
    """The effect that a spec names. A relative `source` starts at `folder`, if given."""
    if isinstance(spec, Effect):
        return spec
    try:
        if not isinstance(spec, str) or not (found := _SPEC.fullmatch(spec)):
            raise WavefeedError("Write one effect to a string, as name or name[key=value,key=value].")
        effect = EFFECTS[checks.choice("effect", found[1], EFFECTS)]
        arguments = _arguments(effect, found[2] or "")
        if folder is not None and "source" in arguments:
            arguments["source"] = str(folder / Path(arguments["source"]).expanduser())
        return effect(**arguments)  # type: ignore[arg-type]
    except WavefeedError as error:
        raise WavefeedError(f"Bad effect {spec!r}: {error}") from None


def _arguments(effect: type[Effect], text: str) -> dict[str, str]:
    parameters = dataclasses.fields(effect)
    required = [each.name for each in parameters if each.default is each.default_factory is dataclasses.MISSING]
    names = required + [each.name for each in parameters if each.name not in required]
    arguments: dict[str, str] = {}
    for position, part in enumerate(text.split(",") if text.strip() else []):
        key, equals, value = (piece.strip() for piece in part.rpartition("="))
        if not value or (not equals and (position > len(required) or list(arguments) != names[:position])):
            raise WavefeedError(f"{part!r} should read key=value. The keys are {', '.join(names)}.")
        key = checks.choice("parameter", key, names) if equals else names[position]
        if key in arguments:
            raise WavefeedError(f"{key} is given twice. Remove one.")
        arguments[key] = value
    if missing := [name for name in required if name not in arguments]:
        raise WavefeedError(f"It needs {missing[0]}=….")
    return arguments
