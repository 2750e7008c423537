"""A loader's position as plain data."""

import copy
from collections.abc import Mapping
from typing import Any

from wavefeed import checks
from wavefeed.errors import WavefeedError

FORMAT_VERSION = 1

_KEYS = ("version", "epoch", "cursor", "fingerprint")


def saved(epoch: int, cursor: int, fingerprint: dict[str, Any]) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "epoch": epoch, "cursor": cursor, "fingerprint": copy.deepcopy(fingerprint)}


def restored(state: Any, fingerprint: dict[str, Any], batches_per_epoch: int) -> tuple[int, int]:
    """The epoch and the cursor of a state that belongs to this loader."""
    if isinstance(state, Mapping) and checks.whole("The state's version", state.get("version", 1)) > FORMAT_VERSION:
        raise WavefeedError(
            f"The loader state has format version {state['version']}, but this wavefeed reads up to {FORMAT_VERSION}. "
            "Upgrade wavefeed."
        )
    if not isinstance(state, Mapping) or not set(_KEYS) <= set(state) or not isinstance(state["fingerprint"], Mapping):
        raise WavefeedError(f"A loader state has the keys {', '.join(_KEYS)}. Pass what Loader.state_dict() returned.")
    theirs = state["fingerprint"]
    if differing := [name for name in {**theirs, **fingerprint} if theirs.get(name) != fingerprint.get(name)]:
        details = "; ".join(
            f"{name} was {theirs.get(name, 'the default')} and is now {fingerprint.get(name, 'the default')}"
            for name in differing
        )
        if "corpus" in differing:
            details += " (the digest covers each clip's id, rate and length, so packing at another rate changes it)"
        raise WavefeedError(
            f"The state is from another loader: {details}. Restore those, or start an epoch afresh with set_epoch()."
        )
    epoch, cursor = (checks.whole(f"The state's {name}", state[name], 0) for name in ("epoch", "cursor"))
    if cursor >= batches_per_epoch:
        raise WavefeedError(f"The state's cursor {cursor} lies beyond the epoch. Pass what state_dict() returned.")
    return epoch, cursor
