"""What the numbers that the sampler hands out stand for."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefeed.arrays import Flags, Integers, Reals
from wavefeed.errors import Problem
from wavefeed.sampling.order import Order, Units
from wavefeed.sampling.windows import Windows
from wavefeed.stores.clips import Clips

if TYPE_CHECKING:
    from wavefeed.engine.job import Job


class Numbering:
    """Example n is clip n, or with `windows` the nth of the windows that the clips give."""

    reads_shards = True  # Rather than holding everything in memory.
    ignores_weights = False  # Whether some clips are drawn from the whole corpus, whatever the sampler chooses.

    def __init__(self, clips: Clips, windows: Windows | None = None) -> None:
        self.clips, self.windows = clips, windows

    @property
    def examples(self) -> int:
        return len(self.clips) if self.windows is None else self.windows.total

    def locate(self, examples: Integers) -> tuple[Integers, Integers]:
        """Each example's clip, and which of that clip's windows it is."""
        return (examples, np.zeros_like(examples)) if self.windows is None else self.windows.locate(examples)

    def ids(self, job: "Job") -> list[Any] | None:
        return self.clips.column("id").listed(job.located[0])

    def by_example(self, by_clip: Any) -> Any:
        """A figure for each clip, as one for each example."""
        by_clip = np.broadcast_to(by_clip, len(self.clips))
        return by_clip if self.windows is None else np.repeat(by_clip, self.windows.counts)

    def longest_seconds(self, by_clip: Reals) -> Reals:
        """For each example, or one figure for all. Windows are too many to list."""
        return by_clip if self.windows is None else by_clip.max(keepdims=True)

    def arranged(self, order_of: Callable[[Units], Order]) -> tuple["Numbering", Units | None]:
        """What the sampler shuffles and weighs: clips for speech, runs for notes.

        Remixing shuffles each stem on its own, so it gives None, and a copy that holds one order per stem.
        """
        return self, Units(windows=self.windows)

    def digested(self) -> Iterator[Any]:
        """What a loader's state holds of it, to tell whether another loader has the same examples."""
        yield None
        yield self.windows and self.windows.counts

    def describe(self, example: int) -> str:
        """An example's name in messages."""
        return self.clips.describe(int(self.locate(np.asarray(example))[0]))

    def losses(self, problems: Collection[Problem]) -> int:
        """How many examples these bad clips cost."""
        if self.windows is None:
            return len(problems)
        return max(len(problems), int(self.windows.counts[self._named_in(problems)].sum()))

    def _named_in(self, problems: Collection[Problem]) -> Flags:
        ids = pa.array([problem.id for problem in problems], pa.string())
        return self.clips.column("id").numpy(lambda own: pc.is_in(own, ids))
