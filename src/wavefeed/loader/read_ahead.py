"""Fetching shards from object storage before their batches are due."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from wavefeed.stores.shards import Download
from wavefeed.system import cache
from wavefeed.system.threads import thread_pool

Item = TypeVar("Item")

_HORIZON_STEPS = 512
_LOOKS_PER_STEP = 4  # The view widens gradually, so that the first batch is not kept waiting.
_CONNECTIONS = 4
_WAIT_SECONDS = 0.05


def reading_ahead(
    steps: Iterable[Item], needs: Callable[[Item], list[Download]], has_begun: threading.Event
) -> Generator[Item, None, None]:
    """The same steps. What the coming ones need is fetched meanwhile, as long as it fits in half of the cache.

    Optional downloads wait until training `has_begun`, so that they do not delay the first batch.
    A failure here is dropped: the batch that needs the shard tries again, and raises in its turn.
    """
    unseen = ((step, needs(step)) for step in steps)
    window: deque[tuple[Item, list[Download]]] = deque()
    users: Counter[str] = Counter()
    room_bytes = cache.limit_bytes() // 2
    stopped = threading.Event()
    following = next(unseen, None)
    is_over = threading.Event()

    def fetch(download: Download, needed: list[str]) -> None:
        while download.is_optional and not has_begun.wait(_WAIT_SECONDS):
            if is_over.is_set():
                return
        if not cache.touch(download.sha256):
            for sha256 in needed:  # So that room is made by dropping others.
                cache.touch(sha256)
            download.run((is_over if download.is_optional else stopped).is_set)

    with thread_pool(_CONNECTIONS) as pool, thread_pool(_CONNECTIONS) as optional_pool:
        try:
            while following or window:
                for _ in range(_LOOKS_PER_STEP):
                    if following is None or len(window) >= _HORIZON_STEPS:
                        break
                    new = [each for each in following[1] if each.sha256 not in users]
                    new_bytes = sum(each.size_bytes for each in new)
                    if window and new_bytes > room_bytes:
                        break
                    room_bytes -= new_bytes
                    users.update(each.sha256 for each in following[1])
                    for download in new if room_bytes >= 0 else ():
                        (optional_pool if download.is_optional else pool).submit(fetch, download, list(users))
                    window.append(following)
                    following = next(unseen, None)
                step, downloads = window.popleft()
                yield step
                for download in downloads:
                    users[download.sha256] -= 1
                    if not users[download.sha256]:
                        del users[download.sha256]
                        room_bytes += download.size_bytes
        except BaseException:
            stopped.set()
            raise
        finally:
            is_over.set()  # The last batches may still need the other downloads.
