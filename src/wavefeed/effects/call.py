"""Users' functions as effects."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefeed import checks
from wavefeed.effects.effect import Effect
from wavefeed.errors import WavefeedError
from wavefeed.sampling.keys import takes_rng
from wavefeed.system.forking import lock_of


class Call(Effect):
    """Run `function(samples, sample_rate)` on each clip: 1-D if it is mono, else channels × samples.

    If it has a required parameter `rng`, that is a seeded NumPy generator, and all threads call it at once. Without
    one it may keep its draws on itself, as audiomentations does, so threads take turns. Randomness of its own makes
    batches irreproducible.

    Attributes:
        stretch: The most that it multiplies a clip's length by.
    """

    name = "call"
    function: Callable[..., Any] = field(kw_only=False)
    stretch: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("stretch", self.stretch, 1, 100)
        if not callable(self.function):
            raise WavefeedError(f"function must be callable as f(samples, sample_rate), not {self.function!r}.")

    @property
    def max_stretch(self) -> float:
        return self.stretch

    @functools.cached_property
    def _takes_rng(self) -> bool:
        return takes_rng(self.function)

    def apply_row(self, values: NDArray[Any], rate: float, drawn: dict[str, Any], **seeding: Any) -> NDArray[Any]:
        with contextlib.nullcontext() if self._takes_rng else lock_of(self.function):
            result = self.function(values[0] if len(values) == 1 else values, int(rate), **seeding)
        name = checks.qualified_name(self.function)
        if result is None or isinstance(result, tuple):
            raise WavefeedError(f"{name} returned {type(result).__name__}. It must return the samples alone.")
        samples = np.atleast_2d(checks.floats(f"What {name} returns", result))
        if samples.shape[-1] > np.ceil(values.shape[1] * self.stretch):
            raise WavefeedError(
                f"{name} turned {values.shape[1]} samples into {samples.shape[-1]}. Say how much longer clips can get, "
                "as in wavefeed.effects.Call(function, stretch=1.25)."
            )
        return samples
