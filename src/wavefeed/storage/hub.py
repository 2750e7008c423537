"""Datasets on the Hugging Face Hub, named `hf://owner/name`."""

from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.extras import require

PREFIX = "hf://"


def is_hub_name(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(PREFIX)


def downloaded(name: str) -> Path:
    """The folder of a dataset's Parquet files in the Hub's cache. Parts after the name lead to a folder within it."""
    parts = name.removeprefix(PREFIX).removeprefix("datasets/").split("/")
    hub, inner = require("huggingface_hub", "hub", name), "/".join(parts[2:])
    try:
        folder = hub.snapshot_download("/".join(parts[:2]), repo_type="dataset", allow_patterns=f"{inner}*.parquet")
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        cause = str(error).strip().splitlines()[0]
        raise WavefeedError(f"{name}: cannot be fetched ({cause}). Check the name, or open a local copy.") from error
    return Path(folder, inner)
