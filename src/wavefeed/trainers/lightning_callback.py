"""The callback that makes loaders work under Lightning.

Lightning adds it to every trainer, through the entry points in pyproject.toml. So it imports nothing heavy, and it does
nothing unless the trainer has one of our loaders.
"""

import functools
import math
import sys
from importlib import import_module
from typing import Any

from wavefeed.trainers.lightning_progress import Progress, Settled


def for_lightning() -> Any:
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> Any:
    return _callback("pytorch_lightning")


def _callback(package: str) -> Any:
    return _callback_class(package)()


@functools.cache
def _callback_class(package: str) -> type:
    """Each of the two packages accepts only subclasses of its own `Callback`."""
    return type("WavefeedLoaders", (_Hooks, import_module(package).Callback), {"_package": package})


class _Hooks:
    _package: str

    def __init__(self) -> None:
        self._settled: Settled | None = None
        self._converted: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback, (self._package,)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        loaders = self._converting(trainer.train_dataloader)
        for loader in loaders:
            _ours().position_of(loader).forget_peek()
        for loader in loaders if trainer.num_training_batches != math.inf else ():
            _ours().feed_of(loader).cycles = -(-trainer.num_training_batches // len(loader))
        counts = trainer.fit_loop.epoch_loop.batch_progress
        if len(loaders) == 1 == len(_leaves(trainer.train_dataloader)) and counts.current.ready:
            # With another number of ranks than before the resume, the same place is another step of the epoch.
            limit = trainer.num_training_batches
            done = limit if counts.is_last_batch else min(limit - 1, _ours().steps_taken(loaders[0]))
            counts.current.increment_by(done - counts.current.ready)
        self._settle(trainer, counts.current.ready)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._converting(trainer.train_dataloader)  # A data module may make new ones for each epoch.
        self._settle(trainer, 0)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._settled and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self._settle(trainer, batch_idx + 1)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._evaluating(trainer.val_dataloaders)

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        self._evaluating(trainer.test_dataloaders)

    def on_predict_start(self, trainer: Any, pl_module: Any) -> None:
        for loader in self._evaluating(trainer.predict_dataloaders):
            _ours().feed_of(loader).gives_fillers = False

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._settled and (progress := _progress_in(checkpoint)):
            progress.rewind_unstepped_batches(self._settled, trainer.accumulate_grad_batches)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if progress := _progress_in(checkpoint):
            progress.mend()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        while self._converted:
            feed = _ours().feed_of(self._converted.pop())
            feed.convert, feed.cycles, feed.gives_fillers = None, 1, True

    def _evaluating(self, given: Any) -> list[Any]:
        """Our loaders among those given, at the start of a pass, wherever an earlier loop has left them."""
        loaders = self._converting(given)
        for loader in loaders:
            _ours().skip_steps(loader, loader.epoch, 0)
        return loaders

    def _converting(self, given: Any) -> list[Any]:
        """Our loaders among those given, which from now until the trainer is done hand out tensors."""
        loaders = [each for each in _leaves(given) if _is_loader(each)]
        for loader in loaders:
            if (feed := _ours().feed_of(loader)).convert is None:
                feed.convert = import_module("wavefeed.trainers.tensors").as_tensors
                self._converted.append(loader)
        return loaders

    def _settle(self, trainer: Any, batches: int) -> None:
        stateful = [each for each in _leaves(trainer.train_dataloader) if hasattr(each, "load_state_dict")]
        states = {place: each.state_dict() for place, each in enumerate(stateful) if _is_loader(each)}
        self._settled = Settled(batches, states) if states else None


def _progress_in(checkpoint: dict[str, Any]) -> Progress | None:
    """None unless it was trained on one of our loaders."""
    fit_loop = checkpoint.get("loops", {}).get("fit_loop", {})
    states = fit_loop.get("state_dict", {}).get("combined_loader", [])
    is_ours = any(isinstance(state, dict) and {"cursor", "fingerprint"} <= state.keys() for state in states)
    return Progress(fit_loop) if is_ours else None


def _leaves(loaders: Any) -> list[Any]:
    """Lightning takes loaders in lists and dicts at any depth, or in a `CombinedLoader`."""
    if isinstance(loaders, dict | list | tuple):
        return [leaf for each in (loaders.values() if isinstance(loaders, dict) else loaders) for leaf in _leaves(each)]
    return list(getattr(loaders, "flattened", [loaders]))


def _is_loader(value: object) -> bool:
    return isinstance(value, getattr(_ours(), "Loader", ()))


def _ours() -> Any:
    """The loader's module, if the program has imported it."""
    return sys.modules.get("wavefeed.loader.loader")
