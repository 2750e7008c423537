"""What users name a corpus or an output by: a path, a URL, or `hf://owner/name` on the Hugging Face Hub."""

import os
import re
from pathlib import Path
from typing import Any, TypeAlias

from wavefeed.errors import WavefeedError
from wavefeed.system.extras import require
from wavefeed.system.folders import Folder
from wavefeed.system.remote import RemoteFolder

PathLike: TypeAlias = str | os.PathLike[str]

_HUB_PREFIX = "hf://"
_URL = re.compile(r"(?i)([a-z]+::)*[a-z][a-z0-9+]+:/")  # pathlib leaves only one of the two slashes.


def is_url(place: Any) -> bool:
    return isinstance(place, str | os.PathLike) and bool(_URL.match(str(place)))


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise WavefeedError(f"Expected a path, not {path!r}.")
    if is_url(path):
        raise WavefeedError(f"{path}: is a URL, and only packs and tars can lie at one. Give a path on this machine.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Unlike pathlib's, it leaves a name such as ~backup alone.


def located(place: Any, folder: Path) -> str:
    """A relative path starts at `folder`."""
    return str(place if is_url(place) else folder / as_path(place))


def pack_folder(place: Any) -> Folder:
    if not is_url(place) or is_hub_name(place):
        return Folder(str(as_path(place).absolute()))
    scheme, _, rest = str(place).partition(":/")
    if "::" in (scheme := scheme.lower()):
        raise WavefeedError(f"{place}: is a chain of URLs. Give just the last one; packs have a cache of their own.")
    if scheme in ("file", "local"):
        return Folder(str(Path("/", rest.lstrip("/"))))
    return RemoteFolder(f"{scheme}://{rest.removeprefix('/').rstrip('/')}")


def is_hub_name(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(_HUB_PREFIX)


def hub_folder(name: str) -> Path:
    """The folder of a dataset's Parquet files in the Hub's cache. Parts after the name lead to a folder within it."""
    parts = name.removeprefix(_HUB_PREFIX).removeprefix("datasets/").split("/")
    hub, inner = require("huggingface_hub", "hub", name), "/".join(parts[2:])
    try:
        folder = hub.snapshot_download("/".join(parts[:2]), repo_type="dataset", allow_patterns=f"{inner}*.parquet")
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        cause = str(error).strip().splitlines()[0]
        raise WavefeedError(f"{name}: cannot be fetched ({cause}). Check the name, or open a local copy.") from error
    return Path(folder, inner)
