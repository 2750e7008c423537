"""Trainers move tensors to their devices, but not NumPy arrays."""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only


def as_tensors(batch: Any) -> Any:
    """The batch with a tensor for each array of numbers. They share their memory."""
    return tree_map_only(np.ndarray, _tensor, batch)


def _tensor(values: Any) -> Any:
    return torch.from_numpy(np.require(values, None, ("C", "W"))) if values.dtype.kind in "biufc" else values
