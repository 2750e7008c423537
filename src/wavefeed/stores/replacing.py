"""Telling a pack that is being brought up to date from one that packing would destroy."""

import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import as_float
from wavefeed.media.resample import fit_channels, resample
from wavefeed.stores import pack_format
from wavefeed.stores.clips import Clips
from wavefeed.stores.held import IN_MEMORY
from wavefeed.stores.pack_payloads import Payload, shape_of
from wavefeed.stores.packed_frames import contents_of
from wavefeed.system.clients import UnreachableError
from wavefeed.system.folders import Folder

_COMPARED_CLIPS = 8
_COMPARED_SECONDS = 10
_LEAST_CORRELATION = 0.9


def refuse_other_pack(clips: Clips, payload: Payload, folder: Folder) -> None:
    """A pack is of the same corpus if over half of its clips are packed again, and the others lay among these."""
    try:
        header = pack_format.read_pack_header(folder)
        old = pack_format.read_index(folder, header)
    except UnreachableError:
        raise
    except WavefeedError:  # A missing, unfinished or unreadable pack is there to be written.
        return
    is_kept = _are_packed_again(old, clips.table)
    if any(pack_format.lies_in(store, folder) for store in clips.stores):
        shape = ["rate", "channels", "frames"]
        is_converted = payload.storage != header["storage"] or payload.table.select(shape) != clips.table.select(shape)
        if is_kept.all() and not is_converted:
            return
        cause = "is the pack that is being read, and would lose clips or detail"
    elif _is_update(old, clips.table, is_kept) or _is_copy(old, clips, folder):
        return
    else:
        row = int(is_kept.argmin())
        cause = f"is a pack of other clips, such as {old['id'][row]} from {old['path'][row]}"
    raise WavefeedError(f"{folder}: {cause}. Pack into a new folder, or overwrite it with replace=True or --replace.")


def _are_packed_again(old: pa.Table, new: pa.Table) -> Flags:
    """Ids count only where clips share a file, since adding a file can change the ids of a folder's others."""
    if all(pc.count_distinct(table["path"]).as_py() == len(table) for table in (old, new)):
        return np.asarray(pc.is_in(old["path"], new["path"]))
    old_keys, new_keys = (pc.binary_join_element_wise(table["path"], table["id"], "\0") for table in (old, new))
    return np.asarray(pc.is_in(old_keys, new_keys))


def _is_update(old: pa.Table, new: pa.Table, is_kept: Flags) -> bool:
    has_no_files = pc.any(pc.ends_with(old["path"], IN_MEMORY)).as_py()  # Only its sound can tell such a corpus.
    if 2 * is_kept.sum() <= len(old) or has_no_files:
        return False
    first, last = pc.min_max(new["path"]).as_py().values()
    root = posixpath.dirname(first)
    while root not in ("", "/") and not last.startswith(f"{root}/"):
        root = posixpath.dirname(root)
    return bool(is_kept.all() or pc.all(pc.starts_with(old["path"].filter(~is_kept), root.rstrip("/") + "/")).as_py())


def _is_copy(old: pa.Table, clips: Clips, folder: Folder) -> bool:
    """Whether the corpus has only moved: it has all of the pack's ids, and a few of those clips are alike."""
    rows = pc.index_in(old["id"], clips.table["id"])
    if rows.null_count:
        return False
    try:
        table, store, _ = pack_format.open_pack(folder)
        packed = Clips(table, [store])
        places: Integers = np.unique(np.linspace(0, len(old) - 1, _COMPARED_CLIPS, dtype=int))
        return all(_are_alike(packed, place, clips, rows[place].as_py()) for place in places.tolist())
    except WavefeedError:
        return False


def _are_alike(packed: Clips, place: int, clips: Clips, row: int) -> bool:
    (old_store, old_slot), (store, slot) = packed.source(place), clips.source(row)
    (old_rate, _, old_frames), (rate, _, frames) = shape_of(packed.table, place), shape_of(clips.table, row)
    if not (old_store.has_audio and store.has_audio):
        return old_store.has_audio == store.has_audio and contents_of(packed, place) == contents_of(clips, row)
    if not (old_rate and rate):
        return old_rate == rate and np.array_equal(old_store.piece(old_slot).notes, store.piece(slot).notes)
    old = as_float(old_store.read(old_slot, 0, min(old_frames, _COMPARED_SECONDS * old_rate)))
    new = as_float(store.read(slot, 0, min(frames, _COMPARED_SECONDS * rate)))
    old = fit_channels(old, 1)[0]
    new = resample(fit_channels(new, 1), rate, old_rate)[0]
    if abs(len(old) - len(new)) > 1:
        return False
    old, new = old[: len(new)], new[: len(old)]
    return bool(old @ new >= _LEAST_CORRELATION * np.linalg.norm(old) * np.linalg.norm(new))
