"""A loader's position as plain data."""

import copy
import functools
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wavefeed import checks
from wavefeed.errors import WavefeedError, warn
from wavefeed.loader.early_states import gives_same_order
from wavefeed.loader.order_digest import order_digest
from wavefeed.loader.planning import Planning
from wavefeed.loader.position import Place
from wavefeed.sampling.plan import Plan

FORMAT_VERSION = 1

_KEYS = ("version", "epoch", "cursor", "fingerprint")


@dataclass
class States:
    """Writes and reads the states of one loader. A state fits any loader that has the same order of examples.

    Attributes:
        fingerprint: All that shapes the batches, from which messages tell what has changed.
        order_options: The options by which the plan goes through its buckets.
    """

    planning: Planning
    plan: Plan
    epoch_batches: int
    fingerprint: dict[str, Any]
    order_options: dict[str, Any]

    def saved(self, place: Place) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "epoch": place.epoch,
            "cursor": place.cursor,
            "checksum": _checksum(place),
            "order": self._order,
            "fingerprint": copy.deepcopy(self.fingerprint),
        }

    def restored(self, state: Any) -> Place:
        place = _place_of(state)
        changes = _changes(state["fingerprint"], self.fingerprint)
        if "order" in state:
            fits = state["order"] == self._order
        else:
            fits = gives_same_order(state["fingerprint"], self.fingerprint, self.planning, self.plan)
        if not fits:
            raise WavefeedError(
                "The state is from another loader, whose examples came in another order: "
                f"{changes or 'the options look the same, so the examples or their lengths have changed'}. Restore "
                f"what decides the examples and their lengths, or start an epoch afresh with set_epoch({place.epoch})."
            )
        if place.cursor >= self.epoch_batches:
            raise WavefeedError(
                f"The state's cursor {place.cursor} lies beyond the epoch. Pass what state_dict() returned."
            )
        if changes:
            warn("Resuming with the same order of examples, but %s.", changes)
        return place

    @functools.cached_property
    def _order(self) -> str:
        options = self.order_options | {"epoch_batches": self.epoch_batches}
        return order_digest(self.planning.task, self.plan, options)


def _place_of(state: Any) -> Place:
    if isinstance(state, Mapping) and checks.whole("The state's version", state.get("version", 1)) > FORMAT_VERSION:
        raise WavefeedError(
            f"The loader state has format version {state['version']}, but this wavefeed reads up to {FORMAT_VERSION}. "
            "Upgrade wavefeed."
        )
    if not isinstance(state, Mapping) or not set(_KEYS) <= set(state) or not isinstance(state["fingerprint"], Mapping):
        raise WavefeedError(f"A loader state has the keys {', '.join(_KEYS)}. Pass what Loader.state_dict() returned.")
    place = Place(*(checks.whole(f"The state's {name}", state[name], 0) for name in Place._fields))
    if state.get("checksum") not in (None, _checksum(place)):  # The first release wrote none.
        raise WavefeedError(
            f"The state's epoch {place.epoch} and cursor {place.cursor} do not match its checksum, so it is damaged "
            'or was edited. Load an earlier checkpoint, or remove the key "checksum" if you meant that position.'
        )
    return place


def _changes(stored: Mapping[str, Any], own: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name} was {stored.get(name, 'the default')!s:.400} and is now {own.get(name, 'the default')!s:.400}"
        for name in {**stored, **own}
        if stored.get(name) != own.get(name)
    )


def _checksum(place: Place) -> str:
    """The rest of a state is compared with the loader's own."""
    return f"{zlib.crc32(f'{place.epoch} {place.cursor}'.encode()):08x}"
