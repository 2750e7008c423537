"""The records of a table that name an audio file: which part of it they mean, and what can be wrong with them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.parsing.delimited import seconds_in
from wavefeed.corpus.parsing.listing import WINDOW
from wavefeed.corpus.parsing.records import (
    HALF_CHARACTER,
    SEVERAL_FILES,
    ZIPPED,
    Records,
    are_zipped,
    has_half_characters,
)
from wavefeed.stores.tables.values import Values, filled, repeated

TIMES = ("start", "end", "duration")

_NO_PATH = "names no audio file. Add its path, or remove the line."
_NO_START = "has an end, but its start is blank. Add it, or write 0."
_NO_NUMBER = "has a time that is no number. Write seconds with a point, as in 1.5."


def windows_of(records: Records, *, cut_to_duration: bool) -> tuple[NDArray[np.void], Flags]:
    """Each record's window, and whether the times that count for it are numbers.

    NeMo cuts a clip to its `duration` even without an offset. In other tables that row is the whole file, and among
    rows with a start its duration must fit that.
    """
    count = len(records.lines)
    start, end, duration = (seconds_in(records.fields.get(name, repeated(None, count))) for name in TIMES)
    is_cut = cut_to_duration | ~np.isnan(start) | ~np.isnan(end)
    has_numbers = ~is_cut | ~(np.isinf(start) | np.isinf(end) | np.isinf(duration))
    if isinstance(written := records.fields.get("duration"), list):  # A JSON number beyond any float.
        has_numbers &= ~(np.isinf(duration) & np.array([isinstance(each, int) for each in written], bool))
    windows = np.zeros(count, WINDOW)
    windows["rounded"] = np.isnan(start)
    start = np.where(np.isnan(start) | (start == 0), 0, start)
    windows["start_seconds"] = np.where(is_cut, start, np.nan)
    with np.errstate(all="ignore"):
        windows["end_seconds"] = np.where(
            np.isnan(end) & ((duration != 0) | (not cut_to_duration)), start + duration, end
        )
    has_starts = not np.isnan(windows["start_seconds"]).all()
    windows["end_seconds"][~is_cut & (np.isinf(duration) | (duration == 0) | (not has_starts))] = np.nan
    return windows, has_numbers


def faults_of(records: Records, paths: Values, has_numbers: Flags) -> dict[str, Flags]:
    """For each cause, the records that have it."""
    return {
        _NO_PATH: ~filled(paths),
        SEVERAL_FILES: _are_lists(paths),
        ZIPPED: are_zipped(paths),
        _NO_NUMBER: ~has_numbers,
        _NO_START: _lack_starts(records),
        HALF_CHARACTER: has_half_characters(records.fields, len(records.lines)),
    }


def _lack_starts(records: Records) -> Flags:
    """A table without any start has clips that begin with their files."""
    if "start" not in records.fields or "end" not in records.fields:
        return np.zeros(len(records.lines), bool)
    return filled(records.fields["end"]) & ~filled(records.fields["start"])


def _are_lists(paths: Values) -> Flags:
    if isinstance(paths, list):
        return np.array([isinstance(path, list) for path in paths], bool)
    return np.full(len(paths), pa.types.is_list(paths.type))
