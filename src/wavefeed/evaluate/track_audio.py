"""Whole tracks of a corpus, stem by stem."""

import numpy as np
import pyarrow as pa

from wavefeed import checks
from wavefeed.arrays import Floats, Integers
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.corpus.formats.stem_files import STEM_FILE_ENDINGS
from wavefeed.errors import WavefeedError
from wavefeed.media.decode import PCM16_SCALE, as_float
from wavefeed.media.resample import fit_channels
from wavefeed.stores.reader import ClipReader
from wavefeed.stores.tables import tracks


class TrackAudio:
    """A track's stems must have one length, unless they are sums of instruments, which are zero-filled.

    Args:
        with_mixture: Also read the mixture, or sum it, as one more stem.
        mixture: Its stored name, if there are several.
        missing: With `silence`, a track may lack a stem.
    """

    def __init__(
        self,
        corpus: Corpus,
        stems: tracks.StemChoice,
        rate: int | None,
        channels: int | None,
        *,
        with_mixture: bool = False,
        mixture: str | None = None,
        missing: str = "raise",
    ) -> None:
        table = corpus.table
        stored = tracks.names_in(corpus.table)
        named = tracks.named_stems(stems)
        may_lack = checks.choice("missing", missing, tracks.MISSING_CHOICES) == "silence"
        names = tracks.track_names(table)
        self.stems = list(named)
        self.names = [str(name) for name in names.to_pylist()]
        grids = {
            stem: np.hstack(
                [
                    tracks.rows_by_track(table, part, tracks.stem_rows(table, part, named), names, may_lack=may_lack)
                    for part in tracks.stored_parts(parts, stored)
                ]
            )
            for stem, parts in named.items()
        }
        if with_mixture:
            grids["mixture"] = tracks.rows_by_track(table, "mixture", _mixture_rows(table, mixture, named), names)
        grid = np.hstack(list(grids.values()))
        used = np.unique(grid[grid != tracks.ABSENT])
        self._rows = [
            {stem: used.searchsorted(each[track][each[track] != tracks.ABSENT]) for stem, each in grids.items()}
            for track in range(len(names))
        ]
        clips = clips_of(corpus).select(used)
        self.rate = tracks.shared_value(clips.table, "rate", checks.optional_whole("rate", rate))
        self.channels = tracks.shared_value(clips.table, "channels", checks.optional_whole("channels", channels))
        self._reader = ClipReader(clips, self.rate, mono=self.channels == 1)
        self._table = clips.table
        self.lengths = [self._length(track) for track in range(len(names))]

    def _length(self, track: int) -> int:
        rows = np.concatenate(list(self._rows[track].values()))
        lengths = self._reader.lengths[rows]
        is_odd = (lengths != lengths[:1]) & (tracks.INSTRUMENT not in self._table.column_names) | (lengths == 0)
        if is_odd.any():
            raise WavefeedError(
                f"{self._table['path'][rows[is_odd.argmax()]]}: has {lengths[is_odd.argmax()]} samples, and "
                f"{self.path(track)} has {lengths[0]}. To be scored, a track's stems need one length above 0. "
                "Cut or pad them."
            )
        return int(lengths.max(initial=0))

    def path(self, track: int) -> str:
        return str(self._table["path"][np.concatenate(list(self._rows[track].values()))[0]])

    def read(self, track: int, stems: list[str]) -> Floats:
        """Stems × channels × samples."""
        out = np.zeros((len(stems), self.channels, self.lengths[track]), np.float32)
        for target, stem in zip(out, stems, strict=True):
            for row in self._rows[track][stem]:
                samples = as_float(self._reader.window(row, 0, self._reader.lengths[row]))
                if str(self._table["path"][row]).lower().endswith(STEM_FILE_ENDINGS):
                    # As musdb does. AAC's top band is empty, and BSSEval's filters need the rounding noise there.
                    samples = np.asarray(np.rint(samples * PCM16_SCALE) / PCM16_SCALE, np.float32)
                target[:, : samples.shape[1]] += fit_channels(samples, self.channels)
        return out


def _mixture_rows(table: pa.Table, name: str | None, stems: dict[str, list[str]]) -> Integers:
    stored = tracks.stems_in(table)
    if name or not set(stored).isdisjoint(tracks.MIXTURE_NAMES):
        return tracks.stem_rows(table, tracks.stored_parts([name or tracks.mixture_name(stored, stems)], stored)[0])
    if len(stored) == 1:
        raise WavefeedError(f"The corpus has only the stem {stored[0]}. Add the mixture, or the other stems.")
    return tracks.source_rows(table)
