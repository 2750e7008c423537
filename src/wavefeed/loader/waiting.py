"""Whether training waits for its batches."""

import re
from typing import NamedTuple


class Waiting(NamedTuple):
    """How long the loops over a loader have waited for batches, and where the time to make those went.

    Attributes:
        seconds: Spent waiting.
        loop_seconds: Spent in the loops, waiting or not.
        stage_seconds: Spent on the loader's threads, by stage.
    """

    seconds: float
    loop_seconds: float
    stage_seconds: dict[str, float]

    @property
    def share(self) -> float:
        """Near 0, data is not the bottleneck."""
        return self.seconds / self.loop_seconds if self.loop_seconds else 0.0

    @property
    def slowest_stage(self) -> str | None:
        return max(self.stage_seconds, key=self.stage_seconds.__getitem__, default=None)

    def metrics_since(self, earlier: "Waiting | None" = None) -> dict[str, float]:
        """For a logger: the share of the time that was spent waiting, and the slowest stage's share of the work."""
        earlier = earlier or Waiting(0.0, 0.0, {})
        stages = {name: each - earlier.stage_seconds.get(name, 0) for name, each in self.stage_seconds.items()}
        recent = Waiting(self.seconds - earlier.seconds, self.loop_seconds - earlier.loop_seconds, stages)
        metrics = {"data/waiting_share": recent.share}
        if (stage := recent.slowest_stage) and stages[stage] > 0:
            metrics[f"data/slowest_stage/{re.sub(r'[^A-Za-z0-9]+', '_', stage)}"] = stages[stage] / sum(stages.values())
        return metrics
