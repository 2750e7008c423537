"""A digest of all that decides which examples batch k holds.

It is taken from the plan and the examples themselves, so an option counts exactly if it changes them. Stored loader
states hold it, so for the same order it must never change.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.sampling.plan import Plan
from wavefeed.stores.tables.column import string_bytes
from wavefeed.tasks.examples import Examples


def order_digest(task: Examples, plan: Plan, options: Mapping[str, Any]) -> str:
    """`options` are those by which the plan goes through its buckets."""
    hashed = hashlib.blake2b(digest_size=8)
    if task._clips.names:
        for ids in task._clips.column("id").slices():
            hashed.update(string_bytes(pc.binary_join_element_wise(ids.cast(pa.string()), "", "\0"))[0].data)
    for part in (dict(options), *_buckets(plan), len(task), *task._numbering.digested()):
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
