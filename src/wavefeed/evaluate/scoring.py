"""Scores of whole tracks, and their aggregates."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Reals
from wavefeed.corpus.corpus import CorpusLike, one_split
from wavefeed.errors import WavefeedError, warn
from wavefeed.evaluate import ratios
from wavefeed.evaluate.bss_eval import bss_eval
from wavefeed.evaluate.track_audio import TrackAudio
from wavefeed.tables.tracks import ACCOMPANIMENT_NAMES, StemChoice

TrackScores = dict[str, dict[str, float | None]]  # By score, then by stem. None stands for a silent reference.
Scores = dict[str, dict[str, Any]]

_WHOLE_TRACK = {"sdr": ratios.sdr, "si_sdr": ratios.si_sdr, "global_sdr": ratios.global_sdr}
METRICS = (*_WHOLE_TRACK, "framewise_sdr", "bss_eval")


def score(
    separator: Callable[..., Any],
    corpus: CorpusLike,
    *,
    stems: StemChoice,
    metric: str | Sequence[str] = "sdr",
    rate: int | None = None,
    channels: int | None = None,
    conditional: bool = False,
) -> Scores:
    """Separate each track's mixture, and score the results against its stems.

    Args:
        separator: Maps channels × samples to the stems, stacked or joined along the channels. Usually a `Separator`.
        corpus: Tracks with stems. Where it holds no mixture, the sum of all its stems is used.
        stems: What the separator gives, in its order; a list, or a dict as for `Mixtures`.
        metric: One or more of `sdr`, `si_sdr`, `global_sdr`, `framewise_sdr` and `bss_eval`.
        rate, channels: The model's. By default the corpus's own.
        conditional: Run the separator once for each stem, with a one-hot `condition`.

    Returns:
        For each score's name: its `overall` value, the values of `stems` and `tracks`, the `aggregate` that was used,
        and what was `left_out`. `bss_eval` gives `bss_sdr`, `bss_isr`, `bss_sir` and `bss_sar`.
    """
    if not callable(separator):
        raise WavefeedError(f"The separator must be callable on a mixture, not {separator!r}.")
    metrics, audio = metric_names(metric), TrackAudio(one_split(corpus), stems, rate, channels, mixture=True)
    tracks = enumerate(audio.names)
    return summary({name: separated_scores(separator, audio, track, metrics, conditional) for track, name in tracks})


def metric_names(metric: str | Sequence[str]) -> list[str]:
    names = metric if isinstance(metric, list | tuple) and metric else [metric]
    return [checks.choice("metric", name, METRICS) for name in names]


def separated(separator: Callable[..., Any], mixture: Floats, stems: list[str], conditional: bool) -> Floats:
    """Stems × channels × samples."""
    if conditional:
        result = np.concatenate([separator(mixture, condition=hot) for hot in np.eye(len(stems), dtype=np.float32)])
    else:
        result = np.asarray(separator(mixture))
    channels, length = mixture.shape
    if result.shape not in ((len(stems), channels, length), (len(stems) * channels, length)):
        raise WavefeedError(
            f"The separator gave shape {result.shape}, but {len(stems)} stem(s) ({', '.join(stems)}) of shape "
            f"{mixture.shape} were expected. Name the stems that the model gives, and its channels."
        )
    return checks.finite_floats("The separator's output", result).reshape(len(stems), channels, length)


def separated_scores(
    separator: Callable[..., Any], audio: TrackAudio, track: int, metrics: list[str], conditional: bool
) -> TrackScores:
    try:
        estimates = separated(separator, audio.read(track, ["mixture"])[0], audio.stems, conditional)
    except WavefeedError as error:
        raise WavefeedError(f"Track {audio.names[track]!r}: {error}") from error
    return track_scores(audio.read(track, audio.stems), estimates, audio.stems, audio.rate, metrics)


def track_scores(references: Floats, estimates: Floats, stems: list[str], rate: int, metrics: list[str]) -> TrackScores:
    values: dict[str, Any] = {}
    for metric in metrics:
        if metric in _WHOLE_TRACK:
            values[metric] = _WHOLE_TRACK[metric](references, estimates)
        elif metric == "framewise_sdr":
            pairs = zip(references, estimates, strict=True)
            values[metric] = [_median(ratios.framewise_sdr(*pair, rate)) for pair in pairs]
        else:
            for group in _scored_together(stems):
                for name, frames in bss_eval(references[group], estimates[group], rate)._asdict().items():
                    values.setdefault(f"bss_{name}", np.empty(len(stems)))[group] = list(map(_median, frames))
    sounding = [reference.any() for reference in references]
    return {
        name: {stem: float(each[place]) if sounding[place] else None for place, stem in enumerate(stems)}
        for name, each in values.items()
    }


def _scored_together(stems: list[str]) -> list[list[int]]:
    """As in museval, vocals and accompaniment are a pair of their own, which has the last word on the vocals."""
    if len(stems) > 2 and "vocals" in stems and (rest := [stem for stem in stems if stem in ACCOMPANIMENT_NAMES]):
        pair = [stems.index("vocals"), stems.index(rest[0])]
        return [[place for place in range(len(stems)) if place != pair[1]], pair]
    return [list(range(len(stems)))]


def summary(tracks: dict[str, TrackScores]) -> Scores:
    result: Scores = {}
    for name, stems in next(iter(tracks.values())).items():
        grid = np.array([[scores[name][stem] for stem in stems] for scores in tracks.values()], float)
        by_stem = [(_mean if name in _WHOLE_TRACK else _median)(values) for values in grid.T]
        by_track = [dict(zip(stems, row, strict=True)) for row in grid.tolist()]
        result[name] = {
            "overall": _mean(np.array(list(map(_mean, grid)) if name == "global_sdr" else by_stem)),
            "aggregate": "mean over tracks" if name in _WHOLE_TRACK else "median over frames, then over tracks",
            "stems": dict(zip(stems, by_stem, strict=True)),
            "tracks": dict(zip(tracks, by_track, strict=True)),
            "left_out": [
                {"track": track, "stem": stem, "cause": "silent reference" if db is None else "silence in every frame"}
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


def _median(values: Reals) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmedian(values))
