"""A digest of all that decides which examples batch k holds.

It is taken from the plan and the examples themselves, so an option counts exactly if it changes them. Stored loader
states hold it, so for the same order it must never change.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.plan import Plan
from wavefeed.stores.tables.column import string_bytes

_SAMPLED_EXAMPLES = 256


def order_digest(pipeline: Pipeline, plan: Plan, options: Mapping[str, Any]) -> str:
    """`options` are those by which the plan goes through its buckets."""
    hashed = hashlib.blake2b(digest_size=8)
    if pipeline.clips.names:
        for ids in pipeline.clips.column("id").slices():
            hashed.update(string_bytes(pc.binary_join_element_wise(ids.cast(pa.string()), "", "\0"))[0].data)
    for part in (dict(options), *_buckets(plan), *_examples(pipeline)):
        if isinstance(part, np.ndarray):
            hashed.update(f"array of {part.size}".encode())
            hashed.update(np.ascontiguousarray(part, "<i8").data)
        else:
            hashed.update(json.dumps(part, sort_keys=True).encode())
    return hashed.hexdigest()


def _buckets(plan: Plan) -> Iterator[Any]:
    """Whole numbers only, since rates may be rounded differently on another processor."""
    for bucket in plan.buckets:
        yield [int(bucket.size), int(bucket.rows), bucket.is_stratified]
        yield bucket.units


def _examples(pipeline: Pipeline) -> Iterator[Any]:
    """What the examples' numbers stand for."""
    yield len(pipeline)
    if not pipeline.clips.names:  # Of a user's task, only it can say.
        yield pipeline.fingerprint()
        return
    units = pipeline.chooser.arranged(lambda _: cast(Order, None))[1]
    if units is not None:
        yield from _numbering(units)
        return
    # The task has an order of its own for each stem, so we look at what it would read.
    examples = np.unique(np.arange(_SAMPLED_EXAMPLES) * len(pipeline) // _SAMPLED_EXAMPLES)
    for cuts in pipeline.chooser.cuts(Dice((0, 0), examples, 0.0)):
        yield cuts.rows
        yield cuts.starts
    yield pipeline.fingerprint().get("min_dbfs")  # It replaces segments, but only once they are read.


def _numbering(units: Units) -> Iterator[Any]:
    yield units.rows
    yield units.windows and units.windows.counts
