"""A manifest on object storage, which the layouts read from a copy in the cache."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from wavefeed.corpus.manifests import open_files
from wavefeed.corpus.parsing.layout import Source
from wavefeed.errors import WavefeedError
from wavefeed.stores.store import Store
from wavefeed.system.files import atomic_write, cache_folder
from wavefeed.system.finding import Located
from wavefeed.system.remote import RemoteFolder

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".gz")


def open_manifest_at_url(source: Source, layout: str | None) -> tuple[pa.Table, Store]:
    """Its relative paths start at its own folder."""
    file = source.finder.file(source.finder.places[0])
    copy = _copied(file)
    local = replace(source, path=copy, audio_root=source.audio_root or Path(file.folder.location))
    try:
        found = open_files(local, layout)
    except WavefeedError as error:
        raise WavefeedError(str(error).replace(str(copy), str(file))) from None
    source.problems[:] = [replace(each, file=each.file.replace(str(copy), str(file))) for each in source.problems]
    return found


def _copied(file: Located) -> Path:
    if file.status is None or not isinstance(file.folder, RemoteFolder):
        raise WavefeedError(f"{file}: does not exist. Check the URL.")
    folder = hashlib.blake2b(str(file).encode(), digest_size=16).hexdigest()
    copy = cache_folder() / "manifests" / folder / file.name
    with atomic_write(copy, durable=False) as out:
        out.writelines(file.folder.chunks(file.name, file.status.bytes))
    return copy
