"""Lightning's record of where training stands, as its checkpoints hold it under `loops`.

It counts epochs and batches as `ready`, `started`, `processed` and `completed`, and infers from the differences between
those where a checkpoint was taken. For three kinds of checkpoint it would repeat or drop batches:

- One from an epoch's last step. The next epoch is then never counted as begun, so later checkpoints resume at its
  start.
- One from after `max_steps` or early stopping in mid-epoch. The rest of that epoch is skipped.
- One from between two optimiser steps. The gradients of the batches since the last step are lost.
"""

from typing import Any, NamedTuple

_COUNTS = ("ready", "started", "processed", "completed")


class Settled(NamedTuple):
    """Where training stood after the last optimiser step."""

    batches: int  # In this epoch.
    loader_states: dict[int, dict[str, Any]]  # By their place among the trainer's states.


class Progress:
    """A view of a checkpoint's fit loop, which it changes in place."""

    def __init__(self, fit_loop: dict[str, Any]) -> None:
        self._epochs, self._batches = fit_loop["epoch_progress"], fit_loop["epoch_loop.batch_progress"]
        self._epoch_loop = fit_loop["epoch_loop.state_dict"]
        self.loader_states: list[Any] = fit_loop["state_dict"].get("combined_loader", [])

    def rewind_unstepped_batches(self, settled: Settled, accumulated_batches: int) -> None:
        """Before saving: forget the batches that have not reached the weights."""
        counts = self._batches["current"]
        has_stepped = counts["processed"] % accumulated_batches == 0 or self._batches["is_last_batch"]
        if counts["ready"] > counts["processed"] or not has_stepped:
            total = self._batches["total"]["ready"] - counts["ready"] + settled.batches
            self._batches.update(current=_all(settled.batches), total=_all(total), is_last_batch=False)
            for place, state in settled.loader_states.items():
                self.loader_states[place] = state

    def mend(self, first_epoch: int) -> None:
        """Before loading: put the counts in a form from which Lightning goes on with the very next batch.

        `first_epoch` is the loader's epoch when Lightning's was 0.
        """
        epochs = self._epochs["current"]
        batches = self._batches["current"]
        if len(self.loader_states) == 1:
            loaders_epoch = self.loader_states[0]["epoch"] - first_epoch
        else:  # A loader that is cycled beside a longer one counts epochs of its own.
            loaders_epoch = epochs["started"] - 1
        if not self._batches["is_last_batch"]:
            if batches["ready"]:
                self._set_epochs(_all(loaders_epoch) | {"ready": loaders_epoch + 1, "started": loaders_epoch + 1})
            return
        is_from_last_step = batches["completed"] < batches["processed"]
        if not is_from_last_step and epochs["processed"] < epochs["started"]:
            return  # From the validation at an epoch's end. Lightning repeats that, and then ends the epoch itself.
        self._set_epochs(_all(max(loaders_epoch, epochs["started"])))
        self._batches.update(current=_all(0), total=_all(self._batches["total"]["processed"]), is_last_batch=False)
        self._epoch_loop["_batches_that_stepped"] += is_from_last_step

    def _set_epochs(self, counts: dict[str, int]) -> None:
        self._epochs.update(current=counts, total=dict(counts))


def _all(count: int) -> dict[str, int]:
    return dict.fromkeys(_COUNTS, count)
