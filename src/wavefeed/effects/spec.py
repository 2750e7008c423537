"""The spec language: `name[key=value,…]`."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from wavefeed import checks
from wavefeed.effects.call import Call
from wavefeed.effects.deepspeech import MEANINGS, DeepSpeech, members_of
from wavefeed.effects.effect import Effect
from wavefeed.errors import WavefeedError
from wavefeed.limits import MOST_SPEC_CHARACTERS
from wavefeed.system.places import located

# By name. The package lists our own, and `wavefeed.register` adds users'.
EFFECTS: dict[str, type[Effect]] = {}

_SPEC = re.compile(r"\s*+(\w++)\s*+(?:\[(.*)\])?\s*+", re.DOTALL)
_DEEPEST_GROUP = 16


class _BadSpecError(WavefeedError):
    """Its message quotes the spec, or the member of a group, that is at fault."""


def parse(spec: object, folder: Path | None = None, *, as_deepspeech: bool = False) -> Effect:
    """The effect that a spec names, or that a function is. A relative `source` starts at `folder`, if given."""
    if isinstance(spec, Effect):
        return spec
    if isinstance(spec, type):
        raise WavefeedError(f"{spec.__name__} is a class. Give an instance of it: {spec.__name__}(…).")
    if callable(spec):
        return Call(spec)
    if isinstance(spec, str) and len(spec) > MOST_SPEC_CHARACTERS:
        raise WavefeedError(f"Effect {spec:.40}… is over the limit of {MOST_SPEC_CHARACTERS:,} characters. Shorten it.")
    try:
        if not isinstance(spec, str) or not (found := _SPEC.fullmatch(spec)):
            raise WavefeedError("Write one effect to a string, as name or name[key=value,key=value].")
        name = checks.choice("effect", found[1], {*EFFECTS, DeepSpeech.name})
        if name not in EFFECTS:
            return _deepspeech_group(found[2] or "", folder)
        effect = MEANINGS.get(EFFECTS[name], EFFECTS[name]) if as_deepspeech else EFFECTS[name]
        if effect._is_group:
            return _group(effect, found[2] or "", folder, as_deepspeech)
        arguments = _arguments(effect, found[2].split(",") if (found[2] or "").strip() else [])
        if folder is not None and "source" in arguments:
            arguments["source"] = located(arguments["source"], folder)
        return effect(**arguments)
    except _BadSpecError:
        raise
    except WavefeedError as error:
        raise _BadSpecError(f"Bad effect {spec!r}: {error}") from None


def _arguments(effect: type[Effect], parts: list[str]) -> dict[str, Any]:
    parameters = [each for each in dataclasses.fields(effect) if not (effect._is_group and each.name == "effects")]
    required = [each.name for each in parameters if each.default is each.default_factory is dataclasses.MISSING]
    names = required + [each.name for each in parameters if each.name not in required]
    arguments: dict[str, str] = {}
    for position, part in enumerate(parts):
        key, equals, value = (piece.strip() for piece in (part.partition("=") if "=" in part else ("", "", part)))
        if not value or (not equals and (position >= len(required) or list(arguments) != names[:position])):
            raise WavefeedError(f"{part!r} should read key=value. The keys are {', '.join(names)}.")
        key = checks.choice("parameter", key, names) if equals else names[position]
        if key in arguments:
            raise WavefeedError(f"{key} is given twice. Remove one.")
        arguments[key] = value
    if missing := [name for name in required if name not in arguments]:
        raise WavefeedError(f"It needs {missing[0]}=….")
    return arguments


def _group(group: Any, text: str, folder: Path | None, as_deepspeech: bool) -> Effect:
    members, options = _members_and_options(text, group)
    effect: Effect = group([parse(member, folder, as_deepspeech=as_deepspeech) for member in members], **options)
    return effect


def _deepspeech_group(text: str, folder: Path | None) -> Effect:
    members, options = _members_and_options(text, Effect)
    if options or not members:
        raise WavefeedError("It lists effects, each with its own p, as in deepspeech[reverb[p=0.5],volume].")
    effects = tuple(each for member in members for each in members_of(parse(member, folder, as_deepspeech=True)))
    return effects[0] if len(effects) == 1 else DeepSpeech(effects)


def _members_and_options(text: str, group: type[Effect]) -> tuple[list[str], dict[str, Any]]:
    parts = [""]
    depth = 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if not 0 <= depth <= _DEEPEST_GROUP:
            break
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    if depth:
        raise WavefeedError(f"Its brackets must pair up, and nest at most {_DEEPEST_GROUP} deep.")
    members = [part for part in parts if "=" not in part.partition("[")[0]]
    options = _arguments(group, [part for part in parts if "=" in part.partition("[")[0]])
    if text.strip() and not all(map(str.strip, members)):
        raise WavefeedError("It has a comma too many. Remove it.")
    return members if text.strip() else [], options
