"""From what a user passes to one value for each row."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.errors import WavefeedError
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tables import column_of


def row_values(clips: Clips, name: str, values: Any) -> pa.Array:
    """A dict, or a pandas Series whose index is text, is joined by id. Anything else is taken in the rows' order."""
    if isinstance(values, str | bytes | bytearray | Set) or hasattr(values, "columns"):
        raise WavefeedError(
            f"Column {name!r} needs a list of {len(clips)} values, one for each row, or a dict by id, "
            f"not a {type(values).__name__}."
        )
    if isinstance(values, Mapping) or _is_indexed_by_text(values):
        values = _by_id(clips, name, values)
    elif getattr(values, "ndim", 1) > 1:
        return _fixed_lists(name, np.asarray(values))
    return column_of(name, list(map(_as_lists, values)) if isinstance(values, list) else values)


def _is_indexed_by_text(values: Any) -> bool:
    return getattr(getattr(values, "index", None), "inferred_type", None) == "string"


def _by_id(clips: Clips, name: str, values: Any) -> Any:
    """Other ids are passed over, so that one dict serves each part of a corpus."""
    ids = clips.column("id").chunked().to_pylist()
    keys = {str(key): key for key in values.keys()}  # noqa: SIM118  # A Series iterates over its values.
    if len(keys) < len(values):
        raise WavefeedError(f"The values for column {name!r} have an id twice. Give each once.")
    missing = [each for each in ids if each not in keys]
    if missing and not hasattr(values, "__missing__"):
        raise WavefeedError(
            f"The values for column {name!r} lack {len(missing)} of the {len(ids)} ids, such as {missing[0]!r}. "
            f"Theirs are such as {next(iter(keys), None)!r}. Give each row a value or None, filter those rows out, "
            "or pass a list in the rows' order."
        )
    return [values[keys.get(each, each)] for each in ids] if isinstance(values, Mapping) else values.loc[ids]


def _fixed_lists(name: str, array: Any) -> pa.Array:
    """An array of rows × anything, such as embeddings."""
    if 0 in array.shape[1:]:
        return column_of(name, array.tolist())
    column = column_of(name, array.flatten())
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _as_lists(value: Any) -> Any:
    """Arrow takes NumPy's arrays of one axis, but no others and no tensors."""
    if not getattr(value, "ndim", 0):
        return value
    array = np.asarray(value)
    return array if array.ndim == 1 else list(map(_as_lists, array))
