"""From finished rows to the keys of a batch, in our format or in a model's."""

from typing import Any

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features
from wavefeed.features.padding import filled_with, silence_of
from wavefeed.pipeline.job import Batch, Job
from wavefeed.pipeline.runner import Runner
from wavefeed.pipeline.sizes import Sizes
from wavefeed.system.extras import is_tensor

TACOTRON2_KEYS = {
    "padded_text": "tokens",
    "input_lengths": "token_lengths",
    "padded_mel": "features",
    "padded_gate": "gate",
    "output_lengths": "feature_lengths",
    "filenames": "paths",
    "real_text": "text",
}

# What the formats add to the keys of a plain batch.
FORMAT_KEYS = {
    "whisper": {"input_features", "attention_mask", "labels"},
    "wav2vec2": {"input_values", "attention_mask", "labels"},
    "packed": {"audio_offsets", "feature_offsets", "token_offsets"},
}


def audio_keys(sizes: Sizes, runner: Runner, is_packed: bool) -> Batch:
    if is_packed:
        lengths = runner.rows.lengths
        return {"audio": runner.packed()[0], "audio_lengths": lengths, "audio_offsets": offsets(lengths)}
    rows = runner.padded(sizes.audio_width(runner.rows.lengths), 0.0)
    return {"audio": rows.values[:, 0], "audio_lengths": rows.lengths}


def feature_keys(sizes: Sizes, features: Features, runner: Runner, is_packed: bool, key: str = "features") -> Batch:
    """Takes the runner from samples, or from stored features, through the features' effects into the batch."""
    if not sizes.source.holds_features:
        runner.features(extractor_of(features), sizes.size)
    pad = sizes.options.feature_pad
    if pad is None and not is_packed:
        pad = 0.0 if sizes.options.collate == "tacotron2" else silence_of(features, runner.rows)
    stem, lengths = "feature" if key == "features" else key, runner.effects("features").rows.lengths
    if is_packed:
        return {key: runner.packed(), f"{stem}_lengths": lengths, f"{stem}_offsets": offsets(lengths)}
    if isinstance(pad, float):
        rows = runner.padded(sizes.width(lengths), pad)
    else:
        rows = filled_with(runner.padded(sizes.width(lengths), 0.0), pad)
    return {key: rows.values, f"{stem}_lengths": rows.lengths}


def excerpt_features(sizes: Sizes, features: Features, runner: Runner, job: Job) -> Batch:
    """Rows × channels × bins × frames, without the channels for `channels=1`. A row's channels share their draws."""
    channels = sizes.source.channels
    with job.repeated(channels):
        keys = feature_keys(sizes, features, runner.channels_as_rows(), is_packed=False)
    values, lengths = keys["features"], keys["feature_lengths"]
    runner.rows_as_channels(channels)
    values = values if sizes.options.channels == 1 else values.reshape(-1, channels, *values.shape[1:])
    return {"features": values, "feature_lengths": lengths[::channels].copy()}


def gate(rows: Rows) -> Any:
    """The stop target: 1 from each row's last real frame on."""
    return (np.arange(rows.values.shape[2]) >= rows.lengths[:, None] - 1).astype(np.float32)


def as_tacotron2(batch: Batch) -> Batch:
    """Without features, the waveform takes their place as one bin."""
    if "features" not in batch:
        batch["features"], batch["feature_lengths"] = batch.pop("audio")[:, None], batch.pop("audio_lengths")
    return {theirs: batch.pop(ours) for theirs, ours in TACOTRON2_KEYS.items()} | batch


def offsets(lengths: Integers) -> Integers:
    """Where each of the rows that lie end to end starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)])


def packed_tokens(batch: Batch) -> Batch:
    tokens, lengths = batch["tokens"], batch["token_lengths"]
    return {"tokens": tokens[np.arange(tokens.shape[1]) < lengths[:, None]], "token_offsets": offsets(lengths)}


def joined_targets(targets: list[Any], conditional: bool, buffers: Buffers) -> Batch:
    """The stems along the channels, or for row n only stem n mod S, with a one-hot `condition` that names it."""
    rows, channels, width = targets[0].shape
    shape = (rows, channels * (1 if conditional else len(targets)), width)
    target = targets[0].new_empty(shape) if is_tensor(targets[0]) else buffers.take("target", shape)
    for number, values in enumerate(targets):
        if conditional:
            target[number :: len(targets)] = values[number :: len(targets)]
        else:
            target[:, number * channels : (number + 1) * channels] = values
    one_hot = np.eye(len(targets), dtype=np.float32)[np.arange(rows) % len(targets)]
    return {"target": target} | ({"condition": one_hot} if conditional else {})
