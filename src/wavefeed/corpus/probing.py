"""Reading the headers of many files."""

import contextlib
from collections.abc import Generator
from pathlib import Path

from wavefeed.media.decode import probe
from wavefeed.media.info import BadMediaError, Decoder, MediaInfo
from wavefeed.media.sources import Media
from wavefeed.parallel import ordered_map, usable_cores

Request = tuple[Media, Decoder | None]

_FILES_PER_JOB = 64


def probed(requests: list[Request]) -> Generator[MediaInfo | str, None, None]:
    """For each request in turn, what the file holds or what is wrong with it. A repeated file is read once."""
    distinct, threads = list(dict.fromkeys(requests)), usable_cores()
    jobs = (distinct[first : first + _FILES_PER_JOB] for first in range(0, len(distinct), _FILES_PER_JOB))
    known: dict[Request, MediaInfo | str] = {}
    results = ordered_map(lambda job: {each: _probe(*each) for each in job}, jobs, threads=threads, ahead=2 * threads)
    with contextlib.closing(results):
        for request in requests:
            while request not in known:
                known |= next(results)
            yield known[request]


def _probe(media: Media, decoder: Decoder | None) -> MediaInfo | str:
    try:
        if isinstance(media, str):
            media.encode()
            if not Path(media).is_file():
                return "does not exist or is not a file. Correct the path, or say where it starts: audio_root."
        return probe(media, decoder)
    except UnicodeEncodeError:
        return "has a name that is not UTF-8. Rename the file."
    except BadMediaError as error:
        return str(error)
    except OSError as error:
        return f"cannot be read ({error.strerror}). Check the path and its permissions."
