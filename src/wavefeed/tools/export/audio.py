"""Audio files, or excerpts' features, with a manifest that opens as a corpus."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.corpus.parsing.exported_columns import write_columns
from wavefeed.corpus.parsing.spreadsheets import AUDIO_EXPORT_NAME, guarded, guarded_id
from wavefeed.errors import WavefeedError
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import write_header
from wavefeed.tools.export.clips import SavedFile, with_values
from wavefeed.tools.export.folder import claim_folder

FORMAT_VERSION = 1
GAIN_COLUMN = "export_gain"


@dataclass(frozen=True)
class AudioFiles:
    """Where and how the copy is written."""

    folder: Path
    format: str
    bits: int
    manifest: str

    def __post_init__(self) -> None:
        checks.choice("format", self.format, ("wav", "flac"))
        checks.choice("bits", str(self.bits), ("16", "24"))
        checks.choice("manifest", self.manifest, ("csv", "jsonl"))

    def begin(self, table: pa.Table) -> None:
        claim_folder(self.folder, AUDIO_EXPORT_NAME, table["path"].to_pylist(), table["id"].to_pylist())
        for suffix in ("csv", "jsonl"):  # Removed first and written last, a manifest never lists a missing file.
            (self.folder / f"manifest.{suffix}").unlink(missing_ok=True)
        write_header(self.folder / AUDIO_EXPORT_NAME, FORMAT_VERSION, {})

    def write(self, stem: str, values: Floats, rate: float) -> SavedFile:
        """`stem` is the path without its suffix. A clip over full scale is scaled down to fit."""
        peak = float(np.abs(values).max(initial=0))
        gain = (1 - 2.0 ** (1 - self.bits)) / peak if peak > 1 else 1.0
        path = f"{stem}.{self.format}"
        size = self._save(path, values * np.float64(gain), int(rate))
        return SavedFile(path, size, values.shape[1] / rate, gain)

    def finish(self, table: pa.Table, files: list[SavedFile]) -> dict[str, Any]:
        self._scale_stems_together(table, files)
        gains = np.array([file.gain for file in files])
        earlier = table[GAIN_COLUMN].fill_null(1).to_numpy() if GAIN_COLUMN in table.column_names else 1
        table = with_values(table, **{GAIN_COLUMN: pa.array(gains * earlier)})
        content = self._manifest_text(table, files).encode()
        write_columns(self.folder, table, content)
        manifest = self.folder / f"manifest.{self.manifest}"
        with atomic_write(manifest) as out:
            out.write(content)
        return {"list": str(manifest), "scaled": int((gains < 1).sum())}

    def _save(self, path: str, samples: NDArray[np.floating], rate: int) -> int:
        full_scale = 1 << (self.bits - 1)
        content = io.BytesIO()
        whole = np.rint(samples.T * full_scale).clip(-full_scale, full_scale - 1).astype(np.int32)
        try:
            soundfile.write(content, whole << (32 - self.bits), rate, f"PCM_{self.bits}", format=self.format)
        except soundfile.LibsndfileError as error:
            cause = f"{self.format} cannot hold {len(samples)} channels at {rate} Hz"
            raise WavefeedError(f"{path}: {cause}. Use wav.") from error
        with atomic_write(self.folder / path, durable=False) as out:
            return out.write(content.getvalue())

    def _scale_stems_together(self, table: pa.Table, files: list[SavedFile]) -> None:
        """Give a track's files its lowest gain, so that they keep their balance and still add up to its mixture."""
        if not {"track", "stem"} <= set(table.column_names):
            return
        by_track: dict[object, list[SavedFile]] = {}
        for track, file in zip(table["track"].to_pylist(), files, strict=True):
            if track is not None:
                by_track.setdefault(track, []).append(file)
        for own in by_track.values():
            gain = min(file.gain for file in own)
            for file in (file for file in own if file.gain > gain):
                samples, rate = soundfile.read(self.folder / file.path, always_2d=True)
                file.size_bytes = self._save(file.path, samples.T * (gain / file.gain), rate)
                file.gain = gain

    def _manifest_text(self, table: pa.Table, files: list[SavedFile]) -> str:
        rows = table.select([field.name for field in table.schema if _has_plain_text(field.type)]).to_pylist()
        records = [self._record(row, file) for row, file in zip(rows, files, strict=True)]
        if self.manifest == "jsonl":
            return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
        text = io.StringIO()
        csv.writer(text).writerows(map(guarded, line) for line in (*records[:1], *map(dict.values, records)))
        return text.getvalue()

    def _record(self, row: dict[str, Any], file: SavedFile) -> dict[str, Any]:
        """With the names that DeepSpeech reads from a CSV, and NeMo from JSON Lines."""
        if self.manifest == "jsonl":
            record = {"audio_filepath": file.path, "duration": file.seconds}
        else:
            record = {"wav_filename": file.path, "wav_filesize": file.size_bytes}
            row = {"transcript" if name == "text" else name: _as_field(value) for name, value in row.items()}
            row["id"] = guarded_id(row["id"])
        return record | {name: value for name, value in row.items() if name not in record}


def _has_plain_text(kind: pa.DataType) -> bool:
    """Single values and lists of tags do. Embeddings, structs and bytes are kept only beside the manifest."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return kind.value_type in (pa.string(), pa.large_string()) or pa.types.is_integer(kind.value_type)
    is_bytes = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
    return not (is_bytes or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def _as_field(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value
