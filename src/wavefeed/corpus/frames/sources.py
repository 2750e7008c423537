"""Frames from `.npy` files, from the lines of a text file, and from arrays."""

import functools
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.corpus.frames.lists import TIME_LAST, Refusal
from wavefeed.errors import WavefeedError
from wavefeed.stores.tables.frames import FRAMES, Kind, frames_array
from wavefeed.system.extras import is_tensor
from wavefeed.system.spilling import spilled

_HEADER_BYTES = 1024
_RUN_ROWS = 64  # Of arrays that are in memory together.
_MOST_VALUE_BYTES = 8


def frames_in_files(paths: list[str], kind: Kind, refusal: Refusal) -> pa.StructArray:
    """Only their headers are read."""
    facts = np.empty((5, len(paths)), np.int64)
    for row, path in enumerate(paths):
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123  # Plain text is quicker than pathlib.
                head = file.read(_HEADER_BYTES)
                status = os.fstat(file.fileno())
            dtype, shape, is_fortran, offset = _header(head[: head.index(b"\n", 10) + 1])
        except FileNotFoundError:
            missing = sum(not os.path.exists(each) for each in paths)  # noqa: PTH110
            cause = f"are missing: there is no {path}. {missing} of {len(paths)} rows have no file."
            raise refusal(row, f"{cause} Make them, or filter those rows out.") from None
        except (OSError, ValueError) as error:
            raise refusal(row, f"cannot be read from {path} ({error}). Save them with numpy.save.") from error
        kind = _fitted(kind, dtype, shape, row, refusal)
        if not dtype.isnative or (is_fortran and sum(size > 1 for size in shape[:-1]) > 1):
            raise refusal(row, f"lie in {path} in an unusual order. Save them as native arrays in C's order.")
        if (needed := offset + kind.lines * shape[-1] * dtype.itemsize) > status.st_size:
            raise refusal(row, f"are cut short: {path} has {status.st_size} of {needed} bytes. Save them again.")
        facts[:, row] = shape[-1], offset, status.st_size, status.st_mtime_ns, is_fortran
    counts, offsets, sizes, times, are_fortran = facts
    places: dict[str, Any] = {
        "offset": offsets,
        "file_bytes": sizes,
        "modified_ns": times,
        "time_first": are_fortran > 0,
    }
    return frames_array(kind, counts, file=paths, **places)


def frames_of_arrays(arrays: Iterable[Any], kind: Kind, refusal: Refusal) -> pa.ChunkedArray:
    """They are copied to a mapped file, a few at a time. None stands for a row that gets no frames."""

    def tables(kind: Kind) -> Iterator[pa.Table]:
        numbered = enumerate(arrays)
        while run := list(itertools.islice(numbered, _RUN_ROWS)):
            counts = np.zeros(len(run), np.int64)
            contents = list[bytes | None]()
            for at, (row, value) in enumerate(run):
                if value is None:
                    contents.append(None)
                    continue
                array = _as_array(value, row, refusal)
                kind, counts[at] = _fitted(kind, array.dtype, array.shape, row, refusal), array.shape[-1]
                contents.append(array.astype(kind.dtype, copy=False).tobytes())
            is_missing = np.array([each is None for each in contents])
            yield pa.table({"frames": frames_array(kind, counts, is_missing, content=contents)})

    return spilled(tables(kind), pa.schema({"frames": FRAMES}))[0]


def line_count(path: Path) -> int:
    return sum(1 for _ in _lines(path))


def arrays_in_lines(path: Path) -> Iterator[NDArray[Any]]:
    """Numbers with spaces between them, as in HuBERT's `.km`. They are int64, or float32 if any has a point."""
    has_fractions = any(mark in line for _, line in _lines(path) for mark in ".eE")
    for number, line in _lines(path):
        try:
            yield np.array(line.split(), np.float32 if has_fractions else np.int64)
        except (ValueError, OverflowError) as error:
            raise WavefeedError(f"{path}:{number}: {error}. Write only numbers, with spaces between them.") from None


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    except (OSError, UnicodeDecodeError) as error:
        raise WavefeedError(f"{path}: cannot be read ({error}). Give UTF-8 text, or a folder of .npy files.") from error


@functools.lru_cache(maxsize=4096)  # Parsing one takes longer than reading it.
def _header(content: bytes) -> tuple[np.dtype[Any], tuple[int, ...], bool, int]:
    file = io.BytesIO(content)
    formats = np.lib.format
    is_first_version = formats.read_magic(file) == (1, 0)
    shape, is_fortran, dtype = (formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0)(
        file
    )
    return dtype, shape, is_fortran, file.tell()


def _as_array(value: Any, row: int, refusal: Refusal) -> NDArray[Any]:
    try:
        return np.asarray(value.detach().cpu() if is_tensor(value) else value)
    except (ValueError, TypeError) as error:
        raise refusal(row, f"are no array ({error}). {TIME_LAST}") from error


def _fitted(kind: Kind, dtype: np.dtype[Any], shape: tuple[int, ...], row: int, refusal: Refusal) -> Kind:
    """The first array settles a kind that has no type yet."""
    if dtype.kind not in "biufc" or dtype.itemsize > _MOST_VALUE_BYTES or not shape or 0 in shape[:-1]:
        raise refusal(row, f"are {dtype} of the shape {shape}. Give arrays of numbers; for labels, their indices.")
    if not kind.dtype:
        return kind._replace(dtype=dtype.name, shape=shape[:-1])
    if shape[:-1] != kind.shape or (dtype.type is not np.dtype(kind.dtype).type and dtype != kind.dtype):
        raise refusal(row, f"are {dtype} of the shape {shape}, but earlier ones are {kind}. {TIME_LAST}")
    return kind
