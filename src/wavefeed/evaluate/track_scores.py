"""The scores of one track."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Floats, Reals
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.evaluate import ratios
from wavefeed.evaluate.bss_eval import bss_eval
from wavefeed.stores.tables.tracks import ACCOMPANIMENT_NAMES

Metric = str | Callable[..., Any]
MetricChoice = Metric | Sequence[Metric]
TrackScores = dict[str, dict[str, float | None]]  # By score, then by stem. None stands for a silent reference.

_WHOLE_TRACK = {"sdr": ratios.sdr, "si_sdr": ratios.si_sdr, "global_sdr": ratios.global_sdr}
_METRICS = (*_WHOLE_TRACK, "si_sdri", "framewise_sdr", "bss_eval")
_OWN_FUNCTIONS = (*_WHOLE_TRACK.values(), ratios.framewise_sdr, bss_eval)  # Each stands for its name.
FRAMEWISE_SCORES = ("framewise_sdr", "bss_sdr", "bss_isr", "bss_sir", "bss_sar")

_ALONE_DB = 120  # A mixture with such an SI-SDR is the stem itself but for rounding, so nothing can improve on it.
_CAP_DB = 1e6  # Stands for an infinite score while estimates are assigned.


class Scorer:
    """With `permute`, the first metric assigns the estimates to the stems, for all metrics."""

    def __init__(self, metric: MetricChoice, permute: bool) -> None:
        self._metrics: dict[str, Metric] = {}
        listed: Any = metric if isinstance(metric, list | tuple) and metric else [metric]
        for given in listed:
            each = given.__name__ if any(given is function for function in _OWN_FUNCTIONS) else given
            name = _name_of(each) if callable(each) else checks.choice("metric", each, _METRICS)
            if self._metrics.setdefault(name, each) != each:
                raise OptionError("metric", f"has two called {name}. Give each a function with a name of its own.")
        self._permute = checks.flag("permute", permute)
        self.needs_mixture = any(each == "si_sdri" or _takes_mixture(each) for each in self._metrics.values())

    def scores(
        self, references: Floats, estimates: Floats, mixture: Floats | None, stems: list[str], rate: int
    ) -> TrackScores:
        """`references` and `estimates` are stems × channels × samples."""
        sounding = [bool(reference.any()) for reference in references]
        if self._permute:
            estimates = self._assigned(references, estimates, mixture, rate)
        values: dict[str, Any] = {}
        for name, metric in self._metrics.items():
            if metric == "bss_eval":
                for group in _scored_together(stems):
                    for part, frames in bss_eval(references[group], estimates[group], rate)._asdict().items():
                        values.setdefault(f"bss_{part}", np.empty(len(stems)))[group] = list(map(median, frames))
                continue
            values[name] = [
                _pair_score(metric, *pair, mixture, rate) for pair in zip(references, estimates, strict=True)
            ]
            if metric == "si_sdri":
                before = np.array([ratios.si_sdr(each, mixture) for each in references])
                values[name] = np.where(before < _ALONE_DB, values[name] - before, math.nan)
        return {
            name: {stem: float(each[place]) if sounding[place] else None for place, stem in enumerate(stems)}
            for name, each in values.items()
        }

    def _assigned(self, references: Floats, estimates: Floats, mixture: Floats | None, rate: int) -> Floats:
        """The estimates in the order that gives the highest mean score."""
        from scipy.optimize import linear_sum_assignment  # It is slow to import.

        metric = next(iter(self._metrics.values()))
        pairs = [
            [_pair_score(metric, reference, each, mixture, rate) for each in estimates] for reference in references
        ]
        grid = np.nan_to_num(pairs, nan=-_CAP_DB, posinf=_CAP_DB, neginf=-_CAP_DB)
        return np.asarray(estimates[linear_sum_assignment(grid, maximize=True)[1]])


def heading(score: str) -> str:
    """Its name, with the unit if it is one of ours."""
    return f"{score}, dB" if score in (*_METRICS, *FRAMEWISE_SCORES) else score


def _pair_score(metric: Metric, reference: Floats, estimate: Floats, mixture: Any, rate: int) -> float:
    """Of one stem. For `si_sdri` it is the SI-SDR, and for `bss_eval` the SDR."""
    if not reference.any():
        return math.nan
    if callable(metric):
        extras = {"mixture": _as_given(mixture)} if _takes_mixture(metric) else {}
        value = metric(_as_given(reference), _as_given(estimate), rate, **extras)
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise WavefeedError(f"The metric {_name_of(metric)} gave {value!r:.60}. It must give one number.") from None
    if metric in ("framewise_sdr", "bss_eval"):
        return median(ratios.framewise_sdr(reference, estimate, rate))
    return float(_WHOLE_TRACK.get(metric, ratios.si_sdr)(reference, estimate))


def _as_given(samples: Floats) -> Floats:
    return np.array(samples[0] if len(samples) == 1 else samples)


def _takes_mixture(metric: Metric) -> bool:
    try:
        return callable(metric) and "mixture" in inspect.signature(metric).parameters
    except ValueError:  # Some compiled functions have no signature.
        return False


def _name_of(function: Any) -> str:
    inner = getattr(function, "func", function)  # That of a functools.partial.
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def _scored_together(stems: list[str]) -> list[list[int]]:
    """As in museval, vocals and accompaniment are a pair of their own, which has the last word on the vocals."""
    if len(stems) > 2 and "vocals" in stems and (rest := [stem for stem in stems if stem in ACCOMPANIMENT_NAMES]):
        pair = [stems.index("vocals"), stems.index(rest[0])]
        return [[place for place in range(len(stems)) if place != pair[1]], pair]
    return [list(range(len(stems)))]


def median(values: Reals) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmedian(values))
