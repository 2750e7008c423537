"""Whole tracks of a corpus, stem by stem."""

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats
from wavefeed.corpus.corpus import Corpus, clips_of
from wavefeed.errors import WavefeedError
from wavefeed.layouts.stem_files import STEM_FILE_ENDINGS
from wavefeed.media.decode import PCM16_SCALE, as_float
from wavefeed.media.resample import fit_channels
from wavefeed.stores.reader import ClipReader
from wavefeed.tables import tracks


class TrackAudio:
    """Every track must have all `stems`, at one length. With `mixture`, it is read or summed as one more stem."""

    def __init__(
        self, corpus: Corpus, stems: tracks.StemChoice, rate: int | None, channels: int | None, *, mixture: bool = False
    ) -> None:
        table, stored = corpus.table, tracks.stems_in(corpus.table)
        parts = {stem: tracks.stored_parts(each, stored) for stem, each in tracks.named_stems(stems).items()}
        self.stems = list(parts)
        if mixture:
            parts["mixture"] = _mixture_parts(stored)
        names = tracks.track_names(table)
        self.names: list[str] = names.to_pylist()
        wanted = list(dict.fromkeys(part for each in parts.values() for part in each))
        grid = tracks.rows_by_track(table, [(part, tracks.stem_rows(table, part)) for part in wanted], names)
        clips = clips_of(corpus).select(grid.ravel())
        self._rows = np.arange(grid.size).reshape(grid.shape)
        self._columns = {stem: [wanted.index(part) for part in each] for stem, each in parts.items()}
        self.rate = tracks.shared_value(clips.table, "rate", checks.optional_whole("rate", rate))
        self.channels = tracks.shared_value(clips.table, "channels", checks.optional_whole("channels", channels))
        self._reader, self._table = ClipReader(clips, self.rate, mono=self.channels == 1), clips.table
        lengths = self._reader.lengths[self._rows]
        self.lengths: list[int] = lengths[:, 0].tolist()
        if len(odd := np.argwhere((lengths != lengths[:, :1]) | (lengths == 0))):
            track, part = odd[0]
            raise WavefeedError(
                f"{self.path(track, part)}: has {lengths[track, part]} samples, and {self.path(track)} has "
                f"{lengths[track, 0]}. To be scored, a track's stems need one length above 0. Cut or pad them."
            )

    def path(self, track: int, part: int = 0) -> str:
        return str(self._table["path"][self._rows[track, part]])

    def read(self, track: int, stems: list[str]) -> Floats:
        """Stems × channels × samples."""
        out = np.zeros((len(stems), self.channels, self.lengths[track]), np.float32)
        for target, stem in zip(out, stems, strict=True):
            for row in self._rows[track, self._columns[stem]]:
                samples = as_float(self._reader.window(row, 0, self.lengths[track]))
                if str(self._table["path"][row]).lower().endswith(STEM_FILE_ENDINGS):
                    # As musdb does. AAC's top band is empty, and BSSEval's filters need the rounding noise there.
                    samples = np.asarray(np.rint(samples * PCM16_SCALE) / PCM16_SCALE, np.float32)
                target += fit_channels(samples, self.channels)
        return out


def _mixture_parts(stored: list[str]) -> list[str]:
    if not set(stored).isdisjoint(tracks.MIXTURE_NAMES):
        return tracks.stored_parts(["mixture"], stored)
    has_parts = set(tracks.ACCOMPANIMENT_PARTS) <= set(stored)  # Then the accompaniment would count them twice.
    parts = [stem for stem in stored if not (has_parts and stem in tracks.ACCOMPANIMENT_NAMES)]
    if len(parts) == 1:
        raise WavefeedError(f"The corpus has only the stem {parts[0]}. Add the mixture, or the other stems.")
    return parts
