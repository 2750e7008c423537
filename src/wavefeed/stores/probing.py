"""Reading the headers of many files, once."""

import contextlib
import functools
import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import WavefeedError, argument
from wavefeed.media import plain_headers
from wavefeed.media.decode import probe, within_limits
from wavefeed.media.held import Held
from wavefeed.media.info import DECODERS, BadMediaError, MediaInfo
from wavefeed.media.remote import RemoteFile
from wavefeed.stores.entries import HEADER
from wavefeed.stores.stamps import NO_FILE, each_of, stamp_of_folders, stamps_of
from wavefeed.stores.tables.values import flags, present, texts
from wavefeed.system.files import atomic_write, cache_folder, locked
from wavefeed.system.folders import mapped_file
from wavefeed.system.progress import progress_bar
from wavefeed.system.ranges import RangedFile
from wavefeed.system.sealed import read_sealed, write_sealed
from wavefeed.system.threads import ordered_map, usable_cores

_FILES_PER_JOB = 64
_MOST_ANSWERS_PER_JOB = 8192
_MANY_FILES = 100_000  # Asking for more stamps than this takes longer than the rest of an opening.
_MOST_SPLITS = 16
_REMOTE_THREADS = 32
_REMOTE_FILES_PER_JOB = 4
_SAVING_SECONDS = 30
_CACHE_VERSION = 2  # Raise it whenever a decoder would give other figures.
_NOTE = np.dtype([*HEADER.descr, ("stamp", "i8")])
_FIELDS = _NOTE.names or ()

_Answer = tuple[int, MediaInfo | str | None]  # A request's number, and its header or its fault if that is known yet.


class Requests(NamedTuple):
    """Files, and for each the clip in it and its decoder, where those are known."""

    paths: pa.ChunkedArray
    contents: list[Any] | None
    decoders: list[Any] | None

    def inside(self, number: int) -> tuple[Any, Any]:
        return self.contents[number] if self.contents else None, self.decoders[number] if self.decoders else None

    @property
    def is_remote(self) -> bool:
        return bool(self.contents) and not pc.all(pc.starts_with(self.paths, "/")).as_py()

    def keys(self) -> pa.ChunkedArray:
        """Text that is equal for equal requests."""
        if not self.contents and not self.decoders:
            return self.paths
        insides = texts([repr(self.inside(number)) for number in range(len(self.paths))])
        return pc.binary_join_element_wise(self.paths, insides, "\0")


class HeaderCache(NamedTuple):
    """A corpus's files in the cache folder."""

    headers: Path
    folders: Path  # Each `stamp_of_folders` under which all files have been looked at.

    @classmethod
    def of(cls, corpus: Path) -> "HeaderCache":
        name = hashlib.blake2b(f"{_CACHE_VERSION} {DECODERS} {corpus.resolve()!r}".encode(), digest_size=16).hexdigest()
        return cls(*(cache_folder() / "probes" / f"{name}.{suffix}" for suffix in ("arrow", "txt")))

    def distrust(self, *, headers_too: bool) -> None:
        """Make the next opening look at each file's stamp, or even at its header."""
        with contextlib.suppress(OSError):
            self.folders.unlink(missing_ok=True)
            if headers_too:
                self.headers.unlink()


class Prober:
    """Remembers what each file held for as long as its stamp stays the same. Faults are not remembered."""

    def __init__(self, corpus: Path) -> None:
        self.cache = HeaderCache.of(corpus)
        self._folder_stamps: list[str] = []  # To be written, once the headers are.
        self._known = _notes(texts([]), np.empty(0, _NOTE))
        self._load()

    def stamps(self, paths: pa.ChunkedArray) -> Integers:
        """Many files keep their noted stamps while their folders keep theirs. `FileStore` checks each as it reads."""
        if len(paths) <= _MANY_FILES:
            return stamps_of(paths)
        now = stamp_of_folders(paths)
        seen = []
        with contextlib.suppress(OSError, ValueError):
            seen = self.cache.folders.read_text().split()
        if now not in seen:
            self._folder_stamps = [now, *seen[:_MOST_SPLITS]]
            return stamps_of(paths)
        stamps = np.asarray(self._notes_on(paths)["stamp"].fill_null(NO_FILE)).copy()
        is_unknown = stamps == NO_FILE
        stamps[is_unknown] = stamps_of(paths.filter(is_unknown))
        return stamps

    def probed(self, requests: Requests, stamps: Integers, *, past_faults: bool) -> tuple[NDArray[Any], dict[int, str]]:
        """Each request's header and stamp, and by their numbers what is wrong with those that have none."""
        keys = requests.keys()
        faults = dict[int, str]()
        headers, is_known, is_stale = self._recalled(keys, stamps)
        with contextlib.ExitStack() as held:
            if (~is_known & (stamps != NO_FILE)).sum() > 1:
                with contextlib.suppress(WavefeedError):  # The ranks of a host wait for the first, and take its notes.
                    held.enter_context(locked(self.cache.headers.parent, f".{self.cache.headers.stem}"))
                self._load()
                headers, is_known, is_stale = self._recalled(keys, stamps)
            is_good = is_known.copy()
            saved_at = time.monotonic()

            def save() -> None:
                with contextlib.suppress(WavefeedError):  # The cache cannot be written.
                    if is_stale or (is_good != is_known).any():
                        self._save(_notes(keys, headers), is_good)

            held.callback(save)  # After Ctrl-C too.
            progress = held.enter_context(progress_bar("Reading headers", is_wanted=not is_known.all()))
            # Headers in the page cache are read too quickly for threads, which would fight over the GIL.
            jobs = _quickly_answered(requests, stamps, ~is_known)
            threads = usable_cores()
            done = int(is_known.sum())
            threads = _REMOTE_THREADS if requests.is_remote else threads
            results = ordered_map(lambda job: _completed(requests, job), jobs, threads=threads, ahead=2 * threads)
            for job in held.enter_context(contextlib.closing(results)):
                faults |= {number: cause for number, cause in job if isinstance(cause, str)}
                found = {number: info for number, info in job if isinstance(info, MediaInfo)}
                headers[list(found)] = [
                    (*info[:3], DECODERS.index(info.decoder), stamps[number]) for number, info in found.items()
                ]
                is_good[list(found)] = True
                progress(done := done + len(job), len(keys))
                if faults and not past_faults:
                    break
                if time.monotonic() - saved_at > _SAVING_SECONDS:
                    save()
                    saved_at = time.monotonic()
        if self._folder_stamps:
            with contextlib.suppress(WavefeedError), atomic_write(self.cache.folders, durable=False) as out:
                out.write("\n".join(self._folder_stamps).encode())
        return headers, faults

    def _load(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # A lost cache costs only time.
            known = read_sealed(mapped_file(self.cache.headers))
            self._known = known if known.schema == self._known.schema else self._known

    def _recalled(self, keys: pa.ChunkedArray, stamps: Integers) -> tuple[NDArray[Any], Flags, bool]:
        """The headers as noted, which of them still hold, and whether any does not."""
        noted = self._notes_on(keys)
        headers = np.zeros(len(keys), _NOTE)
        for name in _FIELDS:
            headers[name] = noted[name].fill_null(0)
        is_known = flags(pc.equal(noted["stamp"], stamps))
        headers["stamp"] = stamps
        return headers, is_known, bool((present(noted["stamp"]) & ~is_known).any())

    def _notes_on(self, keys: pa.ChunkedArray) -> pa.Table:
        notes = self._known.drop_columns("key")
        known = self._known["key"]
        return notes if known.equals(keys) else notes.take(pc.index_in(keys, known))

    def _save(self, notes: pa.Table, is_good: Flags) -> None:
        others = self._known  # Other splits of the corpus keep their notes.
        if len(others):
            others = others.filter(pc.invert(pc.is_in(others["key"], notes["key"])))
        notes = pa.concat_tables([notes if is_good.all() else notes.filter(is_good), others])
        if len(notes) > 1 or len(self._known):
            write_sealed(self.cache.headers, notes)


def probed_uncached(requests: Requests) -> tuple[NDArray[Any], dict[int, str]]:
    """As `Prober.probed`, for clips that no file's stamp vouches for."""
    count = len(requests.paths)
    threads = usable_cores()
    headers = np.zeros(count, HEADER)
    faults = dict[int, str]()
    unanswered: list[_Answer] = [(number, None) for number in range(count)]
    jobs = (unanswered[first : first + _FILES_PER_JOB] for first in range(0, count, _FILES_PER_JOB))
    for job in ordered_map(lambda job: _completed(requests, job), jobs, threads=threads, ahead=2 * threads):
        for number, answer in job:
            if isinstance(answer, MediaInfo):
                headers[number] = (*answer[:3], DECODERS.index(answer.decoder))
            else:
                faults[number] = str(answer)
    return headers, faults


def _notes(keys: pa.ChunkedArray, headers: NDArray[Any]) -> pa.Table:
    return pa.table({"key": keys} | {name: np.ascontiguousarray(headers[name]) for name in _FIELDS})


def _quickly_answered(requests: Requests, stamps: Integers, wanted: Flags) -> Iterator[list[_Answer]]:
    """Jobs, in which all that needs no decoder has its answer already."""
    job: list[_Answer] = []
    unanswered = 0
    most_unanswered = _REMOTE_FILES_PER_JOB if isinstance(requests.inside(0)[0], RemoteFile) else _FILES_PER_JOB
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
        if unanswered == most_unanswered or len(job) == _MOST_ANSWERS_PER_JOB:
            yield job
            job = []
            unanswered = 0
    if job:
        yield job


def _completed(requests: Requests, job: list[_Answer]) -> list[_Answer]:
    return [(number, answer or _decoders_answer(requests, number)) for number, answer in job]


def _decoders_answer(requests: Requests, number: int) -> MediaInfo | str:
    content, decoder = requests.inside(number)
    try:
        if isinstance(content, RemoteFile):  # The decoders' callbacks would turn an outage into a damaged file.
            if info := plain_headers.probe(functools.partial(RangedFile, content.file)):  # type: ignore[arg-type]
                return within_limits(info)
            content = Held([content().read()], 0, 0)
        return within_limits(probe(content or requests.paths[number].as_py(), decoder))
    except (OSError, BadMediaError) as error:
        return _cause(error)


def _why_no_file(path: str) -> str:
    if re.search(r"\\ud[89a-f][0-9a-f]{2}", path):  # How a table holds such a name.
        return "has a name that is not UTF-8. Rename the file."
    with contextlib.suppress(ValueError):
        os.stat(path)  # noqa: PTH116  # It may raise a better cause.
    return _cause(FileNotFoundError())


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return f"does not exist or is not a file. Correct the path, or say where it starts: {argument('audio_root')}."
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror}). Check the path and its permissions."
    return str(error)
