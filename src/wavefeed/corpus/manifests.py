"""From a layout's rows to a table of probed files."""

import dataclasses

import pyarrow as pa
import pyarrow.compute as pc

from wavefeed import checks
from wavefeed.arrays import Flags
from wavefeed.corpus.formats.known import LAYOUTS
from wavefeed.corpus.parsing.at_urls import with_plain_urls
from wavefeed.corpus.parsing.checking import checked, lacks_audio
from wavefeed.corpus.parsing.exported_columns import with_exported_columns
from wavefeed.corpus.parsing.held_out import with_found_splits
from wavefeed.corpus.parsing.json_beside import with_json_beside
from wavefeed.corpus.parsing.layout import LISTED_SUFFIXES, Layout, Source
from wavefeed.corpus.parsing.listing import Listing, without_suffixes
from wavefeed.corpus.parsing.musdb_validation import with_validation_split
from wavefeed.corpus.parsing.passed_over import note_passed_over
from wavefeed.corpus.parsing.patterns import with_pattern
from wavefeed.corpus.parsing.records import HALF_CHARACTER, has_half_characters
from wavefeed.corpus.parsing.selecting import rows_in_splits
from wavefeed.corpus.parsing.split_columns import with_splits
from wavefeed.corpus.parsing.splits import canonical_split
from wavefeed.corpus.parsing.walking import shared_folder
from wavefeed.errors import Problem, WavefeedError, argument
from wavefeed.stores.perturbed import perturbed
from wavefeed.stores.store import Store
from wavefeed.stores.tables.tables import CHANNEL_COLUMN
from wavefeed.stores.tables.values import Values, by_chunk, coded, kept, numbered_repeats, present, repeated, texts
from wavefeed.system.collecting import collector_paused

_PLAIN_FOLDERS = ("folder", "midi", "sidecars", "transcripts", "textgrids")
_WITH_MANIFESTS = (
    *("ljspeech", "filelist", "table", "commonvoice", "kaldi", "lhotse", "maestro", "sdb", "exported"),
    *("saved_dataset", "nemo", "speechbrain", "fairseq"),
)


@collector_paused()
def open_files(source: Source, layout_name: str | None) -> tuple[pa.Table, Store]:
    if layout_name is None and source.pattern and source.path.is_dir():
        layout = LAYOUTS["folder"]
    elif layout_name is None:
        layout, source = _recognise(source)
    else:
        layout = LAYOUTS[checks.choice("layout", layout_name, LAYOUTS)]
    listing = with_exported_columns(source, with_plain_urls(Listing.of_rows(layout.rows(source))))
    source.read_as["layout"] = layout.name
    if layout.name in ("folder", "sidecars", "without_audio"):
        listing = with_json_beside(source, listing)
    is_ours = type(layout).__module__.startswith("wavefeed.") and layout.name != "exported" and not lacks_audio(listing)
    wanted = selected(source, listing, by_files=is_ours)
    if layout_name is None and not source.pattern and layout.name in ("folder", "table", "nemo"):
        note_passed_over(source, listing.places)
    table, store = checked(source, wanted)
    return perturbed(table, store) if layout.name == "lhotse" else (table, store)


def selected(source: Source, listing: Listing, *, by_files: bool = False) -> Listing:
    """The clips that were asked for. Ids come first, so that they do not depend on the split.

    With `by_files`, the clips' paths and lists beside them may say what the splits are.
    """
    listing = with_pattern(source, listing) if source.pattern else listing
    listing = dataclasses.replace(listing, places=listing.places.set_column(0, "id", _ids(listing.places)))
    listing = _in_split(source, with_found_splits(source, listing, by_files=by_files))
    if not (is_bad := has_half_characters(listing.columns, len(listing))).any():
        return listing
    for place in listing.places.filter(is_bad).to_pylist():
        source.report(Problem(place["manifest"] or place["path"], place["line"], HALF_CHARACTER, place["id"]))
    return listing.kept(~is_bad)


def _in_split(source: Source, listing: Listing) -> Listing:
    """The clips that were asked for, with the usual names for their splits."""
    splits = listing.columns.get("split", repeated(None, len(listing)))
    if "split" in listing.columns:
        codes, written = coded(splits)
        splits = texts([canonical_split(str(name or "")) or None for name in written]).take(codes)
    if "track" in listing.columns:
        splits = with_validation_split(splits, listing.columns["track"], source.splits)
    if "split" in listing.columns or present(splits).any():
        listing = with_splits(listing, splits)
    if not source.splits or not len(listing):
        return listing

    def paths() -> Values:
        if lacks_audio(listing):
            return texts(repeated(None, len(listing)))
        if "_content" not in listing.hints:
            return listing.places["path"]
        return pc.if_else(present(listing.hints["_content"]), None, listing.places["path"])

    def parts(rows: Flags) -> list[Values]:
        times = [listing.windows[name][rows].tolist() for name in ("start_seconds", "end_seconds")]
        return [*times, kept(listing.columns.get(CHANNEL_COLUMN, repeated(None, len(listing))), rows)]

    return listing.kept(rows_in_splits(source.path, texts(splits), source.splits, paths, parts, source.empty_splits))


def _recognise(source: Source) -> tuple[Layout, Source]:
    """A folder that only wraps another, as archives unpack, has that one's layout."""
    for layout in reversed(LAYOUTS.values()):
        if layout.recognises(source):
            files, folders = source.children(source.path)
            is_wrapper = layout.name in _PLAIN_FOLDERS and len(folders) == 1
            if is_wrapper and not any(name.lower().endswith(LISTED_SUFFIXES) for name in files):
                inner = _recognise(dataclasses.replace(source, path=source.path / folders[0]))
                if inner[0].name in _WITH_MANIFESTS:
                    return inner
            return layout, source
    number, line = next(source.lines(source.path), (1, ""))
    raise WavefeedError(
        f"{source.path}:{number}: {line[:60]!r} starts no known layout. A list has lines of `audio path|text`; "
        f"a table has a header with a column such as `path`, or yours as {argument('columns', {'path': 'name'})}; "
        f"without a header, give {argument('columns', {'path': 0, 'text': 1})}. "
        f"Layouts: {', '.join(LAYOUTS)}."
    )


def _ids(places: pa.Table) -> pa.ChunkedArray:
    ids, paths = places["id"], places["path"]
    if ids.null_count:
        # Named from the folder that the files share, ids stay the same when the corpus moves.
        first_and_last = pc.min_max(kept(paths, ~present(ids))).as_py().values()
        shared = len(shared_folder(list(first_and_last)))
        from_paths = by_chunk(lambda some: without_suffixes(pc.utf8_replace_slice(some, 0, shared, "")), paths)
        ids = from_paths if ids.null_count == len(ids) else pc.coalesce(ids, from_paths)
    return numbered_repeats(ids)
