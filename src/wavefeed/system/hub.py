"""Datasets on the Hugging Face Hub, named `hf://owner/name[@revision][/folder or file]`."""

from glob import escape
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from wavefeed.errors import WavefeedError
from wavefeed.system.extras import require

PREFIX = "hf://"

_SPECIAL_REVISION = "refs/convert/parquet"  # The Hub's own conversion, which people write without escapes.


class HubName(NamedTuple):
    repository: str
    revision: str | None
    inner: str

    @classmethod
    def of(cls, name: str) -> "HubName":
        written = (
            name.removeprefix(PREFIX).removeprefix("datasets/").replace(_SPECIAL_REVISION, quote(_SPECIAL_REVISION, ""))
        )
        parts = written.strip("/").split("/")
        repository, _, revision = "/".join(parts[:2]).partition("@")
        return cls(repository, unquote(revision) or None, "/".join(parts[2:]))

    @property
    def url(self) -> str:
        """As fsspec takes it."""
        revision = f"@{quote(self.revision, '')}" if self.revision else ""
        return f"{PREFIX}datasets/{self.repository}{revision}/{self.inner}".rstrip("/")


def is_hub_name(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(PREFIX)


def hub_place(name: str) -> Path | str:
    """Its URL. Offline, it is the place of its Parquet files in the Hub's own cache."""
    named = HubName.of(name)
    if not require("huggingface_hub.constants", "hub", name).HF_HUB_OFFLINE:
        return named.url
    hub = require("huggingface_hub", "hub", name)
    where = {"repo_id": named.repository, "repo_type": "dataset", "revision": named.revision}
    tables = escape(named.inner.removesuffix(".parquet")) + "*.parquet"
    try:
        return Path(hub.snapshot_download(allow_patterns=tables, **where), named.inner)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise WavefeedError(f"{name}: cannot be fetched ({cause}). Check the name, or open a local copy.") from error
