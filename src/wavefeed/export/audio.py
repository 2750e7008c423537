"""Saving an augmented copy of a corpus: audio files, and a manifest that opens as a corpus."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.augment.chain import Chain, Specs
from wavefeed.augment.effect import WAVEFORM_DOMAINS
from wavefeed.corpus.corpus import Corpus, clips_of, skips_bad_clips
from wavefeed.errors import WavefeedError, warn
from wavefeed.export.clips import RUN_CLIPS, Destination, claim_folder, file_stems, kept_columns, write_clips
from wavefeed.export.events import all_events, with_all_events, write_events
from wavefeed.layouts.spreadsheets import AUDIO_EXPORT_NAME, guarded, guarded_id
from wavefeed.media.resample import resample
from wavefeed.parallel.threads import usable_cores
from wavefeed.pipeline.heard_events import Origin
from wavefeed.pipeline.job import Batch
from wavefeed.pipeline.runner import run_alone
from wavefeed.pipeline.time_map import TimeMap
from wavefeed.sampling.keys import Dice
from wavefeed.sampling.windows import Cuts
from wavefeed.storage.files import atomic_write
from wavefeed.storage.headers import write_header
from wavefeed.stores.store import BadRowsError
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import pipeline_of

FORMAT_VERSION = 1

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

    def begin(self, paths: list[str]) -> None:
        claim_folder(self.folder, AUDIO_EXPORT_NAME, paths)
        for suffix in ("csv", "jsonl"):  # Removed first and written last, a manifest never lists a missing file.
            (self.folder / f"manifest.{suffix}").unlink(missing_ok=True)
        write_header(self.folder / AUDIO_EXPORT_NAME, FORMAT_VERSION, {})

    def write(self, stem: str, samples: Floats, rate: int) -> AudioFile:
        full_scale, content = 1 << (self.bits - 1), io.BytesIO()
        whole = np.rint(samples.T * np.float64(full_scale)).clip(-full_scale, full_scale - 1).astype(np.int32)
        try:
            soundfile.write(content, whole << (32 - self.bits), rate, f"PCM_{self.bits}", format=self.format)
        except soundfile.LibsndfileError as error:
            cause = f"{self.format} cannot hold {len(samples)} channels at {rate} Hz"
            raise WavefeedError(f"{stem}: {cause}. Use wav.") from error
        path = f"audio/{stem}.{self.format}"
        with atomic_write(self.folder / path, durable=False) as out:
            size = out.write(content.getvalue())
        clipped = bool(np.abs(samples).max(initial=0) > 1)
        return {"path": path, "bytes": size, "seconds": samples.shape[1] / rate, "clipped": clipped}

    def finish(self, rows: list[dict[str, Any]], files: dict[str, AudioFile]) -> dict[str, Any]:
        records = [self._record(row, files[row["id"]]) for row in rows if row["id"] in files]
        write_events(self.folder, ((name, file["events"]) for name, file in files.items()))
        text = io.StringIO()
        if self.manifest == "jsonl":
            text.writelines(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
        else:
            csv.writer(text).writerows(map(guarded, line) for line in (*records[:1], *map(dict.values, records)))
        manifest = self.folder / f"manifest.{self.manifest}"
        with atomic_write(manifest) as out:
            out.write(text.getvalue().encode())
        if clipped := sum(file["clipped"] for file in files.values()):
            warn("%d clip(s) went over full scale. End with `volume` to avoid it.", clipped)
        return {"list": str(manifest), "clips": len(files), "skipped": len(rows) - len(files), "clipped": clipped}

    def _record(self, row: dict[str, Any], file: AudioFile) -> dict[str, Any]:
        """With the names that DeepSpeech reads from a CSV, and NeMo from JSON Lines."""
        if self.manifest == "jsonl":
            record = {"audio_filepath": file["path"], "duration": file["seconds"]}
        else:
            record = {"wav_filename": file["path"], "wav_filesize": file["bytes"]}
            row = {"transcript" if name == "text" else name: _as_field(value) for name, value in row.items()}
            row["id"] = guarded_id(row["id"])
        return record | {name: value for name, value in row.items() if name not in record}


def _as_field(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def export_corpus(
    corpus: Corpus, specs: Specs, rate: int | None, seed: int, out: AudioFiles, destination: Destination
) -> dict[str, Any]:
    """Each clip with its own channels and, unless one is given, its own rate. Schedules stay at clock 0."""
    chain = Chain(specs, WAVEFORM_DOMAINS, "audio files hold only waveforms")
    rows, stems = kept_columns(corpus.table, cropped=False), file_stems(corpus.table)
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
            warn("Skipped %s, which is empty.", rows[row]["id"])
            return {}
        own_rate, cuts = rate or rates[row], Cuts.single(row, 0, samples.shape[1])
        times = [TimeMap(last_seconds=samples.shape[1] / own_rate)]
        samples = run_alone(chain.steps(), samples, own_rate, Dice((seed, 0), cuts.rows, 0.0), times)
        events = timed.of_row(timed.listed([Origin(cuts, times[-1], own_rate)]), (0,))
        return {rows[row]["id"]: out.write(stems[rows[row]["id"]], samples, own_rate) | {"events": events}}

    def work(run: range) -> dict[str, AudioFile]:
        with engine.within_job(written, run, threads=usable_cores()) as results:
            return {name: file for result in results for name, file in result.items()}

    engine = destination.engine
    out.begin(corpus.table["path"].to_pylist())
    files: dict[str, AudioFile] = {}
    for result in engine.runs(work, len(rows), RUN_CLIPS):
        files |= result
        destination.progress(len(files), len(rows))
    return out.finish(rows, files)


def export_task_audio(
    task: Speech, loader_options: dict[str, Any], out: AudioFiles, destination: Destination
) -> dict[str, Any]:
    """The waveforms of a task that gives them."""
    pipeline = pipeline_of(task)
    if later := pipeline.sizes.chain.steps("spectrogram", "features"):
        names = ", ".join(step.effect.name for step in later)
        warn("Audio files cannot hold the effects on spectra: %s.", names)
    stems, rate = file_stems(pipeline.clips.table), int(pipeline.sizes.source.rate)

    task = with_all_events(task, waveforms=True)

    def write(batch: Batch, row: int) -> AudioFile:
        file = out.write(stems[batch["ids"][row]], batch["audio"][row : row + 1, : batch["audio_lengths"][row]], rate)
        return file | {"events": pipeline_of(task).timed.of_row(batch, (row,))}

    out.begin(pipeline.clips.table["path"].to_pylist())
    rows = kept_columns(pipeline.clips.table, pipeline.is_cropped)
    return out.finish(rows, write_clips(task, loader_options, write, destination))
