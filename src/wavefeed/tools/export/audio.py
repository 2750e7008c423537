"""Saving an augmented copy of a corpus: audio files, and a manifest that opens as a corpus."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import soundfile
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.corpus.corpus import Corpus, clips_of, skips_bad_clips
from wavefeed.corpus.parsing.exported_columns import write_columns
from wavefeed.corpus.parsing.spreadsheets import AUDIO_EXPORT_NAME, guarded, guarded_id
from wavefeed.effects.chain import Chain, Specs
from wavefeed.effects.effect import WAVEFORM_DOMAINS
from wavefeed.errors import WavefeedError, warn
from wavefeed.media.resample import resample
from wavefeed.pipeline.heard_events import Origin
from wavefeed.pipeline.job import Batch
from wavefeed.pipeline.runner import run_alone
from wavefeed.pipeline.time_map import TimeMap
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Cuts
from wavefeed.stores.store import BadRowsError
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import write_header
from wavefeed.system.threads import usable_cores
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import pipeline_of
from wavefeed.tools.export.clips import RUN_CLIPS, Destination, file_stems, kept_columns, with_values, write_clips
from wavefeed.tools.export.events import all_events, with_all_events, write_events
from wavefeed.tools.export.folder import claim_folder

FORMAT_VERSION = 1
GAIN_COLUMN = "export_gain"

AudioFile = dict[str, Any]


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

    def write(self, stem: str, samples: Floats, rate: int) -> AudioFile:
        """A clip over full scale is scaled down to fit."""
        peak = float(np.abs(samples).max(initial=0))
        gain = (1 - 2.0 ** (1 - self.bits)) / peak if peak > 1 else 1.0
        path = f"audio/{stem}.{self.format}"
        size = self._save(path, samples * np.float64(gain), rate)
        return {"path": path, "bytes": size, "seconds": samples.shape[1] / rate, "gain": gain}

    def finish(self, columns: pa.Table, files: dict[str, AudioFile]) -> dict[str, Any]:
        """`columns` has a row for each clip that was to be written, and `files` one for each that was."""
        table = columns.filter(pc.is_in(columns["id"], pa.array(files, pa.string())))
        listed = [files[name] for name in table["id"].to_pylist()]
        self._scale_stems_together(table, listed)
        gains = np.array([file["gain"] for file in listed])
        earlier = table[GAIN_COLUMN].fill_null(1).to_numpy() if GAIN_COLUMN in table.column_names else 1
        table = with_values(table, **{GAIN_COLUMN: pa.array(gains * earlier)})
        write_events(self.folder, ((name, file["events"]) for name, file in files.items()))
        content = self._manifest_text(table, listed).encode()
        write_columns(self.folder, table, content)
        manifest = self.folder / f"manifest.{self.manifest}"
        with atomic_write(manifest) as out:
            out.write(content)
        counts = {"clips": len(files), "skipped": len(columns) - len(files), "scaled": int((gains < 1).sum())}
        return {"list": str(manifest)} | counts

    def _save(self, path: str, samples: NDArray[np.floating], rate: int) -> int:
        full_scale, content = 1 << (self.bits - 1), io.BytesIO()
        whole = np.rint(samples.T * full_scale).clip(-full_scale, full_scale - 1).astype(np.int32)
        try:
            soundfile.write(content, whole << (32 - self.bits), rate, f"PCM_{self.bits}", format=self.format)
        except soundfile.LibsndfileError as error:
            cause = f"{self.format} cannot hold {len(samples)} channels at {rate} Hz"
            raise WavefeedError(f"{path}: {cause}. Use wav.") from error
        with atomic_write(self.folder / path, durable=False) as out:
            return out.write(content.getvalue())

    def _scale_stems_together(self, table: pa.Table, files: list[AudioFile]) -> None:
        """Give a track's files its lowest gain, so that they keep their balance and still add up to its mixture."""
        if not {"track", "stem"} <= set(table.column_names):
            return
        by_track: dict[object, list[AudioFile]] = {}
        for track, file in zip(table["track"].to_pylist(), files, strict=True):
            if track is not None:
                by_track.setdefault(track, []).append(file)
        for own in by_track.values():
            gain = min(file["gain"] for file in own)
            for file in (file for file in own if file["gain"] > gain):
                samples, rate = soundfile.read(self.folder / file["path"], always_2d=True)
                file["bytes"] = self._save(file["path"], samples.T * (gain / file["gain"]), rate)
                file["gain"] = gain

    def _manifest_text(self, table: pa.Table, files: list[AudioFile]) -> str:
        rows = table.select([field.name for field in table.schema if _has_plain_text(field.type)]).to_pylist()
        records = [self._record(row, file) for row, file in zip(rows, files, strict=True)]
        if self.manifest == "jsonl":
            return "".join(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
        text = io.StringIO()
        csv.writer(text).writerows(map(guarded, line) for line in (*records[:1], *map(dict.values, records)))
        return text.getvalue()

    def _record(self, row: dict[str, Any], file: AudioFile) -> dict[str, Any]:
        """With the names that DeepSpeech reads from a CSV, and NeMo from JSON Lines."""
        if self.manifest == "jsonl":
            record = {"audio_filepath": file["path"], "duration": file["seconds"]}
        else:
            record = {"wav_filename": file["path"], "wav_filesize": file["bytes"]}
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


def export_corpus(
    corpus: Corpus, specs: Specs, rate: int | None, seed: int, out: AudioFiles, destination: Destination
) -> dict[str, Any]:
    """Each clip with its own channels and, unless one is given, its own rate. Schedules stay at clock 0."""
    chain = Chain(specs, WAVEFORM_DOMAINS, "audio files hold only waveforms")
    ids, stems = corpus.table["id"].to_pylist(), file_stems(corpus.table)
    rates, timed = corpus.table["rate"].to_pylist(), all_events(clips_of(corpus), chain)
    for each in {rate} if rate else set(rates):
        chain.prepare(each)

    def written(row: int) -> dict[str, AudioFile]:
        try:
            samples = resample(corpus.audio(row), rates[row], rate or rates[row])
        except BadRowsError as error:
            if not skips_bad_clips(corpus):
                raise
            warn("Skipped %s", error.problems[0])
            return {}
        if samples.size == 0:
            warn("Skipped %s, which is empty.", ids[row])
            return {}
        own_rate, cuts = rate or rates[row], Cuts.single(row, 0, samples.shape[1])
        times = [TimeMap(last_seconds=samples.shape[1] / own_rate)]
        samples = run_alone(chain.steps(), samples, own_rate, Dice((seed, 0), cuts.rows, 0.0), times)
        events = timed.of_row(timed.listed([Origin(cuts, times[-1], own_rate)]), (0,))
        return {ids[row]: out.write(stems[ids[row]], samples, own_rate) | {"events": events}}

    def work(run: range) -> dict[str, AudioFile]:
        with engine.within_job(written, run, threads=usable_cores()) as results:
            return {name: file for result in results for name, file in result.items()}

    engine = destination.engine
    out.begin(corpus.table)
    files: dict[str, AudioFile] = {}
    for result in engine.runs(work, len(ids), RUN_CLIPS):
        files |= result
        destination.progress(len(files), len(ids))
    return out.finish(kept_columns(clips_of(corpus), cropped=False), files)


def export_task_audio(
    task: Speech, loader_options: dict[str, Any], out: AudioFiles, destination: Destination
) -> dict[str, Any]:
    """The waveforms of a task that gives them."""
    pipeline = pipeline_of(task)
    stems, rate = file_stems(pipeline.clips.table), int(pipeline.sizes.source.rate)

    task = with_all_events(task, waveforms=True)

    def write(batch: Batch, row: int) -> AudioFile:
        file = out.write(stems[batch["ids"][row]], batch["audio"][row : row + 1, : batch["audio_lengths"][row]], rate)
        return file | {"events": pipeline_of(task).timed.of_row(batch, (row,))}

    out.begin(pipeline.clips.table)
    columns = kept_columns(pipeline.clips, pipeline.is_cropped)
    result = out.finish(columns, write_clips(task, loader_options, write, destination))
    return result | {"skipped": result["skipped"] + sum(task.left_out.values())}
