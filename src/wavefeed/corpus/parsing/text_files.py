"""Manifests that name a file for each clip's text."""

from pathlib import Path

import numpy as np

from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.parsing.records import Records
from wavefeed.errors import BadFileError
from wavefeed.stores.tables.values import listed, repeated

_COLUMNS = ("text_filepath", "text_path", "text_file", "txt_path", "txt_file", "transcript_path", "transcript_file")


def with_text_files(source: Source, manifest: Path, records: Records) -> Records:
    """A line's own `text` comes first, as in NeMo."""
    name = next((name for name in _COLUMNS if name in records.fields), None)
    if name is None or "text" in source.columns:
        return records
    texts = list(listed(records.fields.get("text", repeated(None, len(records.lines)))))
    is_good = np.ones(len(texts), bool)
    faults = list(records.faults)
    for row, written in enumerate(listed(records.fields[name])):
        if not texts[row] and written:
            file = source.locate(str(written), manifest.parent)
            file = file if file.exists() else manifest.parent / str(written)  # The audio may have another root.
            try:
                texts[row] = " ".join(line.strip() for _, line in source.lines(file))
            except (OSError, ValueError, BadFileError) as error:
                cause = f"{file}: {error.strerror}. Correct the path." if isinstance(error, OSError) else error
                is_good[row] = False
                faults.append((int(records.lines[row]), f"its {name} cannot be read. {cause}"))
    given = records.given | {"text": np.ones(len(texts), bool)}
    return records._replace(fields=records.fields | {"text": texts}, given=given, faults=faults).kept(is_good)
