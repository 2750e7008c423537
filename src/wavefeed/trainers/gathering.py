"""Collecting a step's results from all ranks, with each example once."""

import itertools
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object

from wavefeed.errors import WavefeedError

PADDING = -100  # What Transformers pads predictions and labels with.


def gathered(values: Any, is_counted: list[bool], rank: int) -> Any:
    """The counted rows of all ranks, in the order of the stream, on the CPU.

    `rank` is the loader's. Processes that share one, as under tensor parallelism, have the same rows.
    """
    by_rank = dict(gather_object([(rank, _rows(values, is_counted))]))
    return _joined([by_rank[each] for each in sorted(by_rank)])


def _rows(values: Any, is_counted: list[bool]) -> Any:
    if isinstance(values, dict):
        return {key: _rows(each, is_counted) for key, each in values.items()}
    if isinstance(values, tuple):
        return tuple(_rows(each, is_counted) for each in values)
    is_array = isinstance(values, torch.Tensor | np.ndarray) and values.ndim > 0
    if not (is_array or isinstance(values, list)) or len(values) != len(is_counted):
        raise WavefeedError(
            f"Only values with an entry for each of the batch's {len(is_counted)} rows can be gathered, not "
            f"{values!r:.60}. Give tensors or lists, alone or in a tuple or a dict."
        )
    if isinstance(values, list):
        return list(itertools.compress(values, is_counted))
    return torch.as_tensor(values, device="cpu").detach()[torch.tensor(is_counted, device="cpu")]


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: _joined([part[key] for part in parts]) for key in parts[0]}
    if isinstance(parts[0], tuple):
        return tuple(_joined(list(each)) for each in zip(*parts, strict=True))
    if isinstance(parts[0], list):
        return [row for part in parts for row in part]
    shape = np.max([part.shape for part in parts], axis=0).tolist()
    padded = [part.new_full((len(part), *shape[1:]), PADDING * part.is_signed()) for part in parts]
    for wide, part in zip(padded, parts, strict=True):
        wide[tuple(map(slice, part.shape))] = part
    return torch.cat(padded)
