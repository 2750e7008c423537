"""Judging a state that has no digest of its order, by the options in its fingerprint.

The names here are those that such states hold, so no new option ever needs adding.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed.arrays import Reals
from wavefeed.effects.chain import ParsedEffects
from wavefeed.effects.effect import Effect
from wavefeed.effects.spec import EFFECTS, parse
from wavefeed.errors import WavefeedError
from wavefeed.loader.order_digest import order_digest
from wavefeed.loader.planning import Planning
from wavefeed.sampling.plan import Plan
from wavefeed.tasks.examples import Examples

_OF_ANY_TASK = (
    *("task", "corpus", "seed", "shuffle", "drop_last", "batches_per_epoch", "block_shards", "lanes", "shards"),
    *("batch_size", "batch_seconds", "batch_tokens", "token counts"),
    *("weights", "temperature", "weigh_by", "weighted groups", "group_by", "group_size", "groups"),
)
_BY_TASK = {
    "speech": ("text_from",),
    "excerpts": ("hop_seconds",),
    "mixtures": ("stems", "seconds", "hop_seconds", "rate", "mix", "layers", "min_dbfs", "distinct", "missing"),
    "notes": ("windows", "length", "step", "seconds", "hop_seconds", "max_pause", "programs", "drums"),
}
_OF_A_USERS_TASK = ("examples", "settings", "lengths")
_CLIP_TASKS = ("speech", "excerpts")
_SETTING_LENGTHS = ("seconds", "fixed_size", "trim_db", "mixup")
_GROUPS = ("one_of",)
_MEMBER = re.compile(r"(?:^|(?<=[\[,]))(\w+)(?:\[([^\[\]]*)\]|(?=[\[\],]|$))")  # `name` or `name[arguments]`.


def gives_same_order(stored: Mapping[str, Any], own: Mapping[str, Any], planning: Planning, plan: Plan) -> bool:
    """Whether the loader with the fingerprint `own` and this plan is sure to have the stored one's order."""
    names = (*_OF_ANY_TASK, *_BY_TASK.get(own["task"], _OF_A_USERS_TASK))
    if any(stored.get(name) != own.get(name) for name in names):
        return False
    if own["task"] == "excerpts" and own.get("hop_seconds") and _clip_lengths(stored) != _clip_lengths(own):
        return False
    has_budget = own.get("batch_seconds") or own.get("batch_tokens")
    if not has_budget or _takes_same_room(stored, own, planning.task._chains):
        return True
    return _fills_same_buckets(stored, own, planning, plan)


def _takes_same_room(stored: Mapping[str, Any], own: Mapping[str, Any], chains: Mapping[str, ParsedEffects]) -> bool:
    if own["task"] in _CLIP_TASKS and _bucketed_lengths(stored) != _bucketed_lengths(own):
        return False
    return bool(own.get("seconds")) or _stretches(stored, chains) == _stretches(own, chains)


def _fills_same_buckets(stored: Mapping[str, Any], own: Mapping[str, Any], planning: Planning, plan: Plan) -> bool:
    """Lengths that differ a little, as at another rate, often do."""
    task = planning.task
    seconds = _whole_clips_seconds(stored, task)
    if seconds is None or _is_packed(stored) != _is_packed(own):
        return False
    stored_plan = replace(planning, longest_seconds=seconds).plan()
    return order_digest(task, stored_plan, {}) == order_digest(task, plan, {})


def _rate(fingerprint: Mapping[str, Any]) -> int:
    features = fingerprint["features"]  # Their settings, or words such as "waveform at 16000 Hz".
    return int(features["rate"] if isinstance(features, Mapping) else features.split()[-2])


def _is_packed(fingerprint: Mapping[str, Any]) -> bool:
    return fingerprint.get("collate") == "packed"


def _clip_lengths(fingerprint: Mapping[str, Any]) -> list[Any]:
    return [_rate(fingerprint), fingerprint.get("seconds"), fingerprint.get("trim_db")]


def _bucketed_lengths(fingerprint: Mapping[str, Any]) -> list[Any]:
    """What decides the room that each example takes in a batch, apart from the effects."""
    is_packed = _is_packed(fingerprint)
    if fingerprint.get("fixed_size") and fingerprint.get("max_frames"):
        features = fingerprint.get("features")
        hop = features.get("hop") if isinstance(features, Mapping) else 1
        return [*_clip_lengths(fingerprint), hop, fingerprint["max_frames"], fingerprint.get("frames_per_step")]
    if fingerprint.get("seconds"):
        return [fingerprint["seconds"], is_packed, bool(fingerprint.get("mixup"))]
    return [*_clip_lengths(fingerprint), is_packed, bool(fingerprint.get("mixup"))]


def _stretches(fingerprint: Mapping[str, Any], chains: Mapping[str, ParsedEffects]) -> list[list[Any]]:
    """For each chain, the factors by which the effects may lengthen a clip. They are a list, or a list a stem."""
    effects = fingerprint.get("augment") or {}
    by_signal = effects if isinstance(effects, Mapping) else dict.fromkeys(chains, effects)
    found = []
    for name, chain in chains.items():
        known = dict(zip(chain.fingerprint(), (effect.max_stretch for effect, _ in chain.steps()), strict=True))
        factors = [known.get(text) or _most_stretch(text) for text in by_signal.get(name, ())]
        found.append([factor for factor in factors if factor is None or factor > 1])
    return found


def _whole_clips_seconds(fingerprint: Mapping[str, Any], task: Examples) -> Reals | None:
    """The room that each example takes in a batch, if that follows from its clip's length, the rate and the effects."""
    if fingerprint["task"] not in _CLIP_TASKS or any(map(fingerprint.get, _SETTING_LENGTHS)):
        return None
    rate = _rate(fingerprint)
    lengths = -(-task._clips.integers("frames").astype(np.int64) * rate // task._clips.integers("rate"))
    for factor in _stretches(fingerprint, task._chains)[0]:
        if factor is None:
            return None
        lengths = np.ceil(lengths * factor)
    return np.asarray(lengths / rate)


def _most_stretch(text: str) -> float | None:
    """Of an effect as a fingerprint writes it. None for a user's effect that this program does not know."""
    most = 1.0
    for member in _MEMBER.finditer(text):
        name = member[1]
        arguments = member[2] or ""
        if name in _GROUPS:
            stretch = _most_stretch(arguments)
        elif name == "call":
            given = re.search(r"\bstretch=([\d.]+)", arguments)
            stretch = float(given[1]) if given else 1.0
        else:
            stretch = _parsed_stretch(name, member[0])
        if stretch is None:
            return None
        most = max(most, stretch)
    return most


def _parsed_stretch(name: str, text: str) -> float | None:
    if name in EFFECTS and EFFECTS[name].max_stretch is Effect.max_stretch:
        return 1.0  # Not parsed, since a source is written as its digest.
    try:
        return parse(text).max_stretch
    except WavefeedError:
        return None
