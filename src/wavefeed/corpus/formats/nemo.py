"""NeMo's manifests: JSON Lines, in which a line may name a file for its text, or ask to be skipped."""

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
from wavefeed.errors import BadFileError
from wavefeed.stores.tables.values import listed, repeated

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
        if _TEXT_FILE in records.fields and "text" not in source.columns:
            records, mapping = _with_text_files(source, manifest, records), mapping | {"text": "text"}
            mapping = {theirs: ours for theirs, ours in mapping.items() if ours != "text" or theirs == "text"}
        return records, mapping

    def _windows(self, records: Records, mapping: dict[str, str]) -> tuple[NDArray[np.void], Flags]:
        return super()._windows(records, {_PATH: "path"} if _OLD_PATH in mapping else mapping)


def _with_old_path(source: Source, manifest: Path) -> Source:
    is_old = isinstance(json_lines.first_object(source, manifest).get(_OLD_PATH), str)
    return replace(source, columns={"path": _OLD_PATH, **source.columns}) if is_old else source


def _with_text_files(source: Source, manifest: Path, records: Records) -> Records:
    """A line's own `text` comes first, as in NeMo."""
    texts = list(listed(records.fields.get("text", repeated(None, len(records.lines)))))
    is_good, faults = np.ones(len(texts), bool), list(records.faults)
    for row, written in enumerate(listed(records.fields[_TEXT_FILE])):
        if texts[row] is None and written:
            file = source.locate(str(written), manifest.parent)
            try:
                texts[row] = " ".join(line.strip() for _, line in source.lines(file))
            except (OSError, ValueError, BadFileError) as error:
                cause = f"{file}: {error.strerror}. Correct the path." if isinstance(error, OSError) else error
                is_good[row] = False
                faults.append((int(records.lines[row]), f"its {_TEXT_FILE} cannot be read. {cause}"))
    return records._replace(fields=records.fields | {"text": texts}, faults=faults).kept(is_good)
