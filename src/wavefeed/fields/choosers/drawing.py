"""Drawing other rows: any, or those with the same value in a column, or with another."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError
from wavefeed.sampling.buckets import Neighbours
from wavefeed.sampling.keys import Dice
from wavefeed.stores.clips import Clips


class _Line(NamedTuple):
    """The rows that can be drawn, sorted by their `keys`, each taking as many tickets as its weight."""

    keys: Integers  # A row's code × the number of rows + the row.
    firsts: Integers  # Each one's first ticket, and the number of all tickets.


class _Tickets(NamedTuple):
    """For each anchor: the `total` tickets from `first` on, once a gap among them is passed over."""

    first: Integers
    total: Integers
    gap_first: Integers
    gap_count: Integers


class RowDrawer:
    """Draws one of the `candidates` for each *anchor*, the row that it is compared with.

    Rows are sorted by their value, so those with the same value are one run, and the others lie on both sides of it.

    Args:
        weights: How many windows each candidate has. Each window is equally likely.
        relation: `any`, `same` or `other`. Without a `column`, all rows have the same value.
        examples: The task's clips, some of which are a batch's neighbours.
    """

    def __init__(
        self, candidates: Clips, weights: Integers, relation: str, column: str | None, anchors: Clips, examples: Clips
    ) -> None:
        self._candidates, self._weights, self._relation, self._column = candidates, weights, relation, column
        self._anchors, self._examples = anchors, examples
        self._codes: Any = np.zeros(len(candidates), np.int32)
        self._anchor_codes: Any = np.zeros(len(anchors), np.int32)
        if column is not None:
            self._codes, values = candidates.codes(column)
            own_codes, own_values = (self._codes, values) if anchors is candidates else anchors.codes(column)
            places = {value: place for place, value in enumerate(values)}
            self._anchor_codes = np.array([places.get(value, len(values)) for value in own_values])[own_codes]
        self._whole = self._line(np.arange(len(candidates)))

    def refuse_lonely(self, anchors: Integers) -> None:
        """Each of these must have a row to draw."""
        if not len(lonely := anchors[self._tickets(self._whole, anchors).total == 0]):
            return
        if self._column is None:
            raise WavefeedError("There is no other clip to draw. Add clips, or loosen the limits on them.")
        value = self._anchors.column(self._column)[lonely[0]]
        wanted = f"the {self._column} {value!r}" if self._relation == "same" else f"a {self._column} but {value!r}"
        raise WavefeedError(
            f"{self._anchors.describe(int(lonely[0]))}: no other clip has {wanted}, and {len(lonely)} clip(s) in all "
            "have none to draw. Filter those out, or add clips."
        )

    def draw(self, anchors: Integers, dice: Dice, neighbours: Neighbours | None) -> tuple[Integers, Integers]:
        """A row and one of its windows for each anchor: among the neighbours, unless none of them suits it."""
        shares = dice.uniform("row")
        rows, windows = self._drawn(self._whole, anchors, shares)
        if neighbours is not None and self._among_examples is not None:
            if (line := neighbours.tables.get(self)) is None:
                near = self._among_examples[np.concatenate(neighbours.by_bucket)]
                line = neighbours.tables[self] = self._line(np.unique(near[near >= 0]))
            has_one = self._tickets(line, anchors).total > 0
            rows[has_one], windows[has_one] = self._drawn(line, anchors[has_one], shares[has_one])
        return rows, windows

    @cached_property
    def _among_examples(self) -> Integers | None:
        return _places_in(self._candidates, self._examples)

    @cached_property
    def _among_anchors(self) -> Integers | None:
        return _places_in(self._candidates, self._anchors)

    def _line(self, rows: Integers) -> _Line:
        rows = rows[self._weights[rows] > 0]
        keys = np.sort(self._codes[rows].astype(np.int64) * len(self._candidates) + rows)
        return _Line(keys, np.concatenate([[0], np.cumsum(self._weights[keys % len(self._candidates)])]))

    def _tickets(self, line: _Line, anchors: Integers) -> _Tickets:
        def first_ticket(keys: Any) -> Any:
            return line.firsts[line.keys.searchsorted(keys)]

        zeros = np.zeros_like(anchors)
        total = line.firsts[-1]
        if self._relation == "any":
            return _Tickets(zeros, zeros + total, zeros, zeros)
        run_key = self._anchor_codes[anchors].astype(np.int64) * len(self._candidates)
        run_first = first_ticket(run_key)
        run_count = first_ticket(run_key + len(self._candidates)) - run_first
        if self._relation == "other":
            return _Tickets(zeros, total - run_count, run_first, run_count)
        own_rows = zeros - 1 if self._among_anchors is None else self._among_anchors[anchors]
        own_first = first_ticket(run_key + own_rows)
        own_count = (first_ticket(run_key + own_rows + 1) - own_first) * (own_rows >= 0)
        return _Tickets(run_first, run_count - own_count, own_first, own_count)

    def _drawn(self, line: _Line, anchors: Integers, shares: Any) -> tuple[Integers, Integers]:
        tickets = self._tickets(line, anchors)
        drawn = tickets.first + (shares * tickets.total).astype(np.int64)
        drawn += tickets.gap_count * (drawn >= tickets.gap_first)
        places = line.firsts.searchsorted(drawn, "right") - 1
        return line.keys[places] % len(self._candidates), drawn - line.firsts[places]


def _places_in(candidates: Clips, clips: Clips) -> Integers | None:
    """For each clip, the candidate that is the same clip, or −1. None if there is no such pair."""
    if clips is candidates:
        return np.arange(len(clips))
    names = pa.chunked_array(list(_names(candidates))).combine_chunks()
    places = np.concatenate([pc.index_in(some, names).fill_null(-1) for some in _names(clips)]).astype(np.int64)
    return places if places.max() >= 0 else None


def _names(clips: Clips) -> Any:
    for ids, paths in zip(clips.column("id").slices(), clips.column("path").slices(), strict=True):
        yield pc.binary_join_element_wise(ids.cast(pa.string()), paths.cast(pa.string()), "\0")
