"""The batches that `Corpus.map` gives its function, and what the function returns as a table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wavefeed import checks
from wavefeed.arrays import Integers, Reals
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.spans import summed
from wavefeed.errors import Problem, WavefeedError
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.clips import Clips
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.tables import CORE_COLUMNS
from wavefeed.system.extras import is_tensor, require

STAMP = "audio_stamp"  # Changes with a clip's samples.
_SORTED_BATCHES = 64  # Clips are sorted by length within so many batches, which keeps reading local.


def planned_batches(seconds: Reals, budget_seconds: float) -> list[Integers]:
    """They rest on the corpus alone, so that a clip has the same company on any ranks and after any resume."""
    runs = np.cumsum(seconds) // (_SORTED_BATCHES * budget_seconds)
    order = np.lexsort((-seconds, runs))
    batches = []
    first = 0
    while first < len(order):
        rows = max(1, int(budget_seconds / max(seconds[order[first]], 0.01)))
        stop = min(first + rows, int(runs.searchsorted(runs[order[first]], "right")))
        batches.append(order[first:stop])
        first = stop
    return batches


class ReadBatch(NamedTuple):
    """A batch, without the clips that were skipped."""

    batch: dict[str, Any]
    problems: list[Problem]


@dataclass(frozen=True)
class MapWork:
    """All that a worker needs beside its clips."""

    function: Callable[..., Any]
    rate: int
    channels: int
    device: Any
    skipping: bool
    threads: int  # That read ahead.

    def __call__(self, clips: Clips) -> tuple[pa.Table | None, list[Problem]]:
        return self.outputs(self.read(clips))

    def read(self, clips: Clips) -> ReadBatch:
        reader = ClipReader(clips, self.rate, mono=self.channels == 1)
        rows = np.arange(len(clips))
        problems: list[Problem] = []
        while len(rows):
            try:
                spans = reader.locate(Cuts(rows, np.zeros_like(rows), reader.lengths[rows]), Buffers())
            except BadRowsError as error:
                if not self.skipping:
                    raise
                problems += error.problems.values()
                rows = np.delete(rows, list(error.problems))
                continue
            read = summed([spans], self.channels, self.rate, Buffers(), "").computed()
            lengths = reader.lengths[rows]
            audio = np.zeros((len(rows), self.channels, lengths.max()), np.float32)
            for row, length in enumerate(lengths.tolist()):
                audio[row, :, :length] = read.row(row)
            return ReadBatch(
                {"audio": audio, "audio_lengths": lengths, "ids": clips.column("id").listed(rows)}, problems
            )
        return ReadBatch({}, problems)

    def outputs(self, audible: ReadBatch) -> tuple[pa.Table | None, list[Problem]]:
        batch, problems = audible
        if not batch:
            return None, problems
        ids = list(batch["ids"])
        name = checks.qualified_name(self.function)
        if self.device is not None:
            torch = require("torch", "torch", "device=")
            batch |= {key: torch.from_numpy(batch[key]).to(self.device) for key in ("audio", "audio_lengths")}
        subject = f"For the {len(ids)} clip(s) from {ids[0]} on, {name}"
        try:
            result = self.function(batch)
        except Exception as error:
            raise WavefeedError(f"{subject} raised {error!r}. Mend it and map again; what is done is kept.") from error
        if not isinstance(result, Mapping) or not result:
            raise WavefeedError(f"{subject} returned {result!r:.80}. Return a dict with a value for each row.")
        if taken := {*CORE_COLUMNS, STAMP}.intersection(result):
            raise WavefeedError(f"{subject} returned {min(taken)!r}, which is the corpus's own column. Rename it.")
        by_key = {str(key): _rows(values, len(ids), f"{subject} returned {key!r}") for key, values in result.items()}
        columns = {key: _column(key, rows, by_key.get(f"{key}_lengths"), ids) for key, rows in by_key.items()}
        return pa.table({"id": ids} | columns), problems


def _rows(values: Any, count: int, subject: str) -> list[Any]:
    values = _on_host(values)
    found = len(values) if isinstance(values, list | tuple) or np.ndim(values) else 1
    if found != count or not (isinstance(values, list | tuple) or np.ndim(values)):
        raise WavefeedError(
            f"{subject} with {found} value(s), not a list or an array of {count}. Give one for each row."
        )
    return list(map(_on_host, values))


def _on_host(value: Any) -> Any:
    if not is_tensor(value):
        return value
    value = value.detach().cpu()
    return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()  # NumPy and Parquet lack that type.


def _column(key: str, rows: list[Any], lengths: list[Any] | None, ids: list[str]) -> pa.Array:
    """Arrays lose their padding if they come with `lengths`."""
    for place, (clip, value) in enumerate(zip(ids, rows, strict=True)):
        if lengths is not None:
            value = np.asarray(value)
            length = int(lengths[place])
            if not value.ndim or not 0 <= length <= value.shape[-1]:
                cause = f"has the length {length}, but the shape {value.shape}"
                raise WavefeedError(f"The {key} of clip {clip} {cause}. Time must be the last axis.")
            rows[place] = value = value[..., :length]
        is_float = isinstance(value, float | np.floating | np.ndarray) and np.asarray(value).dtype.kind == "f"
        if is_float and (bad := np.count_nonzero(~np.isfinite(value))):
            cause = f"has NaN or infinity in {bad} of {np.size(value)} value(s)"
            raise WavefeedError(f"The {key} of clip {clip} {cause}. Mend the function; what is done is kept.")
    try:
        if all(isinstance(value, np.ndarray) and value.ndim for value in rows):
            return pa.concat_arrays(list(map(_as_lists, rows)))
        return pa.array([value[()] if isinstance(value, np.ndarray) else value for value in rows])
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise WavefeedError(f"The {key} of the clips from {ids[0]} on have no one type ({error}).") from error


def _as_lists(array: Any) -> pa.Array:
    """One row, in its own type."""
    lists = pa.array(array.ravel())
    for axis in reversed(range(array.ndim)):
        offsets = np.arange(np.prod(array.shape[:axis], dtype=np.int64) + 1) * array.shape[axis]
        lists = pa.LargeListArray.from_arrays(offsets, lists)
    return lists
