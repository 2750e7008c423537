"""File names for ids, which stay distinct and can be written on Linux, macOS and Windows alike."""

import hashlib
import re
import unicodedata

from wavefeed.stores.tables.tables import unique_ids

_FORBIDDEN = re.compile(r'[\\|:*?"<>\x00-\x1f\x7f-\x9f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)  # Windows takes these for devices.
# A folder must not be called as one of our files may be, nor end as Windows forbids.
_BAD_FOLDER_ENDINGS = (".wav", ".flac", ".npy", ".mid", ".", " ")
_MOST_NAME_BYTES, _MOST_PATH_BYTES = 200, 700  # Of 255 and 1024, which leaves room for what is added.


def distinct_paths(names: list[str], *, are_folders: bool = False) -> list[str]:
    """A relative path for each name, without a suffix. None leads out of its folder or breaks a list."""
    paths = [_safe_path(name, are_folders) for name in names]
    folded = [unicodedata.normalize("NFD", path).casefold() for path in paths]
    return [path + numbered[len(key) :] for path, key, numbered in zip(paths, folded, unique_ids(folded), strict=True)]


def _safe_path(name: str, is_folder: bool) -> str:
    parts = [_safe_name(part) for part in _FORBIDDEN.sub("_", name).split("/")]
    if len("/".join(parts).encode()) > _MOST_PATH_BYTES:
        parts = [_safe_name("_".join(parts))]
    folders = len(parts) if is_folder else len(parts) - 1
    return "/".join(
        part + "_" * (place < folders and part.lower().endswith(_BAD_FOLDER_ENDINGS))
        for place, part in enumerate(parts)
    )


def _safe_name(name: str) -> str:
    if len(encoded := name.encode()) > _MOST_NAME_BYTES:
        digest = hashlib.blake2b(encoded, digest_size=4).hexdigest()
        name = f"{encoded[: _MOST_NAME_BYTES - 16].decode(errors='ignore')}-{digest}"
    return "_" if not name.strip(". ") else f"_{name}" if _DEVICE.match(name) else name
