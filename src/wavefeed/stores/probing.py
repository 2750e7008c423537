"""Reading the headers of many files, once."""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Generator
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.media import plain_headers
from wavefeed.media.decode import probe, within_limits
from wavefeed.media.info import BadMediaError, Decoder, MediaInfo
from wavefeed.media.sources import Media
from wavefeed.parallel.threads import ordered_map, usable_cores
from wavefeed.storage.files import atomic_write, cache_folder

Request = tuple[str, Media, Decoder | None]  # A file, the clip in it, and its decoder if that is known.

MISSING = "does not exist or is not a file. Correct the path, or say where it starts: audio_root."

_FILES_PER_JOB = 64
_CACHE_VERSION = 1  # Raise it whenever a decoder would give other figures.


class Prober:
    """Remembers what each file held for as long as its size and times stay the same. Faults are not remembered."""

    def __init__(self, corpus: Path) -> None:
        name = hashlib.blake2b(f"{_CACHE_VERSION} {corpus.resolve()!r}".encode(), digest_size=16).hexdigest()
        self._file, self._changed = cache_folder() / "probes" / f"{name}.json", False
        self._known: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError, TypeError):  # A lost cache costs only time.
            self._known = dict(json.loads(self._file.read_bytes()))

    def probed(self, requests: list[Request]) -> Generator[MediaInfo | str, None, None]:
        """For each request in turn, what the file holds or what is wrong with it."""
        distinct, threads = list(dict.fromkeys(requests)), usable_cores()
        found: dict[Request, MediaInfo | str] = {}
        # Headers in the page cache are read too quickly for threads, which would fight over the GIL.
        firsts = range(0, len(distinct), _FILES_PER_JOB)
        jobs = (self._quick(distinct[first : first + _FILES_PER_JOB], found) for first in firsts)
        results = ordered_map(
            lambda job: {each: self._slow(each, stamp) for each, stamp in job}, jobs, threads=threads, ahead=2 * threads
        )
        with contextlib.closing(results):
            for request in requests:
                while request not in found:
                    found |= next(results)
                yield found[request]

    def save(self) -> None:
        if self._changed and len(self._known) > 1:
            with contextlib.suppress(WavefeedError), atomic_write(self._file, durable=False) as out:
                out.write(json.dumps(self._known).encode())

    def _quick(self, requests: list[Request], found: dict[Request, MediaInfo | str]) -> list[tuple[Request, list[int]]]:
        """Answers what needs no decoder, and returns the rest with their files' stamps."""
        rest = []
        for request in requests:
            path, media, decoder = request
            try:
                path.encode()
                status = os.stat(path)  # noqa: PTH116
                # The change time gives away a replacement that kept the size and the modification time.
                stamp, known = [status.st_size, status.st_mtime_ns, status.st_ctime_ns], self._known.get(_key(request))
                if not stat.S_ISREG(status.st_mode):
                    found[request] = MISSING
                elif isinstance(known, list) and known[:3] == stamp:
                    found[request] = MediaInfo(*known[3:])
                elif media == path and decoder is None and (info := plain_headers.probe(path)):
                    found[request] = self._remembered(request, stamp, info)
                else:
                    rest.append((request, stamp))
            except (OSError, ValueError, BadMediaError) as error:
                found[request] = _cause(error)
        return rest

    def _slow(self, request: Request, stamp: list[int]) -> MediaInfo | str:
        try:
            return self._remembered(request, stamp, probe(*request[1:]))
        except (OSError, BadMediaError) as error:
            return _cause(error)

    def _remembered(self, request: Request, stamp: list[int], info: MediaInfo) -> MediaInfo:
        self._known[_key(request)], self._changed = [*stamp, *within_limits(info)], True
        return info


def _key(request: Request) -> str:
    path, media, decoder = request
    return path if media == path and decoder is None else repr((media, decoder))


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeEncodeError):
        return "has a name that is not UTF-8. Rename the file."
    if isinstance(error, FileNotFoundError | NotADirectoryError | ValueError):
        return MISSING
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror}). Check the path and its permissions."
    return str(error)
