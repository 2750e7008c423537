"""Table columns that are copied into batches."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.limits import MOST_FLOAT32
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables.tables import column_of

ColumnChoice = str | Sequence[str] | Mapping[str, Sequence[Any] | None] | None


class Columns:
    """Numbers become arrays, values with a list of names become indices into it, and the rest become lists."""

    def __init__(self, clips: Clips, choice: ColumnChoice, taken_keys: Collection[str]) -> None:
        if not isinstance(choice, str | list | tuple | Mapping | None):
            raise OptionError("columns", f"must be a list of names, or a dict of name to classes, not {choice!r}.")
        names = [choice] if isinstance(choice, str) else choice or ()
        classes = names if isinstance(names, Mapping) else dict.fromkeys(map(str, names))
        if clashes := [name for name in classes if name in taken_keys]:
            raise WavefeedError(f"Batches have a key {clashes[0]!r} already. Copy the column to another name first.")
        for name, listed in classes.items():
            if isinstance(listed, str | Set | Mapping):
                raise WavefeedError(f"The classes of column {name!r} must be a list, in the order of their indices.")
        self._values = {name: _prepared(clips, name, listed) for name, listed in classes.items()}
        self.fingerprint = {
            name: None if listed is None else [str(each) for each in listed] for name, listed in classes.items()
        }

    def of(self, rows: Integers) -> dict[str, Any]:
        return {
            name: values[rows] if isinstance(values, np.ndarray) else values.take(rows).to_pylist()
            for name, values in self._values.items()
        }


def _prepared(clips: Clips, name: str, classes: Sequence[Any] | None) -> Any:
    own = clips.column(name)
    if classes is not None:
        try:
            options = pc.SetLookupOptions(column_of(name, classes))
            indices = own.numpy(lambda values: pc.index_in(values, options=options).fill_null(-1))
        except pa.ArrowException as error:
            raise WavefeedError(f"The classes of column {name!r} must be of its type, {own.type}.") from error
        if indices.min() < 0:
            row = int(indices.argmin())
            raise _lacking(clips, row, f"{own[row]!r}, which is not among the given classes,", name)
        return indices.astype(np.int64)
    if pa.types.is_integer(own.type):
        dtype: Any = np.int64
    elif pa.types.is_floating(own.type):
        dtype = np.float32
    elif pa.types.is_boolean(own.type):
        dtype = np.bool_
    else:
        return own
    if (missing := own.first_missing()) is not None:
        raise _lacking(clips, missing, "no value", name)
    numbers = own.numpy(lambda values: values.fill_null(pa.scalar(False).cast(own.type)))
    if dtype is np.float32 and not (is_finite := np.abs(numbers) <= MOST_FLOAT32).all():
        raise _lacking(clips, int(is_finite.argmin()), "no finite value", name)
    if numbers.dtype == np.uint64 and (is_too_large := numbers >= 2**63).any():
        raise _lacking(clips, int(is_too_large.argmax()), "no value that fits int64", name)
    return np.asarray(numbers, dtype)


def _lacking(clips: Clips, row: int, cause: str, name: str) -> WavefeedError:
    return WavefeedError(
        f"Clip {clips.column('id')[row]} has {cause} in column {name!r}. Add it, or filter the clip out."
    )
