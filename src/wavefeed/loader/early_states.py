"""Judging a state that has no digest of its order, by the options in its fingerprint.

The names here are those that such states hold, so no new option ever needs adding.
"""

import re
from collections.abc import Mapping
from typing import Any

from wavefeed.augment.chain import Chain
from wavefeed.augment.effect import Effect
from wavefeed.augment.spec import EFFECTS, parse
from wavefeed.errors import WavefeedError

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
_GROUPS = ("one_of",)
_MEMBER = re.compile(r"(?:^|(?<=[\[,]))(\w+)(?:\[([^\[\]]*)\]|(?=[\[\],]|$))")  # `name` or `name[arguments]`.


def gives_same_order(stored: Mapping[str, Any], own: Mapping[str, Any], chains: Mapping[str, Chain]) -> bool:
    """Whether a loader with the fingerprint `own` and these effects is sure to have the stored one's order."""
    names = (*_OF_ANY_TASK, *_BY_TASK.get(own["task"], _OF_A_USERS_TASK))
    if any(stored.get(name) != own.get(name) for name in names):
        return False
    has_budget = own.get("batch_seconds") or own.get("batch_tokens")
    if own["task"] == "excerpts" and own.get("hop_seconds") and _clip_lengths(stored) != _clip_lengths(own):
        return False
    if not has_budget:
        return True
    if own["task"] in ("speech", "excerpts") and _bucketed_lengths(stored) != _bucketed_lengths(own):
        return False
    return bool(own.get("seconds")) or _stretch_alike(stored.get("augment") or {}, chains)


def _clip_lengths(fingerprint: Mapping[str, Any]) -> list[Any]:
    features = fingerprint.get("features")
    rate = f"waveform at {features.get('rate')} Hz" if isinstance(features, Mapping) else features
    return [rate, fingerprint.get("seconds"), fingerprint.get("trim_db")]


def _bucketed_lengths(fingerprint: Mapping[str, Any]) -> list[Any]:
    """What decides the room that each example takes in a batch, apart from the effects."""
    is_packed = fingerprint.get("collate") == "packed"
    if fingerprint.get("fixed_size") and fingerprint.get("max_frames"):
        features = fingerprint.get("features")
        hop = features.get("hop") if isinstance(features, Mapping) else 1
        return [*_clip_lengths(fingerprint), hop, fingerprint["max_frames"], fingerprint.get("frames_per_step")]
    if fingerprint.get("seconds"):
        return [fingerprint["seconds"], is_packed, bool(fingerprint.get("mixup"))]
    return [*_clip_lengths(fingerprint), is_packed, bool(fingerprint.get("mixup"))]


def _stretch_alike(stored: Any, chains: Mapping[str, Chain]) -> bool:
    """Whether the stored effects make room for the same lengths. They are a list, or a list for each stem."""
    by_signal = stored if isinstance(stored, Mapping) else dict.fromkeys(chains, stored)
    for name, chain in chains.items():
        own = [effect.max_stretch for effect, _ in chain.steps()]
        known = dict(zip(chain.fingerprint(), own, strict=True))
        theirs = [known.get(text) or _most_stretch(text) for text in by_signal.get(name, ())]
        if [each for each in theirs if each is None or each > 1] != [each for each in own if each > 1]:
            return False
    return True


def _most_stretch(text: str) -> float | None:
    """Of an effect as a fingerprint writes it. None for a user's effect that this program does not know."""
    most = 1.0
    for member in _MEMBER.finditer(text):
        name, arguments = member[1], member[2] or ""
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
