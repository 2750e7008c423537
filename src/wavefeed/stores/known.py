"""The stores that hold a whole corpus, with its table. The others get their rows from a layout."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.errors import Problem
from wavefeed.stores import pack_format
from wavefeed.stores.store import Store


class Container(NamedTuple):
    """`opened` gives a table whose row n is the store's slot n, the store, and the clips that were left out."""

    recognises: Callable[[Path], bool]
    opened: Callable[[Any], tuple[pa.Table, Store, Sequence[Problem]]]


# By the name that `layout=` takes.
CONTAINERS = {
    "pack": Container(pack_format.is_pack, pack_format.open_pack_at),
}
