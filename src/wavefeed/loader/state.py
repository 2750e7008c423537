"""A loader's position as plain data."""

import copy
import json
import zlib
from collections.abc import Mapping
from typing import Any

from wavefeed import checks
from wavefeed.errors import WavefeedError, warn
from wavefeed.loader.detours import OtherOrderError, Planned, after_change, retraced
from wavefeed.loader.early_states import gives_same_order
from wavefeed.loader.planning import BATCH_OPTIONS
from wavefeed.loader.position import Place

FORMAT_VERSION = 2

_KEYS = ("version", "epoch", "cursor", "fingerprint")
_OF_BATCH_OPTIONS = (*BATCH_OPTIONS, "token counts", "weighted groups")


class States:
    """Writes and reads the states of one loader. A state fits any that differs at most in its batch options.

    Attributes:
        fingerprint: All that shapes the batches, from which messages tell what has changed.
    """

    def __init__(self, planned: Planned, fingerprint: dict[str, Any]) -> None:
        self._planned, self.fingerprint = planned, fingerprint

    def saved(self, place: Place) -> dict[str, Any]:
        state: dict[str, Any] = {"version": FORMAT_VERSION, "epoch": place.epoch, "cursor": place.cursor}
        if place.detour:
            plan, legs, _ = place.detour
            state["detour"] = {"pass": plan.data_pass, "first": plan.first, "count": plan.count, "legs": legs}
        return copy.deepcopy(
            state | {"checksum": _checksum(state), "order": self._planned.order, "fingerprint": self.fingerprint}
        )

    def restored(self, state: Any) -> Place:
        place = _place_of(state)
        own = self._planned
        changes = _changes(state["fingerprint"], self.fingerprint)
        try:
            writer = own if self._has_written(own, state) else own.with_options(state["fingerprint"])
            if writer is not own and not self._has_written(writer, state):
                raise OtherOrderError
            if place.cursor >= writer.epoch_batches:
                raise WavefeedError(
                    f"The state's cursor {place.cursor} lies beyond the epoch. Pass what state_dict() returned."
                )
            if writer is own:
                resumed = retraced(own, place, state.get("detour"))
            else:
                resumed = after_change(own, writer, place, state.get("detour"))
        except OtherOrderError:
            raise WavefeedError(
                "The state is from another loader, whose examples came in another order: "
                f"{changes or 'the options look the same, so the examples or their lengths have changed'}. Restore "
                f"what decides the examples and their lengths, or start an epoch afresh with set_epoch({place.epoch})."
            ) from None
        if changes:
            how = "the same order of examples, but" if writer is own else "the examples that were not yet given, as"
            warn("Resuming with %s %s.", how, changes)
        return resumed

    def _has_written(self, planned: Planned, state: Mapping[str, Any]) -> bool:
        """Whether a loader with this plan has the state's order."""
        if "order" in state:
            return bool(state["order"] == planned.order)
        others = {name: value for name, value in self.fingerprint.items() if name not in _OF_BATCH_OPTIONS}
        return gives_same_order(state["fingerprint"], others | planned.fingerprint, planned.planning, planned.plan)


def _place_of(state: Any) -> Place:
    if isinstance(state, Mapping) and checks.whole("The state's version", state.get("version", 1)) > FORMAT_VERSION:
        raise WavefeedError(
            f"The loader state has format version {state['version']}, but this wavefeed reads up to {FORMAT_VERSION}. "
            "Upgrade wavefeed."
        )
    if not isinstance(state, Mapping) or not set(_KEYS) <= set(state) or not isinstance(state["fingerprint"], Mapping):
        raise WavefeedError(f"A loader state has the keys {', '.join(_KEYS)}. Pass what Loader.state_dict() returned.")
    epoch, cursor = (checks.whole(f"The state's {name}", state[name], 0) for name in ("epoch", "cursor"))
    needs_checksum = state.get("checksum") is not None or "detour" in state  # The first release wrote none.
    if needs_checksum and state.get("checksum") != _checksum({**state, "epoch": epoch, "cursor": cursor}):
        raise WavefeedError(
            f"The state's epoch {epoch} and cursor {cursor} do not match its checksum, so it is damaged or was edited. "
            'Load an earlier checkpoint, or remove the keys "checksum" and "detour" if you meant that position.'
        )
    return Place(epoch, cursor)


def _changes(stored: Mapping[str, Any], own: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name} was {stored.get(name, 'the default')!s:.400} and is now {own.get(name, 'the default')!s:.400}"
        for name in {**stored, **own}
        if stored.get(name) != own.get(name)
    )


def _checksum(state: Mapping[str, Any]) -> str:
    """The rest of a state is compared with the loader's own."""
    detour = json.dumps(state["detour"], sort_keys=True, default=str) if "detour" in state else ""
    position = f"{state['epoch']} {state['cursor']}{detour}"
    return f"{zlib.crc32(position.encode()):08x}"
