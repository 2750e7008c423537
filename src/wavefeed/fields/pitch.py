"""How the values of frames follow a change of pitch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed.arrays import Floats


def moved_in_pitch(values: NDArray[Any], semitones: Floats, rule: Any) -> NDArray[Any]:
    """The `rule` is `hz`, `midi`, or sorted pairs of a label and the one a semitone above it."""
    if isinstance(rule, str):
        moved = values * np.exp2(semitones / 12) if rule == "hz" else values + semitones
        moved = moved if values.dtype.kind == "f" else np.rint(moved)
        return np.asarray(np.where(values > 0, moved, values), values.dtype)
    labels, higher = np.array(rule).T
    places = labels.searchsorted(values).clip(max=len(labels) - 1)
    steps = np.rint(semitones).astype(np.int64) * (labels[places] == values)
    up = labels.searchsorted(higher)
    for step in np.unique(steps[steps != 0]).tolist():
        one_step = up if step > 0 else up.argsort()
        table = np.arange(len(labels))
        for _ in range(abs(step)):
            table = one_step[table]
        values[steps == step] = labels[table[places[steps == step]]]
    return values
