"""What users name a corpus or an output by: a path or a URL."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias

from wavefeed.errors import WavefeedError
from wavefeed.system.folders import Folder
from wavefeed.system.remote import RemoteFolder

PathLike: TypeAlias = str | os.PathLike[str]

_QUERY = ContextVar("query", default="")
_URL = re.compile(r"(?i)([a-z]+::)*[a-z][a-z0-9+]+:/")  # pathlib leaves only one of the two slashes.


def is_url(place: Any) -> bool:
    return isinstance(place, str | os.PathLike) and bool(_URL.match(str(place)))


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise WavefeedError(f"Expected a path, not {path!r}.")
    if is_url(path):
        raise WavefeedError(f"{path}: is a URL, and only a corpus can lie at one. Give a path on this machine.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Unlike pathlib's, it leaves a name such as ~backup alone.


def located(place: Any, folder: Path) -> str:
    """A relative path starts at `folder`."""
    return str(place if is_url(place) else folder / as_path(place))


def pack_folder(place: Any) -> Folder:
    if not is_url(place):
        return Folder(str(as_path(place).absolute()))
    scheme, _, rest = str(place).partition(":/")
    if "::" in (scheme := scheme.lower()):
        raise WavefeedError(f"{place}: is a chain of URLs. Give just the last one; packs have a cache of their own.")
    if scheme in ("file", "local"):
        return Folder(str(Path("/", rest.lstrip("/"))))
    return RemoteFolder(f"{scheme}://{rest.removeprefix('/').rstrip('/')}", _QUERY.get())


@contextlib.contextmanager
def signed(place: Any) -> Iterator[Any]:
    """Gives a web address without its query. Meanwhile, `pack_folder` hands that on to the folders that it makes."""
    address, _, query = str(place).partition("?") if re.match(r"(?i)https?:/", str(place)) else (place, "", "")
    token = _QUERY.set(query)
    try:
        yield address
    finally:
        _QUERY.reset(token)
