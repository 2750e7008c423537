"""Giving a corpus's rows their frames, and holding those against the rows' audio."""

import functools
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed import checks
from wavefeed.corpus.frames.lists import Refusal, dtype_and_depth, frames_of_lists, leading_shape
from wavefeed.corpus.frames.sources import arrays_in_lines, frames_in_files, frames_of_arrays, line_count
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.stores.clips import Clips
from wavefeed.stores.no_audio import NoAudio
from wavefeed.stores.tables.frames import FRAMES, Kind, is_frames, numbers_in
from wavefeed.stores.tables.tables import CORE_COLUMNS
from wavefeed.system.places import as_path

# Windows and padding give a model a few frames more or fewer than its audio lasts. fairseq allows 0.1 s too.
_SLACK_SECONDS, _SLACK_FRAMES = 0.1, 2


def with_frames(clips: Clips, name: str, source: Any, rate: float, pitch: Any) -> Clips:
    if not isinstance(name, str) or not name or name in CORE_COLUMNS:
        raise WavefeedError(f"Frames need a name other than {', '.join(CORE_COLUMNS)}, not {name!r}.")
    if not len(clips) or clips.holds_notes().any():
        raise WavefeedError("Frames go with rows of audio or of none, but the corpus is empty or holds notes.")
    kind = Kind("", (), checks.number("rate", rate, 0.001), _checked_pitch(pitch))
    refusal = functools.partial(_refusal, clips, name)
    is_listed = clips.column("path")[0].endswith(".npy")
    if source is None and name not in clips.names and is_listed:
        clips, source = _without_features(clips), clips.column("path").chunked().to_pylist()
    elif source is None and clips.column(name).type in (pa.string(), pa.large_string()):
        source = clips.column(name).chunked().to_pylist()
    if source is None:
        clips = clips.with_stored(name, _of_column(clips, name, kind))
    elif paths := _paths(clips, source):
        clips = clips.with_column(name, frames_in_files(paths, kind, refusal))
    else:
        clips = clips.with_stored(name, _of_arrays(clips, name, source, kind, refusal))
    _refuse_misfits(clips, name, kind.rate)
    return clips


def _refusal(clips: Clips, name: str, row: int, cause: str) -> WavefeedError:
    return WavefeedError(f"The {name} of clip {clips.column('id')[row]} {cause}")


def _checked_pitch(pitch: Any) -> Any:
    if pitch is None or isinstance(pitch, str):
        return pitch and checks.choice("pitch", pitch, ("hz", "midi"))
    if not isinstance(pitch, Mapping | Sequence | np.ndarray):
        raise OptionError("pitch", f"must be hz, midi, or each label's label a semitone higher, not {pitch!r:.80}.")
    given = pitch.items() if isinstance(pitch, Mapping) else enumerate(pitch)
    pairs = sorted([checks.whole("pitch", each, -(2**63)) for each in pair] for pair in given)
    if not pairs or sorted(higher for _, higher in pairs) != [label for label, _ in pairs]:
        raise OptionError("pitch", "must lead to each of its labels once, so that they can move down too.")
    return pairs


def _without_features(clips: Clips) -> Clips:
    """A list of `.npy` files opens as features, if they could be some."""
    for name in CORE_COLUMNS[2:]:
        clips = clips.with_stored(name, pa.array(np.zeros(len(clips.stored), np.int64)))
    return replace(clips, stores=[NoAudio() for _ in clips.stores])


def _paths(clips: Clips, source: Any) -> list[str]:
    """None, unless the source is a folder or a list of files."""
    if isinstance(source, list | tuple) and all(isinstance(each, str | PathLike) for each in source):
        _refuse_other_count(clips, len(source), "The list of files")
        return [str(as_path(each).absolute()) for each in source]
    if not isinstance(source, str | PathLike) or not (folder := as_path(source).absolute()).is_dir():
        return []
    return [f"{folder}/{clip}.npy" for clip in clips.column("id").chunked().to_pylist()]


def _of_column(clips: Clips, name: str, kind: Kind) -> pa.ChunkedArray:
    column = clips.column(name)
    if is_frames(column.type):
        raise WavefeedError(f"The column {name!r} holds frames already. To replace them, give a source.")
    if (dtype := dtype_and_depth(column.type)[0]) is None:
        raise WavefeedError(f"The column {name!r} holds {column.type}. Frames need lists of numbers, or .npy files.")
    if (row := column.first_missing()) is not None:
        raise clips.lacking(row, name)
    kind = kind._replace(dtype=dtype, shape=leading_shape(column.take(np.zeros(1, np.int64))))
    if not kind.lines:
        raise _refusal(clips, name, 0, "are empty. Filter that row out.")
    everything = replace(clips, picks=None)
    is_wanted = np.zeros(len(clips.stored), bool)
    is_wanted[clips.stored_rows()] = True
    chunks = []
    first = 0
    for lists in clips.stored[name].chunks:
        rows = np.arange(first, first := first + len(lists))
        refusal = functools.partial(_refusal, everything.select(rows), name)
        chunks.append(frames_of_lists(lists, kind, is_wanted[rows], refusal))
    return pa.chunked_array(chunks, FRAMES)


def _of_arrays(clips: Clips, name: str, source: Any, kind: Kind, refusal: Refusal) -> pa.ChunkedArray:
    """For all stored rows, of which the corpus's own come in their order."""
    if isinstance(source, str | PathLike):
        _refuse_other_count(clips, line_count(as_path(source)), str(source))
        arrays: Iterator[Any] = arrays_in_lines(as_path(source))
    elif isinstance(source, Mapping):
        arrays = map(source.get, clips.column("id").chunked().to_pylist())
    elif isinstance(source, Sized) and hasattr(source, "__getitem__"):
        _refuse_other_count(clips, len(source), f"The source of {name!r}")
        arrays = map(source.__getitem__, range(len(source)))
    else:
        raise OptionError("source", f"must be a folder, a text file or a sequence of arrays, not {source!r:.80}.")
    frames = frames_of_arrays(arrays, kind, refusal)
    if frames.null_count:
        cause = f"are missing, as for {frames.null_count} of {len(clips)} rows. Add them, or filter those rows out."
        raise refusal(int(np.argmax(frames.is_null())), cause)
    return clips.in_stored_order(frames)


def _refuse_other_count(clips: Clips, count: int, subject: str) -> None:
    if count != len(clips):
        raise WavefeedError(
            f"{subject}: has frames for {count} rows, but the corpus has {len(clips)}. They go by position, so add "
            "them before you filter the corpus."
        )


def _refuse_misfits(clips: Clips, name: str, rate: float) -> None:
    counts = clips.column(name).numpy(lambda frames: numbers_in(frames, "count"))
    timed = clips.timed
    seconds = timed.integers("frames") / timed.integers("rate").clip(1)
    slack = max(_SLACK_SECONDS * rate, _SLACK_FRAMES) + 1e-6
    if (is_off := (np.abs(counts - seconds * rate) > slack) & (timed.integers("rate") > 0)).any():
        row = int(is_off.argmax())
        raise _refusal(
            clips,
            name,
            row,
            f"are {counts[row]} frames, or {counts[row] / rate:.2f} s at {rate:g} a second, but the clip lasts "
            f"{seconds[row]:.2f} s, or {seconds[row] * rate:.0f} frames. {is_off.sum()} of {len(clips)} rows do not "
            "fit. Check the rate and the order of the rows, and that time is the last axis.",
        )
