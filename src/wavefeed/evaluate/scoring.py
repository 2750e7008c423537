"""Scores of whole tracks, and their aggregates."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Reals
from wavefeed.corpus.corpus import CorpusLike, one_split
from wavefeed.errors import WavefeedError, warn
from wavefeed.evaluate.track_audio import TrackAudio
from wavefeed.evaluate.track_scores import FRAMEWISE_SCORES, MetricChoice, Scorer, TrackScores, median
from wavefeed.stores.tables.tracks import StemChoice

Scores = dict[str, dict[str, Any]]

_CAUSES_OF_NAN = dict.fromkeys(FRAMEWISE_SCORES, "silence in every frame") | {"si_sdri": "alone in its mixture"}


def score(
    separator: Callable[..., Any],
    corpus: CorpusLike,
    *,
    stems: StemChoice,
    metric: MetricChoice = "sdr",
    rate: int | None = None,
    channels: int | None = None,
    conditional: bool = False,
    permute: bool = False,
    missing: str = "raise",
    mixture: str | None = None,
) -> Scores:
    """Separate each track's mixture, and score the results against its stems.

    Args:
        separator: Maps channels × samples to the stems, stacked or joined along the channels. Usually a `Separator`.
        corpus: Tracks with stems. Where it holds no mixture, the sum of all its stems is used.
        stems: What the separator gives, in its order; a list, or a dict as for `Mixtures`.
        metric: One or more of `sdr`, `si_sdr`, `si_sdri`, `global_sdr`, `framewise_sdr`, `bss_eval`, and functions of
            (reference, estimate, rate) that give one number, higher for better.
        rate: The model's sample rate. By default the corpus's own.
        channels: The model's channels. By default the corpus's own.
        conditional: Run the separator once for each stem, with a one-hot `condition`.
        permute: Score each track under its best assignment of estimates to stems, by the first metric.
        missing: With `silence`, a stem that a track lacks is left out, as a silent one is.
        mixture: Which stored mixture to separate, if the corpus has several.

    Returns:
        For each score's name: its `overall` value, the values of `stems` and `tracks`, the `aggregate` that was used,
        and what was `left_out`. `bss_eval` gives `bss_sdr`, `bss_isr`, `bss_sir` and `bss_sar`.
    """
    if not callable(separator):
        raise WavefeedError(f"The separator must be callable on a mixture, not {separator!r}.")
    scorer = Scorer(metric, permute)
    audio = TrackAudio(one_split(corpus), stems, rate, channels, with_mixture=True, mixture=mixture, missing=missing)
    tracks = enumerate(audio.names)
    return summary({name: separated_scores(separator, audio, track, scorer, conditional) for track, name in tracks})


def separated(separator: Callable[..., Any], mixture: Floats, stems: list[str], conditional: bool) -> Floats:
    """Stems × channels × samples. The separator gets copies, since it may work in place."""
    if conditional:
        conditions = np.eye(len(stems), dtype=np.float32)
        result = np.concatenate([separator(mixture.copy(), condition=one_hot) for one_hot in conditions])
    else:
        result = np.asarray(separator(mixture.copy()))
    channels, length = mixture.shape
    if result.shape not in ((len(stems), channels, length), (len(stems) * channels, length)):
        raise WavefeedError(
            f"The separator gave shape {result.shape}, but {len(stems)} stem(s) ({', '.join(stems)}) of shape "
            f"{mixture.shape} were expected. Name the stems that the model gives, and its channels."
        )
    return checks.finite_floats("The separator's output", result).reshape(len(stems), channels, length)


def separated_scores(
    separator: Callable[..., Any], audio: TrackAudio, track: int, scorer: Scorer, conditional: bool
) -> TrackScores:
    with naming_track(audio.names[track]):
        (mixture,) = audio.read(track, ["mixture"])
        estimates = separated(separator, mixture, audio.stems, conditional)
        return scorer.scores(audio.read(track, audio.stems), estimates, mixture, audio.stems, audio.rate)


@contextlib.contextmanager
def naming_track(name: str) -> Iterator[None]:
    """Errors say which track it was. Those of a user's model or metric keep their type."""
    try:
        yield
    except WavefeedError as error:
        raise WavefeedError(f"Track {name!r}: {error}") from error
    except Exception as error:
        error.add_note(f"It was raised for the track {name!r}.")
        raise


def summary(tracks: dict[str, TrackScores]) -> Scores:
    result: Scores = {}
    for name, stems in next(iter(tracks.values())).items():
        grid = np.array([[scores[name][stem] for stem in stems] for scores in tracks.values()], float)
        by_stem = [(median if name in FRAMEWISE_SCORES else _mean)(values) for values in grid.T]
        by_track = [dict(zip(stems, row, strict=True)) for row in grid.tolist()]
        no_value = _CAUSES_OF_NAN.get(name, "the metric gave NaN")
        result[name] = {
            "overall": _mean(np.array(list(map(_mean, grid)) if name == "global_sdr" else by_stem)),
            "aggregate": "median over frames, then over tracks" if name in FRAMEWISE_SCORES else "mean over tracks",
            "stems": dict(zip(stems, by_stem, strict=True)),
            "tracks": dict(zip(tracks, by_track, strict=True)),
            "left_out": [
                {"track": track, "stem": stem, "cause": "silent reference" if db is None else no_value}
                for track, scores in tracks.items()
                for stem, db in scores[name].items()
                if db is None or math.isnan(db)
            ],
        }
    if left_out := max((each["left_out"] for each in result.values()), key=len):
        warn("Left %d stem(s) out of the scores. The first: %s", len(left_out), left_out[0])
    return result


def for_json(value: Any) -> Any:
    """JSON has neither NaN nor infinity, so they become null, as in museval's files."""
    if isinstance(value, dict):
        return {key: for_json(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _mean(values: Reals) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))
