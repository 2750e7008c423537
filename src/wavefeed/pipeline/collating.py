"""The keys of a batch that are derived from its other keys."""

from typing import Any

import numpy as np

from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.extras import is_tensor
from wavefeed.pipeline.job import Batch

TACOTRON2_KEYS = {
    "padded_text": "tokens",
    "input_lengths": "token_lengths",
    "padded_mel": "features",
    "padded_gate": "gate",
    "output_lengths": "feature_lengths",
    "filenames": "paths",
    "real_text": "text",
}


def gate(rows: Rows) -> Any:
    """The stop target: 1 from each row's last real frame on."""
    return (np.arange(rows.values.shape[2]) >= rows.lengths[:, None] - 1).astype(np.float32)


def as_tacotron2(batch: Batch) -> Batch:
    """Without features, the waveform takes their place as one bin."""
    if "features" not in batch:
        batch["features"], batch["feature_lengths"] = batch.pop("audio")[:, None], batch.pop("audio_lengths")
    return {theirs: batch.pop(ours) for theirs, ours in TACOTRON2_KEYS.items()} | batch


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
