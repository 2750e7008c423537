"""Which rows hold the same utterance or come from one recording, so that a split can keep them together.

Nearly all of it is read from the table, which packs keep and exports hand on.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus import in_memory
from wavefeed.corpus.events.index import clip_seconds
from wavefeed.corpus.formats.exported import is_export
from wavefeed.corpus.parsing.conversations import AUDIOS
from wavefeed.corpus.parsing.selecting import CONTAINER_PATH
from wavefeed.stores.clips import Clips
from wavefeed.stores.store import BadRowsError
from wavefeed.stores.tables.values import coded, flags, grouped, present, texts

SOURCE_ID = "source_id"  # The clip that an exported row was made from.
SOURCE_RECORDING = "source_recording"  # Shared by exported rows whose clips came from one recording.

# Ours, and those of VoxCeleb, UrbanSound8K and ESC-50.
_RECORDING_COLUMNS = ("recording", "recording_id", SOURCE_RECORDING, "video", "fsid", "src_file")
_REPEAT = r"(#\d+)+$"
_WINDOW = r"(@\d+(~\d+)?)+$"
_ENDINGS = r"(#\d+|@\d+(~\d+)?)+$"
_NOTE_WINDOW = r'"start": \d+, "finish": \d+'
_SAME_SECONDS = 0.002  # Resampling moves a clip's end by less.
_COMPARED_FRAMES = 1 << 16


def with_source_ids(clips: Clips, opened: Path) -> Clips:
    """An export's clips are other files under their old ids. Without this, nothing would tie them to the originals."""
    folder = opened if opened.is_dir() else opened.parent
    if SOURCE_ID in clips.names or not (is_export(folder) or is_export(folder.absolute().parent)):
        return clips
    return clips.with_column(SOURCE_ID, _without(_strings(clips, "id"), _WINDOW).combine_chunks())


def with_source_recordings(clips: Clips) -> Clips:
    """For an export, whose rows lose the paths and times that show which of them share a recording."""
    groups = recording_groups(clips, separate(len(clips)))
    _, first_rows = np.unique(groups, return_index=True)
    if len(first_rows) == len(clips):
        return clips
    return clips.with_column(SOURCE_RECORDING, clips.column("id").take(first_rows[groups]))


def separate(count: int) -> Integers:
    """Each row in a group of its own."""
    return np.arange(count)


def merged(groups: Integers, keys: Iterable[Integers], links: Iterable[tuple[Integers, Integers]] = ()) -> Integers:
    """Join the groups of rows that share any key or are linked. A key of −1 is none. Groups go by their first rows."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most runs never need it.

    rows, partners = [], []
    for own, others in links:
        rows.append(own)
        partners.append(others)
    for key in (groups, *keys):
        having = np.flatnonzero(key >= 0)
        _, firsts, places = np.unique(key[having], return_index=True, return_inverse=True)
        rows.append(having)
        partners.append(having[firsts[places]])
    ends = np.concatenate(rows), np.concatenate(partners)
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(groups), len(groups)))
    _, labels = csgraph.connected_components(graph, directed=False)
    _, first_rows = np.unique(labels, return_index=True)
    return np.asarray(first_rows.argsort().argsort()[labels], np.int64)


def recording_groups(clips: Clips, groups: Integers) -> Integers:
    """The same groups, joined wherever they share an utterance or a recording."""
    if not len(clips):
        return groups
    ids, paths = _strings(clips, "id"), _strings(clips, "path")
    names = _without(ids, _REPEAT)
    keys = [_codes(_strings(clips, name)) for name in _RECORDING_COLUMNS if name in clips.names]
    keys += [*_files(clips, paths, names), *_originals(clips, ids)]
    if "mic" in clips.names:  # VCTK has each utterance from two microphones.
        keys.append(_codes(_without(names, r"_mic\d$"), flags(pc.match_substring_regex(names, r"_mic\d$"))))
    groups = merged(groups, keys, _shared_audios(clips))
    return merged(groups, [_copies(clips, _namesakes(clips, _codes(names)), groups)])


def _files(clips: Clips, paths: pa.ChunkedArray, names: pa.ChunkedArray) -> Iterator[Integers]:
    """Rows of one audio file. A tar or a Parquet file holds many recordings, which their ids tell apart."""
    is_held = flags(pc.ends_with(paths, in_memory.NAME.name)) | clips.lacks_audio()
    is_contained = flags(pc.match_substring_regex(paths, CONTAINER_PATH))
    yield _codes(_through_real_folders(paths), ~is_held & ~is_contained)
    if is_contained.any():
        members = pc.binary_join_element_wise(paths, names, "\n")
        yield _namesakes(clips, _codes(members, is_contained))
        if "start" in clips.names:  # NeMo numbers further parts of a tar's member.
            yield _codes(_without(members, r"-sub\d+$"), is_contained & present(_strings(clips, "start")))


def _shared_audios(clips: Clips) -> Iterator[tuple[Integers, Integers]]:
    """Each conversation, with the first that has one of its files."""
    if AUDIOS in clips.names and clips.column(AUDIOS).type == pa.list_(pa.string()):
        lists = clips.column(AUDIOS).chunked().combine_chunks()
        owners = np.asarray(pc.list_parent_indices(lists), np.int64)
        codes, is_first = grouped(_without(pa.chunked_array([lists.flatten().fill_null("")]), "#t=.*$"))
        yield owners, owners[is_first][codes]


def _through_real_folders(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Manifests reach one file through `..` or through a link to its folder."""
    codes, folders = coded(_without(paths, "[^/]*$"))
    real_folders = texts([os.path.realpath(folder or "") for folder in folders])
    return pc.binary_join_element_wise(real_folders.take(codes), _without(paths, "^.*/"), "/")


def _originals(clips: Clips, ids: pa.ChunkedArray) -> Iterator[Integers]:
    """Exported rows, with each other and with the clip that they were made from."""
    sources = _strings(clips, SOURCE_ID) if SOURCE_ID in clips.names else pa.chunked_array([pa.nulls(len(ids), "str")])
    if "source" in clips.names and clips.holds_notes().any():
        described = _strings(clips, "source")
        is_window = flags(pc.match_substring_regex(described, _NOTE_WINDOW))
        is_named = is_window & flags(pc.match_substring_regex(ids, r":\d+(#\d+)*$"))
        sources = pc.if_else(is_named, _without(ids, r"(:\d+(#\d+)*)+$"), sources)
        yield _codes(_without(described, r'"(start|finish|start_time)": [-\d.e]+'), is_window & ~is_named)
    if (is_derived := present(sources)).any():
        codes = _codes(_without(pc.coalesce(sources, ids), _ENDINGS))
        yield np.where(np.isin(codes, codes[is_derived]), codes, -1)


def _namesakes(clips: Clips, codes: Integers) -> Integers:
    """Rows with the same code that also last equally long."""
    seconds = np.where(clips.integers("rate") > 0, clip_seconds(clips), clips.integers("frames"))
    order = np.lexsort((seconds, codes))
    is_new = np.r_[True, (np.diff(codes[order]) != 0) | (np.diff(seconds[order]) > _SAME_SECONDS)]
    keys = np.empty(len(codes), np.int64)
    keys[order] = is_new.cumsum()
    return np.where(codes < 0, -1, keys)


def _copies(clips: Clips, namesakes: Integers, groups: Integers) -> Integers:
    """Only their content tells a copy in another place from another corpus's clip of that id and length."""
    _, firsts, places = np.unique(namesakes, return_index=True, return_inverse=True)
    is_open = np.isin(places, places[groups != groups[firsts[places]]])
    keys = np.full(len(clips), -1)
    known = dict[tuple[int, bytes], int]()
    for row in np.flatnonzero(is_open).tolist():
        if digest := _digest(clips, row):
            keys[row] = known.setdefault((places[row], digest), len(known))
    return keys


def _digest(clips: Clips, row: int) -> bytes | None:
    store, slot = clips.source(row)
    if not store.has_audio:
        return b"no audio"  # Then its id is all that there is to go by.
    try:
        if clips.column("channels")[row]:
            values = store.read(slot, 0, min(clips.column("frames")[row], _COMPARED_FRAMES))
            content = (values / np.float32(32768) if values.dtype == np.int16 else values).tobytes()
        else:
            content = store.piece(slot).notes["pitch"].tobytes()
    except BadRowsError:  # The loader reports it.
        return None
    return hashlib.blake2b(content, digest_size=16).digest()


def _strings(clips: Clips, name: str) -> pa.ChunkedArray:
    return texts(clips.column(name).chunked())


def _without(strings: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.replace_substring_regex(strings, pattern, "")


def _codes(strings: pa.ChunkedArray, where: Flags | bool = True) -> Integers:
    """A number that equal strings share. Blank ones and those outside `where` get −1."""
    strings = strings.fill_null("")
    return np.where(where & flags(pc.not_equal(strings, "")), grouped(strings)[0], -1).astype(np.int64)
