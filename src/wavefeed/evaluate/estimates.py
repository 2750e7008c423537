"""Scoring estimates that were saved as files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from wavefeed.corpus.corpus import Corpus, one_split
from wavefeed.errors import WavefeedError
from wavefeed.evaluate.scoring import Scores, naming_track, summary
from wavefeed.evaluate.track_audio import TrackAudio
from wavefeed.evaluate.track_scores import Scorer
from wavefeed.media.resample import fit_length
from wavefeed.stores.tables import tracks


def score_files(
    references: Corpus,
    folder: Path,
    stems: list[str] | None,
    scorer: Scorer,
    *,
    missing: str,
    mixture: str | None,
    fit: bool,
    progress: Callable[[int, int], None],
) -> Scores:
    """With `fit`, estimates are cut or zero-filled to their references' lengths."""
    estimates = _opened(folder, {*tracks.names_in(references.table), tracks.REST, *tracks.ACCOMPANIMENT_NAMES})
    have_splits = all("split" in corpus.table.column_names for corpus in (references, estimates))
    if have_splits and (splits := set(references.classes("split")) & set(estimates.classes("split"))):
        shared = pc.field("split").isin(sorted(splits))
        references, estimates = references.filter(shared), estimates.filter(shared)
    references = one_split(references)
    stems = stems or [stem for stem in tracks.stems_in(estimates.table) if stem not in tracks.MIXTURE_NAMES]
    theirs = TrackAudio(
        references, stems, None, None, with_mixture=scorer.needs_mixture, mixture=mixture, missing=missing
    )
    ours = TrackAudio(estimates, stems, None, None)
    sounding = [(track, name) for track, name in enumerate(theirs.names) if theirs.lengths[track]]
    if (theirs.rate, theirs.channels) != (ours.rate, ours.channels):
        raise WavefeedError(
            f"{ours.path(0)}: has {ours.channels} channel(s) at {ours.rate} Hz, but {theirs.path(sounding[0][0])} has "
            f"{theirs.channels} at {theirs.rate} Hz. Convert one side; `wavefeed pack` has --rate and --channels."
        )
    places = {name: place for place, name in enumerate(ours.names)}
    if len(ours.names) == len(theirs.names) == 1 and "/" not in estimates.table["id"][0].as_py():
        places = {theirs.names[0]: 0}  # A folder of one track's files, whatever it is called.
    for track, name in sounding:
        if name not in places:
            raise WavefeedError(
                f"{folder}: has no estimates for the track {name!r}; its first is {ours.names[0]!r}. "
                "Add them, name the folder that holds the tracks, or choose a --split."
            )
        if ours.lengths[places[name]] != theirs.lengths[track] and not fit:
            raise WavefeedError(
                f"{ours.path(places[name])}: has {ours.lengths[places[name]]} samples, but {theirs.path(track)} has "
                f"{theirs.lengths[track]}. To cut or zero-fill estimates as museval does, give --fit-length."
            )
    scores = {}
    for track, name in sounding:
        progress(track, len(theirs.names))
        guesses = np.stack([fit_length(stem, theirs.lengths[track]) for stem in ours.read(places[name], stems)])
        mixed = theirs.read(track, ["mixture"])[0] if scorer.needs_mixture else None
        with naming_track(name):
            scores[name] = scorer.scores(theirs.read(track, stems), guesses, mixed, stems, theirs.rate)
    return summary(scores)


def _opened(folder: Path, stems: set[str]) -> Corpus:
    """Estimates of one stem do not look like stems by themselves, but the references tell which names are."""
    corpus = Corpus.open(folder)
    if "stem" in corpus.table.column_names:
        return corpus
    by_track = any(Path(path).stem in stems for path in corpus.table["path"].to_pylist())
    return Corpus.open(folder, layout="tracks" if by_track else "stem_folders")
