"""Loaders under Hugging Face's Accelerate."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from wavefeed.errors import WavefeedError
from wavefeed.loader.loader import Loader, feed_of, position_of, state_at
from wavefeed.system.extras import require

if not TYPE_CHECKING:
    require("accelerate", "accelerate", "wavefeed.accelerate")

from accelerate.utils import send_to_device

from wavefeed.trainers.gathering import gathered
from wavefeed.trainers.tensors import as_tensors

__all__ = ["PreparedLoader", "prepare"]

_DEEPSPEED_BATCH_SIZE = "train_micro_batch_size_per_gpu"


def prepare(accelerator: Any, *objects: Any) -> Any:
    """As `accelerator.prepare`, which passes over our loaders. Here each becomes a `PreparedLoader`.

    `accelerator.save_state` and `load_state` then cover their positions.
    """
    _tell_deepspeed(accelerator, [each for each in objects if isinstance(each, Loader)])
    prepared = accelerator.prepare(*objects)
    results = [
        PreparedLoader(each, accelerator) if isinstance(each, Loader) else each
        for each in (prepared if len(objects) != 1 else [prepared])
    ]
    accelerator.register_for_checkpointing(*(each for each in results if isinstance(each, PreparedLoader)))
    return results[0] if len(objects) == 1 else tuple(results)


def _tell_deepspeed(accelerator: Any, loaders: list[Loader]) -> None:
    """Accelerate takes an `auto` batch size only from a DataLoader. DeepSpeed just counts samples with it."""
    plugin = getattr(accelerator.state, "deepspeed_plugin", None)
    if loaders and plugin is not None and plugin.is_auto(_DEEPSPEED_BATCH_SIZE):
        plugin.deepspeed_config[_DEEPSPEED_BATCH_SIZE] = loaders[0].batch_sampler.batch_size


class PreparedLoader:
    """A loader's batches as tensors on the accelerator's device. `accelerator.accumulate` steps at each epoch's end.

    Attributes:
        loader: The loader itself.
    """

    remainder = -1  # Tells Accelerate that it cannot know which rows are fillers.

    def __init__(self, loader: Loader, accelerator: Any) -> None:
        self.loader, self._accelerator = loader, accelerator
        self.end_of_dataloader = False  # Accelerate's name for "this is the epoch's last batch".
        self._is_looping = False

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        gradients = self._accelerator.gradient_state
        gradients._add_dataloader(self)
        try:
            for batch in self.loader:
                self._is_looping = True
                self.end_of_dataloader = position_of(self.loader).place.cursor == 0
                yield send_to_device(as_tensors(batch, self._accelerator.device), self._accelerator.device)
        finally:
            self._is_looping = False
            gradients._remove_dataloader(self)

    def state_dict(self) -> dict[str, Any]:
        """The loader's. A validation that was left early is saved at its start, so that the next one is whole."""
        shuffled = [
            each.loader
            for each in self._accelerator._custom_objects
            if isinstance(each, PreparedLoader) and position_of(each.loader).is_shuffled
        ]
        is_for_validation = shuffled and not position_of(self.loader).is_shuffled
        if is_for_validation and not self._is_looping:
            return state_at(self.loader, position_of(self.loader).start_of(self.loader.epoch))
        return self.loader.state_dict()

    def __getattr__(self, name: str) -> Any:
        """All else is the loader's, such as `epoch` and `problems`."""
        return getattr(object.__getattribute__(self, "loader"), name)

    def gather(self, values: Any) -> Any:
        """All ranks' `values` for the latest batch, on the CPU, without the rows that have `repeat` set.

        Use it in place of `accelerator.gather_for_metrics`. `values` is a tensor or a list with an entry for each row,
        or a tuple or a dict of those. Tensors of unequal sizes are padded with −100, or with 0 if they have no sign.
        """
        feed = feed_of(self.loader)
        if feed.latest_repeat is None:
            raise WavefeedError("There is no batch to gather values of yet. Call gather inside the loop over batches.")
        return gathered(values, (~feed.latest_repeat).tolist(), feed.rank_and_world()[0])
