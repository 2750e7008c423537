"""Saving what a separator makes of audio files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import soundfile

from wavefeed.arrays import Floats
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.errors import WavefeedError, warn
from wavefeed.evaluate.scoring import separated
from wavefeed.evaluate.track_audio import TrackAudio
from wavefeed.media.decode import as_float
from wavefeed.media.resample import fit_channels, fit_length, resample
from wavefeed.stores.packing import Progress
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.tables import tracks
from wavefeed.stores.tables.tables import integers
from wavefeed.system.files import atomic_write
from wavefeed.system.headers import read_header, write_header
from wavefeed.tools.export.folder import refuse_foreign_folder
from wavefeed.tools.export.names import distinct_paths

FORMAT_VERSION = 1
_MARKER = "wavefeed-stems.json"


class Separation:
    """Stems are saved as `<track>/<stem>.wav`, in floating point so that nothing clips, at their input's rate."""

    def __init__(
        self,
        corpus: Corpus,
        stems: list[str],
        rate: int | None,
        channels: int | None,
        folder: Path,
        mixture: str | None,
    ) -> None:
        names = corpus.table["id"].to_pylist()
        self._summed = None
        stored = tracks.stems_in(corpus.table) if "stem" in corpus.table.column_names else []
        if mixture is None and len(stored) > 1 and set(stored).isdisjoint(tracks.MIXTURE_NAMES):
            warn("The files look like stems, so each track's sum is separated. For each file, give --layout folder.")
            self._summed = TrackAudio(corpus.filter(pc.field("stem").is_valid()), tracks.REST, rate, channels)
            corpus = _longest_stems(corpus, self._summed.names)
            names = _track_folders(corpus)
        elif stored:
            (mixture,) = tracks.stored_parts(
                [mixture or tracks.mixture_name(stored, tracks.named_stems(stems))], stored
            )
            grouped = corpus.filter(pc.field("stem").is_valid()).table
            tracks.rows_by_track(grouped, mixture, tracks.stem_rows(grouped, mixture), tracks.track_names(grouped))
            message = "The files look like stems, so only each track's %s is separated. For all, give --layout folder."
            warn(message, mixture)
            corpus = corpus.filter([stem in (mixture, None) for stem in corpus.table["stem"].to_pylist()])
            names = _track_folders(corpus)
        self._table = corpus.table
        self._stems = list(tracks.named_stems(stems))
        self._folder = folder
        self._names = distinct_paths(names, are_folders=True)
        self.rate = tracks.shared_value(self._table, "rate", rate)
        self._channels = tracks.shared_value(self._table, "channels", channels)
        self._reader = ClipReader(clips_of(corpus), self.rate, mono=self._channels == 1)
        refuse_foreign_folder(folder, _MARKER, self._table["path"].to_pylist())
        self._sources = _with_earlier_sources(folder, self._names, self._table["path"].to_pylist())

    def write(self, separator: Callable[..., Any], conditional: bool, progress: Progress) -> list[Path]:
        write_header(self._folder / _MARKER, FORMAT_VERSION, {"sources": self._sources})
        files = []
        for row, clip in enumerate(self._table.select(["path", "rate", "frames"]).to_pylist()):
            progress(row, len(self._table))
            mixture = self._mixture(row)
            try:
                estimates = separated(separator, mixture, self._stems, conditional)
            except WavefeedError as error:
                raise WavefeedError(f"{clip['path']}: {error}") from error
            for stem, samples in zip(distinct_paths(self._stems), estimates, strict=True):
                files.append(self._folder / self._names[row] / f"{stem}.wav")
                restored = fit_length(resample(samples, self.rate, clip["rate"]), clip["frames"])
                with atomic_write(files[-1], durable=False) as out:
                    soundfile.write(out, restored.T, clip["rate"], "FLOAT", format="WAV")
        return files

    def _mixture(self, row: int) -> Floats:
        if self._summed is not None:
            track = self._summed.names.index(str(self._table["track"][row]))
            return np.asarray(self._summed.read(track, [tracks.REST])[0])
        return fit_channels(as_float(self._reader.window(row, 0, int(self._reader.lengths[row]))), self._channels)


def _with_earlier_sources(folder: Path, names: list[str], paths: list[str]) -> dict[str, str]:
    """The file that each track's folder was separated from. One run must not replace the stems of another file."""
    sources: dict[str, str] = {}
    if (marker := folder / _MARKER).exists():
        header = read_header(marker, marker.read_bytes, FORMAT_VERSION, (), remedy="Separate into another folder.")
        sources = header.get("sources", {})
    for name, path in zip(names, paths, strict=True):
        if (folder / name).exists() and sources.get(name, path) != path:
            raise WavefeedError(
                f"{folder / name}: holds the stems of {sources[name]}, not of {path}. Delete it, or give another --out."
            )
    return sources | dict(zip(names, paths, strict=True))


def _longest_stems(corpus: Corpus, track_names: list[str]) -> Corpus:
    """A row for each of these tracks, whose rate and length its estimates get."""
    seconds = integers(corpus.table, "frames") / integers(corpus.table, "rate")
    own = corpus.table["track"].to_pylist()
    longest = {str(own[row]): row for row in seconds.argsort(kind="stable")}
    return corpus.filter(np.isin(np.arange(len(corpus)), [longest[name] for name in track_names]))


def _track_folders(corpus: Corpus) -> list[str]:
    rows = corpus.table.to_pylist()
    return ["/".join(filter(None, (row.get("split"), row.get("track") or row["id"]))) for row in rows]
