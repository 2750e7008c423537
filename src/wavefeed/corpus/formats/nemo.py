"""NeMo's manifests: JSON Lines, in which a line may ask to be skipped."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Flags
from wavefeed.corpus.formats.table import Table
from wavefeed.corpus.parsing import json_lines
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.records import Records
from wavefeed.stores.tables.values import listed

_PATH, _OLD_PATH, _TEXT_FILE, _SKIP = "audio_filepath", "audio_filename", "text_filepath", "_skipme"


class NeMo(Table):
    name = "nemo"

    def _suits(self, names: list[str]) -> bool:
        return _PATH in names or (_OLD_PATH in names and not {"offset", "text", _TEXT_FILE}.isdisjoint(names))

    def _names(self, source: Source, manifest: Path) -> list[str]:
        return super()._names(source, manifest) or super()._names(_with_old_path(source, manifest), manifest)

    def _records(self, source: Source, manifest: Path, without: Sequence[int]) -> tuple[Records, dict[str, str]]:
        is_usual = super()._names(source, manifest)
        records, mapping = super()._records(source if is_usual else _with_old_path(source, manifest), manifest, without)
        if _SKIP in records.fields:
            records = records.kept(np.array([not each for each in listed(records.fields[_SKIP])], bool))
        return records, mapping

    def _windows(self, records: Records, mapping: dict[str, str]) -> tuple[NDArray[np.void], Flags]:
        return super()._windows(records, {_PATH: "path"} if _OLD_PATH in mapping else mapping)


def _with_old_path(source: Source, manifest: Path) -> Source:
    is_old = isinstance(json_lines.first_object(source, manifest).get(_OLD_PATH), str)
    return replace(source, columns={"path": _OLD_PATH, **source.columns}) if is_old else source
