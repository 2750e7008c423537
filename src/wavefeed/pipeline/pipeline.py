"""What a task is to the loader, the preview and the exports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wavefeed.arrays import Integers, Reals
from wavefeed.effects.chain import Chain
from wavefeed.errors import OptionError
from wavefeed.pipeline.choosing import Chooser
from wavefeed.pipeline.columns import Columns
from wavefeed.pipeline.job import Batch, Job
from wavefeed.stores.clips import Clips


@dataclass
class Pipeline(ABC):
    """Its members are not part of the public interface; a user's task object only holds one.

    Attributes:
        chooser: Says which examples exist, and what each of them reads.
        chains: The effects of each signal, by its name.
        left_out: How many clips each of the task's limits removed.
    """

    clips: Clips
    chooser: Chooser
    chains: dict[str, Chain]
    columns: Columns
    left_out: dict[str, int]

    def __len__(self) -> int:
        return self.chooser.examples

    @abstractmethod
    def make(self, job: Job) -> Batch:
        """The batch of `job.examples`: a pure function of the job, safe to call from many threads."""

    @abstractmethod
    def longest_seconds(self) -> Reals:
        """The most room that each example can take in a batch, or one figure for all."""

    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """Plain data on all that shapes batches. Options at their defaults are left out, so that more can be added."""

    @cached_property
    def all_ids(self) -> Any:
        """A copy that is quick to pick from, for tasks that copy their table anyway."""
        return np.array(self.clips.table["id"], object)

    def most_tokens(self) -> Integers:
        """The most room that each example's transcript can take in a batch."""
        raise OptionError("batch_tokens", "needs a task with transcripts. Leave it out.")

    def is_packed(self) -> bool:
        """Whether rows lie end to end, without padding."""
        return False

    def rows_multiple(self) -> int:
        """What a batch's rows must be a multiple of."""
        return 1

    def scheduled(self) -> list[str]:
        """The effects that change over training."""
        return [effect for chain in self.chains.values() for effect in chain.scheduled()]
