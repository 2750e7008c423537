"""What a user subclasses to make batches with code of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wavefeed.arrays import Integers
from wavefeed.errors import WavefeedError


class Task:
    """Examples, numbered from 0, for a `Loader` to make batches of.

    Most jobs fit `Examples`, which is several times as fast. For one that does not, write `__len__` and `make`.
    """

    def __len__(self) -> int:
        raise WavefeedError(f"{type(self).__qualname__} needs a method __len__, which counts its examples.")

    def make(self, examples: Integers, rng: np.random.Generator) -> Mapping[str, Any]:
        """The batch of these examples. Several threads call it at once, and all its randomness must come from `rng`."""
        raise WavefeedError(f"{type(self).__qualname__} needs a method make(examples, rng), which returns a dict.")

    def seconds(self) -> ArrayLike | None:
        """Each example's length, by which `batch_seconds` buckets them."""
        return None

    def settings(self) -> Any:
        """Plain data on what shapes the batches. A loader refuses a state that was saved with other settings."""
        return None
