"""Reading the headers of many files, once."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import WavefeedError
from wavefeed.media import plain_headers
from wavefeed.media.decode import probe, within_limits
from wavefeed.media.info import BadMediaError, MediaInfo
from wavefeed.parallel.threads import ordered_map, usable_cores
from wavefeed.storage.files import atomic_write, cache_folder
from wavefeed.storage.folders import mapped_file
from wavefeed.stores.entries import DECODERS, HEADER
from wavefeed.tables.values import flags, texts

NO_FILE = 0  # In place of a stamp.

_MISSING = "does not exist or is not a file. Correct the path, or say where it starts: audio_root."
_FILES_PER_JOB = 64
_FILES_PER_SLICE = 8192
_CACHE_VERSION = 2  # Raise it whenever a decoder would give other figures.
_FIELDS = HEADER.names or ()

_Answer = tuple[int, MediaInfo | str | None]  # A request's number, and its header or its fault if that is known yet.


class Requests(NamedTuple):
    """Files, and for each the clip in it and its decoder, where those are known."""

    paths: pa.ChunkedArray
    contents: list[Any] | None
    decoders: list[Any] | None

    def inside(self, number: int) -> tuple[Any, Any]:
        return self.contents[number] if self.contents else None, self.decoders[number] if self.decoders else None

    def keys(self) -> pa.ChunkedArray:
        """Text that is equal for equal requests."""
        if not self.contents and not self.decoders:
            return self.paths
        insides = texts([repr(self.inside(number)) for number in range(len(self.paths))])
        return pc.binary_join_element_wise(self.paths, insides, "\0")


def stamp_of(path: str) -> int:
    """A number that changes with the file. The change time gives away a copy that kept the modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return NO_FILE
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns)) if stat.S_ISREG(status.st_mode) else NO_FILE


def stamps_of(paths: pa.ChunkedArray) -> Integers:
    return np.fromiter(map(stamp_of, each_of(paths)), np.int64, len(paths))


def each_of(paths: pa.ChunkedArray) -> Iterator[str]:
    for first in range(0, len(paths), _FILES_PER_SLICE):
        yield from paths.slice(first, _FILES_PER_SLICE).to_pylist()


class Prober:
    """Remembers what each file held for as long as its stamp stays the same. Faults are not remembered."""

    def __init__(self, corpus: Path) -> None:
        name = hashlib.blake2b(f"{_CACHE_VERSION} {DECODERS} {corpus.resolve()!r}".encode(), digest_size=16).hexdigest()
        self.file = cache_folder() / "probes" / f"{name}.arrow"
        self._known = _notes(texts([]), np.empty(0, np.int64), np.empty(0, HEADER))
        with contextlib.suppress(OSError, pa.ArrowException):  # A lost cache costs only time.
            known = pa.ipc.open_file(mapped_file(self.file)).read_all()
            known.validate(full=True)
            self._known = known if known.schema == self._known.schema else self._known

    def probed(self, requests: Requests, stamps: Integers, *, past_faults: bool) -> tuple[NDArray[Any], dict[int, str]]:
        """Each request's header, and by their numbers what is wrong with those that have none."""
        keys, faults = requests.keys(), {}
        headers, is_known = self._recalled(keys, stamps)
        is_new, threads = np.zeros(len(keys), bool), usable_cores()
        # Headers in the page cache are read too quickly for threads, which would fight over the GIL.
        jobs = _quickly_answered(requests, stamps, ~is_known)
        results = ordered_map(lambda job: _completed(requests, job), jobs, threads=threads, ahead=2 * threads)
        with contextlib.closing(results):
            for job in results:
                faults |= {number: cause for number, cause in job if isinstance(cause, str)}
                found = {number: info for number, info in job if isinstance(info, MediaInfo)}
                headers[list(found)] = [(*info[:3], DECODERS.index(info.decoder)) for info in found.values()]
                is_new[list(found)] = True
                if faults and not past_faults:
                    break
        if is_new.any():
            notes, is_good = _notes(keys, stamps, headers), is_known | is_new
            self._save(notes if is_good.all() else notes.filter(is_good))
        return headers, faults

    def _recalled(self, keys: pa.ChunkedArray, stamps: Integers) -> tuple[NDArray[Any], Flags]:
        headers, known = np.zeros(len(keys), HEADER), self._known
        if not len(known):
            return headers, np.zeros(len(keys), bool)
        if not known["key"].equals(keys):
            known = known.drop_columns("key").take(pc.index_in(keys, known["key"]))
        for name in _FIELDS:
            headers[name] = known[name].fill_null(0)
        return headers, flags(pc.equal(known["stamp"], stamps))

    def _save(self, notes: pa.Table) -> None:
        if len(self._known):  # Other splits of the corpus keep their notes.
            notes = pa.concat_tables([notes, self._known.filter(pc.invert(pc.is_in(self._known["key"], notes["key"])))])
        if len(notes) > 1:
            with (
                contextlib.suppress(WavefeedError),
                atomic_write(self.file, durable=False) as out,
                pa.ipc.new_file(out, notes.schema) as writer,
            ):
                writer.write_table(notes)


def _notes(keys: pa.ChunkedArray, stamps: Integers, headers: NDArray[Any]) -> pa.Table:
    return pa.table({"key": keys, "stamp": stamps} | {name: np.ascontiguousarray(headers[name]) for name in _FIELDS})


def _quickly_answered(requests: Requests, stamps: Integers, wanted: Flags) -> Iterator[list[_Answer]]:
    """Jobs, in which all that needs no decoder has its answer already."""
    job: list[_Answer] = []
    unanswered = 0
    paths = requests.paths if wanted.all() else requests.paths.filter(wanted)
    for number, path in zip(map(int, np.flatnonzero(wanted)), each_of(paths), strict=True):
        answer: MediaInfo | str | None = None
        try:
            if stamps[number] == NO_FILE:
                answer = _why_no_file(path)
            elif requests.inside(number) == (None, None) and (info := plain_headers.probe(path)):
                answer = within_limits(info)
        except (OSError, BadMediaError) as error:
            answer = _cause(error)
        job.append((number, answer))
        unanswered += answer is None
        if unanswered == _FILES_PER_JOB or len(job) == _FILES_PER_SLICE:
            yield job
            job, unanswered = [], 0
    if job:
        yield job


def _completed(requests: Requests, job: list[_Answer]) -> list[_Answer]:
    return [(number, answer or _decoders_answer(requests, number)) for number, answer in job]


def _decoders_answer(requests: Requests, number: int) -> MediaInfo | str:
    content, decoder = requests.inside(number)
    try:
        return within_limits(probe(content or requests.paths[number].as_py(), decoder))
    except (OSError, BadMediaError) as error:
        return _cause(error)


def _why_no_file(path: str) -> str:
    if re.search(r"\\ud[89a-f][0-9a-f]{2}", path):  # How a table holds such a name.
        return "has a name that is not UTF-8. Rename the file."
    with contextlib.suppress(ValueError):
        os.stat(path)  # noqa: PTH116  # It may raise a better cause.
    return _MISSING


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return _MISSING
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror}). Check the path and its permissions."
    return str(error)
