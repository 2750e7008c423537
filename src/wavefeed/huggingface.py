"""For Transformers: its trainers with loaders as their datasets, chat templates, and batches without padding."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wavefeed.errors import WavefeedError
from wavefeed.fields.chat import IGNORED_LABEL, Chat
from wavefeed.fields.field import Field
from wavefeed.loader.loader import Loader, feed_of, skip_steps, steps_taken
from wavefeed.loader.waiting import Waiting
from wavefeed.system.extras import is_tensor, require
from wavefeed.system.files import atomic_write

if not TYPE_CHECKING:
    require("transformers", "transformers", "wavefeed.huggingface")
    require("accelerate", "transformers", "wavefeed.huggingface")

import transformers

from wavefeed.accelerate import PreparedLoader

__all__ = ["Seq2SeqTrainer", "Trainer", "chat", "padding_free"]

_STATE_NAME = "wavefeed_loader.json"
_NOT_FOR_MODELS = ("ids", "repeat", "text")


def chat(
    tokenizer: Any,
    audio: Field | None = None,
    *,
    stride: int | Callable[[Any], Any] = 1,
    audio_token: str | None = None,
    column: str = "messages",
) -> Field:
    """A field of each row's messages in the chat template. Give it the key `input_ids`.

    It also gives `attention_mask`, and `labels` that are −100 outside the assistant's answers.

    Args:
        tokenizer: A tokenizer or a processor that has a chat template.
        audio: The features or the audio that the encoder gets, as of `Audio(column="messages")`.
        stride: How many of those frames give one placeholder, rounded up; or a function from an array of such
            lengths to the encoder's.
        audio_token: The placeholder. By default the processor's, or else `<|audio|>`.
        column: Where the messages are.
    """
    return Field(Chat, tokenizer, audio, stride, audio_token, column)


def padding_free(batch: dict[str, Any]) -> dict[str, Any]:
    """A loader's `transform`, from packed `input_ids` to one sequence as `DataCollatorWithFlattening` gives it.

    Without `labels`, they are the ids. No example's first token is learnt from the example before it.
    """
    if "input_ids_offsets" not in batch:
        raise WavefeedError('padding_free needs packed ids. Give Examples pad={"input_ids": Padding(packed=True)}.')
    batch = dict(batch)
    ids = batch["input_ids"]
    offsets = batch.pop("input_ids_offsets")
    offsets = np.asarray(offsets.cpu() if is_tensor(offsets) else offsets)
    lengths = np.diff(offsets)
    labels = batch.get("labels", ids)
    if not is_tensor(ids):
        ids, labels = ids.astype(np.int64), labels.astype(np.int64)
    else:
        ids = ids.long()
        labels = labels.long().clone()
    if labels.shape != ids.shape:
        raise WavefeedError(f"The labels have the shape {tuple(labels.shape)}, not {tuple(ids.shape)}. Pack them too.")
    labels[..., offsets[:-1][lengths > 0]] = IGNORED_LABEL
    positions = (np.arange(offsets[-1]) - offsets[:-1].repeat(lengths))[None]
    bounds = offsets.astype(np.int32)
    if is_tensor(ids):
        positions = ids.new_tensor(positions)
        bounds = ids.new_tensor(bounds).int()
    flat = {"input_ids": ids[None], "labels": labels[None], "position_ids": positions}
    longest = dict.fromkeys(("max_length_q", "max_length_k"), int(lengths.max()))
    return batch | flat | dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), bounds) | longest


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, where `train_dataset`, `eval_dataset` and the dataset to `predict` may be loaders.

    A loader decides its own batches, so the arguments on batch sizes, sampling and workers do not apply to it.
    Checkpoints hold its state, and evaluation counts each example once.

    Attributes:
        evaluated_ids: The clip of each row of the latest evaluation or prediction, in their order.
    """

    evaluated_ids: list[str]
    _evaluated: "_ModelInputs | None" = None
    _logged_waiting: Waiting | None = None
    _extra_steps = 0  # How many more a run of whole epochs takes, because it began on another number of ranks.

    def get_train_dataloader(self) -> Any:
        return self._inputs_from(self.train_dataset) or super().get_train_dataloader()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        chosen = self.eval_dataset[given] if isinstance(given, str) else given
        return self._inputs_from(chosen) or super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._inputs_from(test_dataset) or super().get_test_dataloader(test_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        is_in_place = isinstance(dataloader, _ModelInputs)
        return dataloader if is_in_place else super().get_resumed_dataloader(dataloader, num_batches)

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        return super().create_scheduler(num_training_steps + self._extra_steps, optimizer)

    def log(self, logs: dict[str, float], *arguments: Any, **options: Any) -> None:
        if "loss" in logs and isinstance(self.train_dataset, Loader):
            earlier = self._logged_waiting
            self._logged_waiting = self.train_dataset.waiting
            logs = logs | self._logged_waiting.metrics_since(earlier)
        super().log(logs, *arguments, **options)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, _ModelInputs):
            return super().evaluation_loop(dataloader, *arguments, **options)
        dataloader.loader = copy.copy(dataloader.loader)  # With its own position, since it may be training's too.
        skip_steps(dataloader.loader, 0, 0)  # So that every evaluation has the same examples and draws.
        self._evaluated = dataloader
        self.evaluated_ids = []
        self.gather_function = dataloader.gather
        # Transformers repeats a batch's loss once for each row that it takes a batch to have. We have done that.
        assumed_rows = self.args.per_device_eval_batch_size
        self.args.per_device_eval_batch_size = 1
        try:
            output = super().evaluation_loop(dataloader, *arguments, **options)
        finally:
            self._evaluated = None
            self.args.per_device_eval_batch_size = assumed_rows
        return output._replace(num_samples=len(self.evaluated_ids))

    def prediction_step(self, *arguments: Any, **options: Any) -> Any:
        loss, predictions, labels = super().prediction_step(*arguments, **options)
        if self._evaluated is None:
            return loss, predictions, labels
        self.evaluated_ids += self._evaluated.gather(self._evaluated.ids)
        return None if loss is None else loss.repeat(len(self._evaluated.ids)), predictions, labels

    def _inputs_from(self, dataset: Any) -> "_ModelInputs | None":
        if not isinstance(dataset, Loader):
            return None
        if self.args.n_gpu > 1:
            raise WavefeedError("One process cannot share a loader's batches among GPUs. Start it with torchrun.")
        config = getattr(self.model, "config", None)
        is_whisper = getattr(config, "model_type", None) == "whisper"
        return _ModelInputs(dataset, self.accelerator, config.decoder_start_token_id if config and is_whisper else None)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if isinstance(self.train_dataset, Loader) and self.args.should_save:
            with atomic_write(Path(output_dir, _STATE_NAME)) as out:
                out.write(json.dumps(self.train_dataset.state_dict(), indent=2).encode())

    def _init_training_state(
        self, max_steps: int, epoch_steps: int, epochs: int, checkpoint: str | None, trial: Any
    ) -> tuple[int, int]:
        """The epoch to go on with, and how many of its batches this rank has had."""
        self._extra_steps = 0
        epoch, batches = super()._init_training_state(max_steps, epoch_steps, epochs, checkpoint, trial)
        if not isinstance(loader := self.train_dataset, Loader) or checkpoint is None or self.args.ignore_data_skip:
            return epoch, batches
        if not (file := Path(checkpoint, _STATE_NAME)).exists():  # As with save_only_model.
            skip_steps(loader, epoch, batches)
            return epoch, batches
        try:
            loader.load_state_dict(json.loads(file.read_bytes()))
        except (ValueError, WavefeedError) as error:
            raise WavefeedError(f"{file}: {error} To start the epoch afresh, set ignore_data_skip=True.") from error
        # Transformers' own count is wrong if the number of ranks has changed.
        steps = steps_taken(loader) // self.args.gradient_accumulation_steps
        if self.args.max_steps <= 0:
            self._extra_steps = self.state.global_step - (loader.epoch * epoch_steps + steps)
            self.state.max_steps += self._extra_steps
        return loader.epoch, steps * self.args.gradient_accumulation_steps


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """`transformers.Seq2SeqTrainer`, taking loaders as our `Trainer` does."""


class _ModelInputs(PreparedLoader):
    """Batches without the keys that are not for the model. `ids` are those of the latest."""

    def __init__(self, loader: Loader, accelerator: Any, start_token: int | None) -> None:
        super().__init__(loader, accelerator)
        self.dataset = range(len(feed_of(loader).stream.task))  # Transformers logs its length.
        self._start_token = start_token
        self.ids: list[str | None] = []

    def __iter__(self) -> Iterator[Any]:
        for batch in super().__iter__():
            if not isinstance(batch, Mapping):
                raise WavefeedError(f"A trainer needs a dict of the model's inputs, but transform gave {batch!r:.60}.")
            self.ids = batch.get("ids") or [None] * len(feed_of(self.loader).latest_repeat)
            inputs = {key: value for key, value in batch.items() if key not in _NOT_FOR_MODELS}
            if self._start_token is not None and "labels" in inputs and inputs["labels"][0, 0] == self._start_token:
                inputs["labels"] = inputs["labels"][:, 1:].contiguous()  # Whisper's tokenizer and model both add it.
            yield inputs
