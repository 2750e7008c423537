"""Storing the indexes of tars, for other hosts."""

from dataclasses import replace
from pathlib import Path

from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.splits import wanted_splits
from wavefeed.corpus.tar_table import store_table, tar_layout
from wavefeed.errors import WavefeedError, warn
from wavefeed.stores.tar_index import store_index
from wavefeed.system.engines import Engine
from wavefeed.system.places import PathLike, as_path, is_url
from wavefeed.system.threads import usable_cores

_MOST_SPLITS = 8


def index_tars(path: PathLike, *, engine: str = "threads", ray_address: str | None = None) -> None:
    """Write `<tar>.wavefeed-index` beside each tar, and the corpus's table, so that any host opens them at once.

    `path` is what `Corpus.open` would be given. Indexes that are up to date are kept. With `engine="ray"` the tars are
    read on the cluster at `ray_address`, or else on a Ray that is started here.
    """
    where = Engine(engine, ray_address)
    source = Source(Path(path) if is_url(path) else as_path(path), (), {}, None, "utf-8-sig", "raise")
    if (layout := tar_layout(source, None)) is None:
        raise WavefeedError(f"{path}: is no tarred corpus. Give a tar, a pattern of tars or their folder.")
    tars = layout.files(source).tars
    with where.map(store_index, tars, threads=usable_cores()) as faults:
        for tar, fault in zip(tars, faults, strict=True):
            if fault:
                warn("%s: %s", tar, fault)
    try:
        table = store_table(source, layout)
        splits = table["split"].drop_null().unique().to_pylist() if "split" in table.column_names else []
        for split in splits if len(splits) <= _MOST_SPLITS else ():
            store_table(replace(source, splits=wanted_splits(split), problems=[], read_as={}), layout)
    except WavefeedError as error:
        warn("The indexes are stored, but no table, so each host will build its own: %s", error)
