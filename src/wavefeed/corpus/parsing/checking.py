"""Holding listed clips against their files: that they exist, and have the times and channels that are asked for."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.corpus.parsing.at_urls import are_remote, inferred_headers, with_remote_files
from wavefeed.corpus.parsing.embedded_times import refuse_uncut_clips
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.listing import NO_AUDIO, Listing
from wavefeed.corpus.parsing.walking import Spellings
from wavefeed.errors import WavefeedError, argument
from wavefeed.media import npy
from wavefeed.media.remote import RemoteFile
from wavefeed.stores.entries import PART, Entries, Infos
from wavefeed.stores.fetched import FetchedStore
from wavefeed.stores.files import FileStore
from wavefeed.stores.held import HeldStore
from wavefeed.stores.no_audio import NoAudio
from wavefeed.stores.probing import Prober, Requests, probed_uncached
from wavefeed.stores.stamps import NO_FILE, each_of, stamp_of
from wavefeed.stores.store import Store
from wavefeed.stores.tables.tables import CHANNEL_COLUMN, CORE_COLUMNS
from wavefeed.stores.tables.values import (
    Values,
    amended,
    coded,
    escaped,
    grouped,
    kept,
    listed,
    present,
    typed,
    value_at,
)

_ROUNDING_SECONDS = 0.1
_OVERSHOOT_SECONDS = 0.5  # As in Kaldi.
_CHANNEL_NAMES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1, **{str(n): n for n in range(256)}}
_IMPOSSIBLE_CHANNEL = np.iinfo(np.int32).max


def checked(source: Source, listing: Listing) -> tuple[pa.Table, Store]:
    """The table and the store of the good clips. The others are reported in their order."""
    if lacks_audio(listing):
        if len(set(decoders := _hint(listing, "_decoder") or [])) > 1:
            path = listing.places["path"][decoders.index(NO_AUDIO)]
            raise WavefeedError(f"{path}: has no audio, but other tables beside it do. Open them apart, and add them.")
        core = [listing.places["id"], listing.places["path"], *np.zeros((3, len(listing)), np.int64)]
        columns = {
            f"source_{name}" if name in CORE_COLUMNS else name: typed(each) for name, each in listing.columns.items()
        }
        return pa.table(dict(zip(CORE_COLUMNS, core, strict=True)) | columns), NoAudio()
    prober = Prober(source.path)
    if are_remote(listing).any():
        return _checked_at_urls(source, prober, with_remote_files(listing))
    table, entries, headers = fitted(source, *_probed(source, prober, listing))
    return table, FileStore(entries, Infos(headers), prober.cache, headers["stamp"])


def _checked_at_urls(source: Source, prober: Prober, listing: Listing) -> tuple[pa.Table, Store]:
    inferred = inferred_headers(listing)
    if inferred is None:
        table, entries, headers = fitted(source, *_probed(source, prober, listing))
    else:
        table, entries, headers = fitted(source, listing, np.arange(len(listing)), inferred, {})
    return table, FetchedStore(entries, Infos(headers), is_inferred=inferred is not None)


def lacks_audio(listing: Listing) -> bool:
    """Arrays that cannot be features are frames, which `with_frames` reads."""
    if not len(listing):
        return False
    if NO_AUDIO in (_hint(listing, "_decoder") or ()):
        return True
    path = listing.places["path"][0].as_py()
    return path.startswith("/") and path.endswith(".npy") and npy.is_other_array(path)


def checked_in_memory(source: Source, listing: Listing) -> tuple[pa.Table, HeldStore]:
    """The same for a table in memory that holds its audio."""
    headers, faults = probed_uncached(Requests(listing.places["path"], _hint(listing, "_content"), None))
    table, entries, headers = fitted(source, listing, np.arange(len(listing)), headers, faults)
    return table, HeldStore(entries, Infos(headers))


def fitted(
    source: Source, listing: Listing, files: NDArray[Any], headers: NDArray[Any], faults: dict[int, str]
) -> tuple[pa.Table, Entries, NDArray[Any]]:
    """The good clips and their headers, given each row's file by number, its header, and those numbers' faults."""
    refuse_uncut_clips(source, listing, headers)
    _ask_about_channels(source, listing, headers)
    parts = np.zeros(len(listing), PART)
    parts["channel"] = _channels(listing.columns[CHANNEL_COLUMN]) if CHANNEL_COLUMN in listing.columns else -1
    start_seconds, end_seconds, fits = _seconds(listing.windows, headers)
    if listing.windows["in_samples"].any():
        bounds = {"start": start_seconds, "end": end_seconds}
        in_seconds = {name: pa.chunked_array([pa.array(each, from_pandas=True)]) for name, each in bounds.items()}
        listing = replace(listing, columns=listing.columns | in_seconds)
    has_no_notes = (headers["channels"] == 0) & (headers["frames"] == 0)
    is_good = fits & ~has_no_notes & (parts["channel"] < headers["channels"]) & ~np.isin(files, list(faults))
    entries = Entries(listing.places, _hint(listing, "_content"), parts)
    for row in np.flatnonzero(~is_good).tolist():
        if files[row] in faults:
            source.report(entries[row].problem(faults[files[row]]))
        elif not fits[row] and np.isnan(start_seconds[row]):
            cause = f"lasts {headers['frames'][row] / headers['rate'][row]:.3f} s, but its row has no start"
            source.report(entries[row].problem(f"{cause} and a duration of {end_seconds[row]:g} s. Add the start."))
        elif not fits[row]:
            times = f"from {start_seconds[row]:g} to {end_seconds[row]:g} s"
            cause = f"lasts {headers['frames'][row] / headers['rate'][row]:.3f} s, so it has no part {times}"
            source.report(entries[row].problem(f"{cause}. Correct the times, in seconds."))
        elif has_no_notes[row]:
            source.problems.append(entries[row].problem("has no notes, and was left out."))
        else:
            channel = value_at(listing.columns[CHANNEL_COLUMN], row)
            source.report(entries[row].problem(f"has no channel {channel!r}; they count from 0. Correct the number."))
    is_cut = is_good & ~np.isnan(start_seconds)
    frames = headers["frames"].copy()
    rates = headers["rate"][is_cut]
    parts["first_frame"][is_cut] = firsts = np.rint(start_seconds[is_cut] * rates)
    frames[is_cut] = np.minimum(frames[is_cut], np.rint(end_seconds[is_cut] * rates)) - firsts
    parts["is_part"] = frames != headers["frames"]
    if not is_good.all():
        listing = listing.kept(is_good)
        headers = headers[is_good]
        parts = parts[is_good]
        frames = frames[is_good]
    has_channel = parts["channel"] >= 0
    core = (headers["rate"].astype(np.int64), np.where(has_channel, 1, headers["channels"]), frames)
    columns = dict(zip(CORE_COLUMNS, (listing.places["id"], listing.places["path"], *core), strict=True))
    for name, values in listing.columns.items():
        if name not in columns and (name != CHANNEL_COLUMN or has_channel.any()):
            columns[name] = typed(values)
        elif name in CORE_COLUMNS[2:] and not typed(values).equals(pa.chunked_array([columns[name]])):
            columns.setdefault(f"source_{name}", typed(values))  # A speaking rate, say, or a count of feature frames.
    return pa.table(columns), Entries(listing.places, _hint(listing, "_content"), parts), headers


def _probed(
    source: Source, prober: Prober, listing: Listing
) -> tuple[Listing, NDArray[np.int32], NDArray[Any], dict[int, str]]:
    """The arguments of `fitted`, with paths as the disk spells them."""
    paths = listing.places["path"]
    files, is_first = grouped(Requests(paths, _hint(listing, "_content"), _hint(listing, "_decoder")).keys())
    distinct = replace(listing, columns={}).kept(is_first)
    stamps = prober.stamps(distinct.places["path"])
    for number in np.flatnonzero(are_remote(distinct)).tolist():  # Their keys have their stamps.
        content = value_at(distinct.hints["_content"], number)
        stamps[number] = NO_FILE if isinstance(content, RemoteFile) and not content.file.status else 1
    respelt = _respelt(source, distinct, stamps)
    stamps[list(respelt)] = list(map(stamp_of, respelt.values()))
    if respelt:
        is_respelt = np.isin(files, list(respelt))
        paths = amended(paths, is_respelt, [respelt[number] for number in files[is_respelt].tolist()])
        listing = replace(listing, places=listing.places.set_column(1, "path", paths))
        distinct = replace(listing, columns={}).kept(is_first)
    requests = Requests(distinct.places["path"], _hint(distinct, "_content"), _hint(distinct, "_decoder"))
    headers, faults = prober.probed(requests, stamps, past_faults=source.on_error == "skip")
    return listing, files, headers[files], faults


def _respelt(source: Source, files: Listing, stamps: Integers) -> dict[int, str]:
    """By their numbers, the missing files that the disk has under another spelling."""
    is_missing = stamps == NO_FILE
    spellings = Spellings()
    found = {}
    any_suffix = present(files.hints.get("_any_suffix", []))
    paths = each_of(kept(files.places["path"], is_missing))
    for number, path in zip(np.flatnonzero(is_missing).tolist(), paths, strict=True):
        if other := spellings.on_disk(Path(path), any_suffix=len(any_suffix) > 0 and any_suffix[number]):
            found[number] = escaped(str(other))
        elif source.on_error == "raise":
            break
    return found


def _hint(listing: Listing, name: str) -> list[Any] | None:
    return listed(listing.hints[name]) if name in listing.hints else None


def _ask_about_channels(source: Source, listing: Listing, headers: NDArray[Any]) -> None:
    """The column `channel` of a call picks a talker, but elsewhere it may be a radio station or a count."""
    if "channel" not in listing.columns or CHANNEL_COLUMN in listing.columns or headers["channels"].max(initial=0) < 2:
        return
    picked = _channels(listing.columns["channel"])
    if picked.max() >= 0 and (picked <= headers["channels"]).all() and (picked != headers["channels"]).any():
        raise WavefeedError(
            f"{source.path}: the column `channel` may pick one of each file's channels. If so, give "
            f"{argument('columns', {CHANNEL_COLUMN: 'channel'})}; they count from 0, or are A and B. If not, give "
            f"{argument('columns', {'source_channel': 'channel'})}."
        )


def _channels(values: Values) -> Integers:
    """−1 where none is picked."""

    def number(value: Any) -> int:
        if value in (None, ""):
            return -1
        value = _CHANNEL_NAMES.get(value.lower(), value) if isinstance(value, str) else value
        is_whole = isinstance(value, int | float | np.integer) and 0 <= value < _IMPOSSIBLE_CHANNEL and value % 1 == 0
        return int(value) if is_whole else _IMPOSSIBLE_CHANNEL

    codes, distinct = coded(values)
    return np.array(list(map(number, distinct)), np.int64)[codes]


def _seconds(windows: NDArray[Any], headers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], Flags]:
    """Where each row starts and ends in its file, and whether the file has that part. NaN starts take it all."""
    seconds = headers["frames"] / np.maximum(headers["rate"], 1)
    per_second = np.where(windows["in_samples"], np.maximum(headers["rate"], 1), 1)
    start = np.where(headers["rate"] > 0, windows["start_seconds"] / per_second, np.nan)
    end = windows["end_seconds"] / per_second
    is_near = (end > seconds - _ROUNDING_SECONDS) & (end < seconds + _OVERSHOOT_SECONDS)
    end = np.where(np.isnan(end) | (windows["rounded"] & is_near), seconds, end)
    fits = (start >= 0) & (start < np.minimum(end, seconds)) & (end <= seconds + _OVERSHOOT_SECONDS)
    is_shorter = (headers["rate"] > 0) & (end < seconds - _OVERSHOOT_SECONDS)  # So it is a part that lost its start.
    return start, end, np.where(np.isnan(start), ~is_shorter, fits)
