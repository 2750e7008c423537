"""The callback that makes loaders work under Lightning.

Lightning adds it to every trainer, through the entry points in pyproject.toml. So it imports nothing heavy, and it does
nothing unless the trainer has one of our loaders.
"""

import functools
import math
import sys
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from wavefeed.trainers.lightning_progress import Progress, Settled

_FIRST_EPOCHS_KEY = "wavefeed_first_epochs"

# By model and loader, the first epoch that the model has not begun. A new trainer counts from 0, and would repeat them.
_next_epochs: WeakKeyDictionary[Any, WeakKeyDictionary[Any, int]] = WeakKeyDictionary()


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
        self._first_epochs: list[int] | None = None  # Of each training loader. Later fits of this trainer keep them.
        self._trained_places: dict[Any, Any] = {}  # Where the latest training step left each loader.
        self._logged_waiting: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback, (self._package,)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        loaders = self._converting(trainer, trainer.train_dataloader)
        if self._first_epochs is None:
            self._first_epochs = [_next_epochs.get(pl_module, dict[Any, int]()).get(loader, 0) for loader in loaders]
        for loader, first_epoch in zip(loaders, self._first_epochs, strict=False):
            _ours().feed_of(loader).first_epoch = first_epoch
        for loader in loaders:
            _ours().position_of(loader).forget_peek()
        for loader in loaders if trainer.num_training_batches != math.inf else ():
            _ours().feed_of(loader).cycles = -(-trainer.num_training_batches // len(loader))
        _note_epoch(trainer, pl_module, loaders)  # A run that resumes in mid-epoch has no start of that epoch.
        counts = trainer.fit_loop.epoch_loop.batch_progress
        forgets_saved_step = not hasattr(trainer.fit_loop, "update_restart_stage")  # Lightning 2.4 does.
        if forgets_saved_step and counts.current.completed < counts.current.processed:
            counts.increment_completed()
        if len(loaders) == 1 == len(_leaves(trainer.train_dataloader)) and counts.current.ready:
            # With another number of ranks than before the resume, the same place is another step of the epoch.
            limit = trainer.num_training_batches
            done = limit if counts.is_last_batch else min(limit - 1, _ours().steps_taken(loaders[0]))
            shift = done - counts.current.ready
            vars(counts.current).update({name: count + shift for name, count in vars(counts.current).items()})
        self._settle(trainer, counts.current.ready)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        loaders = self._converting(trainer, trainer.train_dataloader)  # A data module may make new ones for each epoch.
        self._first_epochs = [_ours().feed_of(loader).first_epoch for loader in loaders]
        _note_epoch(trainer, pl_module, loaders)
        loop = trainer.fit_loop.epoch_loop  # Lightning 2.4 comes here when it resumes in mid-epoch, too.
        self._settle(trainer, loop.batch_progress.current.ready if loop.restarting else 0)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        loaders = filter(_is_loader, _leaves(trainer.train_dataloader))
        self._trained_places = {loader: _ours().position_of(loader).place for loader in loaders}
        if self._settled and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self._settle(trainer, batch_idx + 1)
        if self._trained_places and trainer.loggers and trainer._logger_connector.should_update_logs:
            earlier = self._logged_waiting
            self._logged_waiting = next(iter(self._trained_places)).waiting
            is_same_loader = earlier and earlier.loop_seconds <= self._logged_waiting.loop_seconds
            metrics = self._logged_waiting.metrics_since(earlier if is_same_loader else None)
            for logger in trainer.loggers:
                logger.log_metrics(metrics, trainer.fit_loop.epoch_loop._batches_that_stepped)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._evaluating(trainer, trainer.val_dataloaders)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        for loader in filter(_is_loader, _leaves(trainer.val_dataloaders)):
            if loader in self._trained_places:  # It serves for both, and training must go on where it was.
                _ours().position_of(loader).load(self._trained_places[loader])

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        self._evaluating(trainer, trainer.test_dataloaders)

    def on_predict_start(self, trainer: Any, pl_module: Any) -> None:
        for loader in self._evaluating(trainer, trainer.predict_dataloaders):
            _ours().feed_of(loader).gives_fillers = False

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._settled and (progress := _progress_in(checkpoint)):
            progress.rewind_unstepped_batches(self._settled, trainer.accumulate_grad_batches)
            checkpoint[_FIRST_EPOCHS_KEY] = self._first_epochs

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if progress := _progress_in(checkpoint):
            first_epochs = checkpoint.get(_FIRST_EPOCHS_KEY) or [0]
            progress.mend(first_epochs[0])
            if trainer.state.fn == "fit":
                self._first_epochs = first_epochs

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._trained_places = {}
        while self._converted:
            feed = _ours().feed_of(self._converted.pop())
            feed.convert, feed.gives_fillers = None, True
            feed.first_epoch, feed.cycles = 0, 1

    def _evaluating(self, trainer: Any, given: Any) -> list[Any]:
        """Our loaders among those given, at the start of a pass, wherever an earlier loop has left them."""
        loaders = self._converting(trainer, given)
        for loader in loaders:
            _ours().skip_steps(loader, loader.epoch, 0)
        return loaders

    def _converting(self, trainer: Any, given: Any) -> list[Any]:
        """Our loaders among those given, which from now until the trainer is done hand out tensors."""
        loaders = [each for each in _leaves(given) if _is_loader(each)]
        for loader in loaders:
            if (feed := _ours().feed_of(loader)).convert is None:
                as_tensors = import_module("wavefeed.trainers.tensors").as_tensors
                feed.convert = functools.partial(as_tensors, device=trainer.strategy.root_device)
                feed.local_ranks = trainer.num_devices
                self._converted.append(loader)
        return loaders

    def _settle(self, trainer: Any, batches: int) -> None:
        stateful = [each for each in _leaves(trainer.train_dataloader) if hasattr(each, "load_state_dict")]
        states = {place: each.state_dict() for place, each in enumerate(stateful) if _is_loader(each)}
        self._settled = Settled(batches, states) if states else None


def _note_epoch(trainer: Any, pl_module: Any, loaders: list[Any]) -> None:
    for loader in loaders:
        epochs = _ours().feed_of(loader).epochs_within(trainer.current_epoch)
        _next_epochs.setdefault(pl_module, WeakKeyDictionary())[loader] = epochs.stop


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
