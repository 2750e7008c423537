"""A loader's position as plain data."""

import copy
import zlib
from collections.abc import Mapping
from typing import Any

from wavefeed import checks
from wavefeed.errors import WavefeedError, warn

FORMAT_VERSION = 1

_KEYS = ("version", "epoch", "cursor", "fingerprint")


def saved(epoch: int, cursor: int, fingerprint: dict[str, Any]) -> dict[str, Any]:
    position = {"epoch": epoch, "cursor": cursor, "checksum": _checksum(epoch, cursor)}
    return {"version": FORMAT_VERSION, **position, "fingerprint": copy.deepcopy(fingerprint)}


def restored(state: Any, fingerprint: dict[str, Any], batches_per_epoch: int, *, verify: bool) -> tuple[int, int]:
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
    if state.get("checksum") not in (None, _checksum(epoch, cursor)):  # The first release wrote none.
        doubt = (
            f"The state's epoch {epoch} and cursor {cursor} do not match its checksum, so it is damaged or was edited. "
            'Load an earlier checkpoint, or remove the key "checksum" if you meant that position.'
        )
        if verify:
            raise WavefeedError(doubt)
        warn(doubt)  # Programs set a position by editing a state, and must keep working.
    return epoch, cursor


def _checksum(epoch: int, cursor: int) -> str:
    """The rest of a state is compared with the loader's own."""
    return f"{zlib.crc32(f'{epoch} {cursor}'.encode()):08x}"
