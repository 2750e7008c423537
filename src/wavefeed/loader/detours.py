"""Going on with a pass after the batch options have changed.

A state does not list the examples that were given. It lists the pass's "legs": the options that it has had, and how
many batches each gave. Planning those again finds the examples.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavefeed.errors import WavefeedError
from wavefeed.loader.order_digest import order_digest
from wavefeed.loader.planning import BATCH_OPTIONS, Planning
from wavefeed.loader.position import Detour, Place
from wavefeed.sampling.rest import Batches, ResumedPlan, rest_of_pass, whole_pass

MOST_EXAMPLES = 100_000_000  # Each takes about 100 bytes for a moment.


class OtherOrderError(Exception):
    """The stored options do not give the stored order, so something else has changed."""


class Planned:
    """A plan, with what a state needs to know of it.

    Attributes:
        planning: Unplanned.
        task: As planning has arranged it.
    """

    def __init__(self, planning: Planning) -> None:
        self.planning = planning.unplanned()
        self.plan = planning.plan()
        self.task = planning.task
        self.epoch_batches = planning.batches_per_epoch or self.plan.batches_per_pass
        self.fingerprint = planning.fingerprint()
        self._order_options = planning.order_options()

    @functools.cached_property
    def order(self) -> str:
        return order_digest(self.task, self.plan, self._order_options | {"epoch_batches": self.epoch_batches})

    def with_options(self, options: Mapping[str, Any]) -> "Planned":
        try:
            return Planned(self.planning.with_batch_options(options))
        except WavefeedError as error:
            raise OtherOrderError from error

    def leg(self, batches: int) -> dict[str, Any]:
        options = {name: self.fingerprint[name] for name in BATCH_OPTIONS if self.fingerprint.get(name) is not None}
        return {"options": options, "order": self.order, "batches": batches}


def retraced(own: Planned, place: Place, stored: Mapping[str, Any] | None) -> Place:
    """The place, on the detour that the state has."""
    if stored is None:
        return place
    is_within = _number(own, place) < stored["first"] + stored["count"]
    rest = _rest(own, stored["pass"], stored["legs"]) if is_within else None
    plan = ResumedPlan(own.plan, stored["pass"], stored["first"], stored["count"], rest)
    return place._replace(detour=Detour(plan, stored["legs"], bool(own.planning.batches_per_epoch)))


def after_change(own: Planned, writer: Planned, place: Place, stored: Mapping[str, Any] | None) -> Place:
    """Where to go on from a place of the `writer`. If epochs are passes, the rest takes the epoch's last numbers."""
    data_pass, legs = _legs(writer, _number(writer, place), stored)
    if legs:
        rest = _rest(own, data_pass, legs)
        count = len(rest.sizes.counts)
    else:
        data_pass = data_pass - 1
        rest = None
        count = 0
    if not own.planning.batches_per_epoch:
        if not count:
            return Place(data_pass + 1, 0)
        place = Place(place.epoch, own.epoch_batches - count)
    plan = ResumedPlan(own.plan, data_pass, _number(own, place), count, rest)
    return place._replace(detour=Detour(plan, legs, bool(own.planning.batches_per_epoch)))


def _number(planned: Planned, place: Place) -> int:
    return place.epoch * planned.epoch_batches + place.cursor


def _legs(writer: Planned, number: int, stored: Mapping[str, Any] | None) -> tuple[int, list[dict[str, Any]]]:
    """The pass that the writer's batch of this number is in, and that pass's legs so far."""
    if stored is not None:
        if number < stored["first"] + stored["count"]:
            return stored["pass"], [*stored["legs"], writer.leg(number - stored["first"])]
        number = ResumedPlan(writer.plan, stored["pass"], stored["first"], stored["count"], None).plain_number(number)
    data_pass, taken = divmod(number, writer.plan.batches_per_pass)
    return data_pass, [writer.leg(taken)] if taken else []


def _rest(own: Planned, data_pass: int, legs: list[dict[str, Any]]) -> Batches:
    given = np.empty(0, np.int64)
    left = None
    before = None
    for leg in [*legs, None]:
        planned = own if leg is None else own.with_options(leg["options"])
        if leg and planned.order != leg["order"]:
            raise OtherOrderError
        _refuse_huge_pass(planned)
        if before is None:
            batches = whole_pass(planned.plan, data_pass)
        else:
            kept = left if planned.planning.weighting == before.planning.weighting else None
            lanes = planned.planning.lanes or 1
            batches = rest_of_pass(planned.plan, data_pass, len(planned.task), given, kept, lanes)
        taken, left = batches.parted(leg["batches"] if leg else 0)
        given = np.concatenate([given, taken])
        before = planned
    return batches


def _refuse_huge_pass(planned: Planned) -> None:
    if (count := max(len(planned.task), sum(bucket.size for bucket in planned.plan.buckets))) > MOST_EXAMPLES:
        raise WavefeedError(
            f"A pass has {count:,} examples, and batch options can change in the middle of one with at most "
            f"{MOST_EXAMPLES:,}. Restore the options, or start an epoch afresh with set_epoch."
        )
