"""Saving features as `.npy` files, with a list that opens as a corpus."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wavefeed.arrays import Floats
from wavefeed.corpus.formats import exported
from wavefeed.corpus.parsing.exported_columns import write_columns
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.features.settings import settings_of
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import write_header
from wavefeed.tools.export.clips import SavedFile, file_stems
from wavefeed.tools.export.folder import claim_folder


def save_array(folder: Path, stem: str, values: Floats, rate: float) -> SavedFile:
    """`stem` is the path in the folder without its suffix, and `rate` the frames a second."""
    with atomic_write(folder / f"{stem}.npy", durable=False) as out:
        np.save(out, values)
        return SavedFile(f"{stem}.npy", out.tell(), values.shape[-1] / rate)


class FeatureList:
    """Tacotron's kind of list. It is removed first and written last, so that an unfinished export cannot be opened."""

    def __init__(self, folder: Path, features: Features, columns: pa.Table) -> None:
        if features.function:
            raise WavefeedError("An export cannot say what a function computed. Keep its outputs with Corpus.map.")
        self._folder, self._features = folder, features
        self._listed = [name for name in ("text", "speaker") if name in columns.column_names]

    def begin(self, table: pa.Table) -> None:
        for row, speaker in enumerate(table["speaker"].to_pylist() if "speaker" in self._listed else ()):
            if "|" in str(speaker):
                cause = "its speaker's name holds a |, which a list cannot"
                raise WavefeedError(f"{table['path'][row]}: {cause}. Rename the speaker.")
        claim_folder(self._folder, exported.SETTINGS_NAME, table["path"].to_pylist(), table["id"].to_pylist())
        (self._folder / exported.LIST_NAME).unlink(missing_ok=True)
        renamed = {stem: name for name, stem in file_stems(table).items() if stem != name}
        header = {"columns": self._listed, "features": settings_of(self._features), "ids": renamed}
        write_header(self._folder / exported.SETTINGS_NAME, exported.FORMAT_VERSION, header)

    def finish(self, table: pa.Table, files: list[SavedFile]) -> dict[str, Any]:
        rows = table.select(["id", *self._listed]).to_pylist()
        lines = (_line(file.path, [row[name] for name in self._listed]) for file, row in zip(files, rows, strict=True))
        content = "".join(lines).encode()
        write_columns(self._folder, table, content)
        with atomic_write(self._folder / exported.LIST_NAME) as out:
            out.write(content)
        return {"list": str(self._folder / exported.LIST_NAME)}


def listed_stem(stem: str, source_path: str) -> str:
    """Reading takes one suffix off a name, so there must be one, or the id `x.wav` would come back as `x`."""
    suffix = Path(source_path).suffix
    suffix = suffix if re.fullmatch(r"\.[A-Za-z0-9_]{1,8}", suffix) else ".audio"
    return f"{exported.ARRAYS_FOLDER}/{stem}{suffix}{exported.ARRAY_SUFFIX.removesuffix('.npy')}"


def _line(path: str, values: list[Any]) -> str:
    fields = [path, *("" if value is None else str(value) for value in values)]
    return re.sub(r"\r\n|\r|\n", " ", "|".join(fields)) + "\n"
