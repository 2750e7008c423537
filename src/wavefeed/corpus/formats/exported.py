"""Features written by `wavefeed export`: a filelist of `.npy` files beside the settings that made them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wavefeed.corpus.parsing.layout import Layout, Row, Source
from wavefeed.corpus.parsing.spreadsheets import AUDIO_EXPORT_NAME
from wavefeed.system.headers import read_header

SETTINGS_NAME = "wavefeed-features.json"
LIST_NAME = "filelist.txt"
ARRAYS_FOLDER = "mels"
ARRAY_SUFFIX = "_mel.npy"
FORMAT_VERSION = 1


class ExportedFeatures(Layout):
    name = "exported"

    def recognises(self, source: Source) -> bool:
        return not source.columns and _manifest(source).with_name(SETTINGS_NAME).is_file()

    def rows(self, source: Source) -> Iterator[Row]:
        manifest = _manifest(source)
        settings = read_settings(manifest.with_name(SETTINGS_NAME))
        columns = settings["columns"]
        ids = settings.get("ids", {})
        for number, line in source.lines(manifest):
            path, *rest = line.split("|")
            if len(rest) < len(columns):
                source.reject(manifest, number, f"should read {'|'.join(['path', *columns])}. Export again.")
                continue
            row: Row = {"speaker": rest.pop() or None} if "speaker" in columns else {}
            if "text" in columns:
                row["text"] = "|".join(rest)  # The columns are known, so the text may hold the separator.
            name = re.sub(rf"^{ARRAYS_FOLDER}/|(\.\w+)?{re.escape(ARRAY_SUFFIX)}$", "", path)
            file = source.locate(path, manifest.parent)
            yield {"id": ids.get(name, name), "path": file, **row, "_origin": (manifest, number)}


def is_export(folder: Path) -> bool:
    """Of audio or of features."""
    return (folder / AUDIO_EXPORT_NAME).exists() or (folder / SETTINGS_NAME).exists()


def read_settings(file: Path) -> dict[str, Any]:
    return read_header(file, file.read_bytes, FORMAT_VERSION, ("columns", "features"), remedy="Export again.")


def _manifest(source: Source) -> Path:
    return source.path / LIST_NAME if source.path.is_dir() else source.path


def settings_files(paths: Iterable[str]) -> list[Path]:
    """Those of the exports that these arrays lie in, the outermost first."""
    folders = {Path(path).parent for path in paths}
    candidates = (folder / SETTINGS_NAME for folder in sorted(folders.union(*(folder.parents for folder in folders))))
    return [file for file in candidates if file.is_file()]
