"""Requests to object stores through fsspec, tried again for as long as an outage may last."""

import contextlib
import math
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from wavefeed.errors import WavefeedError, warn
from wavefeed.system.extras import require

Result = TypeVar("Result")

OUTAGE_VARIABLE = "WAVEFEED_OUTAGE_SECONDS"
CONNECTIONS = 64

_DEFAULT_OUTAGE_SECONDS = 600
_WRONG_ADDRESS_SECONDS = 10  # For a store that has never been reached.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 8.0
_CONNECT_SECONDS, _SILENT_SECONDS = 10, 60
_WARNING_SECONDS = 30  # Between two, however many requests fail.
_DENIED, _MISSING = (401, 403), (404, 410)

_reached: set[str] = set()
_warned_at: dict[str, float] = {}


class UnreachableError(WavefeedError):
    """The store gives no answer, so nothing is known of what it holds."""


class DeniedError(UnreachableError):
    """A store that may not be listed says this of a missing file too."""


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def client_of(url: str, query: str = "") -> tuple[Any, str]:
    """With the path that it takes. fsspec keeps its clients, so this is cheap."""
    import fsspec

    options: dict[str, Any] = {"use_listings_cache": False}
    if is_s3 := url.startswith(("s3://", "s3a://")):
        require("s3fs", "s3", url.rpartition("/")[0])
        # Its own tries, within each of ours, would hide an outage for many minutes.
        limits = {
            "connect_timeout": _CONNECT_SECONDS,
            "read_timeout": _SILENT_SECONDS,
            "max_pool_connections": CONNECTIONS,
        }
        given = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = limits | {"retries": {"total_max_attempts": 1}} | given
    if url.startswith("hf://"):
        require("huggingface_hub", "hub", url)
        # It would read 5 MB beyond each range, and ask about the file before each.
        options = {"block_size": 1}
    try:
        if is_http(url):
            import aiohttp

            options["timeout"] = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
            options["encoded"] = bool(query)  # A signature holds only for the URL as it was written.
        system, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise WavefeedError(
            f"{url}: cannot be opened ({error}). Check the URL, or install fsspec's package."
        ) from error
    if is_s3:
        system.retries = 1
    return system, f"{path}?{query}" if query else path


def retried(url: str, query: str, action: Callable[[Any, str], Result], *, missing_ok: bool = True) -> Result:
    """Raises FileNotFoundError only if the store says so. No message has the `query`, which may be a secret."""
    system, path = client_of(url, query)
    store = "/".join(url.split("/")[:3])
    started = time.monotonic()
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            result = action(system, path)
        except Exception as raised:  # noqa: BLE001  # Each store's client has its own errors for a lost connection.
            error = raised.__cause__ if is_http(url) and isinstance(raised, FileNotFoundError) else None
            error = error or raised  # fsspec takes any failure of a web server for a missing file.
        else:
            _reached.add(store)
            return result
        cause = _described(error, query)
        status = _http_status(error)
        is_missing = isinstance(error, FileNotFoundError) or status in _MISSING
        if is_missing and missing_ok:
            raise FileNotFoundError(url)
        message = f"{url}: cannot be reached ({cause})."
        remedy = "Check the bucket's name, your credentials and the connection."
        if isinstance(error, PermissionError) or status in _DENIED:
            raise DeniedError(f"{message} {remedy}")
        if is_missing or isinstance(error, getattr(sys.modules.get("botocore.exceptions"), "NoCredentialsError", ())):
            raise UnreachableError(f"{message} {remedy}")
        limit = _outage_seconds()
        now = time.monotonic()
        if store not in _reached and any(
            isinstance(each, ConnectionRefusedError | socket.gaierror) for each in _causes(error)
        ):
            limit = min(limit, _WRONG_ADDRESS_SECONDS)
        if now - started >= limit:
            raise UnreachableError(
                f"{message} The server failed for {now - started:.0f} s. {remedy} "
                f"To wait longer, raise {OUTAGE_VARIABLE}."
            )
        if now - _warned_at.get(store, -math.inf) > _WARNING_SECONDS:
            _warned_at[store] = now
            warn("%s Trying again for up to %.0f s.", message, limit - (now - started))
        time.sleep(min(pause, limit - (now - started)))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _outage_seconds() -> float:
    text = os.environ.get(OUTAGE_VARIABLE) or _DEFAULT_OUTAGE_SECONDS
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise WavefeedError(f"The environment variable {OUTAGE_VARIABLE} is {text!r}. Set it to a number such as 600.")


def _http_status(error: BaseException) -> int | None:
    """As aiohttp gives it, or the Hub's client."""
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def _described(error: BaseException, query: str) -> str:
    if status := _http_status(error):
        return f"the server answered {status}"
    return type(error).__name__ if query else f"{type(error).__name__}: {error}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
