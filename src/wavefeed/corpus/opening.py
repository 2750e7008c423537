"""From what a user names to its clips: choosing among tables in memory, containers, tars and files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from wavefeed.corpus import in_memory
from wavefeed.corpus.events.marks import Reading
from wavefeed.corpus.events.sidecars import with_sidecars
from wavefeed.corpus.formats.parquet import remote_places
from wavefeed.corpus.manifests import open_files
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.recordings import with_source_ids
from wavefeed.corpus.remote_manifest import MANIFEST_SUFFIXES, open_manifest_at_url
from wavefeed.corpus.tar_table import open_tars, tar_layout
from wavefeed.errors import OptionError, Problem, WavefeedError, warn
from wavefeed.stores.clips import Clips
from wavefeed.stores.files import FileStore
from wavefeed.stores.known import CONTAINERS
from wavefeed.stores.store import Store
from wavefeed.system.hub import hub_place, is_hub_name
from wavefeed.system.places import as_path, is_url, signed


class Opened(NamedTuple):
    """`has_all_splits` is true for a pack, whose split has yet to be chosen. Layouts keep only the one asked for."""

    clips: Clips
    problems: Sequence[Problem]
    source: Source
    has_all_splits: bool = False


def opened(place: Any, layout: str | None, source_at: Callable[[Path], Source], beside: Reading | None) -> Opened:
    """With `beside`, the events that lie beside audio files are read too."""
    if in_memory.is_table(place):
        if layout is not None:
            raise OptionError("layout", "says how files are arranged, but this is a table in memory. Leave it out.")
        source = source_at(in_memory.NAME)
        return _from_layout(source, *in_memory.open_table(source, place), beside)
    if is_hub_name(place):
        place = hub_place(place)
    with signed(place) as address:
        return _at(address, layout, source_at, beside)


def _at(place: Any, layout: str | None, source_at: Callable[[Path], Source], beside: Reading | None) -> Opened:
    source = source_at(Path(place) if is_url(place) else as_path(place))
    try:
        if source.finder.is_on_disk:
            source.path.stat()
            layout = layout or next((name for name, each in CONTAINERS.items() if each.recognises(source.path)), None)
        if layout not in CONTAINERS and (found := _by_layout(source, layout)):
            return _from_layout(source, *found, beside)
        name = source.read_as["layout"] = layout if layout in CONTAINERS else "pack"
        source.refuse_columns(f"a {name}")
        table, store, problems = CONTAINERS[name].opened(place)
    except OSError as error:
        remedy = "Check the path; a Hub dataset is written hf://owner/name."
        raise WavefeedError(f"{error.filename}: cannot be opened ({error.strerror}). {remedy}") from error
    return Opened(Clips(table, [store]), problems, source, has_all_splits=True)


def _by_layout(source: Source, layout: str | None) -> tuple[pa.Table, Store] | None:
    """None for a URL that can only be a pack's."""
    is_remote = is_url(source.path)
    # On the Hub, tars beside Parquet files are usually what those were made from.
    prefers_parquet = layout == "parquet" or (not layout and str(source.path).startswith("hf:"))
    if is_remote and (prefers_parquet or source.path.suffix.lower() == ".parquet") and remote_places(source):
        return open_files(source, "parquet")
    if tarred := tar_layout(source, layout):
        return open_tars(source, tarred)
    if not is_remote:
        return open_files(source, layout)
    if source.path.suffix.lower() in MANIFEST_SUFFIXES:
        return open_manifest_at_url(source, layout)
    return open_files(source, "parquet") if remote_places(source) else None


def _from_layout(source: Source, table: pa.Table, store: Store, beside: Reading | None) -> Opened:
    log_skipped(source.problems)
    clips = Clips(table, [store])
    if isinstance(store, FileStore):
        clips = with_sidecars(clips, source.path, beside) if beside else clips
        clips = clips if source.path == in_memory.NAME else with_source_ids(clips, source.path)
    return Opened(clips, source.problems, source)


def log_skipped(problems: Sequence[Problem]) -> None:
    if problems:
        warn("Skipped %d bad item(s). The first: %s", len(problems), problems[0], logger="wavefeed.skipped")
