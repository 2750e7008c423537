"""Keeping an export from overwriting anything but an earlier export of the same clips."""

import hashlib
import heapq
from collections.abc import Sequence
from pathlib import Path

from wavefeed.errors import WavefeedError
from wavefeed.system.files import atomic_write
from wavefeed.system.places import as_path

_SAMPLE_NAME = ".wavefeed-sources"
_SAMPLED_CLIPS = 256


def refuse_foreign_folder(folder: Path, marker: str, input_paths: list[str]) -> None:
    """Refuse a folder that holds anything but an earlier export of this kind, or that is being read from."""
    folder = as_path(folder)
    if not (folder / marker).exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise WavefeedError(f"{folder}: exists and is not an earlier export. Export into a new or an empty folder.")
    if any(parent.resolve().is_relative_to(folder.resolve()) for parent in {Path(path).parent for path in input_paths}):
        raise WavefeedError(f"{folder}: holds the clips that are being exported. Export into another folder.")


def claim_folder(folder: Path, marker: str, input_paths: list[str], ids: Sequence[str] = ()) -> None:
    """Also refuse an export of other clips. The folder keeps a sample of its clips' digests to tell them by."""
    refuse_foreign_folder(folder, marker, input_paths)
    clips = zip(input_paths, ids or [""] * len(input_paths), strict=True)
    digests = {hashlib.blake2b(repr(clip).encode(), digest_size=8).hexdigest().encode() for clip in clips}
    sample_file = folder / _SAMPLE_NAME
    if (folder / marker).exists():
        earlier = sample_file.read_bytes().split() if sample_file.is_file() else []
        if 2 * len(digests.intersection(earlier)) <= len(earlier):
            held = "of other clips" if earlier else "that may be of other clips"
            raise WavefeedError(f"{folder}: holds an export {held}. Delete it, or export into another folder.")
    with atomic_write(sample_file) as out:
        out.write(b"\n".join(heapq.nsmallest(_SAMPLED_CLIPS, digests)))
